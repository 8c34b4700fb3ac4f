//! A worker's life, the reaper's copies and rules, among free-running workers.

use super::{PROCESSES, extending};
use crate::support::names;

#[test]
fn load_runs_start_and_beat_and_every_reaper() {
    let extras = "
-- name: reap
-- copies: 2
INSERT INTO uses VALUES (:worker, 0);
-- name: finally beaten
SELECT process FROM uses WHERE op = 'complete' EXCEPT SELECT process FROM uses WHERE op = 'beat';
-- name: finally reaped_by_both
SELECT FROM receipts WHERE (SELECT count(DISTINCT op) FROM uses WHERE op LIKE 'reaper%') <> 2;";
    let home = extending("base", &format!("{PROCESSES}{extras}"));

    let args = "load --design d.sql --jobs 40 --workers 2 --work 50ms --lease 500ms --json";
    let report = home
        .run(&args.split(' ').collect::<Vec<_>>())
        .exits(0)
        .json();
    assert_eq!(report["succeeded"], 40);
    assert_eq!(names(&report["unknown"]), ["single_delivery"]);
}

#[test]
fn load_judges_rules_and_its_trace_agrees() {
    let sections = "-- promises: stays_ended
-- name: invariant no_seventh
SELECT task_id FROM receipts WHERE task_id = 7;
-- name: finally none_running
SELECT id FROM tasks WHERE status = 'running';";
    let home = extending("base", sections);
    home.run(&["load", "--design", "d.sql", "--jobs", "20", "--trace", "t"])
        .exits(1)
        .says("task_id = 7")
        .says("✓ none_running")
        .says("? stays_ended");

    let checked = home.run(&["check", "t", "--json"]).exits(1).json();
    assert_eq!(names(&checked["broken"]), ["no_seventh"]);
    assert!(!names(&checked["unknown"]).contains(&"none_running"));
}

#[test]
fn load_refuses_a_design_with_no_queue() {
    extending("model/two-schedulers", "")
        .run(&["load", "--design", "d.sql"])
        .exits(2)
        .says("has no `claim`");
}
