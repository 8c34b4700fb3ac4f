//! The script lines that lead to a place in the search.

use super::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::format::scenario::Command;
use crate::model::ActorName;

/// The choices that lead to a node, as a linked list that shares its prefix with other paths.
#[derive(Clone, Default)]
pub struct Path {
    last: Option<Arc<(Path, Vec<Command>)>>,
    /// Where it counts in the table of what was tried, and how many deviations it has.
    pub cell: Option<Cell>,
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

pub fn spawns_its_actors(commands: &[Command]) -> bool {
    let spawned: Vec<&ActorName> = commands.iter().filter_map(Command::newcomer).collect();
    let mut needed = commands
        .iter()
        .flat_map(Command::targets)
        .map(ActorName::worker);

    needed.all(|name| name.is_reserved() || spawned.contains(&&name))
}

/// The script without all of one actor's lines, for each actor.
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
