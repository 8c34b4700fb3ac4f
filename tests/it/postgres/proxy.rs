//! The same conversations with a plain server and through the proxy. `docs/proxy.md` explains
//! each difference that is listed here.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::support::server::Server;
use crate::support::{Home, Ran, example, project};

const DIFFER_FOR_A_WORKER: &[&str] = &["another database", "the triggers of a table"];
const DIFFER_FOR_A_SETUP: &[&str] = &["another database"];

const TABLES: &str = "
    CREATE TABLE jobs (id bigint PRIMARY KEY, state text NOT NULL DEFAULT 'queued');
    CREATE TABLE effects (job bigint);
    CREATE TABLE t (n int PRIMARY KEY);
    CREATE TABLE deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE numbered (id serial);";

const SECTIONS: &str = "
-- name: enqueue
INSERT INTO jobs (id) VALUES (:job);
-- name: claim
UPDATE jobs SET state = 'running' WHERE state = 'queued' RETURNING id AS job;
-- name: complete
WITH done AS (UPDATE jobs SET state = 'succeeded' WHERE id = :job RETURNING id)
INSERT INTO effects SELECT id FROM done;
-- name: jobs
SELECT id AS job, state FROM jobs;
-- name: effects
SELECT job FROM effects;";

/// What makes a worker of the talker, once it has had its say.
const ONE_JOB: &str = "
## the job
a > UPDATE jobs SET state = 'running'
a > UPDATE jobs SET state = 'succeeded'; INSERT INTO effects SELECT id FROM jobs";

/// The transcript, and the server's major version.
static PLAIN: LazyLock<(String, u32)> = LazyLock::new(|| {
    let (server, home) = (Server::start(&[]), Home::new());
    let admin = server.admin();
    admin.sql("ALTER ROLE bob SUPERUSER");
    server.session("bob").sql(TABLES);

    let mut talker = home.command(example("talker"));
    talker
        .args([&script(), "transcript"])
        .envs([("PGHOST", "127.0.0.1"), ("PGUSER", "bob")])
        .env("PGDATABASE", "postgres")
        .env("PGPORT", server.port.to_string());
    Ran::from(talker.output().unwrap()).exits(0);

    let version: u32 = admin.sql("SHOW server_version_num")[0].parse().unwrap();
    (home.read("transcript"), version / 10_000)
});

fn script() -> String {
    project("tests/workers/talker/conversations.txt")
}

fn home() -> Home {
    let home = Home::new();
    home.write(
        "d.sql",
        format!("-- lease: 30s\n-- name: schema{TABLES}{SECTIONS}"),
    );
    home.write("job.txt", ONE_JOB);
    home
}

fn in_the_lab(programs: &[&str]) -> String {
    let home = home();
    home.scenario("design = 'd.sql'", "spawn A");

    home.run(&[&["run", "s.toml"], programs].concat()).exits(0);
    home.read("transcript")
}

fn conversations(transcript: &str) -> BTreeMap<&str, &str> {
    let parts = transcript.split("\n## ").skip(1);
    parts.map(|part| part.split_once('\n').unwrap()).collect()
}

#[track_caller]
fn assert_differs_only_in(listed: &[&str], transcript: &str) {
    let (plain, version) = &*PLAIN;
    assert!(!plain.contains("no answer"), "{plain}");
    let (plain, lab) = (conversations(plain), conversations(transcript));
    assert!(plain.keys().eq(lab.keys()));
    assert!(listed.iter().all(|name| plain.contains_key(name)));

    let mut surprises = String::new();
    for (name, expected) in plain {
        let is_listed = listed.contains(&name) || name == "protocol 3.2" && *version >= 18;
        if is_listed && lab[name] == expected {
            surprises += &format!("## {name}: is listed, but no longer differs\n");
        } else if !is_listed && lab[name] != expected {
            let diff = similar::TextDiff::from_lines(expected, lab[name]);
            surprises += &format!("## {name}\n{}", diff.unified_diff().context_radius(1));
        }
    }
    assert!(surprises.is_empty(), "- plain, + lab\n{surprises}");
}

fn talks() -> String {
    format!("'{}' '{}' transcript", example("talker"), script())
}

fn works() -> String {
    format!("'{}' job.txt job.$$", example("talker"))
}

#[test]
fn a_worker_gets_a_plain_servers_replies() {
    let worker = format!("{} && {}", talks(), works());
    assert_differs_only_in(DIFFER_FOR_A_WORKER, &in_the_lab(&["--worker", &worker]));
}

/// A search adds a call to each query, to measure what it touched. The one schedule here is its last run.
#[test]
fn a_worker_gets_the_same_replies_in_a_search() {
    let (home, worker) = (home(), format!("{} && {}", talks(), works()));
    let bound = "--depth 0 --producers 0 --workers 1 --json".split(' ');
    let args: Vec<_> = ["explore", "d.sql", "--worker", &worker]
        .into_iter()
        .chain(bound)
        .collect();

    assert_eq!(home.run(&args).exits(0).json()["schedules"], 1);
    assert_differs_only_in(DIFFER_FOR_A_WORKER, &home.read("transcript"));
}

#[test]
fn a_setup_gets_a_plain_servers_replies() {
    let transcript = in_the_lab(&["--setup", &talks(), "--worker", &works()]);
    assert_differs_only_in(DIFFER_FOR_A_SETUP, &transcript);
}
