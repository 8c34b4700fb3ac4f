//! Finds what one healthy job leaves behind outside the queue: rows, moved numbers, new statuses and calls.
//!
//! Each becomes a query of the `effects` section, which returns a row for each time that it has happened.
//! Tables that the queue keeps for itself, and logs, are left out. The user is told which, and why.

use super::evidence::{agreed, is_named_like, unclear};
use super::history::{WatchedRun, added};
use super::job_view::JobView;
use super::key::literal;
use super::lives::Lives;
use super::table_effects::{Change, Changed, Part, sum};
use crate::engine::proxied::{EntryKind, Operation};
use crate::model::{JobState, Route};
use crate::postgres::TableId;
use crate::util::error::Result;

/// Words that suggest a log table. A name alone never makes a table a log. It steers the failing run to
/// fail at some other statement, so that a log is still written and can be recognised by that.
const LOG_WORDS: &[&str] = &[
    "log",
    "audit",
    "attempt",
    "tries",
    "event",
    "histor",
    "run",
    "execution",
    "trace",
    "metric",
    "statistic",
];

pub struct Effects {
    pub parts: Vec<Part>,
    /// The routes that a job calls, and how often.
    pub calls: Vec<(Route, usize)>,
    /// The tables that jobs write and that are not judged, each with the reason.
    pub ignored: Vec<(TableId, &'static str)>,
}

impl Effects {
    pub fn find(view: &JobView, idle: &WatchedRun, healthy: &[WatchedRun]) -> Result<Self> {
        let mut effects = Self {
            parts: Vec::new(),
            calls: Vec::new(),
            ignored: Vec::new(),
        };
        let changes: Vec<_> = healthy
            .iter()
            .flat_map(|run| run.net_changes(&view.tables))
            .collect();

        for id in view
            .tables
            .ids()
            .filter(|id| !view.has_table(*id) && changes.iter().any(|change| change.table == *id))
        {
            let changed = Changed {
                view,
                healthy,
                id,
                table: &view.tables[id],
            };
            if idle.workers_write(id) && view.subject != Some(id) {
                effects
                    .ignored
                    .push((id, "an idle worker writes there too"));
            } else if changed.is_archive() {
                effects.ignored.push((id, "finished jobs are moved there"));
            } else {
                let parts = changed.parts()?;
                effects.ignored.extend(
                    parts
                        .is_empty()
                        .then_some((id, "jobs leave nothing there that can be counted")),
                );
                effects.parts.extend(parts);
            }
        }

        for entry in &healthy[0].entries {
            if let EntryKind::Call(route) = entry.kind
                && let Some(times) = agreed(healthy, |run| Some(run.calls_to(route)))
                && times > 0
                && idle.calls_to(route) == 0
                && !effects.calls.contains(&(route, times))
            {
                effects.calls.push((route, times));
            }
        }
        let error = healthy[0]
            .entries
            .iter()
            .find_map(|entry| entry.statement()?.error.as_deref());
        effects.check_not_empty(view, error)?;
        Ok(effects)
    }

    /// Fails if a job has no effect that could be judged. `error` is an SQL error that a healthy job met,
    /// which is then the likely reason.
    fn check_not_empty(&self, view: &JobView, error: Option<&str>) -> Result<()> {
        if !self.parts.is_empty() || !self.calls.is_empty() {
            return Ok(());
        }
        let ignored = self
            .ignored
            .iter()
            .map(|(table, why)| format!(" {} does not count: {why}.", view.tables[*table].sql));
        Err(unclear(match error {
            Some(error) => format!(
                "a healthy job left nothing behind, and one of its statements raised {error}"
            ),
            None => format!(
                "a healthy job changes no table outside the queue and makes no call to LEASELAB_OUTSIDE_URL, \
                 so nothing would show whether it ran twice or never.{}",
                ignored.collect::<String>()
            ),
        }))
    }

    /// Drops the calls that a worker makes once for a whole batch. `single_delivery` still judges those.
    pub fn keep_calls_of_each_job(&mut self, two_jobs: &WatchedRun) {
        let has_other_effect = !self.parts.is_empty();
        self.calls
            .retain(|(route, times)| two_jobs.calls_to(*route) >= times * 2 || !has_other_effect);
    }

    /// The job's work: its first statement or call that produces an effect. One that comes before the claim
    /// has committed, or that writes only to a likely log, is chosen only if there is no other.
    pub fn first_operation(&self, view: &JobView, run: &WatchedRun) -> Result<Operation> {
        let claim = view.versions(run).get(1).map_or(0, |version| version.entry);
        let writes = |oids: &[_]| {
            Vec::from_iter(
                self.parts
                    .iter()
                    .map(|part| &view.tables[part.table])
                    .filter(|table| oids.contains(&table.oid)),
            )
        };
        let ranked = run.by_workers().filter_map(|(index, entry)| {
            let is_log = match &entry.kind {
                EntryKind::Call(route) if self.calls.iter().any(|(own, _)| own == route) => false,
                EntryKind::Statement(statement) if !writes(&statement.writes).is_empty() => {
                    writes(&statement.writes)
                        .iter()
                        .all(|table| is_named_like(&table.name, LOG_WORDS))
                }
                _ => return None,
            };
            let place = if is_log { usize::MAX - index } else { index };
            Some(((index < claim, is_log, place), entry.operation()?))
        });

        let first = ranked.min_by_key(|(rank, _)| *rank);
        first
            .map(|(_, operation)| operation)
            .ok_or_else(|| unclear("it cannot see which statement does a job's work."))
    }

    /// Drops the effects that a failed attempt has too. A correct worker repeats those on each attempt, so
    /// they must not be judged as happening exactly once.
    pub fn leave_out_logs(
        &mut self,
        view: &JobView,
        lives: &Lives,
        failing: &WatchedRun,
    ) -> Result<()> {
        // A worker may swallow the error and finish the job. What it wrote then is no log.
        let has_failed =
            lives.attempts != Some(1) || lives.certain(JobState::Failed).next().is_some();
        let changes = failing.net_changes(&view.tables);
        let is_log = |part: &mut Part| {
            let grows = match &part.change {
                Change::AddsRows => added(&changes, part.table).next().is_some(),
                Change::MovesNumber(column) => {
                    sum(column, &failing.end()[part.table])
                        != sum(column, &failing.after_submission()[part.table])
                }
                Change::SetsStatus => false,
            };
            grows && (has_failed || is_named_like(&view.tables[part.table].name, LOG_WORDS))
        };

        let logs: Vec<_> = self.parts.extract_if(.., is_log).collect();
        let wholly_logs = logs
            .iter()
            .filter(|log| self.parts.iter().all(|part| part.table != log.table));
        self.ignored.extend(
            wholly_logs.map(|log| (log.table, "a failed attempt writes there too, as to a log")),
        );
        self.ignored.dedup();
        self.check_not_empty(view, None)
    }

    /// A query for each call that a job must make. A repeat is left to `single_delivery`.
    pub fn call_queries(&self) -> impl Iterator<Item = String> {
        self.calls.iter().map(|(route, _)| {
            let path = match route.path().contains('*') {
                true => format!("LIKE {}", literal(&route.path().replace('*', "%"))),
                false => format!("IN ({}, {})", literal(route.path()), literal(&format!("{}/", route.path()))),
            };
            format!("SELECT DISTINCT job FROM outside_calls WHERE acted AND method = {} AND path {path}", literal(route.method()))
        })
    }
}
