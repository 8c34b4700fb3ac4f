//! Seeded random scripts, in which three workers meet every kind of fault.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::Home;

fn line() -> impl Strategy<Value = String> {
    let worker = || select(&["A", "B", "C"][..]);
    let target =
        || prop_oneof![6 => worker(), 1 => select(&["A.heartbeat", "B.heartbeat", "reaper"][..])];
    let span = || select(&["0s", "1ms", "150ms", "600ms", "1s", "2.5s"][..]);
    let point = || {
        select(
            &[
                "claim",
                "work",
                "complete",
                "complete.commit",
                "fail",
                "renew",
                "reap",
            ][..],
        )
    };
    let harm = select(
        &[
            "pause",
            "pause",
            "resume",
            "kill",
            "stop",
            "restart",
            "partition",
            "heal",
            "disconnect",
            "drop-ack",
            "fail",
            "hang",
        ][..],
    );
    let fault = prop_oneof![
        12 => (harm, target()).prop_map(|(harm, target)| format!("{harm} {target}")),
        2 => (select(&["delay", "skew"][..]), target(), span()).prop_map(|(harm, target, span)| format!("{harm} {target} {span}")),
    ];
    let options = select(
        &[
            "",
            "once",
            "job=1",
            "name=A",
            "work=1.5s",
            "lease=100ms",
            "heartbeat=300ms work=2s",
        ][..],
    );
    prop_oneof![
        40 => (fault, proptest::option::weighted(0.3, point())).prop_map(|(fault, at)| at.map_or(fault.clone(), |at| format!("{fault} at {at}"))),
        20 => span().prop_map(|span| format!("wait {span}")),
        10 => (select(&["until", "advance"][..]), target(), point()).prop_map(|(verb, target, point)| format!("{verb} {target} {point}")),
        10 => target().prop_map(|target| format!("step {target}")),
        6 => (worker(), options).prop_map(|(worker, options)| format!("spawn {worker} {options}")),
        10 => select(&["expire", "enqueue 2", "enqueue 1 fails=2", "enqueue 1 poison", "enqueue 2 key=k", "chaos on", "recover"][..]).prop_map(String::from),
        1 => Just("crash-db".to_owned()),
    ]
}

/// Writes the same `count` scenarios each time, and returns their names.
pub fn write_scripts(home: &Home, count: usize) -> Vec<String> {
    let mut runner = TestRunner::deterministic();
    let files: Vec<String> = (0..count).map(|n| format!("s{n}.toml")).collect();

    for (seed, file) in files.iter().enumerate() {
        let lines = proptest::collection::vec(line(), 5..30)
            .new_tree(&mut runner)
            .unwrap()
            .current();
        home.scenario(
            &format!("jobs = 3\nseed = {seed}"),
            &format!(
                "spawn A heartbeat=300ms\n spawn B\n spawn C work=700ms\n{}",
                lines.join("\n")
            ),
        );
        home.write(file, home.read("s.toml"));
    }
    files
}
