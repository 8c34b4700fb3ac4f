//! The queue's schema, applied by hand as a reader would, defends itself with no lab around it.

use crate::support::server::{Server, Session};
use crate::support::{eventually, project};

fn migrate(session: &Session) {
    let mut files: Vec<_> = std::fs::read_dir(project("migrations"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
        .iter()
        .for_each(|file| drop(session.sql(&std::fs::read_to_string(file).unwrap())));
}

fn running_job(session: &Session) {
    session.sql(
        "INSERT INTO jobs (id, state, fencing_token, lease_expires_at) VALUES (1, 'running', 2, now() + '1 hour')",
    );
}

fn pay(token: u32) -> String {
    format!("INSERT INTO ledger (job_id, fencing_token) VALUES (1, {token})")
}

#[test]
fn migrations_are_recorded_and_safe_to_apply_twice() {
    let server = Server::start(&[]);
    let session = server.admin();
    migrate(&session);
    running_job(&session);
    migrate(&session);
    assert_eq!(
        session.sql("SELECT version FROM schema_migrations ORDER BY 1"),
        ["1", "2"]
    );
    assert_eq!(session.sql("SELECT fencing_token FROM jobs"), ["2"]);
}

#[test]
fn only_the_holder_of_a_valid_lease_can_write_and_only_once() {
    let server = Server::start(&[]);
    let session = server.admin();
    migrate(&session);
    running_job(&session);
    assert!(
        session
            .try_sql(&pay(1))
            .unwrap_err()
            .starts_with("stale write: token 1")
    );
    assert!(
        session
            .try_sql(&format!(
                "UPDATE jobs SET lease_expires_at = now(); {}",
                pay(2)
            ))
            .unwrap_err()
            .starts_with("stale write")
    );
    session.sql(&pay(2));
    assert!(
        session
            .try_sql(&pay(2))
            .unwrap_err()
            .contains("ledger_one_per_job")
    );
}

#[test]
fn a_row_that_races_a_reclaim_is_rejected() {
    let server = Server::start(&[]);
    let reclaimer = server.admin();
    migrate(&reclaimer);
    running_job(&reclaimer);
    reclaimer.sql("BEGIN; UPDATE jobs SET fencing_token = 3");
    std::thread::scope(|scope| {
        let stale = scope.spawn(|| server.admin().try_sql(&pay(2)));
        eventually("the insert waits, or has got through", || {
            stale.is_finished()
                || !reclaimer
                    .sql("SELECT 1 FROM pg_locks WHERE NOT granted")
                    .is_empty()
        });
        reclaimer.sql("COMMIT");
        assert!(
            stale
                .join()
                .unwrap()
                .unwrap_err()
                .starts_with("stale write: token 2")
        );
    });
}
