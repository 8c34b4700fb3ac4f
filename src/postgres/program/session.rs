//! The server's end of a program's connection, and the pool of spare sessions that a search reuses.
//!
//! `Link::open` gets a `Session` from `SessionPool::session`, and `Link::close` offers it back. Each session is
//! seeded with `setseed` before the program gets it. `gen_random_uuid()`, `uuidv7()` and the like are
//! redefined to draw on `random()` (`postgres/sql/program_chance.sql`), so their values repeat too.
//!
//! Starting a backend costs more than most of what a schedule asks of it. So in a search, a session whose
//! program has left is reset and kept. A program could tell it from a new one only by looking at the
//! server's sessions or at a custom setting such as `app.tenant`. Once any SQL might do that, reuse stops
//! for good and the current run is played again. Findings are confirmed on new sessions.

use std::cell::{Cell, RefCell};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use super::wire::{Message, Wire};
use crate::format::design::lex;
use crate::postgres::backend::BackendId;
use crate::postgres::supervisor::{Seed, State, StateFile};
use crate::util::error::{Context, Error, Result};
use crate::util::text;
use crate::util::waiting::Stopwatch;

const FAILED: &str = "cannot connect to the private server";
const MAX_SPARES: usize = 16;

/// What `DISCARD ALL` does, except that cached plans are kept.
const RESET: &str = "RESET ALL; RESET ROLE; CLOSE ALL; DEALLOCATE ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()";

pub struct Session {
    pub wire: Wire<UnixStream>,
    /// The message that opened it, which holds the client's settings.
    startup: Bytes,
    /// The server's answer to `startup`, which each client of this session is given.
    pub greeting: BytesMut,
    /// The backend's id, and the secret that a cancel must give.
    pub key: Bytes,
    state: Option<StateFile>,
}

#[derive(Default)]
pub struct SessionPool {
    is_wanted: Cell<bool>,
    is_reuse_disabled: Cell<bool>,
    needs_replay: Cell<bool>,
    waiting: RefCell<Vec<Session>>,
}

/// The statement that makes a session's random values follow `seed`. See `program_chance.sql`.
pub fn seeding(seed: Seed) -> String {
    format!("SELECT setseed({})", seed.as_fraction())
}

pub fn connect(socket: &Path) -> Result<UnixStream> {
    UnixStream::connect(socket).context(FAILED)
}

impl Session {
    /// Returns once the server has taken the connection or refused it.
    fn open(socket: &Path, startup: Bytes, timeout: Duration) -> Result<Self> {
        let stream = connect(socket)?;
        stream.set_nonblocking(true).context(FAILED)?;
        let mut session = Self {
            wire: Wire::new(stream),
            greeting: BytesMut::new(),
            key: Bytes::new(),
            state: None,
            startup,
        };

        session.wire.outgoing.extend_from_slice(&session.startup);
        for message in session.read_answer(timeout)? {
            message.write_to(&mut session.greeting);
            if message.tag == b'K' {
                session.key = message.body;
            }
        }
        let process = session.backend().pid();
        session.state = Some(StateFile::open(process, process));
        Ok(session)
    }

    pub fn backend(&self) -> BackendId {
        BackendId(self.key.clone().try_get_i32().unwrap_or_default())
    }

    /// Whether the backend is working. A supervised backend stops briefly for its tracer as it works, and
    /// `/proc` shows a suspended one in the same state, so both count as running.
    pub fn is_running(&self) -> bool {
        matches!(
            self.state.as_ref().map(StateFile::read),
            Some(State::Running | State::Traced)
        )
    }

    /// The messages up to the server's next "ready", or up to the end of the connection.
    fn read_answer(&mut self, timeout: Duration) -> Result<Vec<Message>> {
        let mut stopwatch = Stopwatch::start();
        let mut answer = Vec::new();

        while stopwatch.read() < timeout {
            self.wire.exchange();
            while let Some(message) = self.wire.next_message() {
                let is_last = message.tag == b'Z';
                answer.push(message);
                if is_last {
                    return Ok(answer);
                }
            }
            if self.wire.is_closed {
                return Ok(answer);
            }
            self.wire.wait(Duration::from_millis(50));
        }
        Err(Error::no_answer())
    }

