//! Decides how a stretch of a worker's or a job's row looks, and which words are written on it.
//!
//! The screen and the exports all use these rules, so they agree; each only chooses its own characters or
//! colours for a `LaneStyle`. The style depends on the time as well as on the phase, because a lease can
//! run out in the middle of a phase.

use super::job::JobPhase;
use super::lane::Phase;
use crate::format::trace::{Condition, Lease};
use crate::model::{JobState, Millis};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaneStyle {
    /// Nothing is drawn: the actor is dead or has left, or the job has ended.
    Absent,
    Idle,
    /// Under a valid lease.
    Working,
    /// Still working, after the lease ran out.
    Overrun,
    Paused,
    PausedOverrun,
    Delayed,
    CutOff,
    /// Waiting for a lock.
    Waiting,
    Hung,
    /// The part of a lease that is still to come.
    Promised,
}

/// The index, below `hues`, of the colour for one claim of a job. Successive claims of a job get
/// different colours, so that a takeover is easy to see.
pub fn hue(lease: &Lease, hues: usize) -> usize {
    let job = lease.job_id.bytes().fold(0_usize, |sum, byte| {
        sum.wrapping_mul(11).wrapping_add(byte.into())
    });
    job.wrapping_mul(2).wrapping_add(lease.epoch.0 as usize) % hues
}

impl Phase {
    pub fn expires(&self) -> Option<Millis> {
        self.lease.as_ref()?.expires_ms
    }

    pub fn lane_style(&self, t: Millis) -> LaneStyle {
        let is_over = self.expires().is_some_and(|expires| expires <= t);
        match self.condition {
            Condition::Dead | Condition::Left => LaneStyle::Absent,
            Condition::Paused if is_over => LaneStyle::PausedOverrun,
            Condition::Paused => LaneStyle::Paused,
            Condition::Partitioned => LaneStyle::CutOff,
            Condition::Waiting => LaneStyle::Waiting,
            Condition::Delayed => LaneStyle::Delayed,
            _ if self.lease.is_none() => LaneStyle::Idle,
            Condition::Hung => LaneStyle::Hung,
            _ if is_over => LaneStyle::Overrun,
            _ => LaneStyle::Working,
        }
    }

    /// The words to write on a stretch that looks like this, longest first.
    pub fn labels(&self, lane_style: LaneStyle) -> Vec<String> {
        let words: &[&str] = match lane_style {
            LaneStyle::Working => {
                return self
                    .lease
                    .iter()
                    .filter(|lease| !lease.job_id.is_empty())
                    .map(|lease| format!("job {}", lease.job_id))
                    .collect();
            }
            LaneStyle::Waiting => {
                let holder = self
                    .detail
                    .as_ref()
                    .and_then(|detail| detail.blocked_by.as_ref());
                return holder
                    .map(|holder| format!("waits for {holder}"))
                    .into_iter()
                    .chain(["waits".into()])
                    .collect();
            }
            LaneStyle::Overrun => &["lease gone"],
            LaneStyle::Paused => &["paused"],
            LaneStyle::PausedOverrun => &["paused, lease gone", "lease gone"],
            LaneStyle::Delayed => &["delayed"],
            LaneStyle::CutOff => &["cut off"],
            LaneStyle::Hung => &["hung"],
            LaneStyle::Absent | LaneStyle::Idle | LaneStyle::Promised => &[],
        };
        words.iter().map(|word| (*word).into()).collect()
    }
}

impl JobPhase<'_> {
    pub fn lane_style(&self, t: Millis) -> LaneStyle {
        match self.state {
            JobState::Queued => LaneStyle::Idle,
            JobState::Running if self.expires.is_some_and(|expires| expires <= t) => {
                LaneStyle::Overrun
            }
            JobState::Running => LaneStyle::Working,
            JobState::Succeeded | JobState::Failed => LaneStyle::Absent,
        }
    }

    pub fn labels(&self, lane_style: LaneStyle) -> Vec<String> {
        match (lane_style, self.lease) {
            (
                LaneStyle::Working,
                Some(Lease {
                    worker,
                    token: Some(token),
                    ..
                }),
            ) => {
                vec![
                    format!("{worker} · token {token}"),
                    format!("{worker}·{token}"),
                    worker.to_string(),
                ]
            }
            (LaneStyle::Working, Some(Lease { worker, .. })) => vec![worker.to_string()],
            (LaneStyle::Overrun, _) => vec!["expired".into()],
            _ => Vec::new(),
        }
    }
}
