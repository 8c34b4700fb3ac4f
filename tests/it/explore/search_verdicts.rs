//! A search passes only what it put to the test, and says how far it got.

use serde_json::json;

use crate::support::search::Verdict::{Broken, NoPass, Pass};
use crate::support::search::{ONE_RECLAIM, case, cover, search, write_variant};
use crate::support::{Home, MustReplace, Ran, count, design, names};

fn explore(home: &Home, design: &str, flags: &str) -> Ran {
    let mut args = vec!["explore", design];
    args.extend(flags.split_whitespace());
    home.run(&args)
}

/// The sound claim, with another end to its lease and one more condition on a queued job.
fn claim(deadline: &str, is_ready: &str) -> String {
    format!(
        "UPDATE tasks SET status = 'running', holder = :worker, deadline = {deadline}, attempt = attempt + 1
WHERE id = (SELECT id FROM tasks WHERE status = 'queued' AND {is_ready} OR status = 'running' AND deadline < now()
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id AS job, attempt AS token, deadline AS expires_at;"
    )
}

#[test]
fn a_pass_says_what_was_reached_and_what_was_left_out() {
    let home = Home::new();

    explore(&home, "fenced", ONE_RECLAIM)
        .exits(0)
        .says("2 workers with 1 claim attempt each")
        .says("every order of steps: 1 job, 1 move of the clock\n")
        .says("Outside the bound: ")
        .says("Reached: ")
        .says(" held")
        .says("No guarantee broke within this bound.");

    let report = cover(&home, "fenced", ONE_RECLAIM, Pass);
    for what in ["claims", "reclaims", "stale_attempts"] {
        assert!(report["reached"][what].as_u64() > Some(0), "{report}");
    }
    for what in ["renewals", "stops"] {
        assert_eq!(report["reached"][what], 0, "{report}");
    }
    assert_eq!(names(&report["unknown"]), ["single_delivery"]);
    assert_eq!(report["untested"], json!([]));
}

#[test]
fn a_bound_with_no_race_leaves_the_fence_untested() {
    let bound = "--workers 1 --claims 1 --expiries 0 --renewals 0 --faults 0 --stops 0";
    let report = cover(&Home::new(), "fenced", bound, NoPass);

    assert_eq!(report["reached"]["stale_attempts"], 0);
    assert!(
        names(&report["untested"]).contains(&"no_stale_write"),
        "{report}"
    );
}

#[test]
fn a_search_that_reaches_no_claim_is_no_pass() {
    // A worker gets nothing until its fifth poll, which the happy path makes and the bound does not.
    let home = Home::new();
    let take = claim(
        "now() + :lease",
        "(SELECT count(*) FROM polls WHERE name = :worker) >= 5",
    );
    write_variant(
        &home,
        &format!(
            "-- name: setup\nCREATE TABLE polls (name text);
-- name: claim\n-- step: poll\nINSERT INTO polls VALUES (:worker);\n-- step: take\n{take}"
        ),
    );

    explore(&home, "d.sql", ONE_RECLAIM)
        .exits(4)
        .says("No schedule reached a claim")
        .says("This is not a pass.");
}

#[test]
fn a_job_that_is_due_later_is_waited_for_at_no_cost_to_the_bound() {
    let take = claim("now() + :lease", "run_at <= now()");
    let shown = "-- name: jobs
SELECT id AS job, status AS state, holder AS owner, deadline AS expires_at, run_at AS due_at FROM tasks;";

    for jobs in [shown, ""] {
        let home = Home::new();
        write_variant(
            &home,
            &format!(
                "-- name: setup\nALTER TABLE tasks ADD run_at timestamptz DEFAULT now() + interval '10 minutes';
-- name: claim\n{take}\n{jobs}"
            ),
        );

        // The one expiry is still there for the reclaim.
        let report = cover(&home, "d.sql", ONE_RECLAIM, Pass);
        assert_eq!(report["broken"], json!([]), "{report}");
        assert!(count(&report["reached"]["reclaims"]) > 0, "{report}");
    }
}

#[test]
fn a_lease_that_has_ended_when_it_is_given_fails_the_happy_path() {
    let home = Home::new();
    let take = claim("(now() AT TIME ZONE 'America/New_York') + :lease", "true");
    write_variant(&home, &format!("-- name: claim\n{take}"));

    explore(&home, "d.sql", "")
        .exits(1)
        .says("a lease that had already ended")
        .says("time zones")
        .says("Nothing was searched.");

    let report = explore(&home, "d.sql", "--json").exits(1).json();
    assert_eq!([&report["happy_path"], &report["complete"]], [false, false]);
}

#[test]
fn first_stops_at_a_finding_and_claims_nothing_more() {
    let home = Home::new();

    let report = search(&home, "naive", "--first", Broken);
    assert!(!names(&report["broken"]).is_empty(), "{report}");
    assert_eq!(report["complete"], false);

    let ran = explore(&home, "naive", "--first")
        .exits(1)
        .says("Stopped at the first finding");
    assert!(!ran.stdout.contains(" held"), "{}", ran.stdout);
}

#[test]
fn first_goes_on_past_a_break_that_is_allowed() {
    let home = Home::new();
    let flawed = case("strictly-due.sql");
    home.write(
        "d.sql",
        format!("-- extends: {flawed}\n-- allows: no_stale_write"),
    );

    let report = cover(&home, "d.sql", &format!("{ONE_RECLAIM} --first"), Pass);
    assert_eq!(names(&report["allowed"]), ["no_stale_write"]);
}

#[test]
fn a_race_inside_a_statement_needs_a_stop_and_the_depth_for_it() {
    let home = Home::new();
    let broken = |flags, verdict| {
        let bound = format!("--claims 1 --expiries 0 --faults 0 --producers 0 {flags}");
        cover(&home, &case("unlocked-subselect.sql"), &bound, verdict)["broken"].clone()
    };

    // The stalled claim takes the job while its rival holds it, or once its rival has paid.
    assert_eq!(
        broken("--stops 1 --depth 1", Broken),
        json!(["exclusive_lease", "single_effect"])
    );
    // With no expiry no job is taken over, so these two are no pass either.
    assert_eq!(broken("--stops 0 --depth 1", NoPass), json!([]));
    assert_eq!(broken("--stops 1 --depth 0", NoPass), json!([]));
}

#[test]
fn a_job_that_is_out_of_attempts_and_never_set_aside_breaks_progress() {
    let home = Home::new();
    home.write("mine.sql", "-- extends: fenced\n-- name: reap\n");
    let report = home
        .run(&["explore", "mine.sql", "--first", "--json"])
        .exits(1)
        .json();

    assert_eq!(report["broken"], serde_json::json!(["progress"]));
}

#[test]
fn finished_jobs_that_are_claimed_again_starve_a_backlog() {
    let home = Home::new();
    let safe = std::fs::read_to_string(design("attempt-fence")).unwrap();
    home.write(
        "mine.sql",
        safe.must_replace("(status = 'running' AND deadline", "(deadline"),
    );

    let bound =
        "--workers 1 --claims 1 --expiries 1 --faults 0 --renewals 0 --stops 0 --producers 1";
    assert!(names(&cover(&home, "mine.sql", bound, Broken)["broken"]).contains(&"progress"));
}
