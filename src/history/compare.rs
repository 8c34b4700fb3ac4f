//! Lines two runs of the same commands up with each other.

use super::index::History;
use super::track::Moment;
use crate::model::Millis;
use crate::trace::EventKind;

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
        // Steps and row images differ between any two designs; what workers were told need not.
        fn outcomes(history: &History) -> impl Iterator<Item = (Moment, impl PartialEq)> {
            history
                .events_until(history.end())
                .filter_map(|(at, event)| {
                    let is_outcome = matches!(
                        event.kind,
                        EventKind::LeaseAcquired(_)
                            | EventKind::JobCompleted { .. }
                            | EventKind::StaleWriteBlocked(_)
                            | EventKind::AlreadyDone { .. }
                            | EventKind::AttemptFailed { .. }
                            | EventKind::LeaseRenewed(_)
                            | EventKind::LockWait { .. }
                            | EventKind::GuaranteeBroken { .. }
                    );
                    is_outcome.then(|| {
                        (
                            at,
                            (
                                std::mem::discriminant(&event.kind),
                                event.t,
                                event.kind.worker(),
                                event.kind.job(),
                            ),
                        )
                    })
                })
        }
        outcomes(self)
            .zip(outcomes(other))
            .find(|(ours, theirs)| ours.1 != theirs.1)
            .map(|(ours, theirs)| (ours.0, theirs.0))
    }
}
