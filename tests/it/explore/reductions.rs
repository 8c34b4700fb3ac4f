//! The search's shortcuts lose no state, and invent no break.

use serde_json::json;

use crate::support::search::Verdict::{Broken, NoPass, Pass};
use crate::support::search::{
    ONE_RECLAIM, assert_breaks, assert_pruning_loses_nothing, cover, search, write_variant,
};
use crate::support::{Home, count, names, project};

#[test]
fn pruning_keeps_every_end_state_with_producers() {
    let design = project("tests/cases/base.sql");
    // With no expiry no job is taken over, so none of these searches is a pass.
    let bound = "--claims 1 --expiries 0 --renewals 0 --faults 0 --stops 0";
    let end_states = |producers: u8| {
        let bound = format!("{bound} --producers {producers}");
        count(&cover(&Home::new(), &design, &bound, NoPass)["end_states"])
    };

    assert!(end_states(2) > end_states(0));
    assert_pruning_loses_nothing(&design, &format!("{bound} --producers 2"), NoPass);
}

/// Ways to note `n` on the connection, and to set `seen` if it was noted there before.
const SESSION_MEMORIES: [&str; 3] = [
    "seen := current_setting('app.seen_' || n, true) IS NOT DISTINCT FROM 'yes';
     PERFORM set_config('app.seen_' || n, 'yes', false);",
    "CREATE TEMP TABLE IF NOT EXISTS noted (number integer);
     seen := EXISTS (SELECT FROM noted WHERE number = n);
     INSERT INTO noted VALUES (n);",
    "seen := pg_advisory_unlock_shared(n);
     PERFORM pg_advisory_lock_shared(n);",
];

fn seen_before(memory: &str) -> String {
    format!(
        "-- name: setup
CREATE FUNCTION seen_before(n integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE seen boolean;
BEGIN {memory} RETURN seen; END $$;"
    )
}

#[test]
fn a_connection_starts_each_schedule_as_connect_left_it() {
    // A token completes once in a schedule, so only a leak or a lost setting can pay twice.
    let rest = "
-- name: connect
SET app.payments = 1;
-- name: complete
WITH done AS (
    UPDATE tasks SET status = 'succeeded' WHERE id = :job AND attempt = :token AND status = 'running'
    RETURNING id, seen_before(attempt) OR current_setting('app.payments', true) IS DISTINCT FROM '1' AS is_tainted)
INSERT INTO receipts SELECT id FROM done, generate_series(0, is_tainted::integer) RETURNING task_id;";

    for memory in SESSION_MEMORIES {
        let home = Home::new();
        write_variant(&home, &(seen_before(memory) + rest));

        let report = cover(&home, "d.sql", ONE_RECLAIM, Pass);
        assert_eq!(report["broken"], json!([]), "{memory}");
        assert!(count(&report["reached"]["reclaims"]) > 0, "{memory}");
    }
}

#[test]
fn session_state_lasts_within_a_schedule() {
    // A connection's second poll takes a job whose lease has not ended.
    let claim = "
-- name: claim
WITH poll AS MATERIALIZED (SELECT seen_before(0) AS is_second)
UPDATE tasks SET status = 'running', holder = :worker, deadline = now() + :lease, attempt = attempt + 1
FROM poll WHERE CASE WHEN is_second THEN status <> 'succeeded' ELSE status = 'queued' END
RETURNING id AS job, attempt AS token, deadline AS expires_at;";

    for memory in SESSION_MEMORIES {
        let home = Home::new();
        write_variant(&home, &(seen_before(memory) + claim));

        let bound = "--claims 2 --expiries 0 --faults 0 --stops 0 --producers 0";
        assert_breaks(&cover(&home, "d.sql", bound, Broken), "exclusive_lease");
    }
}

/// The first second attempt to complete on the private server pays twice, and no later one does:
/// a role's settings outlive a schedule. Attempts from `flawed_from` on always pay twice.
fn write_unrepeatable_flaw(home: &Home, flawed_from: u32) {
    let sections = format!(
        "-- name: setup
CREATE FUNCTION is_first_ever() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_db_role_setting WHERE 'work_mem=4097kB' = ANY (setconfig)) THEN
        RETURN false;
    END IF;
    ALTER ROLE CURRENT_USER SET work_mem = '4097kB';
    RETURN true;
EXCEPTION WHEN unique_violation OR internal_error THEN -- another runner got there first
    RETURN false;
END $$;
-- name: complete
WITH done AS (
    UPDATE tasks SET status = 'succeeded' WHERE id = :job AND attempt = :token AND status = 'running'
    RETURNING id, CASE WHEN attempt = 2 THEN is_first_ever() ELSE attempt >= {flawed_from} END AS pays_twice)
INSERT INTO receipts SELECT id FROM done, generate_series(0, pays_twice::integer) RETURNING task_id;"
    );
    write_variant(home, &sections);
}

#[test]
#[cfg(target_os = "linux")]
fn a_break_that_no_fresh_run_confirms_is_neither_broken_nor_a_pass() {
    use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};

    // On one core the search uses one server. With two, the confirming run could land on the
    // server that has not yet paid twice, and would confirm the break.
    let mut core = CpuSet::new();
    core.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(nix::unistd::Pid::from_raw(0), &core).unwrap();

    let home = Home::new();
    write_unrepeatable_flaw(&home, 100);

    let report = search(&home, "d.sql", ONE_RECLAIM, NoPass);
    assert_eq!(report["broken"], json!([]), "{report}");
    assert_eq!(names(&report["unconfirmed"]), ["single_effect"], "{report}");
    assert_eq!(report["complete"], false);
    assert_eq!(report["counterexamples"], json!({}));
}

#[test]
fn an_unconfirmed_break_hides_no_later_one() {
    let home = Home::new();
    write_unrepeatable_flaw(&home, 3);

    let report = search(
        &home,
        "d.sql",
        "--faults 0 --stops 0 --producers 0 --first",
        Broken,
    );
    assert_eq!(names(&report["broken"]), ["single_effect"], "{report}");
    assert_eq!(report["unconfirmed"], json!([]));
}

#[test]
fn going_back_fires_no_trigger_that_is_always_enabled() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced
        -- name: setup
        CREATE TABLE births (job bigint);
        CREATE FUNCTION note_birth() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO births VALUES (NEW.id); RETURN NULL; END $$;
        CREATE TRIGGER born AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION note_birth();
        ALTER TABLE jobs ENABLE ALWAYS TRIGGER born;
        -- name: invariant born_once
        SELECT id FROM jobs WHERE (SELECT sum(1) FROM births WHERE job = id) IS DISTINCT FROM 1;",
    );

    let args = "explore d.sql --json --producers 0 --stops 0 --depth 0 --faults 0 --renewals 0";
    let report = home.run(&args.split(' ').collect::<Vec<_>>()).json();
    assert_eq!(report["complete"], true, "{report}");
    assert_eq!(report["broken"], serde_json::json!([]), "{report}");
}
