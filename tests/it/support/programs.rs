//! Runs `explore` on real programs, in a home from [`super::app::home_with`].

use serde_json::Value;

use super::app::app;
use super::{Home, Ran, count, example, names};

/// A flag that names a program, such as `--worker`, and its command line.
pub type Program = (&'static str, String);

pub fn run(home: &Home, args: &[&str], programs: &[Program]) -> Ran {
    let programs = programs.iter().flat_map(|(flag, command)| [*flag, command]);
    let args: Vec<&str> = args.iter().copied().chain(programs).collect();
    home.run(&args)
}

pub fn explore(home: &Home, flags: &str, programs: &[Program]) -> Ran {
    let args = format!("explore d.sql --json --out races --time-limit 1h {flags}");
    run(home, &args.split_whitespace().collect::<Vec<_>>(), programs)
}

pub fn worker(arguments: &str) -> Program {
    ("--worker", app(arguments))
}

/// `tests/workers/rescuer.rs` with these arguments.
pub fn rescuer(arguments: &str) -> Program {
    ("--worker", format!("'{}' {arguments}", example("rescuer")))
}

#[track_caller]
pub fn finding_of<'a>(report: &'a Value, guarantee: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["guarantee"] == guarantee);

    finding.unwrap_or_else(|| panic!("{guarantee} is not broken in {report}"))
}

/// The flaw must be found, its scenario must play as written and break the same, and the same
/// scenario must pass once `flaw` is taken out of the commands. Returns the search's report.
#[track_caller]
pub fn finds(home: &Home, flags: &str, programs: &[Program], flaw: &str, guarantee: &str) -> Value {
    let report = explore(home, flags, programs).exits(1).json();
    if !flags.contains("--first") {
        assert_eq!(report["complete"], true, "{report}");
    }

    let scenario = finding_of(&report, guarantee)["scenario"].as_str().unwrap();
    let replay = run(home, &["run", scenario, "--json"], programs)
        .exits(1)
        .json();
    assert!(names(&replay["broken"]).contains(&guarantee), "{replay}");
    assert_eq!(replay["barriers_missed"], 0);

    let mended: Vec<_> = programs
        .iter()
        .map(|(flag, command)| (*flag, command.replace(flaw, "")))
        .collect();
    let replay = run(home, &["run", scenario], &mended).exits(0);
    assert!(
        !replay.stdout.contains("Watch what comes of it"),
        "{}",
        replay.stdout
    );

    report
}

#[track_caller]
pub fn passes(home: &Home, flags: &str, programs: &[Program]) -> Value {
    let report = explore(home, flags, programs).exits(0).json();
    assert_eq!(report["complete"], true);
    assert!(count(&report["reached"]["claims"]) > 0);
    report
}
