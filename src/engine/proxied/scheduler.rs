//! Decides which actor moves next, and tells `running/` which timers are pending when none can.
//!
//! Call `settle` before `next_move`. It waits until the programs sleep, so that the choice does not depend
//! on which process was faster. The actor that moved last goes on until it must wait. Then the first actor
//! in the order of spawning that has something to do takes over. Within one actor, a due timer goes first,
//! then its oldest batch, then an outside call.

use std::time::Duration;

use super::actor::{Actor, Client, Wait};
use super::pacing::Workload;
use super::state::{Place, RealState};
use super::timers::Sleep;
use super::{log, points, statement};
use crate::format::design::TIMEOUTS;
use crate::format::scenario::Point;
use crate::format::trace::{EventKind, ExitReason};
use crate::model::{JobState, Millis, Op};
use crate::postgres::program::NEVER_CONNECTED;
use crate::postgres::supervisor::Timer;
use crate::util::error::Result;

/// Before a program has connected, its timers are followed for this much of the lab's time. It must connect
/// within `MAX_START_WAIT` of real time.
const MAX_START_SLEEP: Millis = Millis::secs(60);
const MAX_START_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Move {
    /// A timer of the actor with this index is due. Timers fire one at a time, so that threads do not race.
    Timer(usize, Timer),
    /// The proxy holds a batch on this connection, or its statement is stopped at a point inside it.
    Send(Place),
    /// This actor has called the outside service.
    Call(usize),
}

/// Lets every program run until it sleeps. Then handles exits, closed connections, freed lock waits and the
/// server's timers, and repeats until none is left.
pub async fn settle(state: &mut RealState) -> Result<()> {
    loop {
        // A notification goes from backend to backend, and must be here before its listener is judged idle.
        if state.order.may_be_freed {
            for place in state.places() {
                if statement::link(state, place).is_some_and(|link| !link.is_in_flight()) {
                    statement::wait_until_asleep(state, place)?;
                }
            }
        }

        let mut has_changed = false;
        for index in (0..state.actors.len()).rev() {
            has_changed |= settle_actor(state, index).await?;
        }
        let is_computing = state
            .running()
            .filter_map(Actor::program)
            .any(|program| program.is_computing());
        state.let_time_flow(is_computing);

        if !(has_changed
            || statement::follow_freed(state).await?
            || statement::fire_server_timer(state).await?)
        {
            state.show_conditions();
            return Ok(());
        }
    }
}

/// Lets one actor run until it sleeps, and notes its new batches. Returns whether it has exited or lost a
/// connection.
async fn settle_actor(state: &mut RealState, index: usize) -> Result<bool> {
    let actor = &mut state.actors[index];
    let is_frozen = actor.is_frozen();
    let exit = match &mut actor.client {
        Client::Sql(_) if is_frozen => None,
        Client::Sql(client) => {
            client.settle(&mut actor.proxy).await?;
            client.has_ended().then_some(ExitReason::Success)
        }
        Client::Program(program) => {
            program.settle(&mut actor.proxy)?;
            for text in program.take_output() {
                state.journal.emit(EventKind::WorkerOutput {
                    worker: actor.name.clone(),
                    text,
                });
            }
            exit_reason(state, index)?
        }
    };

    // An actor that has exited stays until the batches that it sent have reached the server.
    let actor = &mut state.actors[index];
    if let Some(reason) = exit
        && (actor.faults.is_stopping
            || actor
                .proxy
                .links
                .values()
                .all(|link| link.next_batch().is_none()))
    {
        log::note_exit(state, index);
        state.remove(index, reason).await?;
        return Ok(true);
    }

    let (mut over, mut was_notified) = (None, false);
    for (id, link) in &mut actor.proxy.links {
        was_notified |= std::mem::take(&mut link.was_notified);
        let session = actor.sessions.entry(*id).or_default();
        if link.next_batch().is_some() && session.arrival.is_none() {
            state.order.arrivals += 1;
            session.arrival = Some((state.order.arrivals, state.journal.now));
        }
        let error = link
            .fatal_error
            .take()
            .unwrap_or_default()
            .replace(['-', ' '], "_");
        if let Some(setting) = TIMEOUTS
            .iter()
            .find(|name| error.contains(name.trim_end_matches("_session_timeout")))
        {
            state.journal.emit(EventKind::TimedOut {
                worker: actor.name.clone(),
                setting: (*setting).into(),
            });
        }
        over = over.or(link.is_over().then_some(*id));
    }

    if was_notified {
        log::note_notification(state);
    }

    match over {
        Some(link) => state
            .close(Place { actor: index, link })
            .await
            .map(|()| true),
        None => Ok(false),
    }
}