    /// Runs SQL of the lab's own, unseen by the client. Returns whether it worked.
    fn run(&mut self, sql: &str, timeout: Duration) -> Result<bool> {
        Message::new(b'Q', format!("{sql}\0")).write_to(&mut self.wire.outgoing);
        let answer = self.read_answer(timeout)?;
        Ok(!self.wire.is_closed && answer.iter().all(|message| message.tag != b'E'))
    }
}

impl SessionPool {
    /// Turns reuse on or off. Searches and inference turn it on, but a finding is confirmed without it.
    pub fn set_wanted(&self, is_wanted: bool) {
        self.is_wanted.set(is_wanted);
    }

    /// A spare session with the same settings, or else a new one. Its random numbers follow from `seed`.
    pub(super) fn session(
        &self,
        socket: &Path,
        startup: Bytes,
        seed: Seed,
        timeout: Duration,
    ) -> Result<Session> {
        let mut waiting = self.waiting.borrow_mut();
        let suits = |spare: &Session| self.is_wanted.get() && spare.startup == startup;

        // A spare that fails here was ended by a crash of the server, and is dropped.
        while let Some(index) = waiting.iter().rposition(suits) {
            let mut spare = waiting.remove(index);
            if spare.run(&seeding(seed), timeout)? {
                return Ok(spare);
            }
        }
        let mut session = Session::open(socket, startup, timeout)?;
        session.run(&seeding(seed), timeout).map(|_| session)
    }

    /// Resets the session and keeps it as a spare, if spares are wanted. It must be between two batches.
    /// Returns whether it was kept, in which case its locks are free.
    pub(super) fn keep(
        &self,
        mut session: Session,
        in_transaction: bool,
        timeout: Duration,
    ) -> Result<bool> {
        let rollback = if in_transaction { "ROLLBACK;" } else { "" };
        let is_kept = self.is_wanted.get()
            && !self.is_reuse_disabled.get()
            && self.waiting.borrow().len() < MAX_SPARES
            && session.run(&format!("{rollback}{RESET}"), timeout)?;

        self.waiting.borrow_mut().extend(is_kept.then_some(session));
        Ok(is_kept)
    }

    /// Stops reuse if `sql` could tell a spare session from a new one. Call it with all SQL that could run
    /// on the server, before that SQL runs.
    pub fn note_sql(&self, sql: &str) {
        if !self.is_reuse_disabled.get() && could_tell_spare_from_new(sql) {
            tracing::info!(
                "sessions are not used again, because `{}` could tell the difference",
                text::clip(sql, 80)
            );
            self.is_reuse_disabled.set(true);
            self.needs_replay.set(self.is_wanted.get());
            self.waiting.borrow_mut().clear();
        }
    }

    /// Whether reuse has been stopped since the last call. The current run may have seen a spare session,
    /// and must then be played again.
    pub fn take_needs_replay(&self) -> bool {
        self.needs_replay.take()
    }
}

/// A spare session differs from a new one in three ways. It is listed in `pg_stat_activity` while it waits,
/// it has the process id of an earlier session, and a custom setting that was once set reads as '' and not
/// as null.
fn could_tell_spare_from_new(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    // PostgreSQL's own settings have no dot in their names.
    let names_custom_setting = |arguments: &str| match arguments.trim_start().strip_prefix("('") {
        Some(name) => name
            .split('\'')
            .next()
            .is_some_and(|name| name.contains('.')),
        None => true,
    };
    let is_about_sessions =
        |word: String| word.starts_with("pg_stat_") || word.contains("_backend");

    sql.split("current_setting")
        .skip(1)
        .any(names_custom_setting)
        || (sql.contains("pg_stat_") || sql.contains("_backend"))
            && lex::words(&sql)
                .filter(|word| word.starts_with("pg_"))
                .any(is_about_sessions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sql_that_looks_at_sessions_or_custom_settings_could_tell() {
        for sql in [
            "UPDATE jobs SET owner = NULL WHERE owner NOT IN (SELECT pid FROM PG_STAT_ACTIVITY)",
            "UPDATE jobs SET owner = pg_catalog.pg_backend_pid()",
            "SELECT current_setting('app.tenant', true)",
            "SELECT current_setting($1, true)",
        ] {
            assert!(could_tell_spare_from_new(sql), "{sql}");
        }
        for sql in [
            "SELECT current_setting('jit'), t.a FROM t",
            "SELECT queue_backend FROM pg_class",
        ] {
            assert!(!could_tell_spare_from_new(sql), "{sql}");
        }
    }
}
