//! Files as people write them, and the mistakes that they make.

use crate::support::{Home, MustReplace, design};

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let untidy = format!("\n\n{}", text.replace('\n', " \t\n\n").trim_end());
    vec![
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.into(),
        untidy.into(),
    ]
}

#[test]
fn a_scenario_means_the_same_however_it_is_written() {
    let home = Home::new();
    let clean = home
        .play(
            "lease = \"1.5s\"",
            "spawn A work=2s once\n delay A 1.5s at complete\n until A complete\n spawn B\n wait 1.5s",
        )
        .story();
    let mut forms = saved_forms(&home.read("s.toml"));
    home.scenario(
        "Lease = \"1s 500ms\"",
        "SPAWN\tA  Work = 2 s ONCE\n Delay a 1500ms AT Complete\n until A COMPLETE\n spawn B\n wait 1 s 500 ms",
    );
    forms.push(home.read("s.toml").into());
    for form in forms {
        home.write("other.toml", &form);
        home.run(&["run", "other.toml", "--trace", "t"]).exits(0);
        assert_eq!(
            home.trace("t").story(),
            clean,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn a_design_means_the_same_however_it_is_written() {
    let (home, text) = (
        Home::new(),
        std::fs::read_to_string(design("attempt-fence")).unwrap(),
    );
    let story = |bytes: &[u8]| {
        home.write("d.sql", bytes);
        home.run(&["run", "lease-race", "--design", "d.sql", "--trace", "t"])
            .exits(0);
        home.trace("t").story()
    };
    let clean = story(text.as_bytes());
    let terse = text
        .must_replace("-- name: ", "--NAME:")
        .must_replace("-- guard", "--Guard")
        .must_replace("-- step: gate", "--\tStep : GATE")
        .must_replace(";\n\n", "\n\n");
    for form in saved_forms(&text)
        .into_iter()
        .chain([terse.trim_end_matches(['\n', ';']).into()])
    {
        assert_eq!(story(&form), clean, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_trace_means_the_same_however_it_is_saved() {
    let home = Home::new();
    home.run(&["run", "paid-twice", "--trace", "t"]).exits(0);
    let clean = home
        .run(&["export", "t", "--format", "html"])
        .exits(0)
        .stdout;
    for form in saved_forms(&home.read("t")) {
        home.write("other", form);
        let ran = home.run(&["export", "other", "--format", "html"]).exits(0);
        assert!(
            ran.stdout == clean && ran.stderr.is_empty(),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_with_the_cause() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t"]).exits(0);
    let show = |name| home.run(&["show", name]).exits(0).stdout;
    let files: [(String, &[&str]); 3] = [
        (
            show("fenced"),
            &["run", "lease-race", "--design", "./saved"],
        ),
        (show("lease-race"), &["run", "./saved"]),
        (home.read("t"), &["check", "./saved"]),
    ];

    for (text, args) in files {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            // Text that is all ASCII is still valid UTF-8 when saved so, and other text is not.
            for ending in ["", "é\n"] {
                home.write("saved", utf16(&format!("{text}{ending}"), unit));
                home.run(args)
                    .exits(2)
                    .says("saved:")
                    .says("UTF-16")
                    .says("byte-order mark")
                    .says("as UTF-8");
            }

            home.write("saved", utf16(&format!("\u{feff}{text}"), unit));
            home.run(args).exits(0);
        }
    }
}

#[test]
fn a_mistake_in_a_scenario_is_shown_at_its_line() {
    let home = Home::new();
    for (keys, line, at, message) in [
        (
            "leese = \"1s\"",
            "wait 1s",
            1,
            "unknown key `leese`; did you mean `lease`?",
        ),
        ("lease = 5", "wait 1s", 1, "expected a duration in quotes"),
        ("version = 2", "wait 1s", 1, "needs a newer leaselab"),
        (
            "design = \"fensed\"",
            "wait 1s",
            1,
            "did you mean `fenced`?",
        ),
        (
            "expect_broken = [\"single_efect\"]",
            "wait 1s",
            1,
            "did you mean `single_effect`?",
        ),
        ("jobs = 99999999", "wait 1s", 1, "the limit of 100000"),
        ("", "puase alice", 4, "did you mean `pause`?"),
        (
            "",
            "pause alcie",
            4,
            "unknown worker `alcie`; did you mean `alice`?",
        ),
        ("", "until alice compleet", 4, "did you mean `complete`?"),
        (
            "design = \"locked-gate\"",
            "until alice complete.wirte",
            4,
            "did you mean `complete.write`?",
        ),
        ("", "spawn B wrok=1s", 4, "did you mean `work`?"),
        ("", "wait 15", 4, "`15` is not a duration"),
        ("", "sql SELEC 1", 4, "syntax error"),
    ] {
        home.scenario(keys, &format!("spawn alice\n{line}"));
        home.run(&["run", "s.toml"])
            .exits(2)
            .says(&format!("s.toml:{at}: "))
            .says(message)
            .says(if at == 1 { keys } else { line });
    }
}

#[test]
fn a_mistake_in_a_design_is_shown_at_its_line() {
    let home = Home::new();
    for (text, line, message) in [
        (
            "-- name: compleet\nSELECT 1;",
            "-- name: compleet",
            "did you mean `complete`?",
        ),
        (
            "-- name: complete\n-- gaurd\nSELECT 1;",
            "-- gaurd",
            "did you mean `guard`?",
        ),
        (
            "-- name: complete\nSELECT 1\nWHERE :tokn = 1;",
            "WHERE :tokn = 1;",
            "did you mean `:token`?",
        ),
        (
            "-- name: complete\nSELECT 1\nWHERE $1 = 1;",
            "WHERE $1 = 1;",
            "parameters go by name",
        ),
        (
            "-- name: fail\nUPDATE jobs SET state = 'é', last_error = :error\nWHERE stat = 'x';",
            "WHERE stat = 'x';",
            "column \"stat\" does not exist",
        ),
        (
            "-- name: setup\nCREATE TABLE t (\n  n integr);",
            "n integr);",
            "type \"integr\" does not exist",
        ),
        (
            "-- name: complete\nSELECT 'open;",
            "SELECT 'open;",
            "unterminated",
        ),
        (
            "-- name: complete\nBEGIN;\nSELECT 1;",
            "BEGIN;",
            "never commits",
        ),
        (
            "-- name: claim\nSELECT id FROM jobs;",
            "SELECT id FROM jobs;",
            "a column named `job`",
        ),
        (
            "-- name: jobs\nSELECT id AS job, 'new' AS state FROM jobs;",
            "SELECT id AS job, 'new' AS state FROM jobs;",
            "the state `new`",
        ),
        (
            "-- name: schema\n-- include: missing.sql",
            "-- include: missing.sql",
            "cannot read missing.sql",
        ),
    ] {
        home.write("d.sql", format!("-- extends: fenced\n{text}"));
        let at = text.lines().position(|known| known.trim() == line).unwrap() + 2;
        home.run(&["run", "lease-race", "--design", "d.sql"])
            .exits(2)
            .says(&format!("d.sql:{at}: "))
            .says(message)
            .says(&format!("| {line}"));
    }
}

#[test]
fn input_beyond_the_limits_is_refused_before_any_server_starts() {
    let home = Home::new().with("LEASELAB_PG_BIN", "/nowhere");
    let refused = |args: &[&str], why: &str| drop(home.run(args).exits(2).says(why));
    home.write("d.sql", "-- extends: d.sql");
    refused(&["explore", "d.sql"], "deeper than the limit of 16");
    home.write("d.sql", "-- x\n".repeat(2 << 20));
    refused(&["explore", "d.sql"], "larger than the limit of 8 MiB");
    refused(&["explore", "/dev/zero"], "larger than the limit");
    home.scenario("", &format!("say {}", "x".repeat(300_000)));
    refused(
        &["run", "s.toml"],
        "s.toml:3: this line is longer than the limit",
    );
    home.scenario("", &"expire\n".repeat(10_001));
    refused(&["run", "s.toml"], "limit of 10000 lines");
    home.scenario(
        "",
        &(0..501)
            .map(|n| format!("spawn w{n}\n"))
            .collect::<String>(),
    );
    refused(&["run", "s.toml"], "limit of 500 workers");
    refused(&["load", "--workers", "9999"], "--workers");
    refused(&["check", "/dev/zero"], "longer than the limit");
}

#[test]
fn the_command_line_helps() {
    let home = Home::new();
    home.run(&["--help"]).exits(0).says("Examples:");
    home.run(&["completions", "zsh"])
        .exits(0)
        .says("#compdef leaselab");
    home.run(&["explor"])
        .exits(2)
        .says("did you mean `leaselab explore`?");
    home.run(&["run", "lease-rcae"])
        .exits(2)
        .says("did you mean `lease-race`?");
    home.run(&["replay"]).exits(2).says("there is no trace");
}

#[test]
fn the_limit_on_jobs_covers_the_whole_run() {
    let trace = Home::new().play("jobs = 1", "supply 1s\n wait 1s\n enqueue 99999");
    trace.one(
        serde_json::json!({"event": "command_ignored", "why": "the limit is 100000 jobs in a run"}),
    );
}