/// Why the actor's program has exited, if it has. It is an error if the program exited, or took too long,
/// without ever connecting.
fn exit_reason(state: &mut RealState, index: usize) -> Result<Option<ExitReason>> {
    let actor = &mut state.actors[index];
    let (is_worker, is_stopping) = (actor.is_worker(), actor.faults.is_stopping);
    if actor.is_frozen() {
        actor.started.1 = std::time::Instant::now();
    }
    let must_connect = !actor.proxy.was_reached() && !is_stopping;
    let is_overdue = actor.started.1.elapsed() > MAX_START_WAIT;
    let Some(program) = actor.program_mut() else {
        return Ok(None);
    };

    Ok(Some(match program.processes.exit_status() {
        Some(status) if must_connect && !status.success() => {
            return Err(program.complaint(format_args!(
                "ended at once ({status}), before it connected"
            )));
        }
        Some(_) if must_connect => {
            return Err(program.complaint(format_args!("ended at once, and {NEVER_CONNECTED}")));
        }
        None if must_connect && is_overdue => {
            let limit = Millis::from(MAX_START_WAIT);
            return Err(program.complaint(format_args!(
                "was stopped after {limit}: it {NEVER_CONNECTED}"
            )));
        }
        None => return Ok(None),
        Some(_) if is_stopping => ExitReason::Stopped,
        Some(status) if is_worker => {
            state.roster.last_exit =
                Some(program.complaint(format_args!("ended ({status}) before it had done a job")));
            state.roster.exited = Some(state.actors[index].name.clone());
            ExitReason::Other
        }
        Some(status) if status.success() => ExitReason::Success,
        Some(_) => ExitReason::Failed,
    }))
}

/// With `alone`, only that actor moves.
pub fn next_move(state: &RealState, alone: Option<usize>) -> Option<Move> {
    let current = state
        .order
        .current
        .as_ref()
        .and_then(|name| state.find(name));
    let mut order = current.into_iter().chain(0..state.actors.len());

    order.find_map(|index| {
        move_of(state, index, alone.is_some()).filter(|_| alone.is_none_or(|alone| alone == index))
    })
}

fn move_of(state: &RealState, index: usize, is_alone: bool) -> Option<Move> {
    let actor = Some(&state.actors[index]).filter(|actor| !actor.is_frozen())?;
    let is_due = |timer: &Timer| {
        let sleep = sleep_of(state, actor, timer);
        sleep.deadline <= state.now() && (is_alone || !state.pacing.is_put_off(&sleep, state.now()))
    };
    if let Some(timer) = timers(actor).find(is_due) {
        return Some(Move::Timer(index, timer));
    }
    if actor.faults.is_partitioned || actor.is_spinning() {
        return None;
    }

    let ready = actor.sessions.iter().filter_map(|(link, session)| {
        match (&session.waits, session.arrival) {
            _ if actor.faults.held_link == Some(*link) => None,
            (Some(Wait::Stopped(_)), _) => Some((0, *link)),
            (None, Some((order, time))) => {
                let order = if actor.faults.woken_link == Some(*link) {
                    0
                } else {
                    order
                };
                (time + actor.faults.delay <= state.now()).then_some((order, *link))
            }
            _ => None,
        }
    });
    let send = ready
        .min()
        .map(|(_, link)| Move::Send(Place { actor: index, link }));
    send.or(actor.proxy.outside.next_call().map(|_| Move::Call(index)))
}

/// The actor that would make the move, and the point at which it stands. `None` for a timer.
pub fn point_of(state: &RealState, next: Move) -> Option<(&Actor, Point)> {
    match next {
        Move::Timer(..) => None,
        Move::Call(actor) => Some((&state.actors[actor], Point::Send)),
        Move::Send(Place { actor, link }) => {
            let actor = &state.actors[actor];
            let begins = || {
                actor.proxy.links[&link]
                    .next_batch()?
                    .begins
                    .then(points::begin)
            };
            Some((
                actor,
                actor
                    .point_on(link, &state.healthy.points)
                    .or_else(begins)?,
            ))
        }
    }
}

