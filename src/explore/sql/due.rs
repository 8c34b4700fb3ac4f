//! Finds how long a queued job takes to become claimable, as after a retry with a delay.
//!
//! The `jobs` query need not show a due time, so the delay is measured: move the clock, try a claim, and
//! rewind. `runner.rs` offers the shortest wait that works as a choice that costs nothing. Without it, a
//! schedule would have to spend one of its few clock moves just to let the queue carry on.

use crate::engine::script::Playable;
use crate::engine::sim::{Checkpoint, Sim};
use crate::format::scenario::Command;
use crate::format::trace::EventKind;
use crate::model::{ActorName, JobId, Millis, Op};
use crate::util::error::Result;

/// This many doublings lead from a tenth of a second to about a month.
const DOUBLINGS: u32 = 25;

/// The delays to try, growing from one millisecond to about a month.
pub fn probe_delays() -> impl DoubleEndedIterator<Item = Millis> {
    let doublings = (0..DOUBLINGS).map(|power| Millis(100 << power));
    [Millis::ONE].into_iter().chain(doublings)
}

/// The commands after which a queued job can be claimed. Returns `None` if one can be claimed now, if no
/// delay helps, or if a transaction is open. `sim` must be at `here`, and the caller must rewind it
/// afterwards.
pub async fn until_due(
    sim: &mut Sim,
    here: &Checkpoint,
    workers: &[ActorName],
) -> Result<Option<Vec<Command>>> {
    let queued = sim.queued_jobs();
    if queued.is_empty() || workers.is_empty() || sim.has_open_transaction() {
        return Ok(None);
    }

    let now = sim.now();
    let shown = queued
        .iter()
        .filter_map(|(_, due)| *due)
        .filter(|due| *due > now)
        .min();
    let end_of_leases = sim.end_of_all_leases().filter(|end| *end >= now);
    let reaper_is_idle = sim
        .status(&ActorName::REAPER)
        .is_some_and(|status| status.is_idle);
    let mut trial = Trial::new(
        sim,
        here,
        workers,
        queued.into_iter().map(|(job, _)| job).collect(),
    );

    if trial.claims_after(&[]).await? {
        return Ok(None);
    }

    // A delay that the `jobs` query does not show is not followed past the end of a lease, because
    // that would be an expiry that the bound has not counted.
    let spans: Vec<Millis> = match shown {
        Some(due) => vec![due - now, due - now + Millis::ONE],
        None => probe_delays()
            .filter(|span| end_of_leases.is_none_or(|end| now + *span < end))
            .collect(),
    };

    let wait = |span| vec![Command::Jump(span)];
    if let Some(commands) = trial.shortest(&spans, wait).await? {
        return Ok(Some(commands));
    }

    // In some queues it is the reaper that makes a job available.
    if !reaper_is_idle
        || !trial.sim.scenario().design.has(Op::Reap)
        || trial.sim.end_of_all_leases().is_some()
    {
        return Ok(None);
    }
    let wait_and_reap = |span| {
        vec![
            Command::Jump(span),
            Command::Advance(ActorName::REAPER, None),
        ]
    };
    trial.shortest(&spans, wait_and_reap).await
}

struct Trial<'a> {
    sim: &'a mut Sim,
    here: &'a Checkpoint,
    claim: Vec<Command>,
    queued: Vec<JobId>,
}

impl<'a> Trial<'a> {
    fn new(
        sim: &'a mut Sim,
        here: &'a Checkpoint,
        workers: &[ActorName],
        queued: Vec<JobId>,
    ) -> Self {
        let is_idle = |name: &&ActorName| sim.status(name).is_some_and(|status| status.is_idle);

        let claim = match workers.iter().find(is_idle) {
            Some(worker) => vec![Command::Advance(worker.clone(), None)],
            None => {
                let extra_worker = ActorName::nth(workers.len());
                vec![
                    Command::spawn(&extra_worker),
                    Command::Advance(extra_worker, None),
                ]
            }
        };
        Self {
            sim,
            here,
            claim,
            queued,
        }
    }

    async fn claims_after(&mut self, commands: &[Command]) -> Result<bool> {
        self.sim.run_quietly(commands).await?;
        self.sim.take_events();
        self.sim.run_quietly(&self.claim).await?;

        let events = self.sim.take_events();
        self.sim.rewind(self.here);
        Ok(events.iter().any(|event| matches!(&event.kind, EventKind::LeaseAcquired(lease) if self.queued.contains(&lease.job_id))))
    }

    /// The commands for the shortest of `spans` after which a claim succeeds. The longest is tried
    /// first, because if it fails then the shorter ones fail too.
    async fn shortest(
        &mut self,
        spans: &[Millis],
        commands: impl Fn(Millis) -> Vec<Command>,
    ) -> Result<Option<Vec<Command>>> {
        let Some(longest) = spans.last() else {
            return Ok(None);
        };
        if !self.claims_after(&commands(*longest)).await? {
            return Ok(None);
        }

        for span in spans {
            if self.claims_after(&commands(*span)).await? {
                return Ok(Some(commands(*span)));
            }
        }
        Ok(None)
    }
}
