//! Keeps the log of a run: a `Sent` for each statement or outside call, in the order in which they ran.
//!
//! Only a search asks for a log. `add_statement` makes an entry just before the statement is sent, and
//! `note_reply` fills in its answer and footprint. If the statement had to wait, or another entry was added
//! meanwhile, it gets a second entry at the place where it finished.

use super::actor::Actor;
use super::footprint::{Access, Footprint, Resource};
use super::sent::{Answer, Sent, StateBefore, Transaction};
use super::state::{Place, RealState};
use super::{authors, measure};
use crate::format::scenario::Point;
use crate::model::Route;
use crate::postgres::program::Statement;
use crate::postgres::program::{LinkId, Reply};
use crate::util::digest::Digest;

/// A digest of the state, epoch and effects of each job, for comparing two runs. It leaves out times and
/// owners, which vary with timers, and which job is which, which varies with random ids.
pub fn jobs_digest(state: &RealState) -> Digest {
    let jobs = state.queue.jobs.all();
    let mut states: Vec<_> = jobs
        .map(|job| Digest::of((job.state(), job.epoch, job.effects())))
        .collect();
    states.sort();
    Digest::of(states)
}

fn situation(state: &RealState, actor: &Actor) -> StateBefore {
    let jobs = &state.queue.jobs;
    let workers = state.actors.iter();

    StateBefore {
        jobs: jobs_digest(state),
        job_count: jobs.all().len() as u32,
        last_deadline: state.records.last_deadline,
        has_expired_lease: jobs.running().any(|job| authors::has_expired(state, job)),
        workers: workers.filter(|actor| actor.is_unstopped_worker()).count(),
        jobs_held: actor.open_leases().count(),
        lease_end: actor.open_leases().map(|lease| lease.held.end()).min(),
    }
}

fn entry(state: &RealState, actor: &Actor, point: &Point, link: Option<LinkId>) -> Sent {
    let has_timer = actor
        .program()
        .is_some_and(|program| !program.processes.timers().is_empty());

    Sent {
        runs: actor.runs,
        connection: link,
        is_in_transaction: link.is_some_and(|link| actor.proxy.links[&link].is_in_transaction()),
        can_be_overtaken: has_timer || actor.proxy.links.len() > 1,
        before: situation(state, actor),
        ..Sent::new(actor.name.clone(), point.clone(), state.now())
    }
}

/// Adds a statement that is about to be sent. Returns its place in the log, if one is kept.
pub fn add_statement(state: &mut RealState, place: Place, point: &Point) -> Option<usize> {
    state.records.log.as_ref()?;
    let link = state.actors[place.actor].proxy.links.get(&place.link)?;
    let Statement { sql, shape, .. } = link.next_batch()?.statement.as_ref()?;
    let sent = Sent {
        shape: Digest::of(shape),
        text: sql.as_str().into(),
        is_routine: state.healthy.points.routine.contains(shape),
        ..entry(state, &state.actors[place.actor], point, Some(place.link))
    };

    let log = state.records.log.as_mut()?;
    log.push(sent);
    Some(log.len() - 1)
}

pub fn add_call(state: &mut RealState, actor: usize) {
    let Some(index) = state.records.log.as_ref().map(Vec::len) else {
        return;
    };
    let mut footprint = Footprint::from_iter([(Resource::OutsideService, Access::Write)]);
    if state.lab.observer.reads_outside_calls() {
        footprint.add(Resource::Verdict, Access::Write);
    }
    let call = state.actors[actor].proxy.outside.next_call();
    let mut route = call
        .map(|call| Route::of_request(&call.request.method, call.request.path()).to_string())
        .unwrap_or_default();
    state.lab.host.credentials().hide(&mut route);
    let sent = Sent {
        shape: Digest::of(&route),
        text: route.into(),
        footprint,
        // The lab does not compare calls, so each counts as different from the last.
        answer: Answer {
            details: Digest::of(index),
            ..Answer::default()
        },
        ..entry(state, &state.actors[actor], &Point::Send, None)
    };
    state
        .records
        .log
        .iter_mut()
        .for_each(|log| log.push(sent.clone()));
}

/// Adds what came of a batch to its statement, and to the earlier ones of its transaction.
/// A batch with no statement of its own, such as a lone `Sync`, counts as part of the last that had one.
pub fn note_reply(state: &mut RealState, place: Place, reply: &Reply, outcome: Transaction) {
    if state.records.log.is_none() {
        return;
    }
    let (now, before) = (state.now(), situation(state, &state.actors[place.actor]));
    let actor = &mut state.actors[place.actor];
    let has_ended = actor
        .program()
        .is_some_and(|program| program.processes.exit_status().is_some());
    let session = actor.sessions.entry(place.link).or_default();
    let waited_after = session.waited_after.take();
    let (Some(log), Some(&last)) = (&mut state.records.log, session.logged.last()) else {
        return;
    };
    if reply.statement.is_none() && !reply.ends_transaction {
        return;
    }

    let watcher = &state.lab.watcher;
    let footprint = session
        .holdings
        .measure(reply, outcome.has_written, watcher);
    let sent = &mut log[last];
    sent.ends_transaction = reply.ends_transaction;
    match &reply.statement {
        None => sent.footprint.merge(&footprint),
        Some(statement) => {
            sent.footprint = footprint;
            sent.reads_before_write = measure::reads_before_write(reply, watcher);
            // No script can stop a statement at a point that it reaches only after a wait. Nor one
            // that is being cancelled, or whose program has ended, since it is cut off as soon as it stops.
            let stoppable = match reply.was_cancelled_early || has_ended {
                true => 0,
                false => waited_after.unwrap_or(usize::MAX),
            };
            sent.stops = reply.stops.iter().copied().take(stoppable).collect();
            sent.answer = Answer {
                rows: reply.rows,
                has_failed: reply.error.is_some(),
                details: Digest::of((&statement.sql, &statement.values, &reply.exchange.first_row)),
            };
        }
    }
    for index in &session.logged {
        log[*index].transaction = outcome;
    }

    if waited_after.is_some() || last + 1 < log.len() {
        log.push(Sent {
            is_continuation: true,
            time: now,
            before,
            ..log[last].clone()
        });
    }
    if reply.ends_transaction {
        session.logged.clear();
    }
}

/// Call when an actor's program has exited. Marks its last entry, unless it has slept since.
pub fn note_exit(state: &mut RealState, actor: usize) {
    let (name, now) = (&state.actors[actor].name, state.journal.now);
    let mut log = state.records.log.iter_mut().flatten();
    if let Some(last) = log.rfind(|sent| sent.actor == *name) {
        last.is_followed_by_exit = !last.has_slept_by(now);
    }
}

/// A notification has reached a program. What that program does next may depend on exactly when it
/// came, so the commit that sent it conflicts with everything.
pub fn note_notification(state: &mut RealState) {
    let log = state.records.log.iter_mut().flatten();
    if let Some(commit) = log.rev().find(|sent| sent.commits_write()) {
        commit.footprint = Footprint::UNKNOWN;
    }
}
