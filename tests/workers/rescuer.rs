//! A fenced worker for the tables of `app.sql`, with several ways of rescuing a lost job.
//! It is correct unless an option says that it is a flaw. Do not copy it.
//!
//! | Option | The worker |
//! | --- | --- |
//! | none | Frees expired jobs at each poll |
//! | `only-at-start` | Flaw: frees them only when it connects |
//! | `three-attempts` | Gives up on a job after three. Flaw `never-buries`: unless the third ends in an error, the job stays running. |
//! | `by-heartbeat` | Keeps its jobs alive by its name. Flaw `forgets-own`: also those that it held before a restart. |
//! | `lazy-claim` | Flaw: does not wait for its claim to be durable |
//! | `backs-off` | Tries a failed job again after six hours |
//! | `counts-sleeps` | Frees expired jobs on every sixtieth sleep of half a second |
//! | `by-cron` | Frees them at 17 minutes past each hour, and skips a tick that is a second late |
//! | `spins` | Never pauses once it has a job |

mod database;

use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, hint, thread};

use database::{Database, Result, has};

const POLL: Duration = Duration::from_millis(500);
const WORK: Duration = Duration::from_secs(3);
const EXPIRED: &str = "state = 'running' AND expires_at < now()";

fn main() {
    let mut is_first_connection = true;
    loop {
        let outcome = serve(std::mem::take(&mut is_first_connection));
        eprintln!("{outcome:?}");
        thread::sleep(POLL);
    }
}

fn serve(is_first_connection: bool) -> Result<()> {
    let (db, name) = (Database::connect()?, env::var("LEASELAB_WORKER")?);
    if has("only-at-start") {
        rescue(&db)?;
    }
    if has("by-heartbeat") && !(is_first_connection && has("forgets-own")) {
        db.run(&format!(
            "UPDATE jobs SET state = 'queued' WHERE state = 'running' AND owner = '{name}'"
        ))?;
    }

    for round in 1_u64.. {
        if has("by-heartbeat") {
            db.run(&format!("UPDATE jobs SET expires_at = now() + interval '30s' WHERE state = 'running' AND owner = '{name}'"))?;
        }
        let second = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let is_due = match () {
            _ if has("counts-sleeps") => round % 60 == 0,
            _ if has("by-cron") => second % 3600 == 17 * 60,
            _ => !has("only-at-start"),
        };
        if is_due {
            rescue(&db)?;
        }
        let polls = is_due || round == 1 || !has("counts-sleeps");
        if !(polls && work(&db, &name)?) {
            thread::sleep(POLL);
        }
    }
    Ok(())
}

fn rescue(db: &Database) -> Result<()> {
    let (attempts, after_last) = match (has("three-attempts"), has("never-buries")) {
        (false, _) => (i32::MAX, "running"),
        (true, false) => (3, "failed"),
        (true, true) => (3, "running"),
    };
    db.run(&format!(
        "UPDATE jobs SET state = CASE WHEN token < {attempts} THEN 'queued' ELSE '{after_last}' END WHERE {EXPIRED}"
    ))
}

/// Returns whether there was a job.
fn work(db: &Database, name: &str) -> Result<bool> {
    let lazily = match has("lazy-claim") {
        true => "SET LOCAL synchronous_commit = off;",
        false => "",
    };
    let claim = format!(
        "{lazily} UPDATE jobs SET state = 'running', owner = '{name}', token = token + 1, expires_at = now() + interval '30s'
         WHERE id = (SELECT id FROM jobs WHERE state = 'queued' AND run_at <= now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING format('id = %s AND token = %s AND state = ''running''', id, token)"
    );
    let Some(is_mine) = db.query(&claim)?.pop() else {
        return Ok(false);
    };
    while has("spins") {
        hint::spin_loop();
    }
    thread::sleep(WORK);

    let complete = format!(
        "WITH done AS (UPDATE jobs SET state = 'succeeded' WHERE {is_mine} RETURNING id) INSERT INTO effects SELECT id FROM done"
    );
    if db.run(&complete).is_err() {
        let attempts = if has("three-attempts") { 3 } else { i32::MAX };
        let backoff = if has("backs-off") { "6h" } else { "0s" };
        db.run(&format!(
            "UPDATE jobs SET state = CASE WHEN token < {attempts} THEN 'queued' ELSE 'failed' END,
             expires_at = NULL, run_at = now() + interval '{backoff}' WHERE {is_mine}"
        ))?;
    }
    Ok(true)
}
