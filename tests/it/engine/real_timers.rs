//! The timers of real programs: those that follow the lab's clock, and those that cannot.
#![cfg(target_os = "linux")]

use crate::support::app::{app, home_with, play};
use crate::support::{Home, PG_BIN, Ran, names, project};

/// Builds `waits.c`, and returns the start of a command line that connects and then runs it.
fn with_waits(home: &Home, flags: &[&str]) -> String {
    let mut compiler = home.command("cc");
    compiler
        .arg(project("tests/workers/waits.c"))
        .args(["-pthread", "-o", "waits"])
        .args(flags);
    Ran::from(compiler.output().unwrap()).exits(0);

    format!(
        "'{}/pg_dump' --schema-only >/dev/null; ./waits",
        PG_BIN.display()
    )
}

#[test]
fn each_kind_of_wait_ends_at_its_time_on_a_clock_that_begins_at_the_designs_start() {
    let home = home_with("-- starts: 2031-05-01T00:00:00Z");
    let worker = format!("{} >waited; {}", with_waits(&home, &[]), app("work"));
    let report = play(&home, "spawn A", &["--worker", &worker])
        .exits(0)
        .json();
    assert_eq!(report["succeeded"], 1);

    let waited = home.read("waited");
    let (date, waits) = waited.split_once('\n').unwrap();
    assert_eq!(date, "date 22400");
    assert_eq!(waits.lines().count(), 18);
    assert!(waits.lines().all(|wait| wait.ends_with(" 300")), "{waits}");
}

#[test]
fn beside_a_wait_that_the_lab_cannot_end_progress_is_unknown() {
    let check = |flags: &[&str], argument: &str| {
        let home = home_with("");
        let waits = with_waits(&home, flags);
        let worker = format!("{waits} {argument} & {}", app("work needs-reaper"));

        let script = "spawn A\nuntil A work\nkill A";
        let report = play(&home, script, &["--worker", &worker]).breaks(&[]);
        assert!(names(&report["unknown"]).contains(&"progress"), "{report}");
    };

    // The lab gives such a wait ten seconds of real time, so the two run side by side.
    std::thread::scope(|scope| {
        scope.spawn(|| check(&["-static"], ""));
        scope.spawn(|| check(&[], "raw"));
    });
}
