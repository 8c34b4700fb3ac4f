//! What the checker remembers of one job: its latest claim, its lease, its tokens and its effects.
//!
//! The `Checker` passes each of the job's events to `JobFacts::apply`. The lease here is the one that
//! the holder was promised, which may differ from the job's row: if a reaper clears a lease early, it
//! still counts as valid, so that the next claim breaks `exclusive_lease`.
//!
//! The search hashes these facts into its state, so a field that no verdict needs makes it visit more
//! states.

use crate::format::trace::{EventKind, JobChange};
use crate::model::{ActorName, Epoch, JobState, Millis, Op, Token};

#[derive(Debug, Clone, Default, Hash)]
pub struct JobFacts {
    /// `None` until the job is known to be in the queue.
    pub state: Option<JobState>,
    /// The latest epoch, and who claimed it.
    pub epoch: Epoch,
    pub holder: ActorName,
    /// The end of the latest epoch's lease, or `None` if it is unknown or was released.
    pub valid_until: Option<Millis>,
    /// The latest epoch has ended: its holder finished or gave up the job, or the operator changed the
    /// row.
    released: bool,
    pub highest_token: Option<i64>,
    /// The stale epoch that was reported last, so that one write is reported once.
    pub reported_stale: Option<Epoch>,
    /// Who committed each effect.
    pub effects: Vec<Option<ActorName>>,
    /// How often the outside service acted for it. Real programs' calls are counted in `Deliveries`
    /// instead.
    pub deliveries: u32,
}

impl JobFacts {
    pub fn apply(&mut self, kind: &EventKind) {
        match kind {
            EventKind::JobEnqueued { .. } => self.state = self.state.or(Some(JobState::Queued)),
            EventKind::LeaseAcquired(lease) => {
                let token = lease.token.as_ref().and_then(Token::number);

                self.epoch = lease.epoch;
                self.holder = lease.worker.clone();
                self.valid_until = lease.expires_ms;
                self.released = false;
                self.highest_token = self.highest_token.max(token);
            }
            EventKind::LeaseRenewed(lease) if lease.epoch == self.epoch && !self.released => {
                self.valid_until = lease.expires_ms.or(self.valid_until)
            }
            EventKind::JobCompleted { epoch, .. }
            | EventKind::AttemptFailed { epoch, .. }
            | EventKind::LeaseReleased { epoch, .. }
                if *epoch == self.epoch =>
            {
                self.release()
            }
            EventKind::JobChanged(change) => self.change(change),
            EventKind::EffectCommitted(effect) => {
                // Nearly every job has one effect, and a trace may have very many jobs.
                self.effects.reserve_exact(1);
                self.effects.push(effect.by.worker.clone());
            }
            EventKind::EffectRemoved(_) => _ = self.effects.pop(),
            EventKind::Delivered {
                accepted: true,
                call: None,
                ..
            } => self.deliveries += 1,
            _ => {}
        }
    }

    /// Whether its latest epoch has not ended, although its lease may have.
    pub fn is_held(&self) -> bool {
        self.epoch > Epoch::default() && !self.released
    }

    /// Whether the job is held under a lease with no known end.
    pub fn has_open_lease(&self) -> bool {
        self.is_held() && self.valid_until.is_none()
    }

    fn change(&mut self, change: &JobChange) {
        self.state = Some(change.state);

        let is_own = change.by.epoch == Some(self.epoch) && change.by.epoch_job_id.is_none();
        let moves_expiry =
            change.state == JobState::Running && change.expires_ms.is_some() && !self.released;

        match change.by.op {
            Some(Op::Sql) => self.release(),
            Some(Op::Complete | Op::Fail) if is_own => self.release(),
            Some(Op::Renew) if moves_expiry => self.valid_until = change.expires_ms,
            Some(Op::Claim | Op::ClaimById) if is_own && moves_expiry => {
                self.valid_until = change.expires_ms
            }
            // A reaper or a stale worker that clears a live lease does not make it invalid.
            _ => {}
        }
    }

    fn release(&mut self) {
        self.valid_until = None;
        self.released = true;
    }
}
