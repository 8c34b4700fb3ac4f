//! Cuts a schedule down until no line can go, and has a fresh run confirm it.

use std::sync::Arc;

use super::plan::Plan;
use super::runner::Runner;
use super::story::{self, Story, find_break, lines};
use crate::error::Result;
use crate::model::{ActorName, Guarantee};
use crate::postgres::Lab;
use crate::scenario::{Command, Scenario};
use crate::sim::{self, RunMode, Summary};
use crate::trace::{Event, EventKind};

pub struct Counterexample {
    pub guarantee: Guarantee,
    pub scenario: Scenario,
    pub story: Story,
}

/// An ordinary run: on new connections, with no answer remembered, and where a kill closes a socket.
pub async fn fresh_run(
    mut lab: Lab,
    plan: &Plan,
    commands: &[Command],
) -> Result<(Lab, Summary, Vec<Event>)> {
    lab.close_spare_connections();
    let scenario = Arc::new(plan.scenario.with_script(lines(commands)));

    let mut events = Vec::new();
    let keep = |new: &[Event]| {
        events.extend_from_slice(new);
        Ok(())
    };
    let (lab, summary) = sim::play(lab, &scenario, RunMode::Script, keep).await?;

    Ok((lab, summary, events))
}

/// Nothing, unless a fresh run of the shrunk schedule, or else of the whole one, breaks `guarantee`.
pub async fn confirm(
    mut runner: Runner,
    path: Vec<Command>,
    guarantee: Guarantee,
) -> Result<(Lab, Option<Counterexample>)> {
    let shrinker = Shrinker {
        runner: &mut runner,
        guarantee,
        best: path.clone(),
        length: None,
    };
    let mut candidates = vec![shrinker.shrink().await?, path];
    candidates.dedup();

    let plan = runner.plan;
    let mut lab = runner.sim.into_lab().await?;
    for commands in candidates {
        let events;
        (lab, _, events) = fresh_run(lab, &plan, &commands).await?;

        if let Some(story) = Story::tell(&plan.scenario.design, &events, guarantee) {
            let scenario = story::captioned(&plan, &commands, &events, guarantee);
            return Ok((
                lab,
                Some(Counterexample {
                    guarantee,
                    scenario,
                    story,
                }),
            ));
        }
    }

    Ok((lab, None))
}

/// The steps that it takes to break a guarantee: all of them, and those that are left to the drain.
#[derive(Clone, Copy)]
struct Length {
    steps: usize,
    drained: usize,
}

struct Shrinker<'a> {
    runner: &'a mut Runner,
    guarantee: Guarantee,
    best: Vec<Command>,
    length: Option<Length>,
}

