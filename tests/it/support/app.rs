//! Runs the lab on `tests/workers/app.rs`, a queue in application code with a flaw for each option.

use serde_json::Value;

use super::{Home, Ran, Trace, example, project};

/// A command line that starts the program with these arguments.
pub fn app(arguments: &str) -> String {
    format!("'{}' {arguments}", example("app"))
}

/// A home whose `d.sql` is the program's design, with these headers and sections changed.
pub fn home_with(changes: &str) -> Home {
    let home = Home::new();
    let base = project("tests/workers/app.sql");
    home.write("d.sql", format!("-- extends: {base}\n{changes}"));
    home
}

/// Plays a script on `d.sql`, and leaves the trace in `t.jsonl`.
pub fn play(home: &Home, script: &str, programs: &[&str]) -> Ran {
    home.scenario("design = 'd.sql'", script);
    home.run(&[&["run", "s.toml", "--json", "--trace", "t.jsonl"], programs].concat())
}

/// The report and the trace of a script whose workers are the program with these arguments.
/// The run must exit with `code`.
#[track_caller]
pub fn play_app(changes: &str, script: &str, arguments: &str, code: i32) -> (Value, Trace) {
    let home = home_with(changes);
    let report = play(&home, script, &["--worker", &app(arguments)])
        .exits(code)
        .json();
    (report, home.trace("t.jsonl"))
}
