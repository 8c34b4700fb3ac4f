//! A real program's call to the outside service, and what it means for its job.

use super::actor::LostReply;
use super::log;
use super::world::World;
use crate::format::scenario::Point;
use crate::format::trace::EventKind;
use crate::model::{Epoch, JobId, JobState};
use crate::util::error::Result;

/// Answers the actor's oldest call.
pub fn answer(world: &mut World, index: usize) -> Result<()> {
    log::add_call(world, index);
    let job = job_of(world, index);
    let actor = &mut world.actors[index];
    let Some(call) = actor.proxy.outside.take_call() else {
        return Ok(());
    };
    if let Some(program) = actor.program_mut() {
        program.processes.expect_work();
    }

    let worker = actor.name.clone();
    if std::mem::take(&mut actor.faults.must_fail) {
        call.refuse();
        return Ok(());
    }
    let is_lost =
        |lost: &mut LostReply| [LostReply::OfNextCommit, LostReply::At(Point::Send)].contains(lost);
    let loses_reply = actor.faults.lost_reply.take_if(is_lost).is_some();

    let key = call.idempotency_key.clone();
    let mock = world.lab.host.programs.outside_mock.as_ref();
    let has_acted = call.serve(mock, !loses_reply, world.lab.host.step_timeout)?;
    let accepted = has_acted && key.is_none_or(|key| world.delivered_keys.insert(key));

    // Among several jobs, a call that was only a repeat says nothing of whose turn it is.
    let is_placed = accepted || world.actors[index].open_leases().count() == 1;
    for lease in &mut world.actors[index].leases {
        lease.has_called |= is_placed
            && job
                .as_ref()
                .is_some_and(|(job, _)| *job == lease.held.lease.job_id);
    }

    world.deliveries += usize::from(accepted);
    match job {
        Some((job_id, epoch)) => world.journal.emit(EventKind::Delivered {
            job_id,
            worker: worker.clone(),
            epoch,
            accepted,
        }),
        None if accepted && holds_single_claims(world, index) => {
            world.unplaced_deliveries.push(worker.clone())
        }
        None if accepted => world.journal.emit(EventKind::DeliveryUnplaced {
            worker: worker.clone(),
        }),
        None => {}
    }
    if loses_reply {
        let text = format!("drop-ack {worker} at send");
        world.journal.emit(EventKind::FaultFired {
            text,
            worker: Some(worker),
        });
    }
    Ok(())
}

/// Whether it seems to hold several jobs, each from a claim of its own. It has then probably dropped all but one.
fn holds_single_claims(world: &World, index: usize) -> bool {
    let claims: Vec<_> = world.actors[index]
        .open_leases()
        .map(|lease| lease.claimed_at)
        .collect();
    claims.len() > 1 && claims.windows(2).all(|pair| pair[0] != pair[1])
}

/// Call at the end of a run. Each job that has succeeded took one delivery, so if there were no more
/// than that, none came twice, whichever job it was for.
pub fn report_unplaced(world: &mut World) {
    let succeeded = world
        .queue
        .jobs
        .all()
        .filter(|job| job.state() == JobState::Succeeded);
    if world.deliveries > succeeded.count() {
        for worker in std::mem::take(&mut world.unplaced_deliveries) {
            world.journal.emit(EventKind::DeliveryUnplaced { worker });
        }
    }
}

/// The job that the caller holds, or has last held. One whose row lock is its lease shows none, so
/// its job is known only if no other is open.
///
/// A worker that has lost its connection may drop a job without a word, and so seem to hold several.
/// If just one of them has had no call yet, the call is put down to that one. Were that wrong, the
/// call would be a second one for another job, so this raises no false alarm.
fn job_of(world: &World, index: usize) -> Option<(JobId, Epoch)> {
    let actor = &world.actors[index];
    let mut open_jobs = world
        .queue
        .jobs
        .all()
        .filter(|job| !job.state().has_ended());
    let only_job = open_jobs.next().filter(|_| open_jobs.next().is_none());

    let lease = match actor.open_leases().count() {
        0 if actor.is_worker() && actor.is_in_transaction() => {
            return only_job.map(|job| (job.id.clone(), job.epoch));
        }
        0 => actor.leases.last(),
        1 => actor.open_leases().next(),
        _ => {
            let mut waiting = actor.open_leases().filter(|lease| !lease.has_called);
            waiting.next().filter(|_| waiting.next().is_none())
        }
    };
    lease.map(|lease| (lease.held.lease.job_id.clone(), lease.held.lease.epoch))
}
