//! Aligns two runs of the same commands, so that the screen can show two designs side by side.
//!
//! Moments cannot be compared across runs, because different designs produce different numbers of events.
//! `alongside` matches the runs by time and by command instead, and `first_difference` finds where their
//! outcomes first differ.

use std::mem::discriminant;

use super::index::History;
use super::track::Moment;
use crate::format::trace::{Event, EventKind};
use crate::model::Millis;

impl History {
    /// The moment of this run that corresponds to `moment` of `other`, when the time is `now`. Several
    /// commands can run at one instant, so this stops before the first that `other` has not yet begun.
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

    /// The first outcome in which the two runs differ, as a moment of this run and a moment of `other`.
    /// Returns `None` if they agree until the shorter one ends.
    pub fn first_difference(&self, other: &Self) -> Option<(Moment, Moment)> {
        let mut pairs = outcomes(self).zip(outcomes(other));
        let ((ours, _), (theirs, _)) =
            pairs.find(|((_, ours), (_, theirs))| !is_alike(ours, theirs))?;
        Some((ours, theirs))
    }
}

/// The events by which two runs are compared: what the workers were told, and what broke. Statements and
/// row changes are left out, because they differ between any two designs.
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

/// The result of a task's step. A task has no claims or completions, so these results are its outcomes.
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
