//! Findings, their waivers, and the reports that CI systems read.

use serde_json::Value;

use crate::support::search::Verdict::Broken;
use crate::support::search::{ONE_RECLAIM, cover, write_variant};
use crate::support::{Home, Ran, names};

/// Two flaws that break one guarantee: neither `renew` nor `complete` looks at the token.
const TWO_FLAWS: &str = "
-- name: renew
UPDATE tasks SET deadline = now() + :lease WHERE id = :job RETURNING deadline AS expires_at;

-- name: complete
WITH done AS (UPDATE tasks SET status = 'succeeded' WHERE id = :job AND status = 'running' RETURNING id)
INSERT INTO receipts SELECT id FROM done RETURNING task_id;
";
const WITH_RENEWAL: &str =
    "--claims 1 --expiries 1 --renewals 1 --faults 0 --stops 0 --producers 0";

fn explore(home: &Home, flags: &str) -> Ran {
    let line = format!("explore d.sql --out races {flags}");
    home.run(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn stale_write<'a>(report: &'a Value, operation: &str) -> &'a Value {
    let findings = report["findings"].as_array().unwrap();
    let found: Vec<_> = findings
        .iter()
        .filter(|found| found["guarantee"] == "no_stale_write" && found["operation"] == operation)
        .collect();

    assert_eq!(found.len(), 1, "{report}");
    found[0]
}

#[test]
fn a_waiver_excuses_its_own_finding_and_hides_no_other() {
    let home = Home::new();
    write_variant(
        &home,
        &format!("-- allows: no_stale_write in renew\n{TWO_FLAWS}"),
    );
    let report = cover(&home, "d.sql", WITH_RENEWAL, Broken);

    let counted = stale_write(&report, "complete");
    assert_eq!(counted["file"], "d.sql");
    assert_eq!(counted["line"], 8);
    assert_eq!(
        counted["scenario"],
        report["counterexamples"]["no_stale_write"]
    );
    assert!(names(&report["allowed"]).is_empty(), "{report}");

    for (operation, is_allowed) in [("renew", true), ("complete", false)] {
        let finding = stale_write(&report, operation);
        assert_eq!(finding["allowed"], is_allowed);

        let scenario = finding["scenario"].as_str().unwrap();
        let ran = home.run(&["run", scenario, "--json", "--trace", "t.jsonl"]);
        let checked = home.run(&["check", "t.jsonl", "--json"]);

        for ran in [ran, checked] {
            let verdict = ran.exits(if is_allowed { 0 } else { 1 }).json();
            assert!(names(&verdict["broken"]).contains(&"no_stale_write"));
            assert_eq!(
                names(&verdict["allowed"]).contains(&"no_stale_write"),
                is_allowed
            );
        }
    }
}

#[test]
fn a_search_passes_when_every_finding_is_waived() {
    let home = Home::new();
    write_variant(
        &home,
        &format!("-- allows: no_stale_write in complete\n{TWO_FLAWS}"),
    );

    explore(&home, &format!("--first --junit j.xml {ONE_RECLAIM}"))
        .exits(0)
        .says("broken, as this design allows");
    assert!(home.path("races/d-no_stale_write.toml").exists());
    assert!(home.read("j.xml").contains(r#"failures="0" errors="0""#));
}

#[test]
fn a_finding_is_annotated_and_fails_its_test_case() {
    let home = Home::new().with("GITHUB_ACTIONS", "true");
    write_variant(&home, TWO_FLAWS);
    let annotation = "::error file=d.sql,line=7,title=no_stale_write in complete::";

    let ran = explore(&home, &format!("--json --junit out/j.xml {ONE_RECLAIM}")).exits(1);
    assert_eq!(names(&ran.json()["broken"]), ["no_stale_write"]);
    assert!(ran.stderr.contains(annotation), "{}", ran.stderr);

    home.run(&["run", "races/d-no_stale_write.toml", "--junit", "run.xml"])
        .exits(1)
        .says(annotation);

    for xml in [home.read("out/j.xml"), home.read("run.xml")] {
        assert!(
            xml.contains(r#"tests="7" failures="1" errors="0""#),
            "{xml}"
        );
        assert!(xml.contains("<skipped message=\"unknown"), "{xml}");
    }
}

#[test]
fn a_search_that_is_cut_short_is_an_error_in_junit() {
    let home = Home::new();
    write_variant(&home, "");

    explore(&home, "--time-limit 1ms --junit j.xml").exits(4);
    assert!(home.read("j.xml").contains(r#"errors="1" skipped="7""#));
}

#[test]
fn a_rules_rows_stay_text() {
    let home = Home::new().with("GITHUB_ACTIONS", "true");
    let rule = "-- name: finally unpaid\nSELECT E'<b>&\"5%\\x1b' AS note FROM receipts;";
    write_variant(&home, rule);

    explore(&home, &format!("--first --junit j.xml {ONE_RECLAIM}"))
        .exits(1)
        .says("title=unpaid in complete::")
        .says("5%25");

    let xml = home.read("j.xml");
    assert!(
        xml.contains("&lt;b&gt;&amp;") && !xml.contains('\x1b'),
        "{xml}"
    );
}

#[test]
fn a_story_says_when_it_rests_on_a_repeated_operation() {
    let home = Home::new();
    write_variant(
        &home,
        "-- name: complete
         WITH done AS (
             UPDATE tasks SET status = 'succeeded' WHERE id = :job AND attempt = :token RETURNING id)
         INSERT INTO receipts SELECT id FROM done RETURNING task_id;",
    );

    explore(&home, "--first")
        .exits(1)
        .says("assumes that A retries its complete after a lost reply");
}
