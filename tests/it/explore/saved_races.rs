//! Each flawed case still breaks under the counterexample that a search once saved for it.
//!
//! Finding them again takes longer, and is the job of `tests/corpus/cases.rs`. To save one for a new
//! case, run `leaselab explore FOLDER/NAME.sql --first --out races` in `tests/cases/`.

use crate::support::search::{Case, assert_breaks, cases_in};
use crate::support::{Home, project};

#[track_caller]
fn replay_the_flawed_in(folder: &str) {
    let mut flawed = cases_in(folder);
    // `hidden-clock` needs `--setup`, and is searched in `reports.rs`.
    flawed.retain(|case| case.verdict != "safe" && case.name != "hidden-clock");
    assert!(!flawed.is_empty());

    for Case {
        name,
        path,
        verdict,
    } in flawed
    {
        let race = project(&format!("tests/cases/races/{name}-{verdict}.toml"));
        let report = Home::new()
            .run(&["run", &race, "--design", &path, "--json"])
            .exits(1)
            .json();

        assert_breaks(&report, &verdict);
        assert_eq!(report["barriers_missed"], 0, "{race}");
    }
}

#[test]
fn search_cases() {
    replay_the_flawed_in("search");
}

#[test]
fn model_cases() {
    replay_the_flawed_in("model");
}

#[test]
fn bug_reports() {
    replay_the_flawed_in("reports");
}
