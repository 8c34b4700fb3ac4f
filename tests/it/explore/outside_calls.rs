//! Which calls to the outside service count, and what a design can say about them.

use crate::support::programs::{Scripted, finding_of, run};
use crate::support::{Home, Ran};

const KEYED_CHARGE: &str = "POST /v1/charges X-Idempotency-Key: only-order";
/// `$1` holds the attempt's number, so each attempt has another key.
const UNSTABLE_CHARGE: &str = "POST /v1/charges Idempotency-Key: try-$1";

const QUERIES: &str = "-- name: jobs
    SELECT (args->>'order')::int AS job, tries AS token, held_until AS expires_at,
        CASE phase WHEN 'new' THEN 'queued' WHEN 'busy' THEN 'running' WHEN 'over' THEN 'succeeded' ELSE 'failed' END AS state
    FROM work;
    -- name: effects
    SELECT order_id AS job FROM ledger;";

fn search(headers: &str, sections: &str, steps: &[&'static str]) -> Ran {
    let home = Home::new();
    home.write(
        "d.sql",
        format!("{headers}\n-- name: schema\n{QUERIES}\n{sections}"),
    );
    let args = "explore d.sql --json --first --depth 1 --producers 0 --stops 0 --without poison,disconnect,crash-db";
    run(
        &home,
        &args.split(' ').collect::<Vec<_>>(),
        &Scripted::shop().after(steps).programs(),
    )
}

#[test]
fn a_token_a_lookup_and_a_receipt_are_no_second_charge() {
    let steps = [
        "POST /oauth/token",
        "GET /v1/customers/7",
        "POST /v1/charges X-Idempotency-Key: charge-$JOB",
        "POST /v1/receipts Idempotency-Key: receipt-$JOB",
    ];
    let report = search("", "", &steps).exits(0).json();
    assert!(
        !report["unknown"].to_string().contains("single_delivery"),
        "{report}"
    );
}

#[test]
fn a_key_that_changes_with_the_attempt_is_a_second_charge() {
    let report = search("", "", &[UNSTABLE_CHARGE]).exits(1).json();

    let story = finding_of(&report, "single_delivery")["story"]
        .as_str()
        .unwrap();
    assert!(
        story.contains("POST /v1/charges") && story.contains("try-1001, try-1002"),
        "{story}"
    );
}

#[test]
fn a_design_can_name_the_requests_that_count_and_the_header_with_the_key() {
    let steps = ["POST /v1/metrics", "POST /v1/charges X-Order: 7"];
    search("-- idempotency-key: X-Order", "", &steps).exits(1);
    search("-- deliveries: POST /v1/charges", "", &steps).exits(1);
    search(
        "-- deliveries: POST /v1/charges\n-- idempotency-key: X-Order",
        "",
        &steps,
    )
    .exits(0);
}

#[test]
fn a_rule_can_read_the_calls() {
    let rule = "-- name: invariant paid_is_charged
        SELECT order_id FROM ledger WHERE NOT EXISTS (SELECT FROM outside_calls WHERE acted AND job = order_id AND path = '/v1/charges');";
    search("", rule, &[KEYED_CHARGE]).exits(0);

    let report = search("", rule, &["POST /v1/refunds Idempotency-Key: k"])
        .exits(1)
        .json();
    finding_of(&report, "paid_is_charged");
}

#[test]
fn a_trace_shows_a_calls_route_and_key_and_never_its_credentials() {
    let home = Home::new();
    home.write("d.sql", format!("-- name: schema\n{QUERIES}"));
    home.scenario("design = 'd.sql'\njobs = 1", "spawn A");
    let queue = Scripted::shop().after(&[
        "GET /v1/me?api_key=hunter2hunter2 Authorization: Bearer hunter2hunter2",
        KEYED_CHARGE,
    ]);

    run(
        &home,
        &["run", "s.toml", "--trace", "t.jsonl"],
        &queue.programs(),
    )
    .exits(0)
    .says("POST /v1/charges");

    let trace = home.read("t.jsonl");
    assert!(
        trace.contains("only-order") && trace.contains("/v1/me") && !trace.contains("hunter2"),
        "{trace}"
    );
}
