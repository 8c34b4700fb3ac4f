//! Digests (hashes) that stand for open transactions, whose state cannot be read from outside.
//!
//! A search must recognise a state that it has seen before. It can read the committed rows, but not
//! another session's uncommitted writes, locks or snapshot. Those follow from the statements that the
//! session has sent, and from everything that the statements could have seen. So each open session has
//! a digest of these inputs, and two sessions with equal digests are taken to be in the same state.
//!
//! Leaving an input out lets the search merge more states, but leaving out one that a transaction can
//! observe would hide races. An input too many only costs time.

use std::hash::Hash;

use super::call::{Action, Answer, Call};
use super::features::{Isolation, SqlFeatures};
use super::request::SessionId;
use crate::format::design::StepKind;
use crate::util::digest::Digest;

/// The sessions that hold uncommitted state, sorted by id.
#[derive(Debug, Clone, Default, Hash)]
pub struct SessionDigests(Vec<Session>);

#[derive(Debug, Clone, Copy, Default, Hash)]
struct Session {
    id: SessionId,
    digest: Digest,
    /// Only serializable transactions record conflicts with each other.
    is_serializable: bool,
    /// The session has sent more than `BEGIN`, and so may have a snapshot.
    has_begun_work: bool,
    /// A serializable transaction has committed since this one began.
    has_outlived_a_commit: bool,
    /// The session's latest statement depends on other sessions' locks.
    sees_locks: bool,
    /// The session's latest statement has not finished.
    is_running: bool,
    /// The session has written and locked nothing, so no other session can observe it.
    holds_no_locks: bool,
}

impl SessionDigests {
    pub fn ids(&self) -> Vec<SessionId> {
        self.0.iter().map(|session| session.id).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A digest of session `id` and of the other sessions that it could observe.
    pub fn as_seen_by(&self, id: SessionId) -> Digest {
        let noticed = self
            .0
            .iter()
            .filter(|session| session.id == id || !session.holds_no_locks);

        Digest::build(|state| noticed.for_each(|session| session.hash(state)))
    }

    /// These digests without the other sessions, or `None` if `id` can observe none of them anyway.
    pub fn only(&self, id: SessionId) -> Option<Self> {
        let (own, others): (Vec<Session>, Vec<Session>) =
            self.0.iter().partition(|session| session.id == id);

        others
            .iter()
            .any(|session| !session.holds_no_locks)
            .then_some(Self(own))
    }

    pub fn holds_no_locks(&self, id: SessionId) -> bool {
        self.0
            .iter()
            .any(|session| session.id == id && session.holds_no_locks)
    }

    pub fn set_holds_no_locks(&mut self, id: SessionId, holds_no_locks: bool) {
        let place = self.place_of(id);
        self.0[place].holds_no_locks = holds_no_locks;
    }

    /// Adds a call to its session's digest. `context` is a digest of the tables and the time.
    pub fn note(&mut self, call: &Call, answer: &Answer, context: Digest, features: &SqlFeatures) {
        let place = self.place_of(call.session);
        let sql = match &call.action {
            Action::Begin(sql) => &sql[..],
            Action::Send { request, .. } => &request.step().text,
            _ => "",
        };
        self.0[place].is_serializable |= features.may_be_serializable(sql);

        if let Action::Begin(sql) = &call.action {
            return self.0[place].digest.add(sql);
        }
        if let Action::Send { request, .. } = &call.action {
            self.0[place].sees_locks = features.sees_locks(request.op, request.index);
            self.0[place].has_begun_work |= request.step().kind != StepKind::Begin;
        }

        // Under `SERIALIZABLE`, the order of two sessions' statements can decide which of them fails.
        // That is so only once some transaction has outlived another's commit; until then PostgreSQL
        // only records the conflicts, and their order makes no difference. With no other serializable
        // transaction open, only the order of the commits matters, and `note_commit` adds that.
        let has_rival = self
            .0
            .iter()
            .any(|other| other.id != call.session && other.is_serializable && other.has_begun_work);
        let order_counts = self.0[place].is_serializable
            && self.0[place].has_begun_work
            && has_rival
            && self.0.iter().any(|session| session.has_outlived_a_commit);
        let sees_others = order_counts || self.0[place].sees_locks;
        let others = sees_others.then(|| self.as_seen_by(call.session));

        let session = &mut self.0[place];
        session.digest.add((call, answer, context, others));
        session.is_running = matches!(answer, Answer::Blocked(_) | Answer::Stopped(_));

        if order_counts {
            let sent = Digest::of(&*self);
            for session in self.0.iter_mut().filter(|session| session.has_begun_work) {
                session.digest.add(sent);
            }
        }
    }

    /// Adds a change of the tables to the sessions that are inside a statement, because such a
    /// statement rechecks a row against the versions committed meanwhile.
    pub fn note_change(&mut self, tables: Digest) {
        for session in self.0.iter_mut().filter(|session| session.is_running) {
            session.digest.add(tables);
        }
    }

    /// Adds a commit to the digests of the other open transactions. Above `READ COMMITTED`, it can make
    /// their later statements fail even if the tables end up as they were.
    pub fn note_commit(&mut self, committer: SessionId, features: &SqlFeatures) {
        if features.isolation == Isolation::ReadCommitted {
            return;
        }

        let committed = self
            .0
            .iter()
            .find(|session| session.id == committer)
            .copied();
        for session in self
            .0
            .iter_mut()
            .filter(|session| session.id != committer && session.has_begun_work)
        {
            session.digest.add(committed);
            session.has_outlived_a_commit |= session.is_serializable
                && committed.map_or(features.may_be_serializable(""), |other| {
                    other.is_serializable
                });
        }
    }

    /// Drops a session that holds nothing any more.
    pub fn forget(&mut self, id: SessionId) {
        self.0.retain(|session| session.id != id);
    }

    fn place_of(&mut self, id: SessionId) -> usize {
        let place = self.0.partition_point(|session| session.id < id);

        if self.0.get(place).is_none_or(|session| session.id != id) {
            let session = Session {
                id,
                ..Session::default()
            };
            self.0.insert(place, session);
        }
        place
    }
}
