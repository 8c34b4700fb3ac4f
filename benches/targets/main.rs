//! Every speed target, measured in the same run as the tool that it is compared with.
//! `cargo bench -- WORD` runs some of them.
//!
//! The benchmarks see only what a user sees: the binary, its JSON, and its terminal.

mod database;
mod real_workers;
mod screen;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::fmt::Display;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

static MISSES: AtomicUsize = AtomicUsize::new(0);

/// Fails if any target is missed, once every chosen benchmark has run.
fn main() -> ExitCode {
    let benchmarks: [(&str, fn()); 15] = [
        ("backlog", database::backlog),
        ("challenges", database::challenges),
        ("load", database::load),
        ("chaos", database::chaos),
        ("repeat", database::repeat),
        ("explore", database::explore),
        ("cases", database::search_cases),
        ("lock-waits", database::lock_waits),
        ("programs", real_workers::schedule_rate),
        ("queues", real_workers::queues),
        ("start", screen::start),
        ("crowd", screen::crowd),
        ("trace", screen::long_trace),
        ("soak", screen::soak),
        ("machine", database::machine),
    ];
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let names = benchmarks.map(|(name, _)| name);
    if let Some(word) = words.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!(
            "there is no benchmark `{word}`; choose from {}",
            names.join(", ")
        );
        return ExitCode::FAILURE;
    }

    for (name, run) in benchmarks
        .into_iter()
        .filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        println!("\n{name}");
        run();
    }

    match MISSES.load(Ordering::Relaxed) {
        0 => ExitCode::SUCCESS,
        misses => {
            eprintln!("\ntargets missed: {misses}");
            ExitCode::FAILURE
        }
    }
}

fn show(what: &str, figure: impl Display) {
    println!("  {what:<58} {figure}");
}

fn judge(what: &str, figure: impl Display, target: &str, is_met: bool) {
    MISSES.fetch_add(usize::from(!is_met), Ordering::Relaxed);
    show(
        what,
        format_args!(
            "{:<28} {} {target}",
            figure.to_string(),
            if is_met { "meets" } else { "MISSES" }
        ),
    );
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

/// A line of `/proc/PID/status`, in megabytes. Absent once the process has gone, and off Linux.
fn memory_mb(pid: impl Display, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .lines()
            .find(|line| line.starts_with(field))?
            .split_whitespace()
            .nth(1)?
            .parse::<f64>()
            .ok()?
            * 1024.0
            / 1e6,
    )
}

/// The processor time of all of a process's threads. Absent once it has gone, and off Linux.
fn cpu_seconds(pid: impl Display) -> Option<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .ok()?
        .flatten();
    let nanoseconds = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let total = threads.filter_map(nanoseconds).reduce(|a, b| a + b)?;
    Some(total / 1e9)
}
