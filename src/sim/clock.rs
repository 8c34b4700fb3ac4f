//! Moving time, and looking at the database as it stands at that time.

use std::time::{Duration, Instant};

use super::Sim;
use crate::error::Result;
use crate::model::Millis;
use crate::postgres::QueueId;
use crate::scenario::Enqueue;
use crate::trace::{Author, EventKind};

/// How many jobs end between two vacuums.
const VACUUM_EVERY: usize = 1000;

/// PostgreSQL's own clock, followed from here so that no statement is spent on reading it.
pub struct RealClock {
    asked: Instant,
    /// The database's time zero lies between `asked` and this much later.
    doubt: Duration,
}

impl RealClock {
    pub fn read_since(asked: Instant) -> Self {
        Self {
            asked,
            doubt: asked.elapsed(),
        }
    }
}

impl Sim {
    pub(super) async fn move_clock(&mut self, to: Millis) {
        if let Some(clock) = self.real_clock.as_ref().filter(|_| to > self.world.now) {
            tokio::time::sleep_until((clock.asked + clock.doubt + to.to_duration()).into()).await;
        }
        let (from, to) = (
            self.world.now,
            self.real_clock
                .as_ref()
                .map_or(to, |clock| to.max(clock.asked.elapsed().into())),
        );
        if to <= from {
            return;
        }
        let ends = self
            .world
            .jobs
            .running()
            .filter_map(|job| Some((job.row.as_ref()?.expires?, job.id.clone(), job.epoch)));
        let mut ends: Vec<_> = ends
            .filter(|(expires, ..)| from < *expires && *expires <= to)
            .collect();
        ends.sort_by_key(|(expires, ..)| *expires);
        for (expires, job_id, epoch) in ends {
            self.world
                .emit_at(expires, EventKind::LeaseExpired { job_id, epoch });
        }
        self.world.now = to;
    }

    /// Tells the database the time. A `jobs` query may answer differently with time alone, so the
    /// observer looks too: otherwise the next commit would be blamed for the change.
    pub(super) async fn sync_clock(&mut self) -> Result<()> {
        self.move_clock(self.world.now).await;
        self.lab.set_clock(self.world.now).await?;
        if self.world.observed_at != Some(self.world.now) {
            let changes = self.observe(Some(&[]), None).await?;
            self.world.report(changes, |_| Author::default());
        }
        let ended = self.world.jobs.all().len() - self.world.jobs.open_count();
        if ended >= self.world.vacuumed_at + VACUUM_EVERY {
            self.world.vacuumed_at = ended;
            self.lab.snapshotter.vacuum(false).await?;
        }
        Ok(())
    }

    /// Looks at every job, however many there are.
    pub(super) async fn audit(&mut self) -> Result<()> {
        self.sync_clock().await?;
        let changes = self.observe(None, None).await?;
        self.world.report(changes, |_| Author::default());
        Ok(())
    }

    /// What has changed among the watched jobs and those in `also`; without `also`, among all jobs.
    pub(super) async fn observe(
        &mut self,
        also: Option<&[QueueId]>,
        order: Option<&Enqueue>,
    ) -> Result<Vec<EventKind>> {
        let scope = also.and_then(|also| {
            let mut scope = self.world.jobs.watch_list()?;
            scope.extend(
                also.iter()
                    .chain(
                        self.world
                            .actors
                            .iter()
                            .flat_map(|actor| &actor.held)
                            .map(|held| &held.id),
                    )
                    .cloned(),
            );
            Some(scope)
        });
        let only = scope.as_ref().map(|scope| scope.iter().collect::<Vec<_>>());
        self.world.observed_at = Some(self.world.now);
        let seen = self.lab.observer.look(only.as_deref()).await?;
        self.world
            .sight
            .note_look(seen.jobs.is_some(), seen.effects.is_some());
        Ok(self
            .world
            .jobs
            .absorb(seen, scope.as_ref(), self.world.origin, order))
    }
}
