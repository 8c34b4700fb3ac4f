//! What stands in for the state of open transactions, which cannot be read from outside them.
//!
//! Each open session has a digest of the statements that it has sent, together with all that those
//! could have seen. The less goes into it, the more schedules meet; too little, and races are lost.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::design::{self, Design, Section, Step};
use crate::model::ActorName;

/// SQL whose result depends on other sessions' locks.
const SEES_LOCKS: &[&str] = &["skip locked", "nowait", "advisory", "pg_locks", "xmax"];

/// The strictest that any of a design's transactions may have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Isolation {
    ReadCommitted,
    /// Another's commit can make a later write fail, even if the tables end up as they were.
    RepeatableRead,
    /// Once a transaction has outlived a commit, the order of any two statements can decide who fails.
    Serializable,
}

/// How far one session's statements can reach into another's.
#[derive(Clone, Copy)]
pub struct Reach {
    isolation: Isolation,
    schema_sees_locks: bool,
}

impl Reach {
    /// The user's server may have any default.
    pub fn of(design: &Design, is_private: bool) -> Self {
        let isolation = if design.mentions(&["serializable"]) || !is_private {
            Isolation::Serializable
        } else if design.mentions(&["repeatable read"]) {
            Isolation::RepeatableRead
        } else {
            Isolation::ReadCommitted
        };
        // Only a function can hide such SQL from the step that calls it.
        let mut schema = design
            .steps(Section::Schema)
            .iter()
            .chain(design.steps(Section::Setup));
        let schema_sees_locks = schema
            .any(|step| design::mentions(step, &["create "]) && design::mentions(step, SEES_LOCKS));
        Self {
            isolation,
            schema_sees_locks,
        }
    }
}

#[derive(Clone, Default, Hash)]
pub struct Sessions(BTreeMap<ActorName, Session>);

#[derive(Clone, Copy, Default, Hash)]
struct Session {
    digest: u64,
    has_outlived_a_commit: bool,
}

impl Sessions {
    /// Adds something that only `name`'s own future depends on.
    pub fn note(&mut self, name: &ActorName, seen: impl Hash) {
        let session = self.0.entry(name.clone()).or_default();
        session.digest = digest((session.digest, seen));
    }

    /// `name` sends `step`, having `seen` this.
    pub fn send(&mut self, name: &ActorName, step: &Step, seen: impl Hash, reach: Reach) {
        // Until someone has outlived a commit, conflicts are only recorded, and come to the same in any order.
        let order_counts = reach.isolation == Isolation::Serializable
            && self.0.values().any(|session| session.has_outlived_a_commit);
        let sees_others =
            order_counts || reach.schema_sees_locks || design::mentions(step, SEES_LOCKS);
        self.note(name, (seen, sees_others.then(|| digest(&*self))));
        if order_counts {
            let sent = digest(&*self);
            self.0
                .values_mut()
                .for_each(|session| session.digest = digest((session.digest, sent)));
        }
    }

    pub fn commit(&mut self, name: &ActorName, reach: Reach) {
        if reach.isolation == Isolation::ReadCommitted {
            return;
        }
        let committed = self.0.get(name).copied();
        for (_, session) in self.0.iter_mut().filter(|(other, _)| *other != name) {
            *session = Session {
                digest: digest((session.digest, committed)),
                has_outlived_a_commit: true,
            };
        }
    }

    pub fn keep_only(&mut self, open: &[ActorName]) {
        self.0.retain(|name, _| open.contains(name));
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
