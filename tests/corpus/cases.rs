//! The designs in `tests/cases/`, each searched with no bound given and held to its `Right verdict:` line.

use serde_json::{Value, json};

use crate::support::search::Verdict::{Broken, Pass};
use crate::support::search::{Case, assert_breaks, cases_in, cover, first_finding, search};
use crate::support::{Home, count, names};

#[track_caller]
fn flawed_in(folder: &str, at_least: usize) -> Vec<Case> {
    let mut flawed = cases_in(folder);
    flawed.retain(|case| case.verdict != "safe");
    assert!(flawed.len() >= at_least, "{flawed:?}");
    flawed
}

#[track_caller]
fn safe_in(folder: &str, at_least: usize) -> Vec<Case> {
    let mut safe = cases_in(folder);
    safe.retain(|case| case.verdict == "safe");
    assert!(safe.len() >= at_least, "{safe:?}");
    safe
}

#[track_caller]
fn find_the_flaw(case: &Case) -> Value {
    let report = search(&Home::new(), &case.path, "--first", Broken);

    assert_breaks(&report, &case.verdict);
    report
}

#[test]
fn every_flawed_search_case_breaks_its_guarantee() {
    for case in flawed_in("search", 7) {
        find_the_flaw(&case);
    }
}

#[test]
fn every_safe_search_case_passes_and_says_what_it_could_not_judge() {
    for Case { name, path, .. } in safe_in("search", 2) {
        let report = cover(&Home::new(), &path, "", Pass);

        assert_eq!(report["broken"], json!([]), "{name}");
        assert!(count(&report["reached"]["reclaims"]) > 0, "{name}");
        assert_eq!(
            names(&report["unknown"]).contains(&"exclusive_lease"),
            name == "no-expiry-column",
            "{name}: {report}"
        );
    }
}

#[test]
fn every_flawed_model_breaks_its_guarantee_or_rule() {
    for case in flawed_in("model", 8) {
        find_the_flaw(&case);
    }
}

#[test]
fn every_mended_model_passes() {
    for case in safe_in("model", 3) {
        let report = search(&Home::new(), &case.path, "", Pass);
        assert_eq!(report["broken"], json!([]), "{}", case.name);
    }
}

#[test]
fn every_flawed_report_is_found_and_blamed_on_its_step() {
    let mut blames = vec![
        ("send-twice", "enqueue", "1"),
        ("gap-then-max", "reap", "raise"),
        ("recovery-erases-record", "reap", "erase"),
        ("trigger-aba", "tick", "acquire"),
    ];
    let mut flawed = flawed_in("reports", 11);
    // It needs `--setup`, and has a test of its own in `tests/it/explore/reports.rs`.
    flawed.retain(|case| case.name != "hidden-clock");

    for case in flawed {
        let report = find_the_flaw(&case);

        for (_, op, step) in blames.extract_if(.., |(name, ..)| *name == case.name) {
            let found = first_finding(&report);
            assert_eq!([&found["operation"], &found["step"]], [op, step], "{found}");
        }
    }
    assert_eq!(blames, [], "there are no such cases");
}

#[test]
fn every_mended_report_passes() {
    for case in safe_in("reports", 9) {
        search(&Home::new(), &case.path, "", Pass);
    }
}
