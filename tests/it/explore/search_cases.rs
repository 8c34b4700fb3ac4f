//! The designs in `tests/cases/search/`, each of which could draw a false verdict from a search.

use serde_json::{Value, json};

use crate::support::search::{Case, assert_breaks, case, cases_in, cover, right_verdict, search};
use crate::support::{Home, count, names};

/// Searches the default bound: to its end for a safe design, to the first finding for a flawed one.
#[track_caller]
fn assert_right_verdict(name: &str) -> Value {
    let (home, path) = (Home::new(), case(&format!("{name}.sql")));
    let verdict = right_verdict(&path).unwrap();

    if verdict == "safe" {
        let report = cover(&home, &path, "");
        assert_eq!(report["broken"], json!([]), "{name}");
        assert!(count(&report["reached"]["reclaims"]) > 0, "{name}");
        return report;
    }

    // Another guarantee may break first.
    let mut report = search(&home, &path, "--first");
    if !names(&report["broken"]).contains(&verdict.as_str()) {
        report = search(&home, &path, "");
    }
    assert_breaks(&report, &verdict);
    report
}

#[test]
fn every_flawed_case_breaks_its_guarantee() {
    let mut flawed = cases_in("search");
    flawed.retain(|case| case.verdict != "safe");
    assert!(flawed.len() >= 7, "{flawed:?}");

    for Case { name, .. } in flawed {
        assert_right_verdict(&name);
    }
}

#[test]
fn every_safe_case_passes_and_says_what_it_could_not_judge() {
    let mut safe = cases_in("search");
    safe.retain(|case| case.verdict == "safe");
    assert!(safe.len() >= 2, "{safe:?}");

    for Case { name, .. } in safe {
        let report = assert_right_verdict(&name);
        assert_eq!(
            names(&report["unknown"]).contains(&"exclusive_lease"),
            name == "no-expiry-column",
            "{name}: {report}"
        );
    }
}

#[test]
fn workers_are_not_interchangeable_when_their_names_are_compared() {
    let flags = "--claims 1 --faults 0 --first";
    let report = search(&Home::new(), &case("name-order.sql"), flags);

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
