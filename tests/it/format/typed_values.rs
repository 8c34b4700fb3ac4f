//! The `params` and `rows` of a trace's steps, which have JSON's own types.

use serde_json::{Value, json};

use crate::support::app::{home_with, play};
use crate::support::{Home, example, project};

/// A column of each kind. A design gets them in the binary format, and the talker as text.
const COLUMNS: &str = r#"true AS yes, -7 AS whole, 0.25::float8 AS part, 1.50 AS price, 'NaN'::float8 AS nan,
    123456789012345678901234567890 AS huge, '7' AS word, NULL::int AS nothing, '{"a": [1]}'::jsonb AS doc,
    ARRAY['a, "b"', NULL, 'NULL'] AS words, ARRAY[1, 2] AS numbers, 1 AS twin, 2 AS twin"#;

fn typed_row() -> Value {
    json!({
        "yes": true, "whole": -7, "part": 0.25, "price": 1.5, "nan": "NaN",
        "huge": "123456789012345678901234567890", "word": "7", "nothing": null, "doc": {"a": [1]},
        "words": ["a, \"b\"", null, "NULL"], "numbers": [1, 2], "twin": 1, "twin_2": 2,
    })
}

#[test]
fn a_designs_steps_have_typed_values_of_a_bounded_size() {
    let home = Home::new();
    let script = format!(
        "spawn A\nadvance A done
         sql SELECT {}
         sql SELECT repeat('é', 9000) AS long FROM generate_series(1, 300)
         sql SELECT (repeat('[', 200) || repeat(']', 200))::json AS deep",
        COLUMNS.replace('\n', " ")
    );
    let trace = home.play("jobs = 1", &script);

    let complete = trace.one(json!({"event": "step", "op": "complete"}));
    assert_eq!(
        complete["params"],
        json!({"job": 1, "token": 1, "worker": "A"})
    );
    assert_eq!(complete["rows"], json!([{"job_id": 1}]));
    assert_eq!(complete["result"], "1 row: job_id = 1");

    let queries = trace.all(json!({"event": "step", "op": "sql"}));
    assert_eq!(queries[0]["rows"], json!([typed_row()]));
    assert_eq!(queries[1]["row_count"], 300);
    assert_eq!(
        queries[1]["rows"],
        json!(vec![json!({"long": "é".repeat(500) + "…"}); 20])
    );
    assert_eq!(
        queries[2]["rows"][0]["deep"],
        "[".repeat(200) + &"]".repeat(200)
    );
    home.run(&["check", "t.jsonl"]).exits(0);
}

#[test]
fn a_programs_text_values_are_typed_and_its_secrets_hidden() {
    // It is longer than what `values` and `result` keep of one value.
    let secret = "sk-0123456789".repeat(6);
    let home = home_with("").with("API_KEY", &secret);
    let columns = COLUMNS.replace('\n', " ");

    // The statement is described in one batch and run in the next, as most drivers do it.
    home.write(
        "talk",
        format!(
            "\n## one job
a send P:s UPDATE jobs SET state = 'running', token = $1 WHERE $2::text <> '' RETURNING {columns} | D:s S | S
a read Z
a send B:s 7 {secret} | E:s | S
a read Z
a > UPDATE jobs SET state = 'succeeded' RETURNING id, '{secret}' AS key, json_build_object('k', '{secret}') AS doc; INSERT INTO effects SELECT id FROM jobs"
        ),
    );
    let worker = format!("'{}' talk \"$(mktemp -u)\"", example("talker"));
    play(&home, "spawn A", &["--worker", &worker]).exits(0);

    let trace = home.trace("t.jsonl");
    let claim = trace.one(json!({"event": "step", "op": "claim"}));
    assert_eq!(claim["params"], json!({"$1": 7, "$2": "$API_KEY"}));
    assert_eq!(claim["rows"], json!([typed_row()]));
    assert_eq!(
        trace.one(json!({"event": "step", "op": "complete"}))["rows"],
        json!([{"id": 1, "key": "$API_KEY", "doc": {"k": "$API_KEY"}}])
    );
    assert!(!home.read("t.jsonl").contains("sk-0123"), "{trace}");
}

#[test]
fn a_programs_binary_values_are_typed() {
    let home = Home::new();
    let design = project("examples/worker.sql");
    home.scenario(&format!("design = '{design}'\njobs = 1"), "spawn A");
    let [worker, setup, submit] =
        ["", "setup", "submit"].map(|mode| format!("'{}' {mode}", example("worker")));
    let programs = ["--worker", &worker, "--setup", &setup, "--submit", &submit];
    home.run(&[&["run", "s.toml", "--trace", "t.jsonl"], &programs[..]].concat())
        .exits(0);

    let trace = home.trace("t.jsonl");
    let claim = &trace.one(json!({"event": "step", "op": "claim", "row_count": 1}))["rows"][0];
    assert_eq!(
        (&claim["id"], &claim["fencing_token"]),
        (&json!(1), &json!(1)),
        "{trace}"
    );
    let complete = &trace.one(json!({"event": "step", "op": "complete"}))["params"];
    assert_eq!(
        (&complete["$1"], &complete["$2"]),
        (&json!(1), &json!(1)),
        "{trace}"
    );
}
