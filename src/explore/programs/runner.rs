//! Plays schedules on one server.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::plan::Plan;
use super::schedule::{Schedule, Step, lines};
use crate::check::Checker;
use crate::engine::proxied::{RealRun, Sent};
use crate::engine::script::{Limit, Playable};
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind, narrate};
use crate::model::Millis;
use crate::postgres::Lab;
use crate::util::error::{Error, Result};
use crate::util::text;

/// How often a schedule is tried before it counts as not covered.
const MAX_TRIES: u32 = 3;

#[derive(Default)]
pub struct Played {
    /// A line for each step. Where that was a `Settle`, it is a `wait` of as long as that took.
    pub script: Vec<Command>,
    pub events: Vec<Event>,
    pub log: Vec<Sent>,
    /// The length of the log and the time at the start of each step, and of the drain.
    marks: Vec<(usize, Millis)>,
    pub checker: Checker,
}

pub enum Attempt {
    Played(Box<Played>),
    /// The programs did not do what the script expects of them, for this reason.
    Unrepeated(String),
    OutOfTime,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// As a copy of a process that has already loaded, where that is possible.
    Forked,
    /// As `leaselab run` starts them.
    Fresh,
}

impl Played {
    /// The part of the log that belongs to a step.
    pub fn sent_in(&self, step: usize) -> Range<usize> {
        let end = self
            .marks
            .get(step + 1)
            .map_or(self.log.len(), |(end, _)| *end);
        self.marks[step].0..end
    }

    pub fn began(&self, step: usize) -> Millis {
        self.marks[step].1
    }
}

/// Tries until the schedule repeats. The last try starts its programs afresh, in case that is why not.
pub async fn play_with_retries(
    mut lab: Lab,
    plan: &Plan,
    schedule: &Schedule,
    deadline: Option<Instant>,
) -> Result<(Lab, Attempt)> {
    for _ in 1..MAX_TRIES {
        let attempt;
        (lab, attempt) = play(lab, plan, schedule, Start::Forked, deadline).await?;
        if !matches!(attempt, Attempt::Unrepeated(_)) {
            return Ok((lab, attempt));
        }
    }
    play(lab, plan, schedule, Start::Fresh, deadline).await
}

/// The events of a script, if it plays as written.
pub async fn play_script(
    lab: Lab,
    plan: &Plan,
    script: &[Command],
    start: Start,
) -> Result<(Lab, Option<Vec<Event>>)> {
    let schedule = Schedule {
        steps: lines(script.iter().cloned()),
        ..Schedule::default()
    };
    Ok(match play(lab, plan, &schedule, start, None).await? {
        (lab, Attempt::Played(played)) => (lab, Some(played.events)),
        (lab, _) => (lab, None),
    })
}

async fn play(
    mut lab: Lab,
    plan: &Plan,
    schedule: &Schedule,
    start: Start,
    deadline: Option<Instant>,
) -> Result<(Lab, Attempt)> {
    let healthy = plan.healthy.get().expect("the baseline comes first");
    lab.launcher.forks = start == Start::Forked;
    let mut run = RealRun::start(lab, Arc::new(plan.scenario.clone()), healthy.clone()).await?;
    run.keep_log();

    let limit = Limit {
        real_time: deadline,
        ..Limit::NONE
    };
    let attempt = match follow(&mut run, schedule, limit).await {
        // The programs worked in the healthy run, so one slow or failed start need not end the search.
        Err(error @ Error::Input(_)) => Attempt::Unrepeated(error.to_string()),
        attempt => attempt?,
    };
    match &attempt {
        Attempt::Played(played) => tracing::info!(
            statements = played.log.len(),
            "played {}",
            text::list(&played.script)
        ),
        Attempt::Unrepeated(why) => tracing::warn!("a schedule did not repeat: {why}"),
        Attempt::OutOfTime => {}
    }
    Ok((run.into_lab().await?, attempt))
}

async fn follow(run: &mut RealRun, schedule: &Schedule, limit: Limit) -> Result<Attempt> {
    let mut played = Played::default();

    for (index, step) in schedule.steps.iter().enumerate() {
        if schedule
            .expected
            .is_some_and(|(steps, jobs)| steps == index && jobs != run.jobs_digest())
        {
            return Ok(Attempt::Unrepeated(format!(
                "`{}` left the jobs in another state than before",
                text::list(&played.script)
            )));
        }
        let began = run.now();
        played.marks.push((run.log().len(), began));

        match step {
            Step::Line(command) => run.begin(&command.clone().into()).await?,
            Step::Settle(span, _) => run.begin_settling(*span),
        }
        if !run.advance(limit).await? {
            return Ok(Attempt::OutOfTime);
        }
        played.script.push(match step {
            Step::Line(command) => command.clone(),
            Step::Settle(..) => Command::Wait(run.now() - began, None),
        });

        // A fault for an actor that has ended meanwhile changes nothing, as the end of its stall does not.
        let events = run.take_events();
        if let Some(missed) = events
            .iter()
            .find(|event| matches!(event.kind, EventKind::BarrierMissed { .. }))
        {
            return Ok(Attempt::Unrepeated(format!(
                "it {}",
                narrate::phrase(missed)
            )));
        }
        played.events.extend(events);
    }

    played.marks.push((run.log().len(), run.now()));
    run.begin_drain().await?;
    if !run.advance(limit).await? {
        return Ok(Attempt::OutOfTime);
    }
    run.finish();

    played.events.extend(run.take_events());
    played.log = run.log().to_vec();
    played.checker = run.checker().clone();
    Ok(Attempt::Played(played.into()))
}
