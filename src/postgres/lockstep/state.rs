//! A state of the database in a search: how to recognise it, and how to bring a server to it.
//!
//! The database is *at rest* when no session holds a transaction, a lock or any other state, so that a
//! snapshot of the tables describes it fully. Any other state is recognised by the committed tables
//! plus a digest of each open session. It is rebuilt from `base`, the tables at the last moment of
//! rest, and the log of calls since then.
//!
//! The `Driver` calls `advance` with the outcome of each call. Copies share their snapshots and their
//! log, so a search can keep many.

use std::sync::Arc;

use super::call::{Action, Answer, Call};
use super::digests::SessionDigests;
use super::features::SqlFeatures;
use super::footprint::Footprint;
use super::request::SessionId;
use crate::model::Millis;
use crate::postgres::Snapshot;
use crate::util::digest::Digest;

/// Every committed row and sequence.
#[derive(Debug, Clone)]
pub struct Tables {
    pub digest: Digest,
    /// `None` while a session has locked a whole table. The digest then equals no other.
    pub snapshot: Option<Snapshot>,
}

impl Tables {
    fn of(snapshot: Snapshot) -> Self {
        Self {
            digest: Digest::of(&snapshot),
            snapshot: Some(snapshot),
        }
    }
}

/// The result of a call, as the memo keeps it.
pub(super) struct Outcome {
    pub answer: Answer,
    /// The tables afterwards, or `None` if the call cannot have changed them.
    pub tables: Option<Tables>,
    /// The session has written and locked nothing, so no other can tell that it is there.
    pub holds_no_locks: bool,
}

#[derive(Debug, Clone)]
pub struct DatabaseState {
    pub(super) tables: Tables,
    pub(super) sessions: SessionDigests,
    /// The tables when no session last held anything.
    pub(super) base: Snapshot,
    /// What a crash would keep. It is tracked only if the design has asynchronous commits, since
    /// otherwise every commit is on disk.
    saved: Option<Saved>,
    /// The calls since `base`, as a list that starts with the newest.
    log: Option<Arc<Logged>>,
}

#[derive(Debug, Clone)]
struct Saved {
    /// What a crash would keep.
    tables: Tables,
    /// The tables after the latest commit, saved or not.
    committed: Digest,
}

#[derive(Debug)]
pub struct Logged {
    earlier: Option<Arc<Logged>>,
    pub call: Call,
    pub clock: Millis,
    pub answer: Digest,
    /// The call waited for a lock, or stopped inside its statement.
    pub was_held: bool,
}

impl DatabaseState {
    pub(super) fn at_rest(snapshot: Snapshot, features: &SqlFeatures) -> Self {
        let tables = Tables::of(snapshot.clone());
        let saved = || Saved {
            tables: tables.clone(),
            committed: tables.digest,
        };

        Self {
            saved: features.has_async_commits().then(saved),
            tables,
            sessions: SessionDigests::default(),
            base: snapshot,
            log: None,
        }
    }

    /// Records a commit. A synchronous commit that changed the tables flushes the WAL, and so also
    /// saves all the asynchronous commits before it.
    pub(super) fn note_commit(
        &mut self,
        session: SessionId,
        is_async: bool,
        features: &SqlFeatures,
    ) {
        self.sessions.note_commit(session, features);

        if let Some(saved) = &mut self.saved
            && std::mem::replace(&mut saved.committed, self.tables.digest) != self.tables.digest
            && !is_async
        {
            saved.tables = self.tables.clone();
        }
    }

    /// The rows that are safely on disk.
    pub(super) fn saved(&self) -> &Snapshot {
        let tables = self
            .saved
            .as_ref()
            .map_or(&self.tables, |saved| &saved.tables);
        tables.snapshot.as_ref().unwrap_or(&self.base)
    }

    /// A digest of the tables that a crash would keep, or `None` if every commit is synchronous. It
    /// tells apart states that have the same `id` but would differ after a crash.
    pub fn unsaved(&self) -> Option<Digest> {
        self.saved.as_ref().map(|saved| saved.tables.digest)
    }

