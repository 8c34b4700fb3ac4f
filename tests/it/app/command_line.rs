//! The command line as its texts describe it: `--help`, the examples, and `-` for standard output.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::pty::Pty;
use crate::support::{BINARY, Home, Ran, Trace, eventually, example, project, solutions};

/// The commands that `leaselab --help` lists, apart from `help` itself.
fn commands(home: &Home) -> Vec<String> {
    let help = home.run(&["--help"]).exits(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<String> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .map(Into::into)
        .collect();

    assert!(names.contains(&"explore".into()), "{help}");
    names
}

#[test]
fn every_command_answers_both_help_flags() {
    let home = Home::new();
    home.run(&["-h"]).exits(0).says("Usage: leaselab");

    for name in commands(&home) {
        for args in [[&name, "--help"], [&name, "-h"], ["help", &name]] {
            let help = home.run(&args).exits(0).stdout;
            assert!(help.contains(&format!("Usage: leaselab {name}")), "{help}");
        }
    }
}

/// Each command line in the README's code blocks and between its backticks.
fn readme_lines() -> Vec<String> {
    let readme = fs::read_to_string(project("README.md")).unwrap();
    let readme = readme
        .replace("\\\n", "")
        .replace("cargo run --release --", "leaselab");
    let readme = readme.replace("cargo run --release", "leaselab");

    let pieces = readme
        .split("```")
        .enumerate()
        .flat_map(|(index, part)| match index % 2 {
            0 => part.split('`').skip(1).step_by(2).collect::<Vec<_>>(),
            _ => part.lines().collect(),
        });
    pieces
        .map(|piece| {
            piece
                .trim_start_matches("$ ")
                .split(" #")
                .next()
                .unwrap()
                .trim()
        })
        .filter(|line| line.split(' ').next() == Some("leaselab"))
        .map(Into::into)
        .collect()
}

/// Each command line under "Examples" in any help text, less the words that explain it.
fn help_lines(home: &Home) -> Vec<String> {
    let mut texts = vec![home.run(&["--help"]).stdout];
    texts.extend(
        commands(home)
            .iter()
            .map(|name| home.run(&[name, "--help"]).stdout),
    );

    let lines = texts.iter().flat_map(|text| text.lines());
    lines
        .filter(|line| line.starts_with("  leaselab"))
        .map(|line| line.trim().split("  ").next().unwrap().into())
        .collect()
}

/// A home that holds the files and programs which the examples suppose the reader to have.
fn readers_home() -> Home {
    let home = Home::new();
    let path = format!(
        "{}:{}",
        home.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let home = home.with("PATH", path);
    for folder in ["bin", ".local/share/bash-completion/completions"] {
        fs::create_dir_all(home.path(folder)).unwrap();
    }
    symlink(BINARY, home.path("bin/leaselab")).unwrap();

    // The example worker stands in for the reader's `node worker.js MODE`, and for any `CMD`.
    let worker = example("worker");
    home.write(
        "bin/node",
        format!("#!/bin/sh\nexec '{worker}' ${{2#work}}\n"),
    );
    fs::set_permissions(home.path("bin/node"), fs::Permissions::from_mode(0o755)).unwrap();
    // It also stands in for the tutorial's shop, whose modes have other names.
    home.write(
        "shop",
        format!("#!/bin/sh\ncase $1 in migrate) mode=setup;; order) mode=submit;; esac\nexec '{worker}' $mode\n"),
    );
    fs::set_permissions(home.path("shop"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(project("examples/worker.sql"), home.path("queue.sql")).unwrap();

    for (file, builtin) in [("my-queue.sql", "template"), ("my-race.toml", "lease-race")] {
        home.write(file, home.run(&["show", builtin]).exits(0).stdout);
    }
    let answer = solutions::mended("one-line", &solutions::unmended(&home, "one-line"));
    home.write("answer.sql", answer);
    home.run(&["run", "lease-race"]).exits(0);
    fs::copy(&home.stored("traces")[0], home.path("race.jsonl")).unwrap();
    home
}

/// Whether the line searches, measures or repeats, and so would take many seconds.
fn is_long(words: &[&str]) -> bool {
    matches!(words, ["explore" | "load" | "compare", ..])
        || words
            .iter()
            .any(|word| ["--repeat", "--check"].contains(word))
}

/// Runs a line as a shell would. A long one is interrupted once its server is up.
fn try_line(home: &Home, line: &str) {
    let line = line
        .replace("python shop.py", "./shop")
        .replace("--worker CMD", "--worker 'node worker.js work'")
        .replace("--setup CMD", "--setup 'node worker.js setup'")
        .replace("--submit CMD", "--submit 'node worker.js submit'");
    let words = shlex::split(&line).unwrap();
    let words: Vec<&str> = words[1..].iter().map(String::as_str).collect();

    let mut shell = home.command("sh");
    shell.args(["-c", &format!("exec {line}")]);
    shell
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = shell.spawn().unwrap();

    if is_long(&words) {
        let has_server = || {
            let folders = home.temporary_folders();
            folders
                .iter()
                .any(|folder| folder.join("data/postmaster.pid").exists())
        };
        eventually(&line, || {
            has_server() || child.try_wait().unwrap().is_some()
        });
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        }
        let ran = Ran::from(child.wait_with_output().unwrap());
        // It passed, found something, was cut short, or ended on the signal.
        assert!(matches!(ran.code, Some(0 | 1 | 4 | 130)), "{}", ran.stderr);
        return assert!(!ran.stderr.contains("error:"), "{}", ran.stderr);
    }

    let ran = Ran::from(child.wait_with_output().unwrap());
    if ran.stderr.contains("the screen needs a terminal") {
        let mut pty = Pty::open(home, &words);
        assert_eq!(pty.see(" leaselab ").press("\x03").exit_code(), 0);
    } else {
        // The examples choose the design `naive` in order to show a guarantee break.
        ran.exits(words.contains(&"naive").into());
    }
}

#[test]
fn every_command_line_in_the_readme_and_the_help_runs() {
    let home = readers_home();
    let (readme, help) = (readme_lines(), help_lines(&home));
    for lines in [&readme, &help] {
        assert!(lines.contains(&"leaselab".into()), "{lines:?}");
        assert!(
            lines
                .iter()
                .any(|line| line.starts_with("leaselab explore ")),
            "{lines:?}"
        );
    }

    // `leaselab explore` alone reads what `init` has written.
    let mut lines = Vec::from_iter(BTreeSet::from_iter(readme.into_iter().chain(help)));
    lines.sort_by_key(|line| !line.starts_with("leaselab init"));
    for line in lines {
        println!("$ {line}");
        try_line(&home, &line);
    }
}

fn trace_on_stdout(ran: &Ran) -> Trace {
    let lines = ran.stdout.lines();
    Trace(
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
    )
}

#[test]
fn a_dash_sends_the_trace_to_standard_output_and_the_report_to_standard_error() {
    let home = Home::new();

    let ran = home
        .run(&["run", "lease-race", "--design", "naive", "--trace", "-"])
        .exits(1);
    assert!(ran.stderr.contains("BROKEN"), "{}", ran.stderr);
    trace_on_stdout(&ran).has_in_order(&[
        json!({"event": "run_started", "design_name": "naive"}),
        json!({"event": "guarantee_broken", "guarantee": "no_stale_write"}),
        json!({"event": "run_finished"}),
    ]);

    let ran = home
        .run(&[
            "load",
            "--jobs",
            "3",
            "--workers",
            "1",
            "--trace",
            "-",
            "--json",
        ])
        .exits(0);
    let report: Value = serde_json::from_str(&ran.stderr).unwrap();
    assert_eq!(
        (&report["succeeded"], &report["trace"]),
        (&json!(3), &json!("-"))
    );
    assert_eq!(
        trace_on_stdout(&ran)
            .all(json!({"event": "lease_acquired"}))
            .len(),
        3
    );

    assert!(!home.path("-").exists() && home.stored("traces").is_empty());
}

#[test]
fn no_flag_makes_a_file_named_dash() {
    let home = Home::new();

    let junit = home
        .run(&["run", "lease-race", "--junit", "-"])
        .exits(0)
        .stdout;
    assert!(
        junit.starts_with("<?xml") && junit.ends_with("</testsuites>\n"),
        "{junit}"
    );
    let diagram = home.run(&["export", "--format", "mermaid", "--out", "-"]);
    diagram.exits(0).says("sequenceDiagram");

    for (args, why) in [
        (&["--trace", "-"][..], "only `run` and `load`"),
        (&["explore", "naive", "--out", "-"], "names a folder"),
        (
            &["run", "lease-race", "--trace", "-", "--junit", "-"],
            "cannot both",
        ),
    ] {
        home.run(args).exits(2).says(why);
    }
    assert!(!home.path("-").exists());
}
