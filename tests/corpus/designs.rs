//! The built-in designs, and those in `tests/designs/`, which have tables of their own.

use crate::support::search::Verdict::{Broken, Pass};
use crate::support::search::{cover, interrupt_after};
use crate::support::{Home, MustReplace, OWN_TABLE_DESIGNS, design, listed, names};

/// For designs whose default bound takes minutes even in a release build. The benchmark runs that one.
const PLAIN: &str = "--producers 0 --stops 0 --depth 0";

#[test]
fn designs_on_their_own_tables_break_what_they_should() {
    let expected: [(&str, &[&str]); 4] = [
        ("state-only", &["no_stale_write"]),
        ("visibility-timeout", &["no_stale_write", "single_effect"]),
        (
            "late-failure",
            &["exclusive_lease", "no_stale_write", "single_effect"],
        ),
        ("list-then-rescue", &["single_effect"]),
    ];
    for (name, broken) in expected {
        assert_eq!(
            names(
                &cover(
                    &Home::new(),
                    &design(name),
                    "--stops 0 --producers 0",
                    Broken
                )["broken"]
            ),
            broken,
            "{name}"
        );
    }
}

#[test]
fn the_safe_designs_on_their_own_tables_pass() {
    for (name, flags) in [
        ("attempt-fence", PLAIN),
        ("receipts", ""),
        ("serializable", PLAIN),
    ] {
        assert_eq!(
            cover(&Home::new(), &design(name), flags, Pass)["broken"],
            serde_json::json!([]),
            "{name}"
        );
    }
}

#[test]
fn the_safe_built_ins_pass() {
    for (name, flags) in [("fenced", ""), ("locked-gate", PLAIN), ("no-lease", PLAIN)] {
        assert_eq!(
            cover(&Home::new(), name, flags, Pass)["broken"],
            serde_json::json!([]),
            "{name}"
        );
    }
}

#[test]
fn every_flaw_within_the_bound_is_caught_with_no_hint() {
    let expected = [
        ("naive", "single_effect"),
        ("expiry-check", "no_stale_write"),
        ("unique-job", "no_stale_write"),
        ("unique-epoch", "single_effect"),
        ("owner-check", "no_stale_write"),
        ("check-then-write", "single_effect"),
        ("unlocked-gate", "no_stale_write"),
        ("unfenced-fail", "no_stale_write"),
        ("unfenced-renew", "no_stale_write"),
        ("worker-clock", "exclusive_lease"),
        ("wrapping-token", "rising_token"),
        ("unlocked-claim", "exclusive_lease"),
    ];
    for (name, guarantee) in expected {
        let printed = interrupt_after(&Home::new(), &[name], &format!("{name}-{guarantee}.toml"));
        assert!(printed.contains("Broken: "), "{name}: {printed}");
    }
}

#[test]
fn the_class_exercises_have_the_solutions_given() {
    let gate = "\n  AND fencing_token = :token AND state = 'running';";
    for (name, flaw, fix) in [
        (
            "expiry-check",
            "AND state = 'running'",
            "AND state = 'running' AND fencing_token = :token",
        ),
        ("unfenced-fail", "; -- whoever asks", gate),
        (
            "unlocked-gate",
            "clock_timestamp();",
            "clock_timestamp() FOR UPDATE;",
        ),
    ] {
        let home = Home::new();
        home.write(
            "mine.sql",
            home.run(&["show", name]).stdout.must_replace(flaw, fix),
        );
        assert_eq!(
            cover(
                &home,
                "mine.sql",
                "--claims 1 --renewals 0 --producers 0",
                Pass
            )["broken"],
            serde_json::json!([]),
            "{name}"
        );
    }
}

#[test]
fn every_scenario_under_every_design_gets_a_verdict_or_a_refusal() {
    let home = Home::new();
    let mut designs: Vec<String> = listed(&home, "designs")
        .iter()
        .map(|design| design["name"].as_str().unwrap().into())
        .collect();
    designs.extend(OWN_TABLE_DESIGNS.map(design));
    let args = ["compare", "--json"]
        .into_iter()
        .chain(designs.iter().flat_map(|design| ["--design", design]));
    let report = home.run(&args.collect::<Vec<_>>()).exits(0).json();
    let results = report["results"].as_array().unwrap();
    assert_eq!(
        results.len(),
        designs.len() * listed(&home, "scenarios").len()
    );
    let refused = results
        .iter()
        .filter(|result| result["refused"].is_string());
    assert!(refused.clone().all(|result| result["design"] != "fenced"));
    assert!(refused.count() < results.len() / 4, "{report}");

    for result in results {
        match result["refused"].as_str() {
            // Only a script whose own SQL names the built-in tables may be refused.
            Some(why) => assert!(why.contains("\"jobs\" does not exist"), "{result}"),
            None if result["design"] == "fenced" => {
                assert!(
                    names(&result["broken"])
                        .iter()
                        .all(|name| *name == "single_delivery"),
                    "{result}"
                )
            }
            None => assert!(!names(&result["unknown"]).contains(&"progress"), "{result}"),
        }
    }
}
