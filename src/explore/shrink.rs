//! Cuts a schedule down until no line can go, and turns it into an ordinary scenario.

use std::sync::Arc;

use super::plan::Plan;
use super::story::{self, Story, find_break, lines};
use crate::error::Result;
use crate::model::{ActorName, Guarantee};
use crate::postgres::Lab;
use crate::scenario::{Command, Scenario};
use crate::sim::{self, RunMode, Sim};
use crate::trace::{Event, EventKind};

pub struct Counterexample {
    pub guarantee: Guarantee,
    pub scenario: Scenario,
    /// Absent if a fresh run of the scenario did not break the guarantee again.
    pub story: Option<Story>,
}

pub async fn play(
    lab: Lab,
    plan: &Plan,
    commands: &[Command],
    mode: RunMode,
) -> Result<(Lab, sim::Summary, Vec<Event>)> {
    let mut events = Vec::new();
    let keep = |new: &[Event]| {
        events.extend_from_slice(new);
        Ok(())
    };
    let (lab, summary) = sim::play(
        lab,
        &Arc::new(plan.scenario.with_script(lines(commands))),
        mode,
        keep,
    )
    .await?;
    Ok((lab, summary, events))
}

/// The steps that it takes to break a guarantee: all of them, and those that are left to the drain.
#[derive(Clone, Copy)]
struct Length {
    steps: usize,
    drained: usize,
}

struct Shrinker<'a> {
    plan: &'a Plan,
    guarantee: Guarantee,
    best: Vec<Command>,
    length: Option<Length>,
}

impl Shrinker<'_> {
    /// Takes the first candidate that still breaks the guarantee. A shorter script whose drain has
    /// more to do tells a longer story, so it does not count.
    async fn adopt(&mut self, mut lab: Lab, candidates: Vec<Vec<Command>>) -> Result<(Lab, bool)> {
        for candidate in candidates {
            let events;
            (lab, _, events) = play(lab, self.plan, &candidate, RunMode::Search).await?;
            let Some((place, _)) = find_break(&events, self.guarantee) else {
                continue;
            };
            let steps = |events: &[Event]| {
                events
                    .iter()
                    .filter(|event| matches!(event.kind, EventKind::Step(_)))
                    .count()
            };
            let drain = events[..place]
                .iter()
                .position(|event| event.kind == EventKind::DrainStarted)
                .unwrap_or(place);
            let length = Length {
                steps: steps(&events[..place]),
                drained: steps(&events[drain..place]),
            };
            let is_clean = !events.iter().any(|event| {
                matches!(
                    event.kind,
                    EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. }
                )
            });
            if is_clean
                && self
                    .length
                    .is_none_or(|best| length.steps <= best.steps && length.drained <= best.drained)
            {
                (self.best, self.length) = (candidate, Some(length));
                return Ok((lab, true));
            }
        }
        Ok((lab, false))
    }
}

pub async fn shrink(
    lab: Lab,
    plan: &Plan,
    path: &[Command],
    guarantee: Guarantee,
) -> Result<(Lab, Counterexample)> {
    let mut shrinker = Shrinker {
        plan,
        guarantee,
        best: path.to_vec(),
        length: None,
    };
    let (mut lab, mut has_changed) = shrinker.adopt(lab, vec![path.to_vec()]).await?;
    while has_changed {
        (lab, has_changed) = shrinker
            .adopt(
                lab,
                [smaller(&shrinker.best), straighter(&shrinker.best)].concat(),
            )
            .await?;
    }
    let (lab, _) = shrinker
        .adopt(lab, vec![spawn_late(&shrinker.best)])
        .await?;
    let (lab, joined) = by_operation(lab, plan, &shrinker.best).await?;
    let (lab, _) = shrinker.adopt(lab, vec![joined]).await?;
    let best = shrinker.best;
    // The last word is an ordinary run, in which a kill closes a real connection.
    let (lab, _, events) = play(lab, plan, &best, RunMode::Script).await?;
    let scenario = story::captioned(plan, &best, &events, guarantee);
    Ok((
        lab,
        Counterexample {
            guarantee,
            scenario,
            story: Story::tell(&plan.scenario.design, &events, guarantee),
        },
    ))
}

