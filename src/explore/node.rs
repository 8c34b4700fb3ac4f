//! A state of the search, and how to get back to it.

use std::sync::Arc;

use super::budget::Used;
use crate::digest::Digest;
use crate::model::{ActorName, Op};
use crate::scenario::Command;
use crate::sim::Checkpoint;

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

impl Node {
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
