//! The commands that run without a screen, against pgbench and isolationtester.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::search::{Case, cases_in};
use crate::support::server::Server;
use crate::support::{
    BINARY, Home, OWN_TABLE_DESIGNS, PG_BIN, Ran, design, names, project, solutions,
};
use crate::{judge, memory_mb, percentile, show};

const ROUNDS: usize = 5;
/// As on the private server.
const SETTINGS: [&str; 7] = [
    "shared_buffers=256MB",
    "autovacuum_naptime=1s",
    "default_statistics_target=10",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "jit=off",
];

fn socket(server: &Server) -> String {
    format!(
        "host={} port={} user=postgres dbname=postgres",
        server.socket_folder().display(),
        server.port
    )
}

fn number(report: &Value, key: &str) -> f64 {
    report[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no number `{key}` in {report}"))
}

/// The report of `leaselab load`, and the most memory that the client ever had.
fn run_load(args: &[&str]) -> (Value, f64) {
    let home = Home::new();
    let mut child = home
        .command(BINARY)
        .args(["load", "--json"])
        .args(args)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut peak = f64::NAN;
    while child.try_wait().unwrap().is_none() {
        peak = memory_mb(child.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(20));
    }
    (
        Ran::from(child.wait_with_output().unwrap()).exits(0).json(),
        peak,
    )
}

/// The jobs a second that pgbench reaches with the least SQL that a fenced job needs.
fn floor(server: &Server) -> f64 {
    let session = server.admin();
    session.sql(include_str!("floor-schema.sql"));
    session.sql("VACUUM ANALYZE jobs");
    let mut pgbench = Command::new(PG_BIN.join("pgbench"));
    pgbench
        .args("-n -M prepared -c 16 -j 2 -t 3125 -f".split(' '))
        .arg(project("benches/targets/floor-job.sql"))
        .arg(socket(server));
    let printed = Ran::from(pgbench.output().unwrap()).exits(0).stdout;
    assert_eq!(session.sql("SELECT count(*) FROM ledger"), ["50000"]);
    session.sql("DROP TABLE jobs, ledger");
    printed
        .split("tps = ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn load() {
    let server = Server::start(&SETTINGS);
    let url = socket(&server);
    let run = |jobs| {
        let (report, peak) = run_load(&["--jobs", jobs, "--workers", "16", "--database-url", &url]);
        assert_eq!(report["succeeded"].to_string(), jobs, "{report}");
        (report, peak)
    };
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| (floor(&server), run("50000").0))
        .collect();
    let median =
        |of: &dyn Fn(&(f64, Value)) -> f64| percentile(rounds.iter().map(of).collect(), 50);
    let (rate, ratio) = (
        median(&|(_, ours)| number(ours, "jobs_per_s")),
        median(&|(floor, ours)| number(ours, "jobs_per_s") / floor),
    );
    show(
        "pgbench floor, 50,000 jobs, 16 clients",
        format!("{:.0} jobs/s", median(&|(floor, _)| *floor)),
    );
    judge(
        "load, 50,000 jobs, 16 workers",
        format!("{rate:.0} jobs/s, {ratio:.2} of it"),
        "0.6 (aim: 0.9)",
        ratio >= 0.6,
    );
    let [p50, p99] =
        ["latency_p50_ms", "latency_p99_ms"].map(|key| median(&|(_, ours)| number(ours, key)));
    show(
        "claim to commit",
        format!("p50 {p50:.1} ms, p99 {p99:.1} ms"),
    );
    let (large, peak) = run("500000");
    // The machine's speed drifts, so the large run is set against the small ones on either side of it.
    let around = rounds[ROUNDS - 2..]
        .iter()
        .map(|(_, ours)| ours.clone())
        .chain([run("50000").0, run("50000").0]);
    let around = around.map(|ours| number(&ours, "jobs_per_s")).sum::<f64>() / 4.0;
    let share = number(&large, "jobs_per_s") / around;
    judge(
        "load, 500,000 jobs",
        format!(
            "{:.0} jobs/s, {share:.2} of {around:.0}",
            number(&large, "jobs_per_s")
        ),
        "0.8",
        share >= 0.8,
    );
    judge(
        "the client's peak memory",
        format!("{peak:.0} MB"),
        "100 MB",
        peak < 100.0,
    );
}

pub fn chaos() {
    let (report, _) = run_load(&["--chaos", "--jobs", "100000"]);
    let [faults, blocked, succeeded, failed] =
        ["faults", "stale_writes_blocked", "succeeded", "failed"].map(|key| number(&report, key));
    judge(
        "fenced, 100,000 jobs",
        format!("{faults} faults, {blocked} blocked"),
        "1,000 faults, some blocked",
        faults >= 1000.0 && blocked > 0.0,
    );
    judge(
        "jobs ended",
        format!("{succeeded} + {failed} failed"),
        "all",
        succeeded + failed == 1e5,
    );
    show(
        "broken; unknown; rate",
        format!(
            "{}; {}; {:.0} jobs/s",
            report["broken"],
            report["unknown"],
            number(&report, "jobs_per_s")
        ),
    );
    let naive = Home::new().run(&["load", "--chaos", "--design", "naive", "--json"]);
    judge(
        "naive",
        &naive.json()["broken"],
        "exit 1",
        naive.code == Some(1),
    );
}

pub fn repeat() {
    let timed = |args: &[&str]| {
        let (home, began) = (Home::new(), Instant::now());
        let report = home
            .run(&[&["run", "lease-race", "--json"], args].concat())
            .exits(0)
            .json();
        (
            began.elapsed().as_secs_f64() * 1000.0 / number(&report, "runs"),
            report,
        )
    };
    let ((each, report), (_, real)) = (timed(&["--repeat", "500"]), timed(&["--clock", "real"]));
    judge(
        "lease-race --repeat 500, start-up included",
        format!("{each:.1} ms a run"),
        "25 ms",
        each <= 25.0 && report["distinct_traces"] == 1,
    );
    let speedup = number(&real, "seconds") * 1000.0 / each;
    judge(
        "against the race on the real clock",
        format!("{speedup:.0} times"),
        "100 times",
        speedup >= 100.0,
    );
}

pub fn explore() {
    for name in OWN_TABLE_DESIGNS {
        let is_safe = name == "attempt-fence";
        let report = Home::new()
            .run(&["explore", &design(name), "--json"])
            .exits(if is_safe { 0 } else { 1 })
            .json();
        assert_eq!(names(&report["broken"]).is_empty(), is_safe, "{report}");
        let (first, whole) = (
            report["first_counterexample_seconds"].as_f64(),
            number(&report, "seconds"),
        );
        let figure = format!(
            "{}, {whole:.1} s",
            first.map_or("none".into(), |first| format!("{first:.1} s"))
        );
        let is_met = first.map_or(is_safe, |first| first <= 2.0)
            && whole <= 10.0
            && report["complete"] == true;
        judge(
            &format!(
                "{name}, {} schedules: first break, whole bound",
                report["schedules"]
            ),
            figure,
            "2 s, 10 s",
            is_met,
        );
    }
}

pub fn search_cases() {
    time_cases("search", 3.0, 10.0);
    time_to_cover("locked-gate", "locked-gate", 25.0);

    time_cases("model", 10.0, 30.0);
    time_to_cover("fenced", "fenced", 10.0);

    time_to_cover("no-lease", "no-lease", 30.0);
    for name in ["attempt-fence", "receipts", "serializable"] {
        time_to_cover(name, &design(name), 120.0);
    }
}

pub fn challenges() {
    let home = Home::new();
    let list = home.run(&["list", "--json"]).json();
    let mends = list["challenges"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|challenge| challenge["kind"] == "mend");

    assert!(mends.clone().count() > 0, "{list}");
    for name in mends.map(|challenge| challenge["name"].as_str().unwrap()) {
        home.write(
            "fix.sql",
            solutions::mended(name, &solutions::unmended(&home, name)),
        );
        let began = Instant::now();
        let is_won = home.run(&["challenge", name, "--check", "fix.sql"]).code == Some(0);
        let seconds = began.elapsed().as_secs_f64();

        let figure = format!("{seconds:.1} s{}", if is_won { "" } else { ", not won" });
        judge(
            &format!("{name}: its fix is confirmed"),
            figure,
            "10 s",
            is_won && seconds <= 10.0,
        );
    }
}

pub fn backlog() {
    let home = Home::new();
    let seconds = |jobs| {
        home.scenario(&format!("jobs = {jobs}"), "spawn A\nspawn B");
        let began = Instant::now();
        let report = home.run(&["run", "s.toml", "--json"]).exits(0).json();
        assert_eq!(report["succeeded"], jobs, "{report}");
        began.elapsed().as_secs_f64()
    };

    let sizes = [200, 2000, 20_000].map(|jobs| (jobs, seconds(jobs)));
    for [(_, small), (jobs, large)] in sizes.array_windows() {
        let figure = format!("{large:.1} s, {:.1} times", large / small);
        judge(
            &format!("`run` with {jobs} waiting jobs, against a tenth"),
            figure,
            "13 times",
            large / small <= 13.0,
        );
    }
}

fn time_cases(folder: &str, to_find: f64, to_cover: f64) {
    for Case {
        name,
        path,
        verdict,
    } in cases_in(folder)
    {
        match verdict.as_str() {
            "safe" => time_to_cover(&name, &path, to_cover),
            guarantee => time_to_find(&name, &path, guarantee, to_find),
        }
    }
}

fn time_to_cover(name: &str, design: &str, target: f64) {
    let ran = Home::new().run(&["explore", design, "--json"]);
    let report = ran.json();
    let (seconds, has_passed) = (number(&report, "seconds"), ran.code == Some(0));

    judge(
        &format!("{name}, {} schedules: whole bound", report["schedules"]),
        format!(
            "{seconds:.1} s{}",
            if has_passed { "" } else { ", no pass" }
        ),
        &format!("{target} s"),
        has_passed && seconds <= target,
    );
}

/// Another guarantee may break first, so this waits for the right one to be printed.
fn time_to_find(name: &str, design: &str, guarantee: &str, target: f64) {
    let (home, began) = (Home::new(), Instant::now());
    let mut child = home
        .command(BINARY)
        .args(["explore", design])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let heading = format!("{guarantee} breaks");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let was_found = lines.any(|line| line.unwrap().contains(&heading));
    let seconds = began.elapsed().as_secs_f64();

    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    lines.for_each(drop);
    child.wait().unwrap();

    judge(
        &format!("{name}: {guarantee} found"),
        match was_found {
            true => format!("{seconds:.1} s"),
            false => "never".into(),
        },
        &format!("{target} s"),
        was_found && seconds <= target,
    );
}

/// Two workers finish one job, as `state-only` would. In each order one waits for the other's row lock.
fn isolation_spec(repeats: usize) -> String {
    let session = |who| {
        format!(
            "session {who}\nstep {who}1 {{ BEGIN; }}\nstep {who}2 {{ UPDATE tasks SET status = 'succeeded' WHERE id = 1 AND status = 'running'; }}\n\
             step {who}3 {{ INSERT INTO payments VALUES (1); }}\nstep {who}4 {{ COMMIT; }}\n"
        )
    };
    let orders = "permutation a1 b1 a2 b2 a3 a4 b3 b4\npermutation a1 a2 a3 b1 b2 a4 b3 b4\npermutation b1 b2 a1 a2 b3 b4 a3 a4\n".repeat(repeats);
    format!(
        "setup {{ INSERT INTO tasks VALUES (1, 'running'); }}\nteardown {{ DELETE FROM tasks; DELETE FROM payments; }}\n{}{}{orders}",
        session("a"),
        session("b")
    )
}

pub fn lock_waits() {
    let Some(tester) = [
        "../lib/pgxs/src/test/isolation/isolationtester",
        "../lib/postgresql/pgxs/src/test/isolation/isolationtester",
    ]
    .iter()
    .map(|path| PG_BIN.join(path))
    .find(|path| path.exists()) else {
        let advice = "needs isolationtester, which this PostgreSQL lacks";
        return judge(
            "explore against isolationtester",
            "not measured",
            advice,
            false,
        );
    };
    let server = Server::start(&SETTINGS);
    server
        .admin()
        .sql("CREATE TABLE tasks (id bigint PRIMARY KEY, status text); CREATE TABLE payments (task_id bigint)");
    let began = Instant::now();
    let mut child = Command::new(tester)
        .arg(socket(&server))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(isolation_spec(100).as_bytes())
        .unwrap();
    let waits = Ran::from(child.wait_with_output().unwrap())
        .exits(0)
        .stdout
        .matches("<waiting ...>")
        .count();
    assert_eq!(waits, 300, "each order has one lock wait");
    let theirs = waits as f64 / began.elapsed().as_secs_f64();
    show(
        "isolationtester, orders with a lock wait",
        format!("{theirs:.0} a second"),
    );

    // Whole schedules only, and the time spent on those that never wait counts against it too.
    let design = project("benches/targets/contended.sql");
    // Like isolationtester's, these orders hold whole statements of workers, and nothing else.
    let bound = "--json --no-prune --claims 1 --expiries 1 --faults 0 --renewals 0 \
                 --producers 0 --stops 0 --depth 0"
        .split(' ');
    let report = Home::new()
        .run(
            &["explore", &design]
                .into_iter()
                .chain(bound)
                .collect::<Vec<_>>(),
        )
        .exits(0)
        .json();
    let ours = number(&report, "schedules_with_lock_waits") / number(&report, "seconds");
    let figure = format!("{ours:.0} a second, {:.1} times", ours / theirs);
    judge(
        "explore --no-prune, schedules with a lock wait",
        figure,
        "3 times",
        ours >= 3.0 * theirs,
    );
}

pub fn machine() {
    show("cores", std::thread::available_parallelism().unwrap());
    show(
        "PostgreSQL",
        &Home::new().run(&["doctor", "--json"]).json()["server_version"],
    );
}
