//! Plays one schedule of real programs on one server, from its start to the end of the drain.
//!
//! The search uses `play_with_retries`, which keeps a log with footprints. Shrinking and confirming use
//! `play_script`, and `explain.rs` uses `play_in_detail`.
//!
//! Real programs do not always act the same way twice. If a script line waits for a statement that never
//! comes, or the jobs differ from the parent's at the branching point, the attempt is `Unrepeated`. Its
//! events are not used, because the run was not the schedule that was asked for.

use std::sync::Arc;
use std::time::Instant;

use super::last_attempt;
use super::plan::Plan;
use super::schedule::{Run, Schedule, Step, lines};
use crate::check::Checker;
use crate::engine::proxied::Details;
use crate::engine::proxied::RealRun;
use crate::engine::script::{Limit, Playable};
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind, narrate};
use crate::model::ActorName;
use crate::postgres::Lab;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::text;

/// How often a schedule is tried before it counts as not reproduced. Programs add jitter to their timers,
/// so another try may succeed.
const MAX_TRIES: u32 = 5;

pub struct Played {
    pub run: Arc<Run>,
    pub events: Vec<Event>,
    pub checker: Checker,
    /// A digest of every row at the end, and of the guarantees that broke.
    pub end_state: Digest,
    pub details: Option<Details>,
}

pub enum Attempt {
    Played(Box<Played>),
    /// The programs did not do what the script expects of them at this step, for this reason.
    Unrepeated(usize, String),
    OutOfTime,
}

/// How the programs' processes are started.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// As a copy of a process that has already loaded, where that is possible.
    Copied,
    /// As `leaselab run` starts them.
    Fresh,
}

/// What a run keeps beside its events.
#[derive(Clone, Copy)]
enum RecordLevel<'a> {
    Nothing,
    Log,
    /// The log, the details of each statement, and the call stacks at the statements given by sender and
    /// shape.
    Details(&'a [(ActorName, String)]),
}

/// Plays a schedule until the programs follow it, up to `MAX_TRIES` times. The last try uses fresh
/// processes, in case the copied ones were the trouble.
pub async fn play_with_retries(
    mut lab: Lab,
    plan: &Plan,
    schedule: &Schedule,
    deadline: Option<Instant>,
) -> Result<(Lab, Attempt)> {
    for _ in 1..MAX_TRIES {
        let attempt;
        (lab, attempt) = play(
            lab,
            plan,
            schedule,
            Start::Copied,
            RecordLevel::Log,
            deadline,
        )
        .await?;
        match attempt {
            Attempt::Unrepeated(step, _)
                if last_attempt::after_counting(schedule, step).is_none() => {}
            _ => return Ok((lab, attempt)),
        }
    }
    play(
        lab,
        plan,
        schedule,
        Start::Fresh,
        RecordLevel::Log,
        deadline,
    )
    .await
}

/// The events of a script, if it plays as written. No footprints are measured, so the server gets
/// exactly what the programs send.
pub async fn play_script(
    lab: Lab,
    plan: &Plan,
    script: &[Command],
    start: Start,
) -> Result<(Lab, Option<Vec<Event>>)> {
    let (lab, played) = play_lines(lab, plan, script, start, RecordLevel::Nothing).await?;
    Ok((lab, played.map(|played| played.events)))
}

/// Plays a script in order to explain it. The senders' stacks are read at the statements in `stacks`.
pub async fn play_in_detail(
    lab: Lab,
    plan: &Plan,
    script: &[Command],
    stacks: &[(ActorName, String)],
) -> Result<(Lab, Option<Box<Played>>)> {
    play_lines(
        lab,
        plan,
        script,
        Start::Copied,
        RecordLevel::Details(stacks),
    )
    .await
}

async fn play_lines(
    lab: Lab,
    plan: &Plan,
    script: &[Command],
    start: Start,
    keeps: RecordLevel<'_>,
) -> Result<(Lab, Option<Box<Played>>)> {
    let schedule = Schedule {
        steps: lines(script.iter().cloned()),
        ..Schedule::default()
    };
    Ok(
        match play(lab, plan, &schedule, start, keeps, None).await? {
            (lab, Attempt::Played(played)) => (lab, Some(played)),
            (lab, _) => (lab, None),
        },
    )
}