/// Wakes the timer's thread, and notes whether that leads to a statement.
pub async fn fire_timer(state: &mut RealState, index: usize, timer: &Timer) -> Result<()> {
    let (now, arrivals) = (state.now(), state.order.arrivals);
    let sleep = sleep_of(state, &state.actors[index], timer);
    if let Some(program) = state.actors[index].program_mut() {
        program.processes.fire(timer)?;
    }

    settle(state).await?;
    let has_sent = state.order.arrivals > arrivals;
    state.pacing.timers.note_wake(&sleep, now, has_sent);
    Ok(())
}

/// The actor's pending timers, earliest first.
fn timers(actor: &Actor) -> impl Iterator<Item = Timer> {
    actor
        .program()
        .into_iter()
        .flat_map(|program| program.processes.timers())
}

fn sleep_of(state: &RealState, actor: &Actor, timer: &Timer) -> Sleep {
    Sleep {
        actor: actor.name.clone(),
        thread: Some(timer.thread),
        deadline: timer.deadline.since(state.queue.origin),
    }
}

/// The sleeps of the running actors. One that polls without a pause counts as sleeping for a millisecond.
pub fn sleeps(state: &RealState) -> Vec<Sleep> {
    let mut all = Vec::new();

    for actor in state.running() {
        all.extend(timers(actor).map(|timer| sleep_of(state, actor, &timer)));
        all.extend(actor.is_spinning().then(|| Sleep {
            actor: actor.name.clone(),
            thread: None,
            deadline: state.now() + Millis::ONE,
        }));
    }
    all
}

/// A program with no timer of its own may be waiting for the server to end an idle session.
pub fn first_server_timer(state: &RealState) -> Option<Millis> {
    let timers = statement::server_timers(state).into_iter();
    timers.map(|(_, time, _)| time).min()
}

/// The first timeout of a statement or a transaction. The clock never passes one.
pub fn first_timeout(state: &RealState) -> Option<Millis> {
    let is_active = |place: &Place| {
        let link = &state.actors[place.actor].proxy.links[&place.link];
        link.is_in_transaction() || link.is_in_flight()
    };
    let timers = statement::server_timers(state).into_iter();
    timers
        .filter(|(place, ..)| is_active(place))
        .map(|(_, time, _)| time)
        .min()
}

/// When the first batch that is delayed arrives.
pub fn first_arrival(state: &RealState) -> Option<Millis> {
    let times = state.running().flat_map(|actor| {
        let sessions = actor.sessions.values();
        sessions.filter_map(|session| Some(session.arrival?.1 + actor.faults.delay))
    });
    times.filter(|time| *time > state.now()).min()
}

/// Whether the clock must stand still for a program that has not connected yet, and has no timer that would
/// wake it soon.
pub fn awaits_program(state: &RealState) -> bool {
    state.running().any(|actor| {
        let has_short_sleep = timers(actor).any(|timer| {
            sleep_of(state, actor, &timer).deadline <= actor.started.0 + MAX_START_SLEEP
        });
        !actor.proxy.was_reached() && !has_short_sleep
    })
}

pub fn workload(state: &RealState) -> Workload {
    let (queue, now) = (&state.queue, state.now());
    let is_current = |actor: &Actor| {
        let mut leases = actor
            .leases
            .iter()
            .filter_map(|lease| Some((lease, queue.jobs.get(&lease.held.id)?)));
        leases.any(|(lease, job)| {
            job.state() == JobState::Running
                && job.epoch == lease.held.lease.epoch
                && job.expires().is_none_or(|end| end > now)
        })
    };

    Workload {
        is_at_work: state.running().any(is_busy),
        has_live_lease: state.running().any(is_current),
        has_deadline: queue.jobs.next_deadline(now).is_some(),
    }
}

/// Whether the actor is in the middle of a job, a transaction or a task. A reaper's pass does not count,
/// since a reaper may loop for ever.
pub fn is_busy(actor: &Actor) -> bool {
    actor.holds_job() || actor.is_in_transaction() || actor.runs.is_some_and(|op| op != Op::Reap)
}
