//! Runs the lab on `examples/worker.rs`, and on `tests/workers/wrong_worker.rs`, its twin with flaws.

use super::{Home, Ran, example, project};

pub fn design() -> String {
    project("examples/worker.sql")
}

pub fn with_programs(home: &Home, args: &[&str], worker: &str, setup: &str) -> Ran {
    let submit = format!("'{}' submit", example("worker"));
    let programs = ["--worker", worker, "--setup", setup, "--submit", &submit];

    home.run(&[args, &programs].concat())
}

pub fn on_guarded_tables(home: &Home, args: &[&str], worker: &str) -> Ran {
    let setup = format!("'{}' setup", example("worker"));
    with_programs(home, args, worker, &setup)
}

/// The example's tables, less the trigger and the constraint that would cover for the flaw.
pub fn with_flaw(home: &Home, args: &[&str], flaw: &str) -> Ran {
    let (right, wrong) = (example("worker"), example("wrong_worker"));
    let setup = format!("'{right}' setup && '{wrong}' drop-guards");

    with_programs(home, args, &format!("'{wrong}' {flaw}"), &setup)
}
