//! Lines two runs of the same commands up with each other.

use std::mem::discriminant;

use super::index::History;
use super::track::Moment;
use crate::format::trace::{Event, EventKind};
use crate::model::Millis;

impl History {
    /// The moment of this run that goes with `moment` of `other`, which is at `now`. Within one
    /// instant, the two are matched by the commands that they have begun.
    pub fn alongside(&self, other: &Self, moment: Moment, now: Millis) -> Moment {
        let begun = other
            .script_events
            .between(moment, now, now + Millis::ONE)
            .len();
        let next = self
            .script_events
            .between(self.end(), now, now + Millis::ONE)
            .get(begun);
        next.map_or_else(|| self.moment_at(now), |next| next.at.previous())
    }

    /// The first moment of each run at which the two tell a different story.
    pub fn first_difference(&self, other: &Self) -> Option<(Moment, Moment)> {
        let mut pairs = outcomes(self).zip(outcomes(other));
        let ((ours, _), (theirs, _)) =
            pairs.find(|((_, ours), (_, theirs))| !is_alike(ours, theirs))?;
        Some((ours, theirs))
    }
}

/// Only what workers were told is compared, because steps and rows differ between any two designs.
fn outcomes(history: &History) -> impl Iterator<Item = (Moment, &Event)> {
    history.events_until(history.end()).filter(|(_, event)| {
        task_result(event).is_some()
            || matches!(
                event.kind,
                EventKind::LeaseAcquired(_)
                    | EventKind::JobCompleted { .. }
                    | EventKind::StaleWriteBlocked(_)
                    | EventKind::AlreadyDone { .. }
                    | EventKind::AttemptFailed { .. }
                    | EventKind::LeaseRenewed(_)
                    | EventKind::LockWait { .. }
                    | EventKind::GuaranteeBroken { .. }
            )
    })
}

/// A task is compared by its steps' results, since it is told nothing else.
fn task_result(event: &Event) -> Option<&str> {
    match &event.kind {
        EventKind::Step(step) if step.op.is_task() => Some(&step.result),
        _ => None,
    }
}

fn is_alike(one: &Event, other: &Event) -> bool {
    discriminant(&one.kind) == discriminant(&other.kind)
        && task_result(one) == task_result(other)
        && one.t == other.t
        && one.kind.worker() == other.kind.worker()
        && one.kind.job() == other.kind.job()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Guarantee;

    #[test]
    fn a_slower_run_is_drawn_lease_for_lease_but_judged_in_its_own_time() {
        let hour = 3_600_000;
        let claim = |epoch| json!({"event": "lease_acquired", "worker": format!("W{epoch}"), "job_id": "1", "epoch": epoch, "expires_ms": epoch * hour});
        let header = json!({"event": "run_started", "lease_ms": hour});

        let mut history = History::default();
        for (t, kind) in [(0, header), (0, claim(1)), (hour - 1, claim(2))] {
            let kind = serde_json::from_value(kind).unwrap();
            history.push_beside(Event { t: Millis(t), kind }, Millis::secs(1));
        }

        assert_eq!(history.event(history.end()).unwrap().t, Millis::secs(1));
        assert_eq!(history.broken(), &[Guarantee::ExclusiveLease].into());
    }
}
