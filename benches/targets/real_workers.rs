//! The sweeps of the Node and Python queues in `examples/`, with their default leases and timers.

use std::process::Command;

use crate::judge;
use crate::support::search::right_verdict;
use crate::support::{Home, Ran, names, project};

const TARGET_SECONDS: f64 = 60.0;

pub fn sweeps() {
    Ran::from(Command::new(project("examples/install")).output().unwrap()).exits(0);

    let python = project("examples/procrastinate/.venv/bin/python");
    sweep("pg-boss", "node", "worker.js");
    sweep("procrastinate", &python, "worker.py");
}

fn sweep(queue: &str, interpreter: &str, file: &str) {
    let folder = project(&format!("examples/{queue}"));
    let design = format!("{folder}/queue.sql");
    let worker = format!("'{interpreter}' '{folder}/{file}'");
    let (setup, submit) = (format!("{worker} setup"), format!("{worker} submit"));

    let programs = ["--worker", &worker, "--setup", &setup, "--submit", &submit];
    let report = Home::new()
        .run(&[&["explore", &design, "--json"][..], &programs].concat())
        .json();

    let verdict = right_verdict(&design).unwrap();
    // As in tests/cases, other guarantees may break too.
    let broken = names(&report["broken"]);
    let is_right =
        report["complete"] == true && verdict.split(", ").all(|name| broken.contains(&name));
    let remark = if is_right { "" } else { ", wrong verdict" };
    let seconds = report["seconds"].as_f64().unwrap();

    judge(
        &format!("{queue}, {} schedules: whole sweep", report["schedules"]),
        format!("{seconds:.1} s{remark}"),
        &format!("under {TARGET_SECONDS} s"),
        is_right && seconds < TARGET_SECONDS,
    );
}
