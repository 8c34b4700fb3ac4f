//! A queue in application code, for the tables of `app.sql`. It blocks, and beats from a thread.
//! With no option it is correct; most options are flaws. Do not copy it.
//!
//! usage: app work|work-once|work-under-lock|work-and-record-failure|work-under-advisory-lock|reap|cancel|submit [OPTION...]

mod database;

use std::convert::Infallible;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, process, thread};

use database::{Database, Result, has};

const POLL: Duration = Duration::from_secs(1);
const WORK: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_secs(10);
const EXTEND: &str = "expires_at = now() + interval '30s'";
const NEXT: &str = "SELECT id FROM jobs WHERE state = 'queued' ORDER BY id";
const EXPIRED: &str = "state = 'running' AND expires_at < now()";

#[derive(Clone, Copy)]
struct Job {
    id: i64,
    token: i64,
}

fn main() -> Result<()> {
    let round = match env::args().nth(1).as_deref() {
        Some("reap") => return reap(&Database::connect()?),
        Some("cancel") => return cancel(&Database::connect()?),
        Some("submit") => return submit(&Database::connect()?),
        Some("work-once") => return work(&Database::connect()?),
        Some("work-under-lock") => work_under_lock,
        Some("work-under-advisory-lock") => work_under_advisory_lock,
        Some("work-and-record-failure") => work_and_record_failure,
        _ => work,
    };
    loop {
        let Err(error) = serve(round);
        eprintln!("{error:?}");
        thread::sleep(POLL);
    }
}

fn serve(round: fn(&Database) -> Result<()>) -> Result<Infallible> {
    let db = Database::connect()?;
    loop {
        round(&db)?;
    }
}

impl Job {
    /// The condition of a write, which the option `flaw` weakens.
    fn is_mine(self, flaw: &str) -> String {
        let Self { id, token } = self;
        match has(flaw) {
            true => format!("id = {id}"),
            false => format!("id = {id} AND token = {token} AND state = 'running'"),
        }
    }
}

fn work(db: &Database) -> Result<()> {
    let Some(job) = claim(db)? else {
        thread::sleep(POLL);
        return Ok(());
    };
    let (_beating, ended) = mpsc::channel();
    thread::spawn(move || beat(job, &ended));

    thread::sleep(WORK);
    if let Err(error) = charge(job).and_then(|()| complete(db, job)) {
        eprintln!("{error:?}");
        db.run("ROLLBACK")?;
        let is_mine = job.is_mine("unfenced-fail");
        if has("always-differs") || has("differs-once") && File::create_new("differed").is_ok() {
            let letter = |digit: u8| char::from(digit - b'0' + b'a');
            let alias: String = process::id().to_string().bytes().map(letter).collect();
            db.run(&format!(
                "UPDATE jobs AS j{alias} SET committed_at = NULL WHERE {is_mine}"
            ))?;
        }
        db.run("BEGIN")?;
        db.run(&format!(
            "UPDATE jobs SET state = 'queued', expires_at = NULL WHERE {is_mine}"
        ))?;
        db.run("COMMIT")?;
    }
    Ok(())
}

fn claim(db: &Database) -> Result<Option<Job>> {
    let or_expired = match has("needs-reaper") {
        true => String::new(),
        false => format!("OR {EXPIRED}"),
    };
    let pick =
        format!("SELECT id FROM jobs WHERE state = 'queued' {or_expired} ORDER BY id LIMIT 1");

    let chosen = if has("select-then-update") {
        let Some(id) = db.query(&pick)?.pop() else {
            return Ok(None);
        };
        id
    } else if has("unlocked-subselect") {
        pick
    } else {
        pick + " FOR UPDATE SKIP LOCKED"
    };
    let take = format!(
        "UPDATE jobs SET state = 'running', token = token + 1, {EXTEND} WHERE id = ({chosen}) RETURNING id || ' ' || token"
    );

    let Some(row) = db.query(&take)?.pop() else {
        return Ok(None);
    };
    let (id, token) = row.split_once(' ').ok_or("no token")?;
    Ok(Some(Job {
        id: id.parse()?,
        token: token.parse()?,
    }))
}

fn beat(job: Job, ended: &Receiver<()>) {
    while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
        let is_mine = job.is_mine("unfenced-renew");
        let renewal = format!("UPDATE jobs SET {EXTEND} WHERE {is_mine}");
        _ = Database::connect().and_then(|db| db.run(&renewal));
    }
}

fn charge(job: Job) -> Result<()> {
    if !has("charges") {
        return Ok(());
    }
    let key = match has("key-by-attempt") {
        true => format!("{}-{}", job.id, job.token),
        false => job.id.to_string(),
    };
    let url = env::var("LEASELAB_OUTSIDE_URL")?;
    let mut service = TcpStream::connect(url.trim_start_matches("http://"))?;
    let request = format!("POST /charges HTTP/1.0\r\nIdempotency-Key: {key}\r\n\r\n");
    service.write_all(request.as_bytes())?;

    let mut answer = String::new();
    service.read_to_string(&mut answer)?;
    match answer.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(format!("the charge failed: {answer}").into()),
    }
}

