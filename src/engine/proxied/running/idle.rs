//! What the loop does when no actor can move.
//!
//! It first waits for whatever happens in real time. It then ends the command if there is nothing left to
//! wait for, or starts a program that is due, or moves the clock to the next moment at which something can
//! happen. The clock never passes a job's deadline, a timeout or a delayed statement's arrival.

use std::time::{Duration, Instant};

use super::{RunningCommand, SettleUntil, wait_until};
use crate::engine::proxied::actor::Actor;
use crate::engine::proxied::queue_status::{QueueStatus, end_drain};
use crate::engine::proxied::state::RealState;
use crate::engine::proxied::{restarts, scheduler, spawn};
use crate::engine::script::{Goal, Progress, SoloGoal};
use crate::model::Millis;
use crate::util::error::Result;

const NAP: Duration = Duration::from_millis(1);
/// Before the clock moves, a program that talks to another service gets this long for its answer.
const PEER_WAIT: Duration = Duration::from_millis(20);
/// The clock follows a program that computes without a pause for this long, and then jumps all the same.
const MAX_BUSY_TIME: Duration = Duration::from_secs(10);
/// This many jumps end any `until` or drain, even if the queue never stops changing.
const MAX_JUMPS: u32 = 50_000;

impl RunningCommand {
    pub(super) async fn when_all_wait(
        &mut self,
        state: &mut RealState,
        limit: Millis,
    ) -> Result<Progress> {
        state.order.current = None;
        if self.awaits_real_time(state) {
            std::thread::sleep(NAP);
            return Ok(Progress::Moved);
        }

        let (now, lease) = (state.now(), state.scenario.lease());
        let queue_status = match self.jumps > MAX_JUMPS {
            true => QueueStatus::Endless,
            false if state.records.recording.is_some() => QueueStatus::Open,
            false => self.monitor.queue_status(state).await?,
        };
        let mut end = limit;
        match &self.goal {
            Goal::Wait { .. }
                if self.settles_until.is_some() && queue_status != QueueStatus::Open =>
            {
                return self.end_wait(state).await;
            }
            Goal::Wait { end: own, .. } => end = end.min(*own),
            Goal::Until { target, .. }
                if let Some(why) =
                    Self::out_of_reach(state, target, queue_status, now - self.began) =>
            {
                return Ok(Progress::Missed(why));
            }
            Goal::Solo { target, goal } => {
                let is_waiting = state.actor(target).is_some_and(Actor::is_waiting);
                if is_waiting || now - self.began > lease / 2 {
                    return Ok(match goal {
                        SoloGoal::EndOfOperation => Progress::Done,
                        _ if is_waiting => Progress::Missed(format!("{target} waits for a lock")),
                        _ => Progress::Missed(format!("{target} has nothing to do")),
                    });
                }
                end = self.began + lease / 2 + Millis::ONE;
            }
            Goal::Drain if !matches!(queue_status, QueueStatus::Open | QueueStatus::LastJump) => {
                return end_drain(state, queue_status)
                    .await
                    .map(|()| Progress::Done);
            }
            _ => {}
        }

        let (has_started, next_start) = restarts::start_due(state, &self.goal)?;
        if has_started {
            return Ok(Progress::Moved);
        }
        if self.settles_until == Some(SettleUntil::NobodyCanMove)
            && state.running().all(Actor::is_waiting)
        {
            return self.end_wait(state).await;
        }
        let to = match queue_status {
            QueueStatus::LastJump if !matches!(self.goal, Goal::Free | Goal::Solo { .. }) => {
                state.pacing.end_stride();
                now + lease + Millis::ONE
            }
            _ => next_time(state),
        };
        let job_deadline = state
            .queue
            .jobs
            .next_deadline(now)
            .map(|deadline| deadline + Millis::ONE);
        let stops = [
            job_deadline,
            next_start,
            scheduler::first_timeout(state),
            scheduler::first_arrival(state),
        ];
        let to = stops.into_iter().flatten().fold(to.min(end), Millis::min);

        self.monitor.note_jump(state);
        let progress = self.jump(state, to).await;
        if queue_status == QueueStatus::LastJump {
            spawn::start_reaper(state)?;
        }
        progress
    }

    /// Ends a search's `wait` early. The clock moves one more millisecond, so that a script's `wait` of the
    /// same length, which stops before the moves of its last instant, replays the same moves.
    async fn end_wait(&mut self, state: &mut RealState) -> Result<Progress> {
        let end = state.now() + Millis::ONE;
        self.goal = wait_until(end);
        self.jump(state, end).await
    }

    /// Whether the clock must wait for something that happens in real time.
    fn awaits_real_time(&mut self, state: &RealState) -> bool {
        if scheduler::awaits_program(state) {
            return true;
        }
        let waited = self
            .waiting_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let mut programs = state.running().filter_map(Actor::program);
        programs.any(|program| {
            program.is_computing() && waited < MAX_BUSY_TIME
                || program.processes.has_other_peer() && waited < PEER_WAIT
        })
    }

    pub(super) async fn jump(&mut self, state: &mut RealState, to: Millis) -> Result<Progress> {
        let from = state.now();
        let deadline = state.queue.jobs.next_deadline(from);

        state.set_time(to);
        state
            .actors
            .iter_mut()
            .for_each(|actor| actor.repeats.clear());
        if deadline.is_some_and(|deadline| deadline < to) {
            state.records.last_deadline = to;
            state.note_change();
        }
        if state.lab.watcher.queue_names.depends_on_time {
            state.audit().await?;
        }

        self.jumps += 1;
        self.statements_since_jump = 0;
        self.waiting_since = None;
        Ok(Progress::Moved)
    }
}

fn next_time(state: &mut RealState) -> Millis {
    let now = state.now();
    let (sleeps, workload) = (scheduler::sleeps(state), scheduler::workload(state));
    let next = state
        .pacing
        .next_time(now, state.queue.origin, &sleeps, workload);
    next.or_else(|| Some(scheduler::first_server_timer(state)?.max(now + Millis::ONE)))
        .unwrap_or_else(|| now + state.pacing.patience().max(state.pacing.quiet_for(now)))
}