impl Shrinker<'_> {
    async fn shrink(mut self) -> Result<Vec<Command>> {
        let mut has_changed = self.adopt(vec![self.best.clone()]).await?;
        while has_changed {
            has_changed = self
                .adopt([smaller(&self.best), straighter(&self.best)].concat())
                .await?;
        }

        self.adopt(vec![spawn_late(&self.best)]).await?;
        let joined = self.by_operation().await?;
        self.adopt(vec![joined]).await?;

        Ok(self.best)
    }

    /// Takes the first candidate that still breaks the guarantee. A shorter script whose drain has
    /// more to do tells a longer story, so it does not count.
    async fn adopt(&mut self, candidates: Vec<Vec<Command>>) -> Result<bool> {
        for candidate in candidates {
            let events = self.runner.play(&candidate).await?;
            let Some(length) = self.measure(&events) else {
                continue;
            };

            if self
                .length
                .is_none_or(|best| length.steps <= best.steps && length.drained <= best.drained)
            {
                self.best = candidate;
                self.length = Some(length);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Nothing for a run that does not break the guarantee, or did not play as written.
    fn measure(&self, events: &[Event]) -> Option<Length> {
        let went_astray = |event: &Event| {
            matches!(
                event.kind,
                EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. }
            )
        };
        if events.iter().any(went_astray) {
            return None;
        }

        let (place, _) = find_break(events, self.guarantee)?;
        let drain = events[..place]
            .iter()
            .position(|event| event.kind == EventKind::DrainStarted);
        let steps = |events: &[Event]| {
            events
                .iter()
                .filter(|event| matches!(event.kind, EventKind::Step(_)))
                .count()
        };

        Some(Length {
            steps: steps(&events[..place]),
            drained: steps(&events[drain.unwrap_or(place)..place]),
        })
    }

    /// Joins an actor's steps into `advance A done` where they end an operation. No line names a step's
    /// label, so the scenario still runs once the design has been mended.
    async fn by_operation(&mut self) -> Result<Vec<Command>> {
        self.runner.rewind();
        let sim = &mut self.runner.sim;
        let mut script: Vec<Command> = Vec::new();

        for command in &self.best {
            sim.run_quietly(std::slice::from_ref(command)).await?;
            let Command::Step(name, steps) = command else {
                script.push(command.clone());
                continue;
            };

            let earlier = match script
                .pop_if(|last| matches!(last, Command::Step(same, _) if same == name))
            {
                Some(Command::Step(_, earlier)) => earlier,
                _ => 0,
            };
            let is_over = sim
                .status(name)
                .is_some_and(|status| (status.is_working || status.is_idle) && !status.is_retrying);
            script.push(match is_over {
                true => Command::Advance(name.clone(), None),
                false => Command::Step(name.clone(), earlier + steps),
            });
        }
        Ok(script)
    }
}

/// Whose line this is.
fn actors(command: &Command) -> Vec<&ActorName> {
    match command {
        Command::Spawn(spawn) => vec![&spawn.worker],
        command => command.targets(),
    }
}

/// The schedule without all of one actor's lines, or without one line or two in a row.
fn smaller(commands: &[Command]) -> Vec<Vec<Command>> {
    let mut names: Vec<&ActorName> = commands.iter().flat_map(Command::targets).collect();
    names.sort();
    names.dedup();

    let mut candidates: Vec<Vec<Command>> = Vec::new();
    for name in names {
        let is_own = |command: &&Command| {
            actors(command)
                .iter()
                .any(|actor| *actor == name || actor.worker() == *name)
        };
        candidates.push(
            commands
                .iter()
                .filter(|command| !is_own(command))
                .cloned()
                .collect(),
        );
    }
    for width in [2, 1] {
        for start in (0..(commands.len() + 1).saturating_sub(width)).rev() {
            candidates.push([&commands[..start], &commands[start + width..]].concat());
        }
    }

    candidates.retain(|candidate| spawns_its_actors(candidate));
    candidates
}

fn spawns_its_actors(commands: &[Command]) -> bool {
    let spawns = commands
        .iter()
        .filter(|command| command.targets().is_empty());
    let spawned: Vec<&ActorName> = spawns.flat_map(actors).collect();
    let mut needed = commands
        .iter()
        .flat_map(Command::targets)
        .map(ActorName::worker);

    needed.all(|name| name.is_reserved() || spawned.contains(&&name))
}

/// The schedule with two stretches of one actor's lines brought together, for fewer changes of subject,
/// or with a line put off until the actor's next stretch.
fn straighter(commands: &[Command]) -> Vec<Vec<Command>> {
    let stretches: Vec<&[Command]> = commands
        .chunk_by(|a, b| a.targets() == b.targets())
        .collect();
    let mut candidates = Vec::new();

    for (first, stretch) in stretches.iter().enumerate() {
        let subject = stretch[0].targets();
        let next =
            (first + 1..stretches.len()).find(|next| stretches[*next][0].targets() == subject);
        let Some(next) = next.filter(|_| !subject.is_empty()) else {
            continue;
        };

        let mut later = stretches.clone();
        later[first..next].rotate_left(1);
        let mut sooner = stretches.clone();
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
    let is_spawn = |command: &Command| matches!(command, Command::Spawn(_));
    let (mut waiting, rest): (Vec<_>, Vec<_>) = commands.iter().cloned().partition(is_spawn);
    let mut script = Vec::new();

    for command in rest {
        let needed: Vec<ActorName> = command
            .targets()
            .into_iter()
            .map(ActorName::worker)
            .collect();
        script.extend(waiting.extract_if(.., |spawn| {
            actors(spawn).iter().any(|name| needed.contains(name))
        }));
        script.push(command);
    }

    [script, waiting].concat()
}
