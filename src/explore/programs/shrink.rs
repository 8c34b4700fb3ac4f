//! Shrinks a failing schedule of real programs, and confirms it with freshly started processes.
//!
//! Schedules with few deviations are played first, and each trial costs a whole run. So shrinking tries
//! only a few large cuts: a whole actor, one of the jobs, and the lines after the break.
//!
//! A finding that the design does not allow is reported only if fresh processes show it, with nothing added
//! to their SQL. That rules out a break caused by the search's own shortcuts.

use std::time::Instant;

use super::explain;
use super::plan::Plan;
use super::runner::{Start, play_script};
use crate::check::Finding;
use crate::explore::counterexample::Counterexample;
use crate::explore::path::{spawns_its_actors, without_each_actor};
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::postgres::Lab;
use crate::util::error::Result;
use crate::util::text;

pub async fn confirm(
    mut lab: Lab,
    plan: &Plan,
    script: Vec<Command>,
    sought: &Finding,
) -> Result<(Lab, Option<Counterexample>)> {
    let design = &plan.scenario.design;
    let is_allowed = |finding: &Finding| finding.is_allowed(&design.allows, &design.waivers);
    // A finding that the design allows changes no verdict, so it is not worth the time of a fresh start.
    let mut first_try = (script.clone(), Start::Copied);
    if !is_allowed(sought) {
        (lab, first_try.0) = shrink(lab, plan, script.clone(), sought).await?;
        first_try.1 = Start::Fresh;
    }

    // The whole script gets a second try even if nothing was taken away, since a program's threads may race.
    let (mut best, whole) = (None::<Counterexample>, text::list(&script));
    for (script, start) in [first_try, (script, Start::Fresh)] {
        let events;
        (lab, events) = play_script(lab, plan, &script, start).await?;
        let found = events
            .and_then(|events| Counterexample::nearest(sought, &plan.scenario, &script, &events))
            .filter(|found| start == Start::Fresh || is_allowed(&found.finding));

        if let Some(mut found) = found {
            if !is_allowed(&found.finding) {
                let story;
                (lab, story) = explain::story(lab, plan, &script, &found.finding).await?;
                found.story = story.unwrap_or(found.story);
            }
            best = Some(found);
        }
        if best.as_ref().is_some_and(|best| best.is_as_sought) {
            break;
        }
    }

    if best.is_none() {
        tracing::warn!("no fresh run showed {sought}, which came after {whole}");
    }
    if let Some(Counterexample { scenario, .. }) = &mut best {
        scenario.about += &format!(" It needs:{}", plan.needs);
        // Captions are tied to the design that they were written for. Fixing the program does not change
        // the design, so that tie could not tell when they have stopped being true.
        scenario.pins_captions = false;
    }
    Ok((lab, best))
}

async fn shrink(
    mut lab: Lab,
    plan: &Plan,
    mut best: Vec<Command>,
    sought: &Finding,
) -> Result<(Lab, Vec<Command>)> {
    let mut candidates = smaller(&best);

    // Near the time limit, what is left of it goes to the run that confirms the finding.
    let has_time = || Instant::now() + plan.options.time_limit / 10 < plan.deadline;
    while let Some(candidate) = candidates.pop().filter(|_| has_time()) {
        let events;
        (lab, events) = play_script(lab, plan, &candidate, Start::Copied).await?;

        if let Some(events) = events
            && let Some(place) = sought.place_in(&events)
        {
            best = candidate;
            best.truncate(lines_in(&events[..place]));
            candidates = smaller(&best);
        }
    }
    Ok((lab, best))
}

fn lines_in(events: &[Event]) -> usize {
    events
        .iter()
        .filter(|event| matches!(event.kind, EventKind::Command { .. }))
        .count()
}

fn smaller(script: &[Command]) -> Vec<Vec<Command>> {
    let mut candidates = without_each_actor(script);
    if let [Command::Enqueue(jobs), rest @ ..] = script
        && jobs.count > 1
    {
        let mut fewer = jobs.clone();
        fewer.count -= 1;
        candidates.push([&[Command::Enqueue(fewer)], rest].concat());
    }

    // A script with no worker would leave all the action to the drain, which makes a poor story.
    let has_worker =
        |script: &Vec<Command>| script.iter().any(|line| matches!(line, Command::Spawn(_)));
    candidates.retain(|script| spawns_its_actors(script) && has_worker(script));
    candidates
}
