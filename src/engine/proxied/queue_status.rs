//! Decides whether the queue has finished, is stuck, or may still change.
//!
//! A real program never says that it is done: it may rescue a job on a timer an hour later. So each time
//! that all programs sleep, `running/` asks `QueueMonitor::queue_status` whether to go on waiting. Jobs count as
//! stuck when nothing has changed for `Pacing::patience` and no known deadline is ahead, or when one has
//! been claimed too often.

use super::pacing::PATIENCE_FOR_QUEUED_JOBS;
use super::scheduler;
use super::state::RealState;
use crate::engine::queue::rule_event;
use crate::format::trace::EventKind;
use crate::model::{Epoch, JobState, Millis};
use crate::postgres::RuleRows;
use crate::util::error::Result;

/// A job that has been claimed more often than this without ending counts as stuck.
const MAX_EPOCHS: Epoch = Epoch(50);

/// The state of the queue, for a command that waits for it to finish.
#[derive(Clone, Copy, PartialEq)]
pub enum QueueStatus {
    /// Something may still happen.
    Open,
    /// Every job has ended. The clock jumps one more lease ahead, in case a timer changes an ended job.
    LastJump,
    Finished,
    Stuck,
    /// It was still changing when the lab's limits were reached.
    Endless,
}

/// What one command has seen of the queue so far.
#[derive(Default)]
pub struct QueueMonitor {
    /// When every job was first found ended, and how often the clock has moved since with nobody busy.
    ended: Option<(Millis, u32)>,
    jobs_known: usize,
}

impl QueueMonitor {
    pub fn note_jump(&mut self, state: &RealState) {
        if let Some((_, idle_jumps)) = &mut self.ended
            && !state.running().any(scheduler::is_busy)
        {
            *idle_jumps += 1;
        }
    }

    pub async fn queue_status(&mut self, state: &mut RealState) -> Result<QueueStatus> {
        let now = state.now();
        let is_out_of_patience = state.pacing.quiet_for(now) > state.pacing.patience() && {
            let sleeps = scheduler::sleeps(state);
            !state.pacing.awaits_counting_loop(now, &sleeps)
        };
        let jobs = &state.queue.jobs;

        if jobs.all().len() != std::mem::replace(&mut self.jobs_known, jobs.all().len()) {
            self.ended = None;
        }
        if jobs.open_count() > 0 {
            // A job that waits for a known time is not stuck. But a lease that keeps being renewed always
            // has its end ahead, so that does not count as such a time.
            let has_deadline = jobs.next_deadline(now).is_some()
                && !scheduler::workload(state).has_live_lease
                && !state.pacing.has_seen_renewal;
            let is_circling = jobs
                .all()
                .any(|job| !job.state().has_ended() && job.epoch > MAX_EPOCHS);
            let may_be_backing_off = jobs.running().next().is_none()
                && state.pacing.quiet_for(now) <= PATIENCE_FOR_QUEUED_JOBS;
            let is_stuck =
                is_out_of_patience && !has_deadline && !may_be_backing_off || is_circling;
            return Ok(if is_stuck {
                QueueStatus::Stuck
            } else {
                QueueStatus::Open
            });
        }

        let (since, idle_jumps) = self.ended.get_or_insert((now, 0));
        if state.running().any(scheduler::is_busy) {
            let has_had_its_time = now - *since > state.scenario.lease() * 4;
            return Ok(if has_had_its_time {
                QueueStatus::Finished
            } else {
                QueueStatus::Open
            });
        }
        Ok(match *idle_jumps {
            0 => QueueStatus::Open,
            1 if now - *since <= state.scenario.lease() => QueueStatus::LastJump,
            // An effect may come after its job has ended, and a `finally` rule may become true late. Wait
            // as long for those as for a job to end.
            _ if !is_out_of_patience
                && (lacks_effect(state) || has_false_final_rule(state).await?) =>
            {
                QueueStatus::Open
            }
            _ => QueueStatus::Finished,
        })
    }
}

fn lacks_effect(state: &RealState) -> bool {
    let mut jobs = state.queue.jobs.all();
    jobs.any(|job| job.state() == JobState::Succeeded && job.effects() == 0)
}

async fn has_false_final_rule(state: &RealState) -> Result<bool> {
    let results = state.ask_final_rules().await?;
    Ok(results.iter().any(is_false_final_rule))
}

fn is_false_final_rule(result: &RuleRows) -> bool {
    result.rule.is_final() && result.count != Some(0)
}

/// Ends the drain with a last check of every rule. If work is left but the queue was still changing at the
/// lab's limits, the drain is recorded as abandoned, since that work might yet have been done.
pub async fn end_drain(state: &mut RealState, queue_status: QueueStatus) -> Result<()> {
    state.audit().await?;
    let results = state.ask_final_rules().await?;
    let is_undone = state.queue.jobs.open_count() > 0 || results.iter().any(is_false_final_rule);

    if is_undone && queue_status == QueueStatus::Endless {
        state.journal.emit(EventKind::DrainAbandoned);
        return Ok(());
    }
    state
        .journal
        .emit_together(results.iter().map(rule_event).collect());
    state.journal.emit(EventKind::DrainFinished);
    Ok(())
}
