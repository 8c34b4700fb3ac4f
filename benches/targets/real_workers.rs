//! The search of real programs: its rate on four kinds of program, and the queues in `examples/`.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::search::right_verdict;
use crate::support::{BINARY, Home, Ran, names, project};
use crate::{judge, show};

const TARGET_SECONDS: f64 = 300.0;

fn install() {
    Ran::from(Command::new(project("examples/install")).output().unwrap()).exits(0);
}

/// Schedules a second, start-up included, and the most memory that the lab, its servers and its programs took.
/// `LEASELAB_BASELINE` may name another build of the lab, which is then measured in turn with this one.
pub fn schedule_rate() {
    install();
    let built = Home::new();
    let shop = built.path("shop").display().to_string();
    let mut go = Command::new("go");
    go.args(["build", "-o", &shop, "."])
        .current_dir(project("tests/shops/go"));
    go.envs([
        ("GO111MODULE", "off"),
        ("GOPATH", "/usr/share/gocode"),
        ("CGO_ENABLED", "0"),
    ]);
    Ran::from(go.output().expect("`.ci/languages lint go` installs Go")).exits(0);

    let python = project("examples/procrastinate/.venv/bin/python");
    let shop_flags = |program: &str| {
        let work = format!("--worker=PAYMENTS_URL=$LEASELAB_OUTSIDE_URL {program} work");
        vec![
            format!("--setup={program} migrate"),
            format!("--submit={program} order"),
            work,
        ]
    };
    let boss_flags = [
        "--setup=node worker.js setup",
        "--submit=node worker.js submit",
        "--worker=node worker.js",
    ];

    for (name, folder, flags, target) in [
        (
            "Python",
            "tests/shops/python",
            vec![format!("--worker='{python}' app.py work")],
            60.0,
        ),
        (
            "Go",
            "tests/shops/go",
            shop_flags(&format!("'{shop}'")),
            20.0,
        ),
        (
            "Rails",
            "tests/shops/rails",
            shop_flags("ruby shop.rb"),
            20.0,
        ),
        (
            "pg-boss",
            "examples/pg-boss",
            boss_flags.map(String::from).into(),
            20.0,
        ),
    ] {
        let (rate, megabytes) = rate_and_memory(BINARY, folder, &flags);
        let figure = format!("{rate:.1} a second; {megabytes:.0} MB");
        judge(name, figure, &format!("{target} or more"), rate >= target);

        if let Ok(baseline) = std::env::var("LEASELAB_BASELINE") {
            let (old_rate, megabytes) = rate_and_memory(&baseline, folder, &flags);
            let ratio = rate / old_rate;
            show(
                "  the baseline, and the ratio to it",
                format_args!("{old_rate:.1} a second; {megabytes:.0} MB; {ratio:.1}"),
            );
        }
    }
}

fn rate_and_memory(lab: &str, folder: &str, flags: &[String]) -> (f64, f64) {
    let home = Home::new();
    let mut search = home.command(lab);
    search
        .args(["explore", "queue.sql", "--json", "--time-limit", "45s"])
        .args(flags);
    let mut search = search
        .current_dir(project(folder))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let (id, mut most) = (search.id(), 0.0_f64);
    let report = std::thread::scope(|scope| {
        let output =
            scope.spawn(|| std::io::read_to_string(search.stdout.take().unwrap()).unwrap());
        while !output.is_finished() {
            most = most.max(megabytes_with_descendants(&id.to_string()));
            std::thread::sleep(Duration::from_secs(2));
        }
        output.join().unwrap()
    });
    search.wait().unwrap();

    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    (
        report["schedules"].as_f64().unwrap() / report["seconds"].as_f64().unwrap(),
        most,
    )
}

/// A page that several processes share is divided among them.
fn megabytes_with_descendants(process: &str) -> f64 {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let totals = read(format!("/proc/{process}/smaps_rollup").into());
    let own = totals
        .split_whitespace()
        .skip_while(|word| *word != "Pss:")
        .nth(1);

    let threads = std::fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .map(|thread| read(thread.path().join("children")))
        .collect();
    let theirs: f64 = children
        .split_whitespace()
        .map(megabytes_with_descendants)
        .sum();
    own.map_or(0.0, |kibibytes| {
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    }) + theirs
}

pub fn queues() {
    install();
    let python = project("examples/procrastinate/.venv/bin/python");
    search("pg-boss", "node", "worker.js");
    search("procrastinate", &python, "worker.py");
}

fn search(queue: &str, interpreter: &str, file: &str) {
    let folder = project(&format!("examples/{queue}"));
    let design = format!("{folder}/queue.sql");
    let worker = format!("'{interpreter}' '{folder}/{file}'");
    let (setup, submit) = (format!("{worker} setup"), format!("{worker} submit"));

    let programs = ["--worker", &worker, "--setup", &setup, "--submit", &submit];
    // With no time limit of its own, a search ends soon after its first finding.
    let search = ["explore", &design, "--json", "--time-limit", "10m"];
    let report = Home::new().run(&[&search[..], &programs].concat()).json();

    let verdict = right_verdict(&design).unwrap();
    // As in tests/cases, other guarantees may break too.
    let broken = names(&report["broken"]);
    let is_right =
        report["complete"] == true && verdict.split(", ").all(|name| broken.contains(&name));
    let remark = if is_right { "" } else { ", wrong verdict" };
    let seconds = report["seconds"].as_f64().unwrap();

    judge(
        &format!("{queue}, {} schedules: whole search", report["schedules"]),
        format!("{seconds:.1} s{remark}"),
        &format!("under {TARGET_SECONDS} s"),
        is_right && seconds < TARGET_SECONDS,
    );
}
