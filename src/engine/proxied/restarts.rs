//! Starts the programs that cron or a process supervisor would start in production.
//!
//! These are a reaper that does one pass and exits, a worker that has exited by itself, and, in the drain,
//! a worker when none is left. The loop asks only when every program sleeps.

use super::actor::Actor;
use super::spawn;
use super::state::RealState;
use crate::engine::script::Goal;
use crate::model::{ActorName, Millis};
use crate::util::error::Result;

/// Starts the reaper's pass, or a worker, when one is due and a job needs it.
/// Returns whether it started one, and when the next is due.
pub fn start_due(state: &mut RealState, goal: &Goal) -> Result<(bool, Option<Millis>)> {
    let may_have_job = state.queue.jobs.open_count() > 0 || state.records.recording.is_some();
    if !may_have_job || matches!(goal, Goal::Solo { .. }) {
        return Ok((false, None));
    }
    let now = state.now();
    let workers = state
        .actors
        .iter()
        .filter(|actor| actor.is_unstopped_worker())
        .count();
    let is_drain = matches!(goal, Goal::Drain);

    // The drain adds a worker only if there is none. Beside a healthy one, the new worker's start-up
    // could free a job that would stay stuck in production.
    let replacement = Some(state.pacing.replacement.due).filter(|_| is_drain && workers == 0);
    if replacement.is_some_and(|due| due <= now) {
        return spawn::add_worker(state).map(|()| (true, None));
    }

    // A worker that has exited by itself is started again, as cron or a process supervisor would do.
    let is_missed = !is_drain
        && state.roster.exited.is_some()
        && !state.running().any(Actor::is_unstopped_worker);
    let restart = Some(state.pacing.replacement.due).filter(|_| is_missed);
    if let Some(name) = state
        .roster
        .exited
        .take_if(|_| restart.is_some_and(|due| due <= now))
    {
        state.pacing.replacement.note_start(now);
        return spawn::again(state, &name).map(|_| (true, None));
    }

    let needs_reaper = spawn::has_reaper(state) && state.find(&ActorName::REAPER).is_none();
    let pass = Some(state.pacing.reaper.due).filter(|_| needs_reaper);
    let has_started = pass.is_some_and(|due| due <= now) && spawn::start_reaper(state)?;
    Ok((
        has_started,
        [replacement, restart, pass].into_iter().flatten().min(),
    ))
}
