//! A state of the search, and how to get back to it.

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
    /// Only kills and the drain are left to try.
    pub is_ending: bool,
    /// The state was reached before with another budget, so its drain need not be run again.
    pub is_revisit: bool,
}

/// What a schedule had left of the bound when it reached a state.
pub struct RemainingBudget {
    used: Used,
    weight: u32,
    /// The actor that can continue without spending an interruption, if those are limited.
    mid_operation: Option<ActorName>,
}

impl RemainingBudget {
    /// Whether every continuation that `other` allows from a state is also allowed by `self`. If
    /// so, a visit with `other` can be skipped.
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
        weight <= other.weight && used.leaves_as_much_as(&other.used)
    }
}

impl Node {
    pub fn weight(&self) -> u32 {
        self.used.weight() + self.interruptions
    }

    /// If the search may stop at some weight, then every interruption uses up something.
    pub fn remaining_budget(&self, is_weight_limited: bool) -> RemainingBudget {
        RemainingBudget {
            used: self.used,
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