/// The schedule without all of one actor's lines, or without one line or two in a row.
fn smaller(commands: &[Command]) -> Vec<Vec<Command>> {
    let concerns = |command: &Command, name: &ActorName| match command {
        Command::Spawn(spawn) => spawn.worker == *name,
        command => command
            .targets()
            .iter()
            .any(|target| *target == name || target.worker() == *name),
    };
    let mut actors: Vec<&ActorName> = commands.iter().flat_map(Command::targets).collect();
    actors.sort();
    actors.dedup();
    let mut candidates: Vec<Vec<Command>> = actors
        .iter()
        .map(|name| {
            commands
                .iter()
                .filter(|command| !concerns(command, name))
                .cloned()
                .collect()
        })
        .collect();
    for width in [2, 1] {
        let starts = (0..(commands.len() + 1).saturating_sub(width)).rev();
        candidates
            .extend(starts.map(|start| [&commands[..start], &commands[start + width..]].concat()));
    }
    let has_its_cast = |candidate: &Vec<Command>| {
        let is_spawned = |name: ActorName| {
            name.is_reserved()
                || candidate
                    .iter()
                    .any(|command| matches!(command, Command::Spawn(spawn) if spawn.worker == name))
        };
        candidate
            .iter()
            .flat_map(Command::targets)
            .map(ActorName::worker)
            .all(is_spawned)
    };
    candidates.retain(has_its_cast);
    candidates
}

/// The schedule with two stretches of one actor's lines brought together, for fewer changes of subject,
/// or with a line put off until the actor's next stretch.
fn straighter(commands: &[Command]) -> Vec<Vec<Command>> {
    let stretches: Vec<&[Command]> = commands
        .chunk_by(|a, b| a.targets() == b.targets())
        .collect();
    let mut candidates = Vec::new();
    for (first, stretch) in stretches
        .iter()
        .enumerate()
        .filter(|(_, stretch)| !stretch[0].targets().is_empty())
    {
        let Some(next) = (first + 1..stretches.len())
            .find(|next| stretches[*next][0].targets() == stretch[0].targets())
        else {
            continue;
        };
        let (mut later, mut sooner) = (stretches.clone(), stretches.clone());
        later[first..next].rotate_left(1);
        sooner[first + 1..=next].rotate_right(1);
        candidates.extend([later.concat(), sooner.concat()]);
        if let [head @ .., last] = stretch
            && !head.is_empty()
        {
            let mut split = stretches.clone();
            split[first] = head;
            split.insert(next, std::slice::from_ref(last));
            candidates.push(split.concat());
        }
    }
    candidates
}

/// Each worker enters just before its first move.
fn spawn_late(commands: &[Command]) -> Vec<Command> {
    let (mut waiting, rest): (Vec<_>, Vec<_>) = commands
        .iter()
        .cloned()
        .partition(|command| matches!(command, Command::Spawn(_)));
    let mut script = Vec::new();
    for command in rest {
        let is_needed = |other: &mut Command| matches!(other, Command::Spawn(spawn) if command.targets().iter().any(|name| name.worker() == spawn.worker));
        script.extend(waiting.extract_if(.., is_needed));
        script.push(command);
    }
    [script, waiting].concat()
}

/// Joins an actor's steps into `advance A done` where they end an operation. No line names a step's
/// label, so the scenario still runs once the design has been mended.
async fn by_operation(lab: Lab, plan: &Plan, commands: &[Command]) -> Result<(Lab, Vec<Command>)> {
    let mut sim = Sim::start(lab, plan.scenario.clone(), RunMode::Search).await?;
    let mut script: Vec<Command> = Vec::new();
    for command in commands {
        sim.run(&command.clone().into()).await?;
        let Command::Step(name, steps) = command else {
            script.push(command.clone());
            continue;
        };
        let earlier =
            match script.pop_if(|last| matches!(last, Command::Step(same, _) if same == name)) {
                Some(Command::Step(_, earlier)) => earlier,
                _ => 0,
            };
        let is_over = sim.status(name).is_some_and(|status| {
            !status.is_waiting && (status.is_working || status.is_idle) && !status.is_retrying
        });
        script.push(if is_over {
            Command::Advance(name.clone(), None)
        } else {
            Command::Step(name.clone(), earlier + steps)
        });
    }
    Ok((sim.into_lab().await?, script))
}
