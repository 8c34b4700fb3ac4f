//! Whether a command's goal has been reached, or never can be.
//!
//! Nothing here changes the run. The loop asks before each move, and again whenever all programs sleep.

use super::{RunningCommand, SettleUntil};
use crate::engine::proxied::queue_status::QueueStatus;
use crate::engine::proxied::scheduler;
use crate::engine::proxied::state::RealState;
use crate::engine::script::{Goal, SoloGoal};
use crate::model::{ActorName, Millis};

impl RunningCommand {
    pub(super) fn is_reached(&self, state: &RealState) -> bool {
        if self.settles_until == Some(SettleUntil::CommitIsRecorded)
            && state
                .records
                .recording
                .as_ref()
                .is_some_and(|recording| recording.has_commit())
        {
            return true;
        }

        match &self.goal {
            Goal::Wait { end, .. } | Goal::Jump { end } => state.now() >= *end,
            Goal::Until {
                target,
                point,
                at_turn: true,
            } => {
                let next = scheduler::next_move(state, None).filter(|_| !state.order.is_at_turn);
                next.and_then(|next| scheduler::point_of(state, next))
                    .is_some_and(|(actor, own)| {
                        actor.name.eq_ignore_ascii_case(target)
                            && actor.is_meant_by(point, &own, &state.healthy.points)
                    })
            }
            Goal::Solo {
                goal: SoloGoal::Steps(steps),
                ..
            } => self.steps >= *steps,
            Goal::Solo {
                goal: SoloGoal::Into,
                ..
            } => self.steps > 0,
            // A worker is done when it has gained a job or finished with its jobs. Any other actor is done
            // when it has exited.
            Goal::Solo {
                target,
                goal: SoloGoal::EndOfOperation,
            } => match state.actor(target) {
                Some(actor) => actor.holds_job() != self.held_job,
                None => self.steps > 0,
            },
            goal => goal
                .barrier()
                .is_some_and(|(target, point)| state.stands_at(target, point)),
        }
    }

    /// The reason why `target` can never reach the point that the command waits for, if that is certain.
    pub(super) fn out_of_reach(
        state: &RealState,
        target: &ActorName,
        queue_status: QueueStatus,
        waited: Millis,
    ) -> Option<String> {
        match queue_status {
            _ if state
                .actor(target)
                .is_some_and(|actor| actor.faults.is_paused) =>
            {
                Some(format!("{target} is paused"))
            }
            QueueStatus::Finished => Some("every job has ended".into()),
            QueueStatus::Stuck | QueueStatus::Endless => {
                Some(format!("{target} did not get there within {waited}"))
            }
            QueueStatus::Open | QueueStatus::LastJump => None,
        }
    }
}
