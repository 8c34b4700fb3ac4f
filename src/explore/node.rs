//! A state of the search, and how to get back to it.

use std::sync::Arc;

use super::budget::Used;
use crate::engine::sim::Checkpoint;
use crate::format::scenario::Command;
use crate::model::{ActorName, Op};
use crate::util::digest::Digest;

#[derive(Clone, Default)]
pub struct Node {
    pub path: Path,
    /// The state before the path's last choice. Without it, the whole path is run.
    pub parent: Option<Arc<Checkpoint>>,
    pub fingerprint: Digest,
    pub used: Used,
    /// Who has just sent a bare `BEGIN`, with nothing else since.
    pub openers: Vec<(ActorName, Op)>,
    /// Who has just moved, and could go straight on with its operation; with producers, with its job.
    pub midway: Option<ActorName>,
    /// How often something else happened instead.
    pub interruptions: u32,
    pub has_waited: bool,
    /// Only kills and the drain are left to try.
    pub is_ending: bool,
    /// Its state has been reached before, so the drain has nothing new to show.
    pub is_revisit: bool,
}

/// What a schedule had left of the bound when it came to a state.
pub struct Allowance {
    used: Used,
    /// Where interruptions are counted: who can go on without one.
    midway: Option<ActorName>,
}

impl Allowance {
    /// From one state, whatever can follow with `other` can follow with this.
    pub fn covers(&self, other: &Self) -> bool {
        match self.midway.is_none() || self.midway == other.midway {
            true => self.used.leaves_as_much_as(&other.used),
            false => self.used.interrupted().leaves_as_much_as(&other.used),
        }
    }
}

impl Node {
    pub fn allowance(&self) -> Allowance {
        Allowance {
            used: self.used,
            midway: self.midway.clone().filter(|_| self.used.has_producers()),
        }
    }
    pub fn is_interrupted_by(&self, commands: &[Command]) -> bool {
        let concerns = |name| {
            commands
                .iter()
                .any(|command| command.targets().contains(&name))
        };

        self.midway.as_ref().is_some_and(|name| !concerns(name))
    }
}

/// The choices that lead to a node. Its beginning is shared with the other nodes that start the same.
#[derive(Clone, Default)]
pub struct Path(Option<Arc<(Path, Vec<Command>)>>);

impl Path {
    pub fn then(&self, commands: Vec<Command>) -> Self {
        Self(Some(Arc::new((self.clone(), commands))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn last_choice(&self) -> &[Command] {
        self.0.as_ref().map_or(&[], |link| &link.1)
    }

    pub fn commands(&self) -> Vec<Command> {
        let links = std::iter::successors(self.0.as_deref(), |(earlier, _)| earlier.0.as_deref());
        let mut choices: Vec<&[Command]> = links.map(|(_, commands)| &commands[..]).collect();

        choices.reverse();
        choices.concat()
    }
}
