//! Runs `explore`, and checks every counterexample by running it.

use serde_json::Value;

use super::{Home, count, names, project};

/// One claim each and one expiry: enough for a reclaim and a stale write.
pub const ONE_RECLAIM: &str =
    "--claims 1 --expiries 1 --renewals 0 --faults 0 --stops 0 --producers 0";
const LONGEST_SCRIPT: usize = 15;

/// The path of a file in `tests/cases/search/`.
pub fn case(file: &str) -> String {
    project(&format!("tests/cases/search/{file}"))
}

/// Writes `d.sql`: the sound queue of the cases, with these sections changed.
pub fn write_variant(home: &Home, sections: &str) {
    let base = project("tests/cases/base.sql");
    home.write("d.sql", format!("-- extends: {base}\n{sections}"));
}

/// The guarantee that a case's `Right verdict:` line says must break, or `safe`.
pub fn right_verdict(path: &str) -> Option<String> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .find_map(|line| line.strip_prefix("-- Right verdict:"))
        .map(|verdict| verdict.trim().into())
}

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub path: String,
    pub verdict: String,
}

/// SQL files among the cases that are only used by other files, and so have no verdict of their own.
const NOT_CASES: [&str; 2] = ["app-dump", "kept-alive"];

/// Every design in this folder of `tests/cases/`. Each must have a `Right verdict:` line.
pub fn cases_in(folder: &str) -> Vec<Case> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let entry = entry.unwrap();
        let path = entry.path().to_str()?.to_owned();

        let name = entry.file_name().to_str()?.strip_suffix(".sql")?.to_owned();

        (!NOT_CASES.contains(&name.as_str())).then(|| Case {
            verdict: right_verdict(&path).unwrap_or_else(|| panic!("{path} has no verdict")),
            name,
            path,
        })
    };
    let entries = std::fs::read_dir(project(&format!("tests/cases/{folder}"))).unwrap();
    let mut cases: Vec<Case> = entries.filter_map(read).collect();

    assert!(!cases.is_empty(), "tests/cases/{folder} has no cases");
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
}

/// Searches with no time limit to speak of, and checks the exit code against the report.
#[track_caller]
pub fn search(home: &Home, design: &str, flags: &str) -> Value {
    let mut args = vec!["explore", design];
    args.extend("--json --time-limit 1h --out races".split(' '));
    args.extend(flags.split_whitespace());

    let ran = home.run(&args);
    let report = ran.json();
    let has_done_something =
        count(&report["reached"]["claims"]) > 0 || report["bound"]["workers"] == 0;
    let is_pass = report["complete"] == true && has_done_something;
    // Whether such a search passes depends on whether the design has leases.
    let lacks_takeover = count(&report["reached"]["reclaims"]) == 0 && ran.code == Some(4);
    ran.exits(match report["broken"] == report["allowed"] {
        false => 1,
        true if is_pass && !lacks_takeover => 0,
        true => 4,
    });

    for guarantee in names(&report["broken"]) {
        let file = report["counterexamples"][guarantee].as_str().unwrap();
        assert_reproduces(home, file, guarantee);
    }
    report
}

/// The report of a search that covered its bound.
#[track_caller]
pub fn cover(home: &Home, design: &str, flags: &str) -> Value {
    let report = search(home, design, flags);
    assert_eq!(report["complete"], true, "{design}: {report}");
    assert!(
        count(&report["reached"]["claims"]) > 0,
        "{design}: {report}"
    );
    report
}

#[track_caller]
pub fn assert_breaks(report: &Value, guarantee: &str) {
    assert!(
        names(&report["broken"]).contains(&guarantee),
        "{guarantee} is not broken in {report}"
    );
}

#[track_caller]
fn assert_reproduces(home: &Home, file: &str, guarantee: &str) {
    let text = home.read(file);
    let report = home.run(&["run", file, "--json"]).json();
    assert!(names(&report["broken"]).contains(&guarantee), "{text}");

    let lines = text
        .lines()
        .skip_while(|line| !line.starts_with("script"))
        .filter(|line| line.starts_with("  ") && !line[3..].starts_with("say"))
        .count();
    assert!((1..=LONGEST_SCRIPT).contains(&lines), "{text}");
}
