//! Shrinks a failing schedule, and confirms it with a fresh run.
//!
//! The main loop asks for this through `Task::Confirm`. The shrinker keeps removing and reordering lines
//! for as long as the finding still shows, and then rewrites the script to read well. Those trials use the
//! search's shortcuts, so they prove nothing. The proof is `fresh_run`, which plays the script as a user
//! would. If the shrunk script does not show the finding there, the original is tried.

use std::sync::Arc;

use super::plan::Plan;
use super::runner::Runner;
use crate::check::{self, Finding};
use crate::engine::script::{Playable, Summary};
use crate::engine::sim::{self, RunMode};
use crate::explore::counterexample::Counterexample;
use crate::explore::path::{actors, spawns_its_actors, without_each_actor};
use crate::explore::story::lines;
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Op};
use crate::postgres::Lab;
use crate::util::error::Result;

/// Plays `commands` as `leaselab run` would: on new connections, without the memo, and with kills
/// that really close the socket.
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

/// Shrinks `path`, and looks for `sought` in a fresh run of the result and then of the original. If
/// neither shows it but one breaks the same guarantee by another step, that finding is returned.
pub async fn confirm(
    mut runner: Runner,
    path: Vec<Command>,
    sought: &Finding,
) -> Result<(Lab, Option<Counterexample>)> {
    let shrinker = Shrinker {
        runner: &mut runner,
        finding: sought.clone(),
        is_blamed_on_order: false,
        best: path.clone(),
        length: None,
    };
    let mut candidates = vec![shrinker.shrink().await?, (path, sought.clone())];
    candidates.dedup();

    let plan = runner.plan;
    let mut lab = runner.sim.into_lab().await?;
    let mut best = None;

    for (commands, sought) in candidates {
        let events;
        (lab, _, events) = fresh_run(lab, &plan, &commands).await?;

        best = Counterexample::nearest(&sought, &plan.scenario, &commands, &events).or(best);
        if best
            .as_ref()
            .is_some_and(|best: &Counterexample| best.is_as_sought)
        {
            break;
        }
    }

    Ok((lab, best))
}

/// The size of a counterexample: the faults in its script, the steps before the break, and how many of
/// those steps were taken by the drain.
#[derive(Clone, Copy)]
struct Length {
    faults: usize,
    steps: usize,
    drained: usize,
}

impl Length {
    fn of(script: &[Command], events: &[Event], place: usize) -> Self {
        let drain = events[..place]
            .iter()
            .position(|event| event.kind == EventKind::DrainStarted);
        let steps = |events: &[Event]| {
            events
                .iter()
                .filter(|event| matches!(event.kind, EventKind::Step(_)))
                .count()
        };

        Self {
            faults: script
                .iter()
                .filter(|line| matches!(line, Command::Fault(_)))
                .count(),
            steps: steps(&events[..place]),
            drained: steps(&events[drain.unwrap_or(place)..place]),
        }
    }
}

struct Shrinker<'a> {
    runner: &'a mut Runner,
    finding: Finding,
    /// The finding blames a step only because another actor's commit overtook it. A smaller schedule may
    /// break the guarantee without that race, and is then accepted although it blames another step.
    is_blamed_on_order: bool,
    best: Vec<Command>,
    length: Option<Length>,
}

impl Shrinker<'_> {
    async fn shrink(mut self) -> Result<(Vec<Command>, Finding)> {
        let mut has_changed = self.adopt(vec![self.best.clone()]).await?;
        while has_changed {
            has_changed = self
                .adopt([with_lines_removed(&self.best), reordered(&self.best)].concat())
                .await?;
        }

        self.adopt(vec![spawn_late(&self.best)]).await?;
        let joined = self.by_operation().await?;
        self.adopt(vec![joined]).await?;

        Ok((self.best, self.finding))
    }

    /// Adopts the first candidate that still shows the finding with fewer faults, or in no more steps.
    /// The drain's steps count too, because a shorter script that leaves more to the drain gives a
    /// longer story.
    async fn adopt(&mut self, candidates: Vec<Vec<Command>>) -> Result<bool> {
        for candidate in candidates {
            let events = self.runner.play(&candidate).await?;
            let Some((place, finding)) = self.break_in(&events) else {
                continue;
            };
            let length = Length::of(&candidate, &events, place);

            if self.length.is_none_or(|best| {
                length.faults < best.faults
                    || length.steps <= best.steps && length.drained <= best.drained
            }) {
                self.is_blamed_on_order = check::rival(&events, place).is_some();
                (self.best, self.length, self.finding) = (candidate, Some(length), finding);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns `None` if the run does not show the finding, or did not play as written.
    fn break_in(&self, events: &[Event]) -> Option<(usize, Finding)> {
        if events.iter().any(|event| event.kind.is_unplayed_line()) {
            return None;
        }
        let nearest = Finding::each(events, self.finding.guarantee)
            .min_by_key(|(_, finding)| *finding != self.finding);
        nearest.filter(|(_, finding)| *finding == self.finding || self.is_blamed_on_order)
    }

    /// Joins an actor's steps into `advance A done` where they end an operation. No line names a step's
    /// label, so the scenario still runs once the design has been mended.
    async fn by_operation(&mut self) -> Result<Vec<Command>> {
        self.runner.rewind();
        let sim = &mut self.runner.sim;
        let mut script: Vec<Command> = Vec::new();

        for command in &self.best {
            sim.run_quietly(std::slice::from_ref(command)).await?;
            let events = sim.take_events();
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

            // `advance` would not stop after `start`, but run on through the claim.
            let is_starting = events.iter().any(
                |event| matches!(&event.kind, EventKind::Step(step) if step.worker == *name && step.op == Op::Start),
            );
            // A producer or a task's actor is gone once it has finished.
            let is_over = sim
                .status(name)
                .is_none_or(|status| (status.is_working || status.is_idle) && !status.is_retrying);
            script.push(match is_over && !is_starting {
                true => Command::Advance(name.clone(), None),
                false => Command::Step(name.clone(), earlier + steps),
            });
        }
        Ok(script)
    }
}

/// The schedule without all of one actor's lines, or without one line or two in a row.
fn with_lines_removed(commands: &[Command]) -> Vec<Vec<Command>> {
    let mut candidates = without_each_actor(commands);
    for width in [2, 1] {
        for start in (0..(commands.len() + 1).saturating_sub(width)).rev() {
            candidates.push([&commands[..start], &commands[start + width..]].concat());
        }
    }

    candidates.retain(|candidate| spawns_its_actors(candidate));
    candidates
}

/// Reorderings that switch between actors less often: two runs of one actor's lines are joined, or
/// a line is moved to the start of that actor's next run of lines.
fn reordered(commands: &[Command]) -> Vec<Vec<Command>> {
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

/// Moves each actor's arrival to just before its first move.
fn spawn_late(commands: &[Command]) -> Vec<Command> {
    let mut waiting: Vec<Command> = Vec::new();
    let mut script = Vec::new();

    for command in commands {
        let needed: Vec<ActorName> = actors(command).into_iter().map(ActorName::worker).collect();
        script.extend(waiting.extract_if(.., |entry| {
            entry.newcomer().is_some_and(|name| needed.contains(name))
        }));

        match command.newcomer() {
            Some(_) => waiting.push(command.clone()),
            None => script.push(command.clone()),
        }
    }

    [script, waiting].concat()
}
