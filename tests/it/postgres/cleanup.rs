//! However a run ends, nothing of it is left behind.

use std::io::Read;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, Uid};
use serde_json::json;

use crate::support::pty::{self, LEFT, Pty};
use crate::support::server::NOBODY;
use crate::support::{BINARY, Home, Ran, eventually};

fn running(home: &Home) -> (Pty, Pid) {
    let mut pty = Pty::open(home, &["--trace", "t"]);
    pty.see_lane("A working");
    (pty, home.server_pid())
}

#[track_caller]
fn assert_nothing_left(home: &Home, server: Pid) {
    assert!(kill(server, None).is_err(), "the server still runs");
    assert!(home.temporary_folders().is_empty());
    assert_eq!(home.trace("t").0.last().unwrap()["event"], "run_finished");
}

#[test]
fn a_key_or_a_signal_ends_it_cleanly() {
    type Ending = fn(&mut Pty);
    let endings: [(Ending, u32); 4] = [
        (|pty| _ = pty.press("q"), 0),
        (|pty| _ = pty.press("\x03"), 0),
        (|pty| kill(pty.pid(), Signal::SIGTERM).unwrap(), 143),
        (|pty| kill(pty.pid(), Signal::SIGINT).unwrap(), 130),
    ];

    for (end, code) in endings {
        let home = Home::new();
        let (mut pty, server) = running(&home);
        end(&mut pty);
        assert_eq!(pty.exit_code(), code);
        assert_nothing_left(&home, server);
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "Ctrl-G panics in debug builds only")]
fn a_panic_ends_it_cleanly() {
    let home = Home::new();
    let (mut pty, server) = running(&home);
    assert_eq!(pty.press("\x07").exit_code(), 101);
    assert_nothing_left(&home, server);
}

#[test]
fn a_closed_terminal_ends_it_cleanly() {
    let home = Home::new();
    let (master, mut child) = pty::spawn(&home, &["--trace", "t"], (80, 24));
    let mut seen = Vec::new();
    let mut bytes = std::io::BufReader::new(master.try_clone_reader().unwrap()).bytes();
    while !seen.ends_with(b"working") {
        seen.push(bytes.next().unwrap().unwrap());
    }
    let server = home.server_pid();
    drop((bytes, master));
    child.wait().unwrap();
    assert_nothing_left(&home, server);
}

#[test]
fn after_sigkill_the_server_stops_and_only_its_remains_are_removed() {
    for remover in [&["clean"][..], &["run", "lease-race"]] {
        let home = Home::new();
        let (killed, _) = running(&home);
        let remains = home.temporary_folders().remove(0);
        let mut alive = Pty::open(&home, &[]);
        alive.see_lane("A working");
        kill(killed.pid(), Signal::SIGKILL).unwrap();
        eventually("the server stops", || {
            !remains.join("data/postmaster.pid").exists()
        });
        home.run(remover).exits(0);
        assert!(!remains.exists() && home.temporary_folders().len() == 1);
        alive
            .press(":sql SELECT 6 * 7 AS alive\r")
            .see("alive = 42")
            .quit();
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_the_job_goes_on() {
    let home = Home::new();
    let (mut pty, _) = running(&home);
    pty.press("\x1a")
        .until(|screen| !screen.alternate_screen() && !screen.hide_cursor());
    assert!(matches!(
        waitpid(pty.pid(), Some(WaitPidFlag::WUNTRACED)),
        Ok(WaitStatus::Stopped(..))
    ));
    assert!(pty.is_restored());
    kill(pty.pid(), Signal::SIGCONT).unwrap();
    pty.see("Jobs: what PostgreSQL holds")
        .press("p")
        .see_lane("A paused")
        .quit();
}

#[test]
fn a_server_that_dies_is_reported_and_the_past_stays_open() {
    let home = Home::new();
    let (mut pty, server) = running(&home);
    pty.press(" ").see("frozen");
    kill(server, Signal::SIGQUIT).unwrap();
    pty.see("server has gone away").press(LEFT).see("the past");
    assert_eq!(pty.press("q").exit_code(), 3);
    assert_nothing_left(&home, server);
}

#[test]
fn the_private_server_is_for_one_user_and_has_no_tcp() {
    let home = Home::new();
    let (mut pty, _) = running(&home);
    assert_eq!(
        home.temporary_folders()[0].metadata().unwrap().mode() & 0o777,
        0o700
    );
    pty.press(":sql SELECT length(current_setting('listen_addresses')) AS tcp\r")
        .see("tcp = 0")
        .quit();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn a_full_disk_is_an_error_and_never_a_short_trace() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "/dev/full"])
        .exits(3)
        .says("cannot write the trace /dev/full: No space left");
    home.run(&["load", "--jobs", "50", "--trace", "/dev/full"])
        .exits(3)
        .says("No space left");
    assert_eq!(
        Pty::open(&home, &["--trace", "/dev/full"])
            .see("No space left")
            .press("q")
            .exit_code(),
        3
    );
    assert!(home.temporary_folders().is_empty());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let home = Home::new();
    for args in [
        &["list"][..],
        &["run", "lease-race"],
        &["completions", "bash"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::from(
            home.command(BINARY)
                .args(args)
                .stdout(writer)
                .stderr(Stdio::piped())
                .output()
                .unwrap(),
        );
        assert_eq!(ran.exits(0).stderr, "");
    }
}

#[test]
fn instances_run_side_by_side_and_overwrite_nothing() {
    let home = Home::new().with("XDG_CACHE_HOME", "");
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| home.run(&["run", "lease-race"]).exits(0))))
    });
    let traces = home.stored("traces");
    assert_eq!(traces.len(), 3);
    traces
        .iter()
        .for_each(|path| _ = home.trace(path).one(json!({"event": "run_finished"})));
    assert!(home.temporary_folders().is_empty());
}

#[test]
fn a_damaged_cache_is_made_anew() {
    let home = Home::new().without("XDG_CACHE_HOME");
    home.run(&["doctor"]).exits(0);
    let cached = home
        .path(".cache/leaselab")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::remove_file(cached.join("global/pg_control")).unwrap();
    home.run(&["run", "lease-race"]).exits(0);
    assert!(cached.join("global/pg_control").exists());
}

#[test]
fn it_works_for_a_user_who_is_not_root() {
    let home = Home::new().without("XDG_CACHE_HOME");
    // The build folder may be closed to others.
    let mut command = home.command(if Uid::effective().is_root() {
        home.path("leaselab")
    } else {
        BINARY.into()
    });
    if Uid::effective().is_root() {
        assert!(
            home.command("cp")
                .args([BINARY, "leaselab"])
                .status()
                .unwrap()
                .success()
        );
        ["", "tmp"]
            .iter()
            .for_each(|folder| chown(home.path(folder), Some(NOBODY), Some(NOBODY)).unwrap());
        command.uid(NOBODY).gid(NOBODY);
    }
    Ran::from(command.args(["run", "database-crash"]).output().unwrap())
        .exits(0)
        .says("the database crashed and recovered");
    assert_ne!(home.stored("traces")[0].metadata().unwrap().uid(), 0);
    assert!(home.temporary_folders().is_empty());
}
