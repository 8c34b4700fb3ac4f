//! What one operation of a real program touched, and whether two operations conflict.
//!
//! Two operations that do not conflict give the same answers and leave the same state in either
//! order. That is the only reason for which a search leaves an order out, so a [`Footprint`] may
//! claim too much but never too little. It names whole tables, not rows. Where nothing could be
//! measured it is [`Footprint::UNKNOWN`], which conflicts with everything that touches anything.

use std::collections::BTreeMap;

use lean_string::LeanString;

/// Something that actors share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    /// A table or a sequence. Two of one name in different schemas count as one.
    Relation(LeanString),
    /// All advisory locks together.
    AdvisoryLocks,
    /// Any commit may notify, and so its order with a `LISTEN` matters.
    Notifications,
    OutsideService,
    /// The guarantees and rules are judged after each commit. So the order of two commits matters
    /// even if they write different tables, as long as the verdict reads both.
    Verdict,
}

/// How a resource is used, from weakest to strongest. A stronger access conflicts with everything that a
/// weaker one does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    /// A plain read, which sees only what is committed and waits for no row.
    Read,
    /// It looked for rows to lock or to change, and got none. It may have skipped locked ones.
    TryLock,
    /// It holds row locks, or gives them up. Others cannot see its writes yet.
    Lock,
    /// Others can see a change from now on.
    Write,
}

impl Access {
    fn conflicts_with(self, other: Self) -> bool {
        use Access::*;

        matches!(
            (self.min(other), self.max(other)),
            (_, Write) | (TryLock | Lock, Lock)
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    accesses: BTreeMap<Resource, Access>,
    is_unknown: bool,
}

impl Footprint {
    pub const UNKNOWN: Self = Self {
        accesses: BTreeMap::new(),
        is_unknown: true,
    };

    pub fn add(&mut self, resource: Resource, access: Access) {
        let known = self.accesses.entry(resource).or_insert(access);
        *known = access.max(*known);
    }

    pub fn merge(&mut self, other: &Self) {
        self.is_unknown |= other.is_unknown;
        for (resource, access) in other.accesses() {
            self.add(resource.clone(), access);
        }
    }

    pub fn accesses(&self) -> impl Iterator<Item = (&Resource, Access)> {
        self.accesses
            .iter()
            .map(|(resource, access)| (resource, *access))
    }

    /// Whether it touches nothing that actors share, as a `SET` or a `SAVEPOINT` does.
    pub fn is_empty(&self) -> bool {
        !self.is_unknown && self.accesses.is_empty()
    }

    pub fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    /// Whether it may use some resource in this way, or in a stronger one.
    pub fn has(&self, access: Access) -> bool {
        self.is_unknown || self.accesses.values().any(|own| *own >= access)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        if self.is_unknown || other.is_unknown {
            return !self.is_empty() && !other.is_empty();
        }
        self.accesses().any(|(resource, own)| {
            let theirs = other.accesses.get(resource);
            theirs.is_some_and(|theirs| own.conflicts_with(*theirs))
        })
    }
}

impl FromIterator<(Resource, Access)> for Footprint {
    fn from_iter<I: IntoIterator<Item = (Resource, Access)>>(accesses: I) -> Self {
        let mut footprint = Self::default();
        for (resource, access) in accesses {
            footprint.add(resource, access);
        }
        footprint
    }
}
