//! Cuts a schedule down until no line can go, and turns it into an ordinary scenario.

use std::sync::Arc;

use super::Plan;
use super::story::{self, Story};
use crate::error::Result;
use crate::model::{ActorName, Guarantee, Guarantees};
use crate::postgres::Lab;
use crate::scenario::{Command, Line, Scenario};
use crate::sim::{self, Audience, Sim};
use crate::trace::{Event, Kind};

pub struct Counterexample {
    pub guarantee: Guarantee,
    pub scenario: Scenario,
    /// Absent if a fresh run of the scenario did not break the guarantee again.
    pub story: Option<Story>,
}

/// One healthy worker and no faults.
pub struct HappyPath {
    pub completes: bool,
    pub broken: Guarantees,
    pub events: Vec<Event>,
}

pub fn lines(commands: &[Command]) -> Vec<Line> {
    commands.iter().cloned().map(Line::from).collect()
}

async fn play(
    lab: Lab,
    plan: &Plan,
    commands: &[Command],
    audience: Audience,
) -> Result<(Lab, sim::Summary, Vec<Event>)> {
    let mut events = Vec::new();
    let keep = |new: &[Event]| {
        events.extend_from_slice(new);
        Ok(())
    };
    let (lab, summary) = sim::play(lab, &Arc::new(plan.scenario.with_script(lines(commands))), audience, keep).await?;
    Ok((lab, summary, events))
}

pub async fn happy_path(lab: Lab, plan: &Plan) -> Result<(Lab, HappyPath)> {
    let (lab, summary, events) = play(lab, plan, &[Command::spawn(&ActorName::nth(0))], Audience::Script).await?;
    Ok((lab, HappyPath { completes: summary.succeeded > 0 && summary.effects > 0, broken: summary.broken, events }))
}

/// Where in `events` the guarantee breaks, and whether that is before the drain.
pub fn find_break(events: &[Event], guarantee: Guarantee) -> Option<(usize, bool)> {
    let place = events.iter().position(
        |event| matches!(event.kind, Kind::GuaranteeBroken { guarantee: broken, .. } if broken == guarantee),
    )?;
    Some((place, events[..place].iter().all(|event| event.kind != Kind::DrainStarted)))
}

struct Shrinker<'a> {
    plan: &'a Plan,
    guarantee: Guarantee,
    /// The drain may not take over a part of the story that the schedule told itself.
    before_drain: bool,
}

impl Shrinker<'_> {
    async fn still_breaks(&self, lab: Lab, commands: &[Command]) -> Result<(Lab, bool)> {
        let (lab, summary, events) = play(lab, self.plan, commands, Audience::Search).await?;
        let is_clean = summary.barriers_missed == 0
            && !events.iter().any(|event| matches!(event.kind, Kind::CommandIgnored { .. }));
        Ok((lab, is_clean && find_break(&events, self.guarantee).is_some_and(|(_, early)| early || !self.before_drain)))
    }
}

pub async fn shrink(lab: Lab, plan: &Plan, path: &[Command], guarantee: Guarantee) -> Result<(Lab, Counterexample)> {
    let (mut lab, _, events) = play(lab, plan, path, Audience::Search).await?;
    let shrinker =
        Shrinker { plan, guarantee, before_drain: find_break(&events, guarantee).is_some_and(|(_, early)| early) };
    let mut best = path.to_vec();
    'smaller: loop {
        for candidate in smaller(&best) {
            let breaks;
            (lab, breaks) = shrinker.still_breaks(lab, &candidate).await?;
            if breaks {
                best = candidate;
                continue 'smaller;
            }
        }
        break;
    }
    for tidy in 0..2 {
        let (candidate, breaks);
        (lab, candidate) = if tidy == 0 { (lab, spawn_late(&best)) } else { by_operation(lab, plan, &best).await? };
        (lab, breaks) = shrinker.still_breaks(lab, &candidate).await?;
        best = if breaks { candidate } else { best };
    }
    // The last word is an ordinary run, in which a kill closes a real connection.
    let (lab, _, events) = play(lab, plan, &best, Audience::Script).await?;
    let scenario = story::captioned(plan, &best, &events, guarantee);
    Ok((lab, Counterexample { guarantee, scenario, story: Story::tell(&plan.scenario.design, &events, guarantee) }))
}

/// The schedule without all of one actor's lines, or without one line or two in a row.
fn smaller(commands: &[Command]) -> Vec<Vec<Command>> {
    let concerns = |command: &Command, name: &ActorName| match command {
        Command::Spawn(spawn) => spawn.worker == *name,
        command => command.targets().iter().any(|target| *target == name || target.worker() == *name),
    };
    let mut actors: Vec<&ActorName> = commands.iter().flat_map(Command::targets).collect();
    actors.sort();
    actors.dedup();
    let mut candidates: Vec<Vec<Command>> = actors
        .iter()
        .map(|name| commands.iter().filter(|command| !concerns(command, name)).cloned().collect())
        .collect();
    for width in [2, 1] {
        let starts = (0..(commands.len() + 1).saturating_sub(width)).rev();
        candidates.extend(starts.map(|start| [&commands[..start], &commands[start + width..]].concat()));
    }
    let has_its_cast = |candidate: &Vec<Command>| {
        let is_spawned = |name: ActorName| {
            name.is_reserved()
                || candidate.iter().any(|command| matches!(command, Command::Spawn(spawn) if spawn.worker == name))
        };
        candidate.iter().flat_map(Command::targets).map(ActorName::worker).all(is_spawned)
    };
    candidates.retain(has_its_cast);
    candidates
}

/// Each worker enters just before its first move.
fn spawn_late(commands: &[Command]) -> Vec<Command> {
    let (mut waiting, rest): (Vec<_>, Vec<_>) =
        commands.iter().cloned().partition(|command| matches!(command, Command::Spawn(_)));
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
    let mut sim = Sim::start(lab, plan.scenario.clone(), Audience::Search).await?;
    let mut script: Vec<Command> = Vec::new();
    for command in commands {
        sim.run(&command.clone().into()).await?;
        let Command::Step(name, steps) = command else {
            script.push(command.clone());
            continue;
        };
        let earlier = match script.pop_if(|last| matches!(last, Command::Step(same, _) if same == name)) {
            Some(Command::Step(_, earlier)) => earlier,
            _ => 0,
        };
        let is_over = sim.stance(name).is_some_and(|stance| {
            !stance.is_waiting
                && (stance.is_working || stance.is_idle)
                && !stance.operation.is_some_and(|operation| operation.was_tried())
        });
        script.push(if is_over {
            Command::Advance(name.clone(), None)
        } else {
            Command::Step(name.clone(), earlier + steps)
        });
    }
    Ok((sim.into_lab().await?, script))
}
