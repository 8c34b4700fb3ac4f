//! Runs `explore`, and checks every counterexample by running it.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{BINARY, Home, count, names, project};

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

/// How a test expects a search to end. Each value is the exit code of `explore`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The bound was covered, and nothing broke but what the design allows.
    Pass = 0,
    Broken = 1,
    /// Nothing broke, but the search tested too little to call that a pass.
    NoPass = 4,
}

/// Searches, holds both the exit code and the report to `expected`, and plays each counterexample.
///
/// The time limit is lifted, so that the result does not depend on the speed of the machine.
#[track_caller]
pub fn search(home: &Home, design: &str, flags: &str, expected: Verdict) -> Value {
    let mut args = vec!["explore", design];
    args.extend("--json --time-limit 1h --out races".split(' '));
    args.extend(flags.split_whitespace());

    // Shown if the test fails, to say which row of its table it had reached.
    println!("leaselab {}", args.join(" "));
    let report = home.run(&args).exits(expected as i32).json();

    let is_broken = names(&report["broken"]) != names(&report["allowed"]);
    assert_eq!(is_broken, expected == Verdict::Broken, "{report}");
    if expected == Verdict::Pass {
        assert_eq!(report["complete"], true, "{report}");
        let has_workers = count(&report["bound"]["workers"]) > 0;
        assert!(
            !has_workers || count(&report["reached"]["claims"]) > 0,
            "{report}"
        );
    }

    for guarantee in names(&report["broken"]) {
        let file = report["counterexamples"][guarantee].as_str().unwrap();
        assert_reproduces(home, file, guarantee);
    }
    report
}

/// The report of a search that covered its bound.
#[track_caller]
pub fn cover(home: &Home, design: &str, flags: &str, expected: Verdict) -> Value {
    let report = search(home, design, flags, expected);
    assert_eq!(report["complete"], true, "{design}: {report}");
    assert!(
        count(&report["reached"]["claims"]) > 0,
        "{design}: {report}"
    );
    report
}

/// Searches until a line holds `words`, then presses Ctrl-C. Returns what was printed after that.
#[track_caller]
pub fn interrupt_after(home: &Home, args: &[&str], words: &str) -> String {
    let mut child = home
        .command(BINARY)
        .args(["explore", "--time-limit", "1h"])
        .args(args)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let was_found = output
        .by_ref()
        .lines()
        .any(|line| line.unwrap().contains(words));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!(
        (
            was_found,
            child.wait().unwrap().code(),
            home.temporary_folders()
        ),
        (true, Some(1), vec![]),
        "{args:?}"
    );
    rest
}

/// The first finding that the design does not allow.
pub fn first_finding(report: &Value) -> &Value {
    let findings = report["findings"].as_array().unwrap();
    let counts = |finding: &&Value| finding["allowed"] == false;
    findings.iter().find(counts).unwrap()
}

#[track_caller]
pub fn assert_breaks(report: &Value, guarantee: &str) {
    assert!(
        names(&report["broken"]).contains(&guarantee),
        "{guarantee} is not broken in {report}"
    );
}

/// Searches with and without `--no-prune`, and compares the states in which schedules end.
/// Returns what the pruned search reached.
#[track_caller]
pub fn assert_pruning_loses_nothing(design: &str, bound: &str, expected: Verdict) -> Value {
    let home = Home::new();

    // Starting workers in order leaves out the states that differ only by a swap of names. A use of
    // `worker` that the search cannot follow turns that off, wherever SQL is given a name.
    home.write(
        "named.sql",
        format!("-- extends: {design}\n-- name: finally unused\nSELECT 'worker' WHERE false;"),
    );
    let pruned = cover(&home, "named.sql", bound, expected);
    let whole = cover(&home, "named.sql", &format!("{bound} --no-prune"), expected);
    let in_order = cover(&home, design, bound, expected);

    assert_eq!(in_order["broken"], whole["broken"], "{design} {bound}");
    for key in ["end_states", "end_states_digest", "broken"] {
        assert!(!whole[key].is_null(), "no {key} in {whole}");
        assert_eq!(pruned[key], whole[key], "{key} of {design} {bound}");
    }
    assert!(pruned["end_states"].as_u64() > Some(1), "{pruned}");
    assert!(
        count(&pruned["states"]) < count(&whole["states"]),
        "{design}"
    );
    pruned["reached"].clone()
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
