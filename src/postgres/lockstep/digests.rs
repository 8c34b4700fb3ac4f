//! What stands in for the state of open transactions, which cannot be read from outside them.
//!
//! Each open session has a digest of the statements that it has sent, together with all that those
//! could have seen. The less goes into it, the more schedules meet; too little, and races are lost.

use std::hash::Hash;

use super::call::{Action, Answer, Call};
use super::features::{Isolation, SqlFeatures};
use super::request::SessionId;
use crate::util::digest::Digest;

/// In the order of their ids.
#[derive(Debug, Clone, Default, Hash)]
pub struct SessionDigests(Vec<Session>);

#[derive(Debug, Clone, Copy, Hash)]
struct Session {
    id: SessionId,
    digest: Digest,
    has_outlived_a_commit: bool,
    /// Its latest statement depends on other sessions' locks.
    sees_locks: bool,
    /// Its latest statement has not finished.
    is_running: bool,
    /// No other session can tell that it is there.
    is_aloof: bool,
}

impl SessionDigests {
    pub fn ids(&self) -> Vec<SessionId> {
        self.0.iter().map(|session| session.id).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Stands for `id` itself, and for the sessions that it could notice.
    pub fn as_seen_by(&self, id: SessionId) -> Digest {
        let noticed = self
            .0
            .iter()
            .filter(|session| session.id == id || !session.is_aloof);

        Digest::build(|state| noticed.for_each(|session| session.hash(state)))
    }

    /// Without the others; absent if `id` could notice none of them.
    pub fn only(&self, id: SessionId) -> Option<Self> {
        let (own, others): (Vec<Session>, Vec<Session>) =
            self.0.iter().partition(|session| session.id == id);

        others
            .iter()
            .any(|session| !session.is_aloof)
            .then_some(Self(own))
    }

    pub fn is_aloof(&self, id: SessionId) -> bool {
        self.0
            .iter()
            .any(|session| session.id == id && session.is_aloof)
    }

    pub fn note_aloof(&mut self, id: SessionId, is_aloof: bool) {
        let place = self.place_of(id);
        self.0[place].is_aloof = is_aloof;
    }

    /// `surroundings` stands for the tables and the time when the call was made.
    pub fn note(
        &mut self,
        call: &Call,
        answer: &Answer,
        surroundings: Digest,
        features: &SqlFeatures,
    ) {
        let place = self.place_of(call.session);
        if let Action::Begin(sql) = &call.action {
            return self.0[place].digest.add(sql);
        }
        if let Action::Send { request, .. } = &call.action {
            self.0[place].sees_locks = features.sees_locks(request.op, request.index);
        }

        // Until someone has outlived a commit, conflicts are only recorded, and come to the same in any order.
        let order_counts = features.isolation == Isolation::Serializable
            && self.0.iter().any(|session| session.has_outlived_a_commit);
        let sees_others = order_counts || self.0[place].sees_locks;
        let others = sees_others.then(|| self.as_seen_by(call.session));

        let session = &mut self.0[place];
        session.digest.add((call, answer, surroundings, others));
        session.is_running = matches!(answer, Answer::Blocked(_) | Answer::Stopped(_));

        if order_counts {
            let sent = Digest::of(&*self);
            for session in &mut self.0 {
                session.digest.add(sent);
            }
        }
    }

    /// A statement that is under way follows each row through every version that is committed meanwhile.
    pub fn note_change(&mut self, tables: Digest) {
        for session in self.0.iter_mut().filter(|session| session.is_running) {
            session.digest.add(tables);
        }
    }

    pub fn note_commit(&mut self, committer: SessionId, features: &SqlFeatures) {
        if features.isolation == Isolation::ReadCommitted {
            return;
        }

        let committed = self
            .0
            .iter()
            .find(|session| session.id == committer)
            .copied();
        for session in self.0.iter_mut().filter(|session| session.id != committer) {
            session.digest.add(committed);
            session.has_outlived_a_commit = true;
        }
    }

    /// The session holds nothing any more.
    pub fn forget(&mut self, id: SessionId) {
        self.0.retain(|session| session.id != id);
    }

    fn place_of(&mut self, id: SessionId) -> usize {
        let place = self.0.partition_point(|session| session.id < id);

        if self.0.get(place).is_none_or(|session| session.id != id) {
            let digest = Digest::default();
            self.0.insert(
                place,
                Session {
                    id,
                    digest,
                    has_outlived_a_commit: false,
                    sees_locks: false,
                    is_running: false,
                    is_aloof: false,
                },
            );
        }
        place
    }
}
