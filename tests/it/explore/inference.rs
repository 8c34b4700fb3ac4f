//! Designs that the lab works out by watching, `init`, and `leaselab.toml`.

use crate::support::programs::{Scripted, run};
use crate::support::{Home, names};

/// The queue must be read in these words, and its search must then break `broken`, or pass if that is empty.
#[track_caller]
fn reads(queue: &Scripted, words: &[&str], broken: &str) {
    let report = queue
        .explore(&Home::new())
        .exits(i32::from(!broken.is_empty()))
        .json();

    let reading = names(&report["inferred"]).join("\n");
    for words in words {
        assert!(reading.contains(words), "`{words}` is not in:\n{reading}");
    }
    assert!(
        broken.is_empty() || names(&report["broken"]).contains(&broken),
        "{report}"
    );
}

#[test]
fn a_queue_with_a_state_column_is_read_and_passes() {
    let words = [
        "A job is a row of work. It goes by the id of its row in orders",
        "queued when phase is 'new', running when phase is 'busy', succeeded when phase is 'over', failed when phase is 'given-up'",
        "lasts 45s, until held_until. Its owner is in held_by. Its token is in tries.",
        "adds a row to ledger",
        "as to a log: attempt_log",
    ];
    reads(
        &Scripted::shop().after(&["INSERT INTO attempt_log VALUES ($1)"]),
        &words,
        "",
    );
}

#[test]
fn an_effect_in_a_transaction_of_its_own_is_no_log() {
    let steps = vec![
        "INSERT INTO ledger VALUES (7)",
        "UPDATE work SET phase = 'over' WHERE id * 1000 + tries = $1",
    ];
    reads(
        &Scripted {
            steps,
            ..Scripted::shop()
        },
        &["adds a row to ledger"],
        "single_effect",
    );
}

