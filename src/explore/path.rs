//! The script lines that lead to a point in the search, and helpers for editing such scripts.
//!
//! A `Path` grows by one choice at a time. The frontier can hold hundreds of thousands, so paths share
//! their common beginning. `Path::commands` gives the whole script for a replay. The free functions serve
//! the two shrinkers, which remove actors from a failing script.

use super::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::format::scenario::Command;
use crate::model::ActorName;

/// The choices that lead to a node, as a linked list that shares its prefix with other paths.
#[derive(Clone, Default)]
pub struct Path {
    last: Option<Arc<(Path, Vec<Command>)>>,
    /// Where the schedule is counted in the table of what was tried.
    pub cell: Option<Cell>,
    /// How unusual the schedule is, for that table: its deviations for programs, and its weight for SQL.
    pub deviations: u32,
}

impl Path {
    pub fn then(&self, commands: Vec<Command>) -> Self {
        Self {
            last: Some(Arc::new((self.clone(), commands))),
            ..*self
        }
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    pub fn last_choice(&self) -> &[Command] {
        self.last.as_ref().map_or(&[], |link| &link.1)
    }

    pub fn has_rare_fault(&self) -> bool {
        self.commands().iter().any(Command::is_rare_fault)
    }

    pub fn commands(&self) -> Vec<Command> {
        let links =
            std::iter::successors(self.last.as_deref(), |(earlier, _)| earlier.last.as_deref());
        let mut choices: Vec<&[Command]> = links.map(|(_, commands)| &commands[..]).collect();

        choices.reverse();
        choices.concat()
    }
}

/// The actors that a command brings in or acts on.
pub fn actors(command: &Command) -> Vec<&ActorName> {
    command
        .newcomer()
        .map_or_else(|| command.targets(), |name| vec![name])
}

/// Whether every actor that the script names is also started by it, or is built in, as the reaper is.
pub fn spawns_its_actors(commands: &[Command]) -> bool {
    let spawned: Vec<&ActorName> = commands.iter().filter_map(Command::newcomer).collect();
    let mut needed = commands
        .iter()
        .flat_map(Command::targets)
        .map(ActorName::worker);

    needed.all(|name| name.is_reserved() || spawned.contains(&&name))
}

/// One candidate script for each actor, with all of that actor's lines removed.
pub fn without_each_actor(commands: &[Command]) -> Vec<Vec<Command>> {
    let names: BTreeSet<&ActorName> = commands.iter().flat_map(actors).collect();
    let without = |name: &ActorName| {
        let is_own = |command: &&Command| {
            let mut actors = actors(command).into_iter();
            actors.any(|actor| actor == name || actor.worker() == *name)
        };
        commands
            .iter()
            .filter(|command| !is_own(command))
            .cloned()
            .collect()
    };
    names.into_iter().map(without).collect()
}
