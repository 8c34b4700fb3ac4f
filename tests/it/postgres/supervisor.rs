//! What the supervisor gives a program: the lab's time, chance from a seed, and copies.
//! Each program in `tests/workers/quirks` tries one part of the kernel.
#![cfg(target_os = "linux")]

use std::collections::HashSet;

use crate::support::app::{app, home_with, play};
use crate::support::{BINARY, Home, PG_BIN, Ran, names, project};

fn quirk(name: &str) -> String {
    format!(
        "python3 -B '{}'",
        project(&format!("tests/workers/quirks/{name}.py"))
    )
}

/// Every schedule with one stall or fault, but for the faults in `without`.
fn search(home: &Home, design: &str, without: &str, programs: &[&str]) -> Ran {
    let design = project(&format!("tests/languages/{design}.sql"));
    let bound = [
        "--depth=1",
        "--producers=0",
        "--stops=0",
        "--without",
        without,
    ];
    home.run(
        &[
            &["explore", &design, "--json", "--time-limit=1h"],
            &bound[..],
            programs,
        ]
        .concat(),
    )
}

const ALL_BUT_KILLS: &str = "stop,fail,disconnect,drop-ack,poison,namesake";

#[test]
fn each_kind_of_wait_ends_at_its_time_on_a_clock_that_begins_at_the_designs_start() {
    let home = home_with("-- starts: 2031-05-01T00:00:00Z");
    let worker = format!("{} >waited; {}", quirk("waits"), app("work"));
    let report = play(&home, "spawn A", &["--worker", &worker])
        .exits(0)
        .json();
    assert_eq!(report["succeeded"], 1);

    let waited = home.read("waited");
    let [
        "day 22400",
        waits @ ..,
        "a loop that spins on the clock has ended",
    ] = &Vec::from_iter(waited.lines())[..]
    else {
        panic!("{waited}");
    };
    assert_eq!(waits.len(), 16);
    assert!(waits.iter().all(|wait| wait.ends_with(" 300")), "{waited}");
}

#[test]
fn chance_follows_the_seed_and_differs_between_workers_and_their_restarts() {
    let drawn = |seed: u32| {
        let home = home_with("");
        let worker = format!(
            "{} >>drawn-$LEASELAB_WORKER; {}",
            quirk("chance"),
            app("work")
        );
        let script = "spawn A\nuntil A work\nrestart A\nspawn B\nwait 1s";
        home.scenario(&format!("design = 'd.sql'\nseed = {seed}"), script);
        home.run(&["run", "s.toml", "--worker", &worker]).exits(0);
        home.read("drawn-A") + &home.read("drawn-B")
    };

    let (first, other) = (drawn(1), drawn(2));
    assert_eq!(first, drawn(1));
    let different: HashSet<_> = first.lines().chain(other.lines()).collect();
    assert_eq!(different.len(), 2 * 3 * 7, "{first}{other}");
}

#[test]
fn a_skewed_worker_reads_another_date_and_sleeps_as_long_as_before() {
    let home = home_with("-- starts: 2031-05-01T00:00:00Z");
    let tell = "date -u +%H:%M >>dates; sleep 600; date -u +%H:%M >>dates";
    let worker = format!("{} & sleep 60; {tell}; wait", app("work"));

    play(
        &home,
        "spawn A\nskew A 2h\nwait 12m",
        &["--worker", &worker],
    )
    .exits(0);
    assert_eq!(home.read("dates"), "02:01\n02:11\n");
}

#[test]
fn each_copy_has_the_threads_files_and_ids_that_its_template_had() {
    // The second has a shell between the lab and the program.
    for worker in [
        quirk("copied"),
        format!("true && {}; exit", quirk("copied")),
    ] {
        let home = Home::new();
        search(&home, "queue", ALL_BUT_KILLS, &["--worker", &worker]).exits(0);

        let checks = home.read("checks");
        assert!(
            checks.lines().all(|line| line.ends_with(" True")),
            "{checks}"
        );
        // Copies of one template have one process id.
        let is_copied = checks.lines().collect::<HashSet<_>>().len() < checks.lines().count();
        assert_eq!(is_copied, cfg!(target_arch = "x86_64"), "{worker}");
    }
}

#[test]
fn a_copy_never_sends_the_date_that_its_template_read() {
    let programs = ["--worker", &quirk("copied"), "--reaper", &quirk("reaper")];
    search(&Home::new(), "never-reclaims", ALL_BUT_KILLS, &programs).exits(0);
}

#[test]
fn a_rescue_that_comes_after_thousands_of_short_sleeps_is_waited_for() {
    let home = Home::new();
    let design = project("tests/languages/never-reclaims.sql");
    home.scenario(
        &format!("design = '{design}'\njobs = 1"),
        "spawn A\nuntil A work\nkill A",
    );

    let programs = [
        "--worker",
        &quirk("copied"),
        "--reaper",
        &quirk("slow_reaper"),
    ];
    let report = home.run(&[&["run", "s.toml", "--json"], &programs[..]].concat());
    assert_eq!(report.exits(0).json()["succeeded"], 1);
}

#[test]
fn a_program_that_reads_its_sql_from_a_pipe_gets_all_of_it_in_each_run() {
    let home = Home::new();
    let rescue = "UPDATE jobs SET state = 'queued' WHERE state = 'running' AND expires_at < now()";
    home.write(
        "reap.sh",
        format!(
            "exec '{}/psql' -X <<END\n{rescue};\nEND\n",
            PG_BIN.display()
        ),
    );

    let programs = ["--worker", &quirk("copied"), "--reaper", "sh reap.sh"];
    search(&home, "never-reclaims", ALL_BUT_KILLS, &programs).exits(0);
}

#[test]
fn a_workers_own_timeout_does_not_hide_its_unfenced_write() {
    let programs = ["--worker", &quirk("impatient"), "--first"];
    let report = search(
        &Home::new(),
        "queue",
        &format!("kill,{ALL_BUT_KILLS}"),
        &programs,
    );
    assert!(names(&report.exits(1).json()["broken"]).contains(&"single_effect"));
}

#[test]
fn without_ptrace_programs_are_refused_with_advice_and_sql_designs_still_run() {
    // A seccomp filter that fails `ptrace`, as some containers have. It passes to the lab across `exec`.
    let forbid = "import ctypes, os, platform, struct, sys
ptrace = {'x86_64': 101, 'aarch64': 117}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])";
    let home = Home::new();
    let run = |flags: &[&str]| {
        let mut python = home.command("python3");
        python
            .args(["-c", forbid, BINARY, "run", "lease-race"])
            .args(flags);
        Ran::from(python.output().unwrap())
    };

    run(&["--setup", "touch ran"]).exits(3).says("allow ptrace");
    assert!(!home.path("ran").exists());
    run(&[]).exits(0);
}