    /// In two states with the same id, PostgreSQL gives the same answers at the same clock time.
    pub fn id(&self) -> Digest {
        Digest::of((self.tables.digest, &self.sessions))
    }

    pub fn tables(&self) -> Digest {
        self.tables.digest
    }

    /// No session holds anything that the tables do not show.
    pub fn is_at_rest(&self) -> bool {
        self.sessions.is_empty()
    }

    /// A digest of what SQL with this footprint can see of the committed rows and the time.
    pub(super) fn view(&self, footprint: Option<&Footprint>, clock: Millis) -> Digest {
        match footprint.zip(self.tables.snapshot.as_ref()) {
            Some((footprint, snapshot)) => footprint.view(snapshot, clock),
            None => Digest::of((self.tables.digest, clock)),
        }
    }

    pub(super) fn holds_no_locks(&self, session: SessionId) -> bool {
        self.sessions.holds_no_locks(session)
    }

    /// This state without the other sessions. Returns `None` if `session` cannot observe them
    /// anyway, or if it has sent more than `BEGIN`.
    pub(super) fn with_only(&self, session: SessionId) -> Option<Self> {
        let sessions = self.sessions.only(session)?;
        let mut log = None;

        if self.holds(session) {
            let latest = self
                .newest_first()
                .find(|logged| logged.call.session == session);
            let begin = latest.filter(|logged| matches!(logged.call.action, Action::Begin(_)))?;
            log = Some(Arc::new(Logged {
                earlier: None,
                call: begin.call.clone(),
                ..*begin
            }));
        }

        Some(Self {
            tables: self.tables.clone(),
            sessions,
            base: self.tables.snapshot.clone()?,
            saved: None,
            log,
        })
    }

    fn newest_first(&self) -> impl Iterator<Item = &Logged> {
        std::iter::successors(self.log.as_deref(), |logged| logged.earlier.as_deref())
    }

    /// Whether the session has any state that the tables do not show, such as an open transaction.
    pub fn holds(&self, session: SessionId) -> bool {
        self.sessions.ids().contains(&session)
    }

    /// The calls that lead from `base` to here, in order.
    pub(super) fn log(&self) -> Vec<&Logged> {
        let mut log: Vec<&Logged> = self.newest_first().collect();

        log.reverse();
        log
    }

    pub(super) fn advance(
        &mut self,
        call: Call,
        clock: Millis,
        outcome: &Outcome,
        footprint: Option<&Footprint>,
        features: &SqlFeatures,
    ) {
        let Outcome {
            answer,
            tables,
            holds_no_locks,
        } = outcome;
        let session = call.session;
        let ends_session = call.action.ends_session();
        self.sessions
            .note(&call, answer, self.view(footprint, clock), features);

        self.sessions.set_holds_no_locks(session, *holds_no_locks);

        // A remembered outcome may come from a state that differs outside the footprint, so only the
        // tables inside the footprint are taken from it.
        let after = tables.as_ref().map(|tables| {
            match (footprint, &self.tables.snapshot, &tables.snapshot) {
                (Some(footprint), Some(own), Some(theirs))
                    if tables.digest != self.tables.digest =>
                {
                    Tables::of(own.with_parts(&footprint.places, theirs))
                }
                _ => tables.clone(),
            }
        });
        if let Some(tables) = after.filter(|tables| tables.digest != self.tables.digest) {
            self.sessions.note_change(tables.digest);
            self.tables = tables;
        }

        self.log = Some(Arc::new(Logged {
            earlier: self.log.take(),
            call,
            clock,
            answer: Digest::of(answer),
            was_held: matches!(answer, Answer::Blocked(_) | Answer::Stopped(_)),
        }));

        if ends_session {
            self.forget(session);
        }
    }

    /// Drops a session that holds nothing any more. If it was the last, this state becomes the new
    /// `base`.
    pub(super) fn forget(&mut self, session: SessionId) {
        self.sessions.forget(session);

        if let Some(snapshot) = self
            .tables
            .snapshot
            .as_ref()
            .filter(|_| self.sessions.is_empty())
        {
            self.base = snapshot.clone();
            self.log = None;
        }
    }
}
