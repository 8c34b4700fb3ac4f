//! The search of real programs: its rate on a small Python worker, and the queues in `examples/`.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::search::right_verdict;
use crate::support::{BINARY, Home, Ran, names, project};
use crate::{judge, memory_mb, show};

const TARGET_SECONDS: f64 = 300.0;

fn install() {
    Ran::from(Command::new(project("examples/install")).output().unwrap()).exits(0);
}

/// The rate is set against starting the same worker once, which a schedule would otherwise do about twice.
pub fn schedule_rate() {
    install();
    let python = project("examples/procrastinate/.venv/bin/python");
    let worker = format!("'{python}' '{}'", project("tests/languages/blocking.py"));
    let (home, design) = (Home::new(), project("tests/languages/queue.sql"));

    let began = std::time::Instant::now();
    Ran::from(
        home.command(&python)
            .args(["-c", "import psycopg"])
            .output()
            .unwrap(),
    )
    .exits(0);
    let start = began.elapsed().as_secs_f64();

    let mut search = home.command(BINARY);
    search.args([
        "explore",
        &design,
        "--json",
        "--depth",
        "2",
        "--time-limit",
        "60s",
        "--worker",
        &worker,
    ]);
    let mut search = search.stdout(Stdio::piped()).spawn().unwrap();
    let mut memory = Vec::new();
    while search.try_wait().unwrap().is_none() {
        memory.extend(memory_mb(search.id(), "VmRSS"));
        std::thread::sleep(Duration::from_secs(1));
    }
    let report = Ran::from(search.wait_with_output().unwrap()).json();

    let rate = report["schedules"].as_f64().unwrap() / report["seconds"].as_f64().unwrap();
    judge(
        &format!("Python worker, {} schedules", report["schedules"]),
        format!("{rate:.1} a second"),
        "5 or more",
        rate >= 5.0,
    );
    show(
        "schedules in the time of one start of Python",
        format_args!("{:.1}", rate * start),
    );

    let (middle, end) = (memory[memory.len() / 2], memory[memory.len() - 2]);
    judge(
        "memory half-way, and at the end",
        format!("{middle:.0} and {end:.0} MB"),
        "grows under 25%",
        end < middle * 1.25,
    );
}

pub fn queues() {
    install();
    let python = project("examples/procrastinate/.venv/bin/python");
    search("pg-boss", "node", "worker.js");
    search("procrastinate", &python, "worker.py");
}

fn search(queue: &str, interpreter: &str, file: &str) {
    let folder = project(&format!("examples/{queue}"));
    let design = format!("{folder}/queue.sql");
    let worker = format!("'{interpreter}' '{folder}/{file}'");
    let (setup, submit) = (format!("{worker} setup"), format!("{worker} submit"));

    let programs = ["--worker", &worker, "--setup", &setup, "--submit", &submit];
    // With no time limit of its own, a search ends soon after its first finding.
    let search = ["explore", &design, "--json", "--time-limit", "10m"];
    let report = Home::new().run(&[&search[..], &programs].concat()).json();

    let verdict = right_verdict(&design).unwrap();
    // As in tests/cases, other guarantees may break too.
    let broken = names(&report["broken"]);
    let is_right =
        report["complete"] == true && verdict.split(", ").all(|name| broken.contains(&name));
    let remark = if is_right { "" } else { ", wrong verdict" };
    let seconds = report["seconds"].as_f64().unwrap();

    judge(
        &format!("{queue}, {} schedules: whole search", report["schedules"]),
        format!("{seconds:.1} s{remark}"),
        &format!("under {TARGET_SECONDS} s"),
        is_right && seconds < TARGET_SECONDS,
    );
}
