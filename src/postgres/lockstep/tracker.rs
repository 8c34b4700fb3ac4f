//! Keeps the state that a search has reached, and brings the server to it when the `Driver` needs that.
//!
//! `restore` puts back the tables of the last state at rest and replays the calls since then, which
//! rebuilds the open transactions, lock waits and stops. Each replayed call must get the same answer as
//! before. If one does not, the SQL depends on something that a snapshot lacks, such as the order of
//! rows on disk. The memo is then marked as diverged, and `explore` starts over in a slower and more
//! exact way.

use std::sync::Arc;

use super::call::Call;
use super::connections::Connections;
use super::features::{Isolation, SqlFeatures};
use super::footprint::Footprints;
use super::memo::Memo;
use super::state::DatabaseState;
use crate::postgres::{Lab, Snapshot};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

/// A restore by `DELETE` leaves dead rows, so every so often a slower `TRUNCATE` is used.
const RESTORES_PER_TRUNCATE: u32 = 500;
/// Under `SERIALIZABLE` with several jobs, tables are truncated more often. Predicate locks can cover
/// whole pages, so dead rows that pushed live ones onto another page would change which transactions
/// conflict.
const SERIALIZABLE_RESTORES_PER_TRUNCATE: u32 = 12;

pub struct Tracker {
    pub memo: Arc<Memo>,
    pub footprints: Footprints,
    /// The tables when tracking began.
    pub first: Snapshot,
    /// The state that the run has reached.
    pub state: DatabaseState,
    /// The state that the server is in, if it may differ from `state`.
    pub server: Option<DatabaseState>,
    pub keeps_row_order: bool,
    restores: u32,
    restores_per_truncate: u32,
}

impl Tracker {
    pub async fn start(
        lab: &Lab,
        features: &SqlFeatures,
        memo: Arc<Memo>,
        has_several_jobs: bool,
    ) -> Result<Self> {
        let keeps_row_order = memo.keeps_row_order || has_several_jobs && features.sees_row_order;
        let first = lab
            .snapshotter
            .take(keeps_row_order)
            .await?
            .unwrap_or_default();
        let state = DatabaseState::at_rest(first.clone(), features);

        Ok(Self {
            footprints: match memo.remembers() {
                true => Footprints::of(lab, features),
                false => Footprints::default(),
            },
            memo,
            first,
            state,
            server: None,
            keeps_row_order,
            restores: 0,
            restores_per_truncate: match features.isolation {
                Isolation::Serializable if has_several_jobs && lab.host.is_private() => {
                    SERIALIZABLE_RESTORES_PER_TRUNCATE
                }
                _ => RESTORES_PER_TRUNCATE,
            },
        })
    }

    /// Fails if the call changed a table outside its footprint, which is possible because footprints
    /// are only read from the SQL's text. It also fails if a table lock prevented the snapshot before
    /// or after the call, because outcomes are combined table by table, which needs both.
    pub fn check_footprint(&self, call: &Call, after: Option<&Snapshot>) -> Result<()> {
        let Some(footprint) = self.footprints.of_call(call) else {
            return Ok(());
        };
        match (&self.state.tables.snapshot, after) {
            (Some(before), Some(after))
                if before.with_parts(&footprint.places, after) == *after =>
            {
                Ok(())
            }
            _ => {
                self.memo.note_divergence();
                Err(Error::Environment(
                    "a statement changed a table that it does not name".into(),
                ))
            }
        }
    }

    /// Restores the tables of the last state at rest, and makes the calls since then again. Connections
    /// are opened first, including that of `to_open`, so that the restore undoes whatever their
    /// `connect` writes.
    pub async fn restore(
        &mut self,
        connections: &mut Connections,
        to_open: Option<&Call>,
        features: &SqlFeatures,
    ) -> Result<()> {
        let server = self.server.as_ref().unwrap_or(&self.state);
        connections.reset(&server.sessions.ids()).await?;

        let log = self.state.log();
        let mut held = server.tables.snapshot.as_ref();
        for call in log.iter().map(|logged| &logged.call).chain(to_open) {
            if !connections.is_open_for(call) {
                connections.open_for(call).await?;
                held = held.filter(|_| !features.connect_may_write);
            }
        }

        self.restores += 1;
        let snapshotter = &connections.lab.snapshotter;
        let base = &self.state.base;
        if self.restores.is_multiple_of(self.restores_per_truncate) {
            snapshotter.restore(base, true).await?;
        } else if self.keeps_row_order && held != Some(base) {
            snapshotter.restore_in_order(base).await?;
        } else if held != Some(base) {
            snapshotter.restore(base, false).await?;
        }

        for logged in log {
            connections.lab.set_clock(logged.clock).await?;
            let answer = connections.execute(&logged.call, logged.was_held).await?;

            if Digest::of(&answer) != logged.answer {
                tracing::info!("{:?} now gives {answer:?}", logged.call.session);
                self.memo.note_divergence();
                return Err(Error::Environment(
                    "a statement gave a different answer when it was repeated on the same rows, so the search cannot replay this design".into(),
                ));
            }
        }
        Ok(())
    }
}
