//! The designs in `tests/cases/search/`, each of which could draw a false verdict from a search.

use serde_json::json;

use crate::support::search::Verdict::Broken;
use crate::support::search::{assert_breaks, case, search};
use crate::support::{Home, names};

#[test]
fn workers_are_not_interchangeable_when_their_names_are_compared() {
    let flags = "--claims 1 --faults 0 --first";
    let report = search(&Home::new(), &case("name-order.sql"), flags, Broken);

    assert_breaks(&report, "exclusive_lease");
}

#[test]
fn two_claims_that_wait_for_one_row_both_take_it() {
    let ran = Home::new().run(&["run", &case("two-waiters.toml"), "--json"]);

    assert_eq!(names(&ran.exits(0).json()["broken"]), ["exclusive_lease"]);
}

#[test]
fn the_drain_does_not_cure_a_job_that_polls_keep_stuck() {
    let ran = Home::new().run(&["run", &case("kept-alive.toml"), "--json"]);
    let report = ran.exits(0).json();

    assert_eq!(names(&report["broken"]), ["progress"]);
    assert_eq!(report["succeeded"], 0);
}

#[test]
fn the_same_job_is_rescued_when_nobody_polls_under_its_holders_name() {
    let trace = Home::new().play(
        &format!("design = {:?}", case("kept-alive.sql")),
        "spawn A\n until A work\n kill A\n spawn B",
    );

    trace.one(json!({"event": "job_completed", "worker": "B"}));
}
