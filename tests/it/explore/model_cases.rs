//! The designs in `tests/cases/model/`, whose races need producers, tasks, start-up or rules.

use serde_json::json;

use crate::support::search::{assert_breaks, cases_in, search};
use crate::support::{Home, names};

#[test]
fn every_flawed_model_breaks_its_guarantee_or_rule() {
    let mut flawed = cases_in("model");
    flawed.retain(|case| case.verdict != "safe");
    assert!(flawed.len() >= 8, "{flawed:?}");

    for case in flawed {
        let home = Home::new();

        // Another guarantee may break first.
        let mut report = search(&home, &case.path, "--first");
        if !names(&report["broken"]).contains(&case.verdict.as_str()) {
            report = search(&home, &case.path, "");
        }
        assert_breaks(&report, &case.verdict);
    }
}

#[test]
fn every_mended_model_passes() {
    let mut safe = cases_in("model");
    safe.retain(|case| case.verdict == "safe");
    assert!(safe.len() >= 3, "{safe:?}");

    for case in safe {
        let report = search(&Home::new(), &case.path, "");

        assert_eq!(report["broken"], json!([]), "{}", case.name);
        assert_eq!(report["complete"], true, "{}", case.name);
    }
}
