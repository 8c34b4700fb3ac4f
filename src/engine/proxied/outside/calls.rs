//! Serves one held call to the outside service, applies any fault to it, and records it in the trace.
//!
//! The lab does not read from a request which job it is for. It goes by the jobs that the caller holds, and
//! by the route's `Habit`. A call that may be a delivery but cannot be matched to a job gets a
//! `DeliveryUnplaced` event.

use super::super::actor::LostReply;
use super::super::log;
use super::super::recording::{EntryKind, Operation};
use super::super::state::RealState;
use super::habits::Habit;
use super::service::{Call, Caller, Service};
use crate::format::scenario::Point;
use crate::format::trace::{Author, Delivery, EventKind};
use crate::model::{JobId, Route};
use crate::util::error::Result;

/// Answers the actor's oldest call.
pub async fn answer(state: &mut RealState, index: usize) -> Result<()> {
    log::add_call(state, index);
    let Some(call) = state.actors[index].proxy.outside.take_call() else {
        return Ok(());
    };
    let route = Service::route_of(&call.request, &state.scenario.design);
    let caller = caller(state, index, route);
    let (worker, is_refused) = (caller.name.clone(), caller.is_refused);

    let actor = &mut state.actors[index];
    let is_lost =
        |lost: &mut LostReply| [LostReply::OfNextCommit, LostReply::At(Point::Send)].contains(lost);
    let loses_reply = !is_refused && actor.faults.lost_reply.take_if(is_lost).is_some();
    if let Some(program) = actor.program_mut() {
        program.processes.expect_work();
    }

    state.share_outside_calls();
    let answer = state
        .outside
        .serve(&state.lab, &call.request, caller)
        .await?;
    if !loses_reply {
        call.reply(&answer);
    }

    for event in events(state, index) {
        state.journal.emit(event);
    }
    if state.lab.observer.reads_outside_calls() {
        let changes = state.observe(None).await?;
        let author = |_: &JobId| Author {
            worker: Some(worker.clone()),
            ..Author::default()
        };
        state.queue.report(&mut state.journal, changes, author);
    }
    if loses_reply {
        let text = format!("drop-ack {worker} at send");
        state.journal.emit(EventKind::FaultFired {
            text,
            worker: Some(worker),
        });
    }
    Ok(())
}

fn caller(state: &mut RealState, index: usize, route: Option<Route>) -> Caller {
    let may_follow_end =
        route.is_some_and(|route| state.healthy.habits.is_called_outside_leases(route));
    let among = state.candidate_jobs(index, may_follow_end);
    let job = among.first().and_then(|job| state.queue.jobs.by_id(job));
    let queue_id = job.map(|job| job.queue_id.clone());
    let time = state.queue.origin.plus(state.now());

    let mut is_failing = false;
    if let Some((recording, route)) = state.records.recording.as_mut().zip(route) {
        recording.add(
            state.journal.now,
            Some(&state.actors[index].name),
            EntryKind::Call(route),
        );
        is_failing = recording.failing == Some(Operation::Call(route));
    }

    let actor = &mut state.actors[index];
    Caller {
        name: actor.name.clone(),
        time,
        among,
        queue_id,
        is_worker: actor.is_worker(),
        jobs_held: actor.open_leases().count(),
        is_refused: std::mem::take(&mut actor.faults.must_fail) || is_failing,
    }
}

/// What the trace says of the call that has just been served.
fn events(state: &RealState, index: usize) -> Vec<EventKind> {
    let (calls, habits) = (&state.outside.calls, &state.healthy.habits);
    let Some((call, earlier)) = calls.split_last() else {
        return Vec::new();
    };
    let Caller {
        name: worker,
        among,
        ..
    } = &call.caller;
    let plain = EventKind::OutsideCalled {
        worker: worker.clone(),
        request: call.request.clone().into(),
    };
    let Some(route) = call.route else {
        return vec![plain];
    };

    let delivered = |job: &JobId, among: Vec<JobId>| EventKind::Delivered {
        job_id: job.clone(),
        worker: worker.clone(),
        epoch: state.actors[index]
            .lease_of(job)
            .map(|own| own.held.lease.epoch)
            .unwrap_or_default(),
        accepted: call.has_acted,
        call: Some(Box::new(Delivery {
            request: call.request.clone(),
            route,
            usual: habits.usual(route),
            among,
        })),
    };
    let is_named = state.scenario.design.deliveries.is_some();
    let is_alike =
        |other: &Call| other.has_acted && other.route == call.route && other.caller.among == *among;
    let likely_job = state
        .outside
        .likely_jobs(|route| habits.usual(route))
        .pop()
        .flatten();

    let is_in_doubt = match (habits.of(route), likely_job) {
        (Some(Habit::Idle), _) if !is_named => false,
        (Some(Habit::SomeJobs), _) if !is_named => earlier.iter().any(is_alike),
        (Some(Habit::EachBatch(_)), Some(_)) => {
            return among
                .iter()
                .map(|job| delivered(job, vec![job.clone()]))
                .collect();
        }
        (_, Some(job)) => return vec![delivered(job, among.clone())],
        // A producer or a task that calls a route of its own delivers no job.
        (habit, None) => habit.is_some() || call.caller.is_worker,
    };
    let doubt = EventKind::DeliveryUnplaced {
        worker: worker.clone(),
    };
    [plain]
        .into_iter()
        .chain((is_in_doubt && call.has_acted).then_some(doubt))
        .collect()
}
