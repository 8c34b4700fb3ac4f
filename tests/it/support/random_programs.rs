//! Small random programs, and the check that pruning their search loses no outcome.
//!
//! An outcome is every row at the end of a schedule. Each program finishes by writing down all that it
//! has seen, so two orders that differ in any answer end in different rows.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::programs::explore;
use super::{Home, count, example};

const DESIGN: &str = "-- lease: 30s
-- name: schema
CREATE TABLE jobs (id bigint PRIMARY KEY, state text NOT NULL DEFAULT 'queued');
CREATE TABLE effects (job bigint);
CREATE TABLE a (id int PRIMARY KEY, n int);
CREATE TABLE b (id int PRIMARY KEY, n int);
CREATE TABLE c (id int PRIMARY KEY, n int);
INSERT INTO a VALUES (1, 1), (2, 2); INSERT INTO b TABLE a; INSERT INTO c TABLE a;
CREATE TABLE worker_saw (n int);
CREATE TABLE task_saw (n int);
CREATE VIEW total AS SELECT sum(n) FROM a;
CREATE FUNCTION bump(by int) RETURNS text LANGUAGE sql AS 'UPDATE a SET n = n * 3 + by WHERE id = 1 RETURNING n::text';
-- name: enqueue
INSERT INTO jobs (id) VALUES (:job);
-- name: jobs
SELECT id AS job, state FROM jobs;
-- name: effects
SELECT job FROM effects;";

/// `$table` is one of the three tables.
const STATEMENTS: [&str; 11] = [
    "SELECT sum(n)::text FROM $table",
    "WITH all_rows AS (SELECT n FROM $table) SELECT sum(n)::text FROM all_rows",
    "SELECT sum::text FROM total",
    "SELECT n::text FROM $table WHERE id = 1 FOR UPDATE SKIP LOCKED",
    "SELECT n::text FROM $table WHERE id = 1 FOR UPDATE",
    "SELECT pg_try_advisory_xact_lock(1)::text",
    "SELECT bump($seen)",
    "UPDATE $table SET n = n * 3 + $seen WHERE id = 1",
    "UPDATE $table SET n = n + 1 WHERE n > 2 RETURNING n::text",
    "INSERT INTO $table VALUES (3, $seen) ON CONFLICT DO NOTHING RETURNING n::text",
    "SET application_name = 'touches nothing'",
];

const COMPLETION: &str = "WITH done AS (UPDATE jobs SET state = 'succeeded' WHERE state = 'queued' RETURNING id) \
    INSERT INTO effects SELECT id FROM done";

/// A few statements, of which some in a row may share a transaction, and then `last`.
fn program(random: &mut ChaCha8Rng, length: usize, last: String) -> String {
    let statement = |_| {
        // A wrong conflict test shows only where the programs meet several times, so one table is hot.
        let table = ["a", "a", "a", "a", "b", "c"].choose(random).unwrap();
        STATEMENTS.choose(random).unwrap().replace("$table", table)
    };
    let mut lines: Vec<String> = (0..length).map(statement).collect();

    if random.random_bool(0.5) {
        let begin = random.random_range(0..length - 1);
        lines.insert(random.random_range(begin + 2..=length), "COMMIT".into());
        lines.insert(begin, "BEGIN".into());
    }
    lines.push(last);
    lines.join("\n")
}

/// `actors` is the most workers, and the most runs of the task, in one schedule.
#[track_caller]
pub fn assert_pruning_loses_nothing(seed: u64, actors: u8) {
    let (home, random) = (Home::new(), &mut ChaCha8Rng::seed_from_u64(seed));
    let worker = program(
        random,
        4,
        format!("INSERT INTO worker_saw VALUES ($seen)\n{COMPLETION}"),
    );
    let task = program(random, 4, "INSERT INTO task_saw VALUES ($seen)".into());
    home.write("d.sql", DESIGN);
    home.write("worker.txt", &worker);
    home.write("task.txt", &task);

    let interpreter = example("interpreter");
    let programs = [
        ("--worker", format!("'{interpreter}' worker.txt worker")),
        ("--task", format!("other='{interpreter}' task.txt")),
    ];
    // No rule leaves out any of these faults, so they would only make both searches longer.
    let bound = format!(
        "--workers {actors} --task-runs {actors} --depth 1 --producers 0 --without fail,drop-ack,disconnect,namesake,poison"
    );
    let search = |flags: &str| {
        explore(&home, &format!("{bound} {flags}"), &programs)
            .exits(0)
            .json()
    };
    let (pruned, whole) = (search(""), search("--no-prune"));

    let context = format!("seed {seed}\n{worker}\n\n{task}\n\n{pruned}\n{whole}");
    assert!(
        count(&pruned["schedules"]) < count(&whole["schedules"]),
        "{context}"
    );
    assert!(count(&whole["end_states"]) > 2, "{context}");
    assert_eq!(
        pruned["end_states_digest"], whole["end_states_digest"],
        "{context}"
    );
}
