//! What PostgreSQL held for one job, over time. Lives are short, so each is folded when it is drawn.

use super::History;
use super::lane::Mark;
use super::track::{Moment, Track};
use crate::model::{JobId, JobState, Millis};
use crate::trace::{Effect, JobChange, Kind, Lease};

#[derive(Debug, Clone, Copy)]
pub struct JobPhase<'a> {
    pub state: JobState,
    /// The latest claim.
    pub lease: Option<&'a Lease>,
    pub expires: Option<Millis>,
}

#[derive(Debug, Default)]
pub struct JobLife<'a> {
    pub phases: Track<JobPhase<'a>>,
    pub marks: [Track<Mark>; Mark::LOUDNESSES],
    /// The row as it was last seen.
    pub row: Option<&'a JobChange>,
    pub effects: Vec<&'a Effect>,
}

impl History {
    pub fn job_life(&self, job: &JobId, moment: Moment) -> JobLife<'_> {
        let mut life = JobLife::default();
        let mut phase = JobPhase { state: JobState::Queued, lease: None, expires: None };
        let moments = self.jobs.get(job).map_or(&[][..], |job| &job.moments);
        for &at in moments.iter().take_while(|at| **at <= moment) {
            let Some(event) = self.event(at) else { continue };
            let is_harm = self.violations.latest(at).is_some_and(|entry| entry.at == at);
            let mark = match &event.kind {
                _ if is_harm => Some(Mark::Harm),
                Kind::EffectCommitted(_) => Some(Mark::Commit),
                Kind::JobChanged(change) if change.state == JobState::Failed => Some(Mark::Failure),
                kind @ (Kind::StaleWriteBlocked(_) | Kind::LeaseRenewed(_) | Kind::AttemptFailed { .. }) => {
                    Mark::of(kind)
                }
                _ => None,
            };
            if let Some(mark) = mark {
                life.marks[mark.loudness()].push(at, event.t, mark);
            }
            match &event.kind {
                Kind::JobEnqueued { .. } => {}
                Kind::LeaseAcquired(lease) => {
                    phase = JobPhase { state: JobState::Running, lease: Some(lease), expires: lease.expires_ms }
                }
                Kind::JobChanged(change) => {
                    (phase.state, phase.expires) = (change.state, change.expires_ms);
                    life.row = Some(change);
                }
                // Free-running workers are audited only at the end; until then their word is all there is.
                Kind::JobCompleted { .. } if self.header.free_running => phase.state = JobState::Succeeded,
                kind => {
                    match kind {
                        Kind::EffectCommitted(effect) => life.effects.push(effect),
                        Kind::EffectRemoved(_) => _ = life.effects.pop(),
                        _ => {}
                    }
                    continue;
                }
            }
            life.phases.push(at, event.t, phase);
        }
        life
    }
}
