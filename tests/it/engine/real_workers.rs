//! Real programs as workers.

use std::process::Stdio;

use serde_json::json;

use crate::support::example_worker::{design, on_guarded_tables, with_flaw, with_programs};
use crate::support::{BINARY, Home, Ran, eventually, example, names};

/// A stalls with its result in hand, and B takes the job over.
const TAKEOVER: &str = "
    spawn A
    until A complete
    pause A
    expire
    spawn B
    until B work";

/// Leaves the trace in `t.jsonl`.
fn play(home: &Home, flaw: &str, script: &str) -> Ran {
    home.scenario(&format!("design = {:?}", design()), script);
    let args = ["run", "s.toml", "--json", "--trace", "t.jsonl"];

    with_flaw(home, &args, flaw)
}

#[track_caller]
fn assert_breaks(flaw: &str, script: &str, broken: &[&str]) {
    play(&Home::new(), flaw, script).breaks(broken);
}

#[test]
fn with_no_flaw_the_late_write_is_blocked() {
    let home = Home::new();
    let script = format!("{TAKEOVER}\nresume A\nadvance A done");

    play(&home, "none", &script).breaks(&[]);
    home.trace("t.jsonl")
        .one(json!({"event": "stale_write_blocked", "worker": "A"}));
}

#[test]
fn an_effect_before_the_gate_breaks_single_effect() {
    let script = "spawn A\nuntil A complete.2\nkill A";
    assert_breaks("effect-before-gate", script, &["single_effect"]);
}

#[test]
fn an_effect_after_the_gate_breaks_no_lost_job() {
    let script = "spawn A\nuntil A complete.2\nkill A";
    assert_breaks("effect-after-gate", script, &["no_lost_job"]);
}

#[test]
fn a_claim_that_ignores_leases_breaks_exclusive_lease() {
    let script = "spawn A\nuntil A complete\npause A\nspawn B\nuntil B work\nkill A";
    assert_breaks("ignores-leases", script, &["exclusive_lease"]);
}

#[test]
fn a_claim_that_keeps_the_token_breaks_rising_token() {
    let script = format!("{TAKEOVER}\nkill A");
    assert_breaks("keeps-token", &script, &["rising_token"]);
}

#[test]
fn a_requeue_after_a_refusal_breaks_stays_ended() {
    let script = format!("{TAKEOVER}\nadvance B done\nresume A");
    let report = play(&Home::new(), "requeues-when-refused", &script)
        .exits(1)
        .json();

    assert!(
        names(&report["broken"]).contains(&"stays_ended"),
        "{report}"
    );
}

#[test]
fn a_requeue_of_the_successors_job_after_a_refusal_is_a_stale_write() {
    let script = format!("{TAKEOVER}\npause B\nresume A\nadvance A done\nstep A");
    let report = play(&Home::new(), "requeues-when-refused", &script)
        .exits(1)
        .json();

    assert!(
        names(&report["broken"]).contains(&"no_stale_write"),
        "{report}"
    );
}

#[test]
fn the_proxy_carries_copy_notifications_and_cancels() {
    let report = play(&Home::new(), "tries-the-protocol", "spawn A").breaks(&[]);

    assert_eq!(report["succeeded"], 1, "{report}");
}

#[test]
fn a_partition_and_a_delay_hold_a_real_write_back_until_it_is_stale() {
    for (fault, cure) in [("partition A", "heal A"), ("delay A 10m", "wait 11m")] {
        let home = Home::new();
        let script = format!(
            "spawn A\nuntil A complete\n{fault}\nexpire\nspawn B\nadvance B done\nadvance B done\n{cure}"
        );

        play(&home, "none", &script).breaks(&[]);
        home.trace("t.jsonl")
            .one(json!({"event": "stale_write_blocked", "worker": "A"}));
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "timers follow the lab on Linux only"
)]
fn a_job_that_is_never_reclaimed_breaks_progress() {
    let script = "spawn A\nuntil A work\nkill A";
    assert_breaks("never-reclaims", script, &["progress"]);
}

#[test]
fn a_trace_is_checked_with_no_program() {
    let home = Home::new();
    let script = format!("{TAKEOVER}\nresume A\nadvance A done");
    play(&home, "no-token-in-gate", &script).breaks(&["no_stale_write"]);

    home.run(&["check", "t.jsonl", "--json"])
        .breaks(&["no_stale_write"]);
}

#[test]
fn a_worker_that_exits_at_once_is_reported_with_its_last_output() {
    let worker = "echo no module $((6 * 7)) >&2; exit 7";

    on_guarded_tables(&Home::new(), &["explore", &design()], worker)
        .exits(2)
        .says("ended at once")
        .says("no module 42");
}

#[test]
fn a_worker_is_refused_with_a_database_url() {
    let home = Home::new();
    let url = format!("host={}", home.path("no-server").display());
    let args = ["explore", &design(), "--database-url", &url];

    with_programs(&home, &args, "touch ran", "touch ran")
        .exits(2)
        .says("refused with --database-url");
    assert!(!home.path("ran").exists());
}

#[test]
fn no_child_outlives_a_killed_lab() {
    let home = Home::new();
    let program = example("worker");
    // A worker with a child that has left its group. Neither would end by itself, or for a lost connection.
    let worker = "setsid sleep 600 & echo $$ $! > pids.new; mv pids.new pids; wait";
    let mut lab = home
        .command(BINARY)
        .args(["explore", &design(), "--worker", worker])
        .args(["--setup", &format!("'{program}' setup")])
        .args(["--submit", &format!("'{program}' submit")])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();

    eventually("the worker starts", || home.path("pids").exists());
    let pids = home.read("pids");
    let is_running = |pid: &str| {
        let ps = home.command("ps").args(["-o", "stat=", "-p", pid]).output();
        let state = Ran::from(ps.unwrap()).stdout;
        // An orphan stays a zombie where nobody reaps it.
        !state.trim().is_empty() && !state.trim().starts_with('Z')
    };
    assert_eq!(
        pids.split_whitespace()
            .filter(|pid| is_running(pid))
            .count(),
        2
    );

    lab.kill().unwrap();
    lab.wait().unwrap();
    eventually("the worker and its child end", || {
        !pids.split_whitespace().any(is_running)
    });
}
