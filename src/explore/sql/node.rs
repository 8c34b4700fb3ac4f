//! A state of the search, how to get back to it, and when a second visit to it can be skipped.
//!
//! Two nodes are the same state if their fingerprints match. A fingerprint covers the time, every actor's
//! position, every committed row and sequence, and what each open transaction has sent and could have seen.
//! The same steps have the same results from both.
//!
//! But the two may have different amounts of the bound left, and the one with more can go further. So
//! `admit` in `backend.rs` drops a node only if an earlier visit `covers` it, and otherwise expands the
//! state again.

use crate::explore::bound::Bound;
use std::sync::Arc;

use super::budget::Used;
use crate::engine::sim::Checkpoint;
use crate::explore::path::Path;
use crate::format::scenario::Command;
use crate::model::{ActorName, Op};
use crate::util::digest::Digest;

#[derive(Clone, Default)]
pub struct Node {
    pub path: Path,
    /// The state before the path's last choice. If it is `None`, the whole path is replayed.
    pub parent: Option<Arc<Checkpoint>>,
    pub fingerprint: Digest,
    pub used: Used,
    /// The actors that have sent a `BEGIN` since the last choice of any other kind.
    pub openers: Vec<(ActorName, Op)>,
    /// The actor that has just moved and could continue its operation (or, with producers, its
    /// job). A choice that does not involve this actor is an interruption.
    pub mid_operation: Option<ActorName>,
    /// The interruptions on the path that `used` does not count, since nothing limits them.
    pub interruptions: u32,
    /// Some statement on the path waited for a lock.
    pub has_waited: bool,
    /// The last choice was a silent kill, so only another, a restart or the drain may follow. See
    /// `kills_last` in `reduction.rs`.
    pub follows_silent_kill: bool,
    /// The state was reached before with another budget, so its drain need not be run again.
    pub is_revisit: bool,
}

/// What a schedule had left of the bound when it reached a state.
pub struct RemainingBudget {
    used: Used,
    weight: u32,
    /// The free interruptions so far, for which the wide search would charge.
    interruptions: u32,
    /// The actor that can continue without spending an interruption, if those are limited.
    mid_operation: Option<ActorName>,
}

impl RemainingBudget {
    /// Whether a visit with `self` can go on in every way that one with `other` can, so that `other` can be
    /// skipped.
    ///
    /// No counter of `self` may be higher. If `self` left an actor in mid-operation and `other` did not
    /// leave the same one, then a next step that is free for `other` may be an interruption for `self`. So
    /// `self` is charged one before the comparison. The interruptions that `Used` does not count yet are
    /// compared too, because the schedule may still move to the wide search.
    pub fn covers(&self, other: &Self) -> bool {
        let must_interrupt =
            self.mid_operation.is_some() && self.mid_operation != other.mid_operation;
        let (used, weight) = match must_interrupt {
            true if self.used.is_wide() => (
                self.used.interrupted(),
                self.weight + u32::from(other.weight > 0),
            ),
            true => (self.used, self.weight + 1),
            false => (self.used, self.weight),
        };
        weight <= other.weight
            && self.interruptions <= other.interruptions
            && used.leaves_as_much_as(&other.used)
    }
}

impl Node {
    pub fn weight(&self) -> u32 {
        self.used.weight() + self.interruptions
    }

    /// What this node has left of the bound. If the search may end at some weight, then the weight is part
    /// of that, and so even an interruption that no counter limits has a cost.
    pub fn remaining_budget(&self, bound: &Bound) -> RemainingBudget {
        let is_weight_limited = bound.has_weight_limit;
        // Past this many, no wide schedule is within the bound, so more make no difference.
        let most = if is_weight_limited || self.used.is_wide() {
            0
        } else {
            u32::from(bound.interruptions) + 1
        };

        RemainingBudget {
            used: self.used,
            interruptions: self.interruptions.min(most),
            weight: if is_weight_limited { self.weight() } else { 0 },
            mid_operation: self
                .mid_operation
                .clone()
                .filter(|_| self.used.is_wide() || is_weight_limited),
        }
    }

    pub fn is_interrupted_by(&self, commands: &[Command]) -> bool {
        let concerns = |name| {
            commands
                .iter()
                .any(|command| command.crashes_database() || command.targets().contains(&name))
        };

        self.mid_operation
            .as_ref()
            .is_some_and(|name| !concerns(name))
    }
}
