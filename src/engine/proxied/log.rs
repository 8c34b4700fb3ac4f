//! A record of each statement of a run, from which a search learns where it could deviate.

use super::actor::Actor;
use super::authors;
use super::sent::{Sent, Transaction};
use super::world::{Place, World};
use crate::format::scenario::Point;
use crate::postgres::program::{LinkId, Reply, Statement};
use crate::util::digest::Digest;

/// The state, epoch and effects of each job. Times and owners are left out, as they vary with timers.
/// So is which job is which, as that varies with random ids.
pub fn jobs_digest(world: &World) -> Digest {
    let jobs = world.queue.jobs.all();
    let mut states: Vec<_> = jobs
        .map(|job| Digest::of((job.state(), job.epoch, job.effects())))
        .collect();
    states.sort();
    Digest::of(states)
}

/// Returns its place in the log, if one is kept.
pub fn add(
    world: &mut World,
    index: usize,
    point: &Point,
    shape: &str,
    connection: Option<LinkId>,
) -> Option<usize> {
    world.log.as_ref()?;
    let actor = &world.actors[index];
    let sent = Sent {
        actor: actor.name.clone(),
        runs: actor.runs,
        point: point.clone(),
        shape: shape.into(),
        time: world.now(),
        last_deadline: world.last_deadline,
        jobs: jobs_digest(world),
        workers: world
            .running()
            .filter(|actor| Actor::is_willing_worker(actor))
            .count(),
        job_count: world.queue.jobs.all().len() as u32,
        has_open_job: world.queue.jobs.open_count() > 0,
        has_expired_lease: world
            .queue
            .jobs
            .running()
            .any(|job| authors::has_expired(world, job)),
        jobs_held: actor.open_leases().count(),
        lease_end: actor.open_leases().map(|lease| lease.held.end()).min(),
        is_routine: world.healthy.points.routine.contains(shape),
        connection,
        is_in_transaction: connection
            .is_some_and(|link| actor.proxy.links[&link].is_in_transaction()),
        has_met_rows: false,
        has_failed: false,
        ends_transaction: false,
        touches_queue: false,
        stops: Vec::new(),
        advisory_lock: None,
        transaction: Transaction::default(),
    };

    let log = world.log.as_mut()?;
    log.push(sent);
    Some(log.len() - 1)
}

/// Adds what came of a batch to its statement, and to the earlier ones of its transaction.
pub fn note_reply(world: &mut World, place: Place, reply: &Reply, mut outcome: Transaction) {
    let session = world.actors[place.actor]
        .sessions
        .entry(place.link)
        .or_default();
    let Some(log) = &mut world.log else { return };
    let names = &world.lab.watcher.queue_names;
    let touches_queue = |statement: &Statement| names.are_used_by(&statement.sql);

    if let Some(sent) = session.logged.last().map(|index| &mut log[*index]) {
        sent.ends_transaction = reply.ends_transaction;
        if let Some(statement) = &reply.statement {
            sent.has_met_rows =
                reply.rows > 0 || reply.error.is_some() || reply.counts_rows && outcome.has_written;
            sent.has_failed = reply.error.is_some();
            sent.stops.clone_from(&reply.stops);
            sent.advisory_lock = reply.advisory_lock();
            sent.touches_queue = touches_queue(statement);
            outcome.touches_queue = sent.touches_queue;
        }
    }

    outcome.touches_queue |= session
        .logged
        .first()
        .is_some_and(|first| log[*first].transaction.touches_queue);
    session
        .logged
        .iter()
        .for_each(|index| log[*index].transaction = outcome);
    if reply.ends_transaction {
        session.logged.clear();
    }
}
