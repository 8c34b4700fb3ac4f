//! How long a waiting job takes to fall due. The `jobs` query need not show that, so it is tried out.

use crate::engine::sim::{Checkpoint, Playable, Sim};
use crate::format::scenario::Command;
use crate::format::trace::EventKind;
use crate::model::{ActorName, JobId, Millis, Op};
use crate::util::error::Result;

/// From a tenth of a second to about a month.
const DOUBLINGS: u32 = 25;

/// Spans that grow from one tick of the clock to about a month.
pub fn ladder() -> impl DoubleEndedIterator<Item = Millis> {
    let doublings = (0..DOUBLINGS).map(|power| Millis(100 << power));
    [Millis::ONE].into_iter().chain(doublings)
}

/// What must happen before a waiting job can be claimed; nothing if one can be now, or none ever.
/// `sim` stands `here`, and is left elsewhere.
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

    // A hidden delay is not followed past a lease: that would be an expiry, and those are counted.
    let spans: Vec<Millis> = match shown {
        Some(due) => vec![due - now, due - now + Millis::ONE],
        None => ladder()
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
                let stranger = ActorName::nth(workers.len());
                vec![Command::spawn(&stranger), Command::Advance(stranger, None)]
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

    /// The longest span is tried first: if that fails, so do all.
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
