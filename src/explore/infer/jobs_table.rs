//! Finds the jobs table: the one to which a submission adds a row that a worker then changes or deletes.
//!
//! An order that is submitted with its job fits that description too. So the candidates are ranked by
//! what sets a queue apart: an idle worker polls it, a worker changes it first, and it refers to the order.

use std::cmp::Reverse;

use super::evidence::unclear;
use super::history::{WatchedRun, added};
use super::job_view::JobView;
use super::key::Key;
use crate::engine::proxied::{Operation, RecordedStatement};
use crate::format::design::lex;
use crate::postgres::{Table, TableId, Tables};
use crate::util::error::Result;

struct Candidate {
    table: TableId,
    /// The indexes of the commits that changed its submitted row, in the first healthy run.
    commits: Vec<usize>,
    is_deleted: bool,
}

pub fn find(tables: &Tables, idle: &WatchedRun, healthy: &[WatchedRun]) -> Result<TableId> {
    let in_every_run = |table: &TableId| {
        healthy
            .iter()
            .all(|run| candidate(tables, run, *table).is_some())
    };
    let candidates: Vec<_> = tables
        .ids()
        .filter(in_every_run)
        .filter_map(|table| candidate(tables, &healthy[0], table))
        .collect();

    let polls: Vec<_> = idle
        .entries
        .iter()
        .filter_map(|entry| entry.statement())
        .collect();
    let is_polled = |table: TableId| polls.iter().any(|poll| uses(poll, &tables[table]));
    let refers_to = |from: &Candidate, to: &Candidate| {
        from.table != to.table && Key::reference(tables, healthy, from.table, to.table).is_some()
    };
    let rank = |own: &Candidate| {
        let refers_to_another = candidates.iter().any(|other| refers_to(own, other));
        (
            is_polled(own.table),
            Reverse(own.commits[0]),
            own.is_deleted,
            refers_to_another,
        )
    };

    let Some(best) = candidates.iter().max_by_key(|candidate| rank(candidate)) else {
        return Err(unclear(
            "no table gets a row from each submission that a worker then changes or deletes.",
        ));
    };

    // Some queues keep a job's row in one table, and move a second row through a table for each state.
    let moves_on = best.is_deleted
        && best.commits.len() == 1
        && adds_passing_row(tables, &healthy[0], best.commits[0]);
    if moves_on {
        return match candidates.iter().find(|other| refers_to(best, other)) {
            Some(lasting) => Ok(lasting.table),
            None => Err(unclear(format!(
                "a worker moves a job out of {} into another table, and no row stays with the job.",
                tables[best.table].sql
            ))),
        };
    }

    let is_own_queue = |other: &Candidate| {
        let polled_alone = polls
            .iter()
            .any(|poll| uses(poll, &tables[other.table]) && !uses(poll, &tables[best.table]));
        polled_alone
            && other
                .commits
                .iter()
                .all(|commit| !best.commits.contains(commit))
            && !refers_to(best, other)
    };
    let rival = candidates.iter().find(|other| {
        other.table != best.table && (rank(other) == rank(best) || is_own_queue(other))
    });
    if let Some(rival) = rival {
        return Err(unclear(format!(
            "the jobs may be the rows of {}, or those of {}. A submission adds a row to each, and a worker then changes both.",
            tables[best.table].sql, tables[rival.table].sql
        )));
    }

    match healthy
        .iter()
        .map(|run| run.submitted(best.table).len())
        .max()
    {
        Some(rows @ 2..) => Err(unclear(format!(
            "one submission adds {rows} rows to {}. They may be {rows} jobs, or the parts of one. Have --submit add a single job.",
            tables[best.table].sql
        ))),
        _ => Ok(best.table),
    }
}

/// Fails if the job ends before its `work` is done, having only passed that work on to a second queue. The
/// lease of the second queue would not be measured, and so would not be tested.
pub fn check_does_work(
    view: &JobView,
    idle: &WatchedRun,
    run: &WatchedRun,
    work: &Operation,
) -> Result<()> {
    let tables = &*view.tables;
    let (end, work) = (
        view.versions(run).last().map_or(0, |last| last.entry),
        run.places_of(work)[0],
    );
    let polls = || idle.entries.iter().filter_map(|entry| entry.statement());
    let is_second_queue = |table: &TableId| {
        run.entries[1..work]
            .iter()
            .any(|entry| added(entry.changes(), *table).next().is_some())
            && (*table == view.table || !idle.workers_write(*table))
            && polls().any(|poll| uses(poll, &tables[*table]))
    };

    match tables.ids().find(is_second_queue).filter(|_| end < work) {
        Some(second) => Err(unclear(format!(
            "the job may be the submitted row of {}, or the row that a worker then adds to {}, under which the work is done.",
            tables[view.table].sql, tables[second].sql
        ))),
        None => Ok(()),
    }
}

fn candidate(tables: &Tables, run: &WatchedRun, table: TableId) -> Option<Candidate> {
    let identity = |row| tables[table].identity(row);
    let submitted: Vec<_> = run.submitted(table).into_iter().map(identity).collect();
    let mut candidate = Candidate {
        table,
        commits: Vec::new(),
        is_deleted: false,
    };

    for (index, entry) in run.by_workers() {
        for change in entry
            .changes()
            .iter()
            .filter(|change| change.table == table)
        {
            if change
                .old
                .as_ref()
                .is_some_and(|old| submitted.contains(&identity(old)))
            {
                candidate.commits.push(index);
                candidate.is_deleted = change.new.is_none();
            }
        }
    }
    (!candidate.commits.is_empty()).then_some(candidate)
}

/// Whether a commit adds a row that is gone again by the end of the run.
fn adds_passing_row(tables: &Tables, run: &WatchedRun, commit: usize) -> bool {
    tables.ids().any(|table| {
        let identity = |row| tables[table].identity(row);
        added(run.entries[commit].changes(), table).any(|row| {
            run.end()[table]
                .iter()
                .all(|kept| identity(kept) != identity(row))
        })
    })
}

pub fn uses(statement: &RecordedStatement, table: &Table) -> bool {
    statement.writes.contains(&table.oid) || names(&statement.sql, &table.name)
}

pub fn names(sql: &str, name: &str) -> bool {
    lex::code(sql)
        .iter()
        .any(|token| token.identifier().as_deref() == Some(name))
}
