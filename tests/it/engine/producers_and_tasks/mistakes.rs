//! Bad files, each refused at its line.

use super::extending;

#[test]
fn each_mistake_in_a_design_is_reported_at_its_line() {
    let writer = "-- name: setup
CREATE FUNCTION bump() RETURNS SETOF bigint LANGUAGE sql AS 'DELETE FROM tasks RETURNING id';
-- name: invariant r
SELECT * FROM bump();";
    let cases = [
        (
            "-- name: invariant r\nSELECT 1 AS one;",
            3,
            "false from the start",
        ),
        ("-- name: invariant r\nSELECT 1 AS one;", 3, "one = 1"),
        (
            "-- name: invariant r\nDELETE FROM tasks RETURNING id;",
            3,
            "must be a query",
        ),
        (
            "-- name: invariant r\nSELECT nothing FROM tasks;",
            3,
            "does not exist",
        ),
        (
            "-- name: invariant r\nTABLE tasks;\nTABLE tasks;",
            4,
            "single query",
        ),
        (writer, 5, "read-only"),
        (
            "-- name: invariant r\nTABLE tasks;\n-- name: finally r\nTABLE tasks;",
            5,
            "already",
        ),
        (
            "-- name: task t\nSELECT 1;\n-- name: task t\nSELECT 1;",
            4,
            "task t",
        ),
        (
            "-- name: invariant progress\nTABLE tasks;",
            2,
            "built-in guarantee",
        ),
        ("-- name: task claim\nSELECT 1;", 2, "reserved"),
        ("-- name: task reaper\nSELECT 1;", 2, "reserved"),
        ("-- name: task\nSELECT 1;", 2, "give it a name"),
        ("-- name: task t\n-- copies: 0\nSELECT 1;", 3, "from 1 to"),
        (
            "-- name: fail\n-- copies: 2\nSELECT 1;",
            3,
            "`task` or `reap`",
        ),
        ("-- allows: no_such_rule", 2, "no_such_rule"),
        (
            "-- allows: progress in complete.nowhere",
            2,
            "complete.nowhere",
        ),
        ("-- promises: speed", 2, "speed"),
    ];

    for (sections, line, words) in cases {
        extending("base", sections)
            .run(&["run", "lease-race", "--design", "d.sql"])
            .exits(2)
            .says(&format!("d.sql:{line}"))
            .says(words);
    }
}

#[test]
fn each_mistake_in_a_scenario_is_reported_at_its_line() {
    let drop_entry = "-- name: task forget\nDELETE FROM entries WHERE id = :job;";
    let home = extending("model/two-schedulers", drop_entry);
    let cases = [
        ("", "do forget", 4, "do forget job=1"),
        ("", "do schedular", 4, "scheduler"),
        (
            "",
            "do scheduler\nuntil scheduler scheduler.nap",
            5,
            "scheduler.nap",
        ),
        (
            "expect_broken = ['fired_twice']",
            "do scheduler",
            2,
            "fired_twice",
        ),
    ];

    for (key, script, line, words) in cases {
        home.scenario(&format!("design = 'd.sql'\n{key}"), script);
        home.run(&["run", "s.toml"])
            .exits(2)
            .says(&format!("s.toml:{line}"))
            .says(words);
    }
}