fn deleting(complete: &'static str) -> Scripted {
    Scripted {
        tables: "CREATE TABLE totals AS SELECT 1 AS id, 100 AS cents; CREATE TABLE pulses (who text PRIMARY KEY, seen timestamptz);
            CREATE TABLE todo (id serial PRIMARY KEY, taker text)",
        submit: vec!["INSERT INTO todo DEFAULT VALUES"],
        claim: "INSERT INTO pulses VALUES ('$ME', now()) ON CONFLICT (who) DO UPDATE SET seen = now();
            UPDATE todo SET taker = '$ME' WHERE id = (
                SELECT id FROM todo WHERE taker = '$ME' OR NOT EXISTS (SELECT FROM pulses WHERE who = taker AND seen > now() - interval '2 minutes')
                LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id",
        on_error: "UPDATE todo SET taker = NULL WHERE id = $1 AND taker = '$ME'",
        steps: vec![complete],
    }
}

#[test]
fn a_queue_that_deletes_its_jobs_and_keeps_heartbeats_is_judged_by_the_number_that_a_job_moves() {
    let words = [
        "succeeded when its row is gone",
        "lasts 2m from its owner's pulses.seen",
        "moves totals.cents by -25",
    ];

    let flawed = "DELETE FROM todo WHERE id = $1; UPDATE totals SET cents = cents - 25";
    reads(&deleting(flawed), &words, "single_effect");

    let mended = "WITH gone AS (DELETE FROM todo WHERE id = $1 RETURNING 1) UPDATE totals SET cents = cents - 25 FROM gone";
    reads(&deleting(mended), &words, "");
}

#[test]
fn a_queue_that_holds_only_a_lock_has_no_lease() {
    let queue = |claim| Scripted {
        tables: "CREATE TABLE mails (id serial PRIMARY KEY, sent_at timestamptz); CREATE TABLE outbox (mail int)",
        submit: vec!["INSERT INTO mails DEFAULT VALUES"],
        claim,
        on_error: "ROLLBACK",
        steps: vec![
            "INSERT INTO outbox VALUES ($1)",
            "UPDATE mails SET sent_at = now() WHERE id = $1",
            "COMMIT",
        ],
    };
    let words = ["succeeded when sent_at IS NOT NULL", "It has no lease"];

    reads(
        &queue("BEGIN; SELECT id FROM mails WHERE sent_at IS NULL LIMIT 1"),
        &words,
        "single_effect",
    );
    reads(
        &queue("BEGIN; SELECT id FROM mails WHERE sent_at IS NULL LIMIT 1 FOR UPDATE SKIP LOCKED"),
        &words,
        "",
    );
}

#[test]
fn a_lease_in_a_table_of_its_own_is_found() {
    let queue = Scripted {
        tables: "CREATE TABLE tasks (id serial PRIMARY KEY, is_done bool DEFAULT false); CREATE TABLE results (task int);
            CREATE TABLE holds (task int PRIMARY KEY, ends timestamptz)",
        submit: vec!["INSERT INTO tasks DEFAULT VALUES"],
        claim: "INSERT INTO holds SELECT id, now() + '10 minutes' FROM tasks WHERE NOT is_done LIMIT 1
            ON CONFLICT (task) DO UPDATE SET ends = excluded.ends WHERE holds.ends < now() RETURNING task",
        on_error: "DELETE FROM holds WHERE task = $1",
        steps: vec!["INSERT INTO results VALUES ($1); UPDATE tasks SET is_done = true WHERE id = $1; DELETE FROM holds WHERE task = $1"],
    };
    reads(&queue, &["lasts 10m, until holds.ends"], "single_effect");
}

#[test]
fn an_order_whose_job_is_enqueued_afterwards_can_be_forgotten() {
    let submit = vec![
        "INSERT INTO orders DEFAULT VALUES",
        "INSERT INTO work (args) VALUES (jsonb_build_object('order', currval('orders_id_seq')))",
    ];
    let programs = Scripted {
        submit,
        ..Scripted::shop()
    }
    .programs();

    let report = run(&Home::new(), &["explore", "--json", "--first"], &programs)
        .exits(1)
        .json();
    assert!(
        names(&report["broken"]).contains(&"nothing_forgotten"),
        "{report}"
    );
}

#[test]
fn runs_that_allow_two_readings_or_none_are_refused() {
    let two_queues = Scripted {
        tables: "CREATE TABLE left_ (id serial PRIMARY KEY); CREATE TABLE right_ (id serial PRIMARY KEY); CREATE TABLE done (n int)",
        submit: vec!["INSERT INTO left_ DEFAULT VALUES; INSERT INTO right_ DEFAULT VALUES"],
        claim: "DELETE FROM left_; DELETE FROM right_ RETURNING id",
        on_error: "SELECT 1",
        steps: vec!["INSERT INTO done VALUES ($1)"],
    };
    let no_effect = Scripted {
        steps: vec!["UPDATE work SET phase = 'over' WHERE id = $1 / 1000"],
        ..Scripted::shop()
    };
    let other_queue = Scripted {
        claim: "SELECT 1 WHERE false",
        ..Scripted::shop()
    };
    let no_tables = Scripted {
        tables: "SELECT 1",
        ..Scripted::shop()
    };

    for (queue, words) in [
        (
            two_queues,
            "the jobs may be the rows of right_, or those of left_",
        ),
        (
            no_effect,
            "nothing would show whether it ran twice or never",
        ),
        (
            other_queue,
            "the worker changed none of the rows that --submit added",
        ),
        (no_tables, "Give --setup CMD"),
    ] {
        queue.explore(&Home::new()).exits(2).says(words);
    }
}

#[test]
fn init_writes_two_files_that_explore_and_run_then_need_no_flag_for() {
    let home = Home::new();
    let steps = vec![
        "INSERT INTO ledger VALUES (7)",
        "UPDATE work SET phase = 'over' WHERE id = $1 / 1000",
    ];
    let mut programs = Scripted {
        steps,
        ..Scripted::shop()
    }
    .programs();
    programs[2]
        .1
        .insert_str(0, "PAYMENTS_KEY=sk_test_51Hsecret MODE=development ");

    run(&home, &["init"], &programs)
        .exits(0)
        .says("Set these variables before you search: PAYMENTS_KEY");
    let project = home.read("leaselab.toml");
    assert!(
        !project.contains("51Hsecret") && project.contains("MODE=development"),
        "{project}"
    );
    run(&home, &["init"], &programs)
        .exits(2)
        .says("leaselab.sql exists already");
    assert_eq!(home.read("leaselab.toml"), project);
    home.run(&["explore"]).exits(2).says("PAYMENTS_KEY");

    let home = home.with("PAYMENTS_KEY", "sk_test_other");
    let found = home
        .run(&["explore", "--first", "--json"])
        .exits(1)
        .says("From leaselab.toml");
    let scenario = found.json()["counterexamples"]["single_effect"]
        .as_str()
        .unwrap()
        .to_owned();
    home.run(&["run", &scenario]).exits(1);

    // A flag overrules the file. A lesson needs no program, and so runs none.
    run(
        &home,
        &["run", &scenario],
        &Scripted::shop().programs()[2..],
    )
    .exits(0);
    assert!(
        !home
            .run(&["run", "lease-race"])
            .exits(0)
            .stdout
            .contains("leaselab.toml")
    );
}

#[test]
fn a_mistake_in_the_project_file_is_named_at_its_line() {
    let home = Home::new();
    home.run(&["explore"])
        .exits(2)
        .says("no leaselab.toml in this folder");

    for (file, words) in [
        (
            "worker = 'a'\nsumbit = 'b'",
            "leaselab.toml:2: unknown field `sumbit`",
        ),
        (
            "\u{feff}worker = 'a'\r\nsetup = ''",
            "leaselab.toml:2: the command is empty",
        ),
        ("worker = 'a'\nmock = 'b'", "needs `outside-mock` too"),
        ("version = 2\nfuture = true", "needs a newer leaselab"),
    ] {
        home.write("leaselab.toml", file);
        home.run(&["explore"]).exits(2).says(words);
    }
}