fn complete(db: &Database, job: Job) -> Result<()> {
    let finish = |condition: String| {
        db.query(&format!(
            "UPDATE jobs SET state = 'succeeded', committed_at = now() WHERE {condition} RETURNING id"
        ))
    };
    let is_mine = job.is_mine("unfenced-complete");

    if has("times-out") {
        db.run("SET idle_in_transaction_session_timeout = '5s'")?;
    }
    db.run("BEGIN")?;
    let accepted = if has("check-then-act") {
        let seen = db.query(&format!("SELECT id FROM jobs WHERE {is_mine}"))?;
        db.run(&format!("SAVEPOINT s{}", process::id()))?;
        match seen.first() {
            Some(id) => finish(format!("id = {id}"))?,
            None => seen,
        }
    } else {
        finish(is_mine)?
    };
    for id in accepted {
        db.run(&format!("INSERT INTO effects VALUES ({id})"))?;
    }
    db.run("COMMIT")
}

/// The row lock is the lease, so no job is ever seen running.
fn work_under_lock(db: &Database) -> Result<()> {
    let lock = if has("no-lock") {
        ""
    } else {
        "FOR UPDATE SKIP LOCKED"
    };

    db.run("BEGIN")?;
    for id in db.query(&format!("SELECT id FROM jobs ORDER BY id LIMIT 1 {lock}"))? {
        db.run(&format!("INSERT INTO effects VALUES ({id})"))?;
        db.run(&format!("DELETE FROM jobs WHERE id = {id}"))?;
    }
    db.run("COMMIT")?;
    thread::sleep(POLL);
    Ok(())
}

/// The same, for a queue that keeps its jobs and records a failure after the rollback.
fn work_and_record_failure(db: &Database) -> Result<()> {
    db.run("BEGIN")?;
    let Some(id) = db
        .query(&format!("{NEXT} LIMIT 1 FOR UPDATE SKIP LOCKED"))?
        .pop()
    else {
        db.run("ROLLBACK")?;
        thread::sleep(POLL);
        return Ok(());
    };
    if pay(db, &id, "true").is_ok() {
        return Ok(());
    }

    db.run("ROLLBACK")?;
    let is_open = match has("unfenced-fail") {
        true => "true",
        false => "state = 'queued'",
    };
    db.run(&format!(
        "UPDATE jobs SET state = 'queued', committed_at = now() WHERE id = {id} AND {is_open}"
    ))
}

/// Ends the open transaction, and the job with it if `condition` holds.
fn pay(db: &Database, id: &str, condition: &str) -> Result<()> {
    let finish =
        format!("UPDATE jobs SET state = 'succeeded' WHERE id = {id} AND {condition} RETURNING id");
    for id in db.query(&finish)? {
        db.run(&format!("INSERT INTO effects VALUES ({id})"))?;
    }
    db.run("COMMIT")
}

/// A lock of the session is the lease. It says nothing of the row, and it ends with its connection.
fn work_under_advisory_lock(db: &Database) -> Result<()> {
    let candidates = match has("in-one-query") {
        true => NEXT.into(),
        false => format!(
            "SELECT {} AS id",
            db.query(NEXT)?.first().map_or("NULL::int", String::as_str)
        ),
    };
    let lock = format!(
        "WITH free AS MATERIALIZED ({candidates}) SELECT id FROM free WHERE pg_try_advisory_lock(id) LIMIT 1"
    );

    for id in db.query(&lock)? {
        let is_open = format!("SELECT id FROM jobs WHERE id = {id} AND state = 'queued'");
        if !has("reads-again") || !db.query(&is_open)?.is_empty() {
            thread::sleep(WORK);
            let other = has("reads-again").then(Database::connect).transpose()?;
            let writer = other.as_ref().unwrap_or(db);
            writer.run("BEGIN")?;
            pay(
                writer,
                &id,
                if has("trusts-lock") {
                    "true"
                } else {
                    "state = 'queued'"
                },
            )?;
        }
        db.run(&format!("SELECT pg_advisory_unlock({id})"))?;
    }
    thread::sleep(POLL);
    Ok(())
}

fn reap(db: &Database) -> Result<()> {
    if !has("list-then-requeue") {
        return db.run(&format!("UPDATE jobs SET state = 'queued' WHERE {EXPIRED}"));
    }
    for id in db.query(&format!("SELECT id FROM jobs WHERE {EXPIRED}"))? {
        db.run(&format!("UPDATE jobs SET state = 'queued' WHERE id = {id}"))?;
    }
    Ok(())
}

fn cancel(db: &Database) -> Result<()> {
    let id: i64 = env::var("LEASELAB_JOB")?.parse()?;
    let mut condition = format!("id = {id} AND state IN ('queued', 'running')");

    if has("read-then-cancel") {
        let open = db.query(&format!("SELECT id FROM jobs WHERE {condition}"))?;
        condition = format!("id = {id} AND {}", !open.is_empty());
    }
    db.run(&format!(
        "UPDATE jobs SET state = 'failed' WHERE {condition}"
    ))
}

/// Adds a job unless one is waiting.
fn submit(db: &Database) -> Result<()> {
    db.run("BEGIN")?;
    if !has("check-then-insert") {
        db.run("SELECT pg_advisory_xact_lock(1)")?;
    }
    if db.query("SELECT id FROM jobs WHERE token = 0")?.is_empty() {
        db.run("INSERT INTO jobs (id) VALUES (txid_current())")?;
    }
    db.run("COMMIT")
}
