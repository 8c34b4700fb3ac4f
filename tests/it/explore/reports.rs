//! The faults that the designs in `tests/cases/reports/` need. Those are modelled on public bug reports.

use std::path::Path;

use serde_json::json;

use crate::support::search::Verdict::{Broken, Pass};
use crate::support::search::{ONE_RECLAIM, assert_breaks, first_finding, search, write_variant};
use crate::support::{Home, count, project};

fn report_path(name: &str) -> String {
    project(&format!("tests/cases/reports/{name}.sql"))
}

#[test]
fn a_clock_in_a_function_made_by_setup_is_seen() {
    let design = report_path("hidden-clock");
    let setup = Path::new(&design).with_extension("setup");
    let setup = format!(
        "\"{}/psql\" -q -f {}",
        crate::support::PG_BIN.display(),
        setup.display()
    );

    let ran = Home::new().run(&["explore", &design, "--setup", &setup, "--first", "--json"]);
    assert_breaks(&ran.exits(1).json(), "no_stale_write");
}

#[test]
fn a_fault_that_is_ruled_out_is_not_tried() {
    let home = Home::new();
    let design = report_path("send-twice");
    let small = "--stops 0 --expiries 1 --renewals 0 --producers 1";
    home.write(
        "d.sql",
        format!("-- extends: {design}\n-- without: drop-ack\n"),
    );

    assert_breaks(&search(&home, &design, small, Broken), "one_mail_per_order");
    for (design, flags) in [(design.as_str(), "--without drop-ack"), ("d.sql", "")] {
        let report = search(&home, design, &format!("{small} {flags}"), Pass);
        assert_eq!(report["broken"], json!([]), "{design}");
    }
}

#[test]
fn a_stop_section_that_hands_back_a_job_unfenced_is_found() {
    let home = Home::new();
    let hand_back = "-- extends: fenced
-- name: stop
UPDATE jobs SET state = 'queued', lease_owner = NULL, lease_expires_at = NULL WHERE state = 'running'";

    home.write("d.sql", format!("{hand_back};"));
    let report = search(&home, "d.sql", "--first --producers 0", Broken);
    assert!(
        first_finding(&report)["story"]
            .as_str()
            .unwrap()
            .contains("stop"),
        "{report}"
    );

    let report = search(
        &home,
        "d.sql",
        &format!("{ONE_RECLAIM} --without stop"),
        Pass,
    );
    assert_eq!(report["broken"], json!([]));
}

#[test]
fn a_connection_lost_between_two_steps_ends_the_operation() {
    let trace = Home::new().play(
        "design = \"check-then-write\"",
        "spawn A once
         until A complete.write
         disconnect A
         wait 10ms",
    );
    let steps = trace
        .0
        .iter()
        .filter(|event| event["event"] == "step" && event["op"] == "complete");
    let labels: Vec<_> = steps
        .filter(|step| step["refused"] != true)
        .map(|step| &step["step"])
        .collect();

    assert_eq!(
        labels[..2],
        ["check", "check"],
        "the write must not follow the first check"
    );
}

#[test]
fn a_search_in_which_no_lease_was_taken_over_is_no_pass() {
    let home = Home::new();
    write_variant(&home, "");
    let mut args = vec!["explore", "d.sql", "--workers", "1"];
    args.extend(ONE_RECLAIM.split(' '));

    assert!(home.run(&args).exits(4).stdout.contains("not a pass"));
}

#[test]
fn tables_that_the_queue_never_touches_add_no_work() {
    let home = Home::new();
    let tables: String = (0..300)
        .map(|n| format!("CREATE TABLE other_{n} (id bigserial PRIMARY KEY, note text);\n"))
        .collect();
    let [plain, crowded] = [String::new(), format!("-- name: setup\n{tables}")].map(|sections| {
        write_variant(&home, &sections);
        search(&home, "d.sql", ONE_RECLAIM, Pass)
    });

    assert_eq!(count(&plain["states"]), count(&crowded["states"]));
    assert!(plain["end_states_digest"].is_string(), "{plain}");
    assert_eq!(plain["end_states_digest"], crowded["end_states_digest"]);
}
