//! The example worker as its user runs it: on a server of their own, with no lab.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::server::Server;
use crate::support::{Home, Ran, eventually, example};

#[test]
fn it_installs_enqueues_retries_and_shuts_down() {
    let server = Server::start(&[]);
    let folder = server.socket_folder().display();
    let url = format!("host={folder} port={} user=postgres", server.port);
    let home = Home::new().with("DATABASE_URL", url).with("POLL_MS", "20");
    let command = || home.command(example("worker"));
    let run = |args: &[&str]| Ran::from(command().args(args).output().unwrap()).exits(0);

    // As Rails leaves it.
    let admin = server.admin();
    admin.sql("CREATE TABLE schema_migrations (version text PRIMARY KEY)");
    run(&["setup"]);
    run(&["setup"]);
    assert!(admin.sql("SELECT * FROM schema_migrations").is_empty());

    run(&["submit", r#"{"name": "Ada"}"#, "ada"]).says("job 1: enqueued");
    run(&["submit", r#"{"name": "Bob"}"#, "ada"]).says("already there");
    run(&["submit", "{}"]).says("enqueued");
    // Two attempts are left, which keeps the test short.
    admin.sql("UPDATE job_queue.jobs SET attempts = 3");

    let worker = command()
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("both jobs end", || {
        admin
            .sql("SELECT id FROM job_queue.jobs WHERE is_open")
            .is_empty()
    });
    kill(Pid::from_raw(worker.id() as i32), Signal::SIGTERM).unwrap();
    Ran::from(worker.wait_with_output().unwrap())
        .exits(0)
        .says("hello, Ada");

    assert_eq!(
        admin.sql(
            "SELECT concat_ws(', ', state, attempts, last_error) FROM job_queue.jobs ORDER BY id"
        ),
        ["succeeded, 4", "failed, 5, the payload has no name"]
    );
    assert_eq!(admin.sql("SELECT job_id FROM job_queue.ledger"), ["1"]);
}