async fn play(
    mut lab: Lab,
    plan: &Plan,
    schedule: &Schedule,
    start: Start,
    keeps: RecordLevel<'_>,
    deadline: Option<Instant>,
) -> Result<(Lab, Attempt)> {
    let healthy = plan.healthy.get().expect("the baseline comes first");
    lab.take_shortcuts(start == Start::Copied);
    let crashes = |step: &Step| matches!(step, Step::Line(line) if line.crashes_database());
    if schedule.steps.iter().any(crashes) {
        lab.checkpoint().await?;
    }
    let mut run = RealRun::start(lab, Arc::new(plan.scenario.clone()), healthy.clone()).await?;
    if !matches!(keeps, RecordLevel::Nothing) {
        run.keep_log();
    }
    if let RecordLevel::Details(stacks) = keeps {
        *run.details() = Some(Details {
            wanted_stacks: stacks.into(),
            ..Details::default()
        });
    }

    let limit = Limit {
        real_time: deadline,
        ..Limit::NONE
    };
    let mut attempt = match follow(&mut run, schedule, limit).await {
        // The programs worked in the healthy run, so one slow or failed start need not end the search.
        Err(error @ Error::Input(_)) => Attempt::Unrepeated(0, error.to_string()),
        attempt => attempt?,
    };
    let mut lab = run.into_lab().await?;
    if lab.take_needs_replay() {
        return Box::pin(play(lab, plan, schedule, start, keeps, deadline)).await;
    }

    match &mut attempt {
        Attempt::Played(played) => {
            played.end_state =
                Digest::of((lab.snapshotter.take(false).await?, played.checker.broken()));
            let Run { script, log, .. } = &*played.run;
            tracing::info!(statements = log.len(), "played {}", text::list(script))
        }
        Attempt::Unrepeated(_, why) => tracing::info!("a schedule was not followed: {why}"),
        Attempt::OutOfTime => {}
    }
    Ok((lab, attempt))
}

async fn follow(run: &mut RealRun, schedule: &Schedule, limit: Limit) -> Result<Attempt> {
    let (mut script, mut starts, mut events) = (Vec::new(), Vec::new(), Vec::new());

    for (index, step) in schedule.steps.iter().enumerate() {
        let is_unexpected = |(steps, jobs)| steps == index && jobs != run.jobs_digest();
        if schedule.expected.is_some_and(is_unexpected) {
            let script = text::list(&script);
            let why = format!("`{script}` left the jobs in another state than before");
            return Ok(Attempt::Unrepeated(0, why));
        }
        let began = run.now();
        starts.push((run.log().len(), began));

        match step {
            Step::Line(command) => run.begin(&command.clone().into()).await?,
            Step::Settle(span, until, _) => run.begin_settling(*span, *until),
        }
        if !run.advance(limit).await? {
            return Ok(Attempt::OutOfTime);
        }
        script.push(match step {
            Step::Line(command) => command.clone(),
            Step::Settle(..) => Command::Wait(run.now() - began, None),
        });

        // Only a line that waited in vain means that the schedule was not followed. A fault or a `resume`
        // for an actor that has already exited does nothing, and is no reason to give up.
        let new = run.take_events();
        let is_miss = |event: &&Event| matches!(event.kind, EventKind::BarrierMissed { .. });
        if let Some(missed) = new.iter().find(is_miss) {
            let why = format!(
                "after `{}`, it {}",
                text::list(&script[..index]),
                narrate::phrase(missed)
            );
            return Ok(Attempt::Unrepeated(index, why));
        }
        events.extend(new);
    }

    starts.push((run.log().len(), run.now()));
    run.begin_drain().await?;
    if !run.advance(limit).await? {
        return Ok(Attempt::OutOfTime);
    }
    run.finish();
    events.extend(run.take_events());

    Ok(Attempt::Played(Box::new(Played {
        run: Arc::new(Run {
            schedule: schedule.clone(),
            script,
            log: run.log().to_vec(),
            starts,
        }),
        events,
        checker: run.checker().clone(),
        end_state: Digest::default(),
        details: run.details().take(),
    })))
}
