//! Waits that must end, first runs that must work, and limits that must be as stated.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use serde_json::json;

use crate::support::server::Server;
use crate::support::{BINARY, Home, eventually};

/// A `load` whose workers have begun.
fn busy_load(home: &Home, more: &[&str]) -> (Child, Pid) {
    let mut command = home.command(BINARY);
    command.args([
        "load",
        "--workers",
        "2",
        "--work",
        "20ms",
        "--trace",
        "t.jsonl",
    ]);
    let child = command.args(more).stdout(Stdio::null()).spawn().unwrap();

    eventually("a job is claimed", || {
        fs::read_to_string(home.path("t.jsonl")).is_ok_and(|trace| trace.contains("lease_acquired"))
    });
    let pid = Pid::from_raw(child.id() as i32);
    (child, pid)
}

fn exit_code(child: &mut Child) -> Option<i32> {
    eventually("it exits", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn load_ends_on_a_signal_while_its_server_is_frozen() {
    let home = Home::new();
    let (mut load, pid) = busy_load(&home, &["--jobs", "5000"]);

    kill(home.server_pid(), Signal::SIGSTOP).unwrap();
    kill(pid, Signal::SIGTERM).unwrap();
    assert_eq!(exit_code(&mut load), Some(143));
    assert!(home.temporary_folders().is_empty());
}

#[test]
fn time_spent_suspended_does_not_count_towards_the_step_timeout() {
    let home = Home::new();
    home.write(
        "slow.sql",
        "-- extends: fenced\n-- name: start\nSELECT 1 AS one;\n-- name: setup\n\
        CREATE FUNCTION slow() RETURNS int LANGUAGE sql AS 'SELECT 1 FROM pg_sleep(0.1)';\n\
        ALTER TABLE ledger ADD n int DEFAULT slow();",
    );
    let (mut load, pid) = busy_load(
        &home,
        &[
            "--jobs",
            "30",
            "--design",
            "slow.sql",
            "--step-timeout",
            "3s",
        ],
    );

    // The time that passes is what is tested, so there is no barrier to wait on.
    kill(pid, Signal::SIGSTOP).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert!(
        !home.read("t.jsonl").contains("run_finished"),
        "the run ended before it was suspended"
    );
    kill(pid, Signal::SIGCONT).unwrap();
    assert_eq!(exit_code(&mut load), Some(0));
    home.trace("t.jsonl").one(json!({"event": "run_finished"}));
}

/// `.ci/run` installs PgBouncer, and runs this.
#[test]
#[ignore = "needs pgbouncer on the PATH"]
fn pgbouncer_works_in_session_mode_and_is_named_in_transaction_mode() {
    let (server, home) = (Server::start(&[]), Home::new());
    let run = |mode, lesson| home.run(&["run", lesson, "--database-url", &server.pooler(mode).url]);

    for lesson in [
        "dies-mid-job",
        "dies-before-commit",
        "lost-reply",
        "lock-holder",
    ] {
        run("session", lesson).exits(0);
    }
    run("transaction", "lease-race")
        .exits(3)
        .says("pooler in transaction mode");
    assert!(server.scratch_schemas().is_empty());
}

#[test]
fn included_files_have_a_limit_on_their_total_size() {
    let home = Home::new();
    home.write("big.sql", "-- nothing but a comment\n".repeat(300_000));
    home.write(
        "mine.sql",
        format!(
            "-- extends: fenced\n-- name: setup\n{}",
            "-- include: big.sql\n".repeat(1000)
        ),
    );

    home.run(&["explore", "mine.sql"])
        .exits(2)
        .says("mine.sql:7")
        .says("32 MiB in all");
}

fn cached_catalog(home: &Home) -> PathBuf {
    let mut clusters = fs::read_dir(home.path(".cache/leaselab"))
        .unwrap()
        .flatten();
    let cluster =
        clusters.find(|entry| entry.file_name().to_string_lossy().starts_with("cluster-"));
    let database = fs::read_dir(cluster.unwrap().path().join("base"))
        .unwrap()
        .flatten()
        .next();

    // pg_rewrite, which a server starts without.
    database.unwrap().path().join("2618")
}

#[test]
fn a_damaged_cached_cluster_is_made_again() {
    let home = Home::new().without("XDG_CACHE_HOME");
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, vec![0; fs::read(file).unwrap().len()]).unwrap(),
    ];

    home.run(&["run", "lease-race"]).exits(0);
    for damage in damages {
        damage(&cached_catalog(&home));
        home.run(&["run", "lease-race"]).exits(0);
        assert!(
            fs::read(cached_catalog(&home))
                .unwrap()
                .iter()
                .any(|byte| *byte != 0)
        );
    }
}

#[test]
fn the_server_starts_in_a_folder_with_odd_characters_and_needs_no_zone_files() {
    let home = Home::new();
    let odd = home.path("a\"b,c");
    fs::create_dir(&odd).unwrap();
    let home = home.with("TMPDIR", odd);

    home.play("", "sql SELECT current_setting('timezone') AS zone")
        .one(json!({"event": "step", "result": "1 row: zone = GMT"}));
}

/// `.ci/run` runs this where it may mount a file system.
#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_temporary_folder_is_named() {
    assert!(Uid::effective().is_root());
    let home = Home::new();
    let script = format!(
        "mount -t tmpfs -o size=30m,mode=1777 none tmp && exec '{BINARY}' load --jobs 200000"
    );
    let ran = home
        .command("unshare")
        .args(["--mount", "sh", "-c", &script])
        .output()
        .unwrap();

    crate::support::Ran::from(ran).exits(3).says("tmp is full");
}

#[test]
fn values_are_shown_as_postgresql_shows_them() {
    let sql = "sql SELECT '-infinity'::timestamptz a, date '2030-02-03' b, time '04:05:06.5' c, \
               'NaN'::numeric d, timetz '01:02:03+02' e, date 'infinity' f";

    assert_eq!(
        Home::new().play("", sql).results(),
        [
            "1 row: a = -infinity, b = 2030-02-03, c = 04:05:06.5, d = NaN, e = 01:02:03+02, f = infinity"
        ]
    );
}

#[test]
fn the_limits_on_scripts_are_those_of_the_docs() {
    let home = Home::new();
    home.play("jobs = 0", "spawn A\nstep A 1001");

    let in_turn: String = (0..501)
        .map(|n| format!("spawn w{n}\nkill w{n}\n"))
        .collect();
    assert_eq!(
        home.play("jobs = 0", &in_turn)
            .all(json!({"event": "worker_exit"}))
            .len(),
        501
    );

    home.scenario("", &format!("spawn A name={}", "n".repeat(65)));
    home.run(&["run", "s.toml"]).exits(2).says("at most 64");
}
