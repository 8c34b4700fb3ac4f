//! Sends one batch to the server, and follows it until it has finished, must wait, or is stopped.
//!
//! A finished batch goes to `commit.rs`. A backend that waits for a lock is suspended, and `follow_freed`
//! resumes such backends one at a time, so that they do not race when the lock is freed. To stop a
//! statement at a point inside it, the observer holds an advisory lock that the lab's trigger waits for. So
//! a backend that is blocked by the observer is at such a point.

use std::time::Duration;

use tracing::Instrument;

use super::actor::Wait;
use super::recording::Operation;
use super::state::{Place, RealState};
use super::{commit, log};
use crate::format::scenario::Point;
use crate::format::trace::EventKind;
use crate::model::{Millis, Op, Stop};
use crate::postgres::BackendId;
use crate::postgres::program::Link;
use crate::postgres::supervisor::Timer;
use crate::util::error::{Error, Result};
use crate::util::waiting::{self, Stopwatch};
use crate::util::{signals, text};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A statement that computes for longer than this moves the clock, so that its timeouts can fire.
const MAX_TIMELESS: Duration = Duration::from_millis(500);

/// What the running command asks for when a statement is sent.
#[derive(Clone, Default)]
pub struct SendOptions {
    /// It goes into the trace even if it finds nothing.
    pub is_commanded: bool,
    /// It stops at the first point inside it.
    pub steps_into: bool,
    /// The points of this actor for which the command or an armed fault is waiting.
    pub barriers: Vec<Point>,
}

pub fn link(state: &mut RealState, place: Place) -> Option<&mut Link> {
    state.actors[place.actor].proxy.links.get_mut(&place.link)
}

/// Sends the batch that is held at `place`, or lets the statement that is stopped there go on.
pub async fn send(state: &mut RealState, place: Place, options: &SendOptions) -> Result<()> {
    // A row that has changed with time alone must not be blamed on this batch.
    if state.lab.watcher.queue_names.depends_on_time && state.queue.observed_at != Some(state.now())
    {
        state.audit().await?;
    }

    let named = state.actors[place.actor].held_name(place.link, &state.healthy.points);
    let held = state.actors[place.actor]
        .proxy
        .links
        .get(&place.link)
        .and_then(|link| link.next_batch()?.statement.as_ref());
    let failing = state
        .records
        .recording
        .as_ref()
        .and_then(|recording| recording.failing.as_ref());
    let is_failing = matches!((failing, held), (Some(Operation::Statement(shape)), Some(held)) if held.shape == *shape);
    let logged = named
        .as_ref()
        .and_then(|named| log::add_statement(state, place, &named.point));

    let actor = &mut state.actors[place.actor];
    let is_work = actor.holds_job() || actor.is_in_transaction() || !actor.is_worker();
    let is_poll = named
        .as_ref()
        .is_some_and(|named| matches!(named.point, Point::Step(Op::Claim, _)));
    let session = actor.sessions.entry(place.link).or_default();
    let Some(link) = actor.proxy.links.get_mut(&place.link) else {
        return Ok(());
    };
    let backend = link.backend();

    if let Some(Wait::Stopped(_)) = session.waits.take() {
        pass_point(state, backend).await?;
        return follow(state, place, options).await;
    }

    let has_inside_barrier = options
        .barriers
        .iter()
        .any(|point| matches!(point, Point::Inside(..)));
    if named.is_some() && (options.steps_into || has_inside_barrier) {
        state.lab.observer.move_stop(backend, None, Some(1)).await?;
        session.has_stop_lock = true;
    }
    if is_failing
        || named.is_some() && is_work && !is_poll && std::mem::take(&mut actor.faults.must_fail)
    {
        link.send_spoiled();
    } else if logged.is_some() {
        link.send_measured();
    } else {
        link.send_next();
    }
    session.sent = named;
    session.logged.extend(logged);
    session.arrival = None;
    follow(state, place, options).await
}

/// Lets a backend past the point where it is stopped, and takes the lock that stops it at the next one. See
/// `program_points.sql`.
async fn pass_point(state: &RealState, backend: BackendId) -> Result<()> {
    state
        .lab
        .observer
        .move_stop(backend, Some(1), Some(2))
        .await?;
    state
        .lab
        .observer
        .move_stop(backend, Some(2), Some(1))
        .await
}

/// Lets each waiting statement that can get further do so, the oldest connection first.
/// Returns whether any did.
pub async fn follow_freed(state: &mut RealState) -> Result<bool> {
    let may_be_freed = std::mem::take(&mut state.order.may_be_freed);

    for place in state.places() {
        let actor = &state.actors[place.actor];
        let link = &actor.proxy.links[&place.link];
        let is_due = match actor
            .sessions
            .get(&place.link)
            .and_then(|session| session.waits.as_ref())
        {
            None => false,
            Some(_) if link.has_reply() || link.wants_cancel() => true,
            Some(Wait::Lock { .. }) => {
                may_be_freed
                    && state
                        .lab
                        .observer
                        .blockers(link.backend())
                        .await?
                        .is_empty()
            }
            Some(Wait::Idle) => {
                !link.awaits_client() && !state.lab.watcher.is_in_pg_sleep(link.backend()).await?
            }
            Some(Wait::Stopped(_)) => false,
        };
        if is_due {
            state.order.may_be_freed = true;
            follow(state, place, &SendOptions::default()).await?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// The server's timers that belong to actors' connections, each with its place and its time.
pub fn server_timers(state: &RealState) -> Vec<(Place, Millis, Timer)> {
    let server = state.lab.host.supervised();
    let timers = server.map(|server| server.timers()).unwrap_or_default();
    let mut own = Vec::new();

    for place in state.places() {
        let backend = state.actors[place.actor].proxy.links[&place.link].backend();
        let timers = timers.iter().filter(|timer| timer.process == backend.pid());
        own.extend(timers.map(|timer| (place, timer.deadline.since(state.queue.origin), *timer)));
    }
    own
}

/// Fires one timer of the server's that is due: a timeout, a deadlock check or the end of a `pg_sleep`.
pub async fn fire_server_timer(state: &mut RealState) -> Result<bool> {
    let due = server_timers(state)
        .into_iter()
        .filter(|(_, time, _)| *time <= state.now());
    let Some((place, _, timer)) = due.min_by_key(|(_, time, _)| *time) else {
        return Ok(false);
    };
    fire(state, &timer)?;

    // A stopped statement stays where it is, unless this was its timeout. It then has a reply.
    let session = state.actors[place.actor].sessions.get(&place.link);
    let is_stopped = session.is_some_and(|session| matches!(session.waits, Some(Wait::Stopped(_))));
    if !is_stopped && link(state, place).is_some_and(|link| link.is_in_flight()) {
        follow(state, place, &SendOptions::default()).await?;
    } else {
        wait_until_asleep(state, place)?;
        state.order.may_be_freed = true;
    }
    Ok(true)
}

fn fire(state: &RealState, timer: &Timer) -> Result<()> {
    let server = state.lab.host.supervised();
    server.map_or(Ok(()), |server| server.fire(timer))
}

/// Waits until the connection's backend sleeps. An idle backend that has been signalled may be about to
/// send a notification, or to end its session.
pub fn wait_until_asleep(state: &mut RealState, place: Place) -> Result<()> {
    let mut stopwatch = Stopwatch::start();

    while link(state, place).is_some_and(|link| link.is_backend_running()) {
        if stopwatch.read() > state.lab.host.step_timeout {
            return Err(Error::no_answer());
        }
        waiting::give_way(stopwatch.read());
    }
    Ok(())
}

async fn follow(state: &mut RealState, place: Place, options: &SendOptions) -> Result<()> {
    let span = tracing::debug_span!("actor", name = %state.actors[place.actor].name);
    follow_in_span(state, place, options).instrument(span).await
}

async fn follow_in_span(state: &mut RealState, place: Place, options: &SendOptions) -> Result<()> {
    let session = state.actors[place.actor]
        .sessions
        .entry(place.link)
        .or_default();
    // Dropping the `Wait` resumes a suspended backend.
    let was_waiting = matches!(session.waits.take(), Some(Wait::Lock { .. }));
    let upstream = state.actors[place.actor].proxy.upstream.clone();
    let mut stopwatch = Stopwatch::start();
    let mut passed = link(state, place).and_then(|link| link.last_stop());

    let wait = loop {
        signals::check()?;
        let Some(link) = link(state, place) else {
            return Ok(());
        };
        link.wait_for_server(POLL_INTERVAL);
        if let Some(reply) = link.take_reply() {
            return commit::finish(state, place, reply, options.is_commanded).await;
        }
        link.pass_on_cancel(&upstream)?;
        let (backend, awaits_client) = (link.backend(), link.awaits_client());
        let is_running = link.is_backend_running();

        if stopwatch.read() > state.lab.host.step_timeout {
            return Err(too_slow(state, place));
        }
        if is_running {
            pass_time_in_statement(state, place, stopwatch.read())?;
            continue;
        }

        let blockers = state.lab.observer.blockers(backend).await?;
        if blockers.contains(&state.lab.observer.backend()) {
            let stop = self::link(state, place).and_then(|link| {
                link.wait_for_server(Duration::ZERO);
                link.last_stop()
            });
            let is_new = std::mem::replace(&mut passed, stop) != stop;
            match stop.filter(|stop| is_new && is_wanted(state, place, options, *stop)) {
                Some(stop) => break report_stop(state, place, stop),
                None => pass_point(state, backend).await?,
            }
        } else if !blockers.is_empty() {
            if !was_waiting {
                report_wait(state, place, &blockers);
            }
            break Wait::Lock {
                _suspended: state.lab.host.suspend(backend),
            };
        } else if awaits_client || state.lab.watcher.is_in_pg_sleep(backend).await? {
            break Wait::Idle;
        }
    };

    let passed = link(state, place).map_or(0, |link| link.stops().len());
    let sessions = &mut state.actors[place.actor].sessions;
    let session = sessions.entry(place.link).or_default();
    session.waits = Some(wait);
    session.waited_after.get_or_insert(passed);
    commit::note_wait(state, place).await
}

fn pass_time_in_statement(state: &mut RealState, place: Place, taken: Duration) -> Result<()> {
    state.let_time_flow(taken > MAX_TIMELESS);

    for (owner, time, timer) in server_timers(state) {
        if owner == place && time <= state.now() && taken > MAX_TIMELESS {
            fire(state, &timer)?;
        }
    }
    Ok(())
}

fn is_wanted(state: &RealState, place: Place, options: &SendOptions, stop: Stop) -> bool {
    let actor = &state.actors[place.actor];
    let sent = actor
        .sessions
        .get(&place.link)
        .and_then(|session| session.sent.as_ref());
    let Some(Point::Step(op, label)) = sent.map(|sent| &sent.point) else {
        return false;
    };

    let here = Point::Inside(*op, label.clone(), stop);
    let mut barriers = options.barriers.iter();
    options.steps_into
        || barriers.any(|point| actor.is_meant_by(point, &here, &state.healthy.points))
}

fn sent_point(state: &RealState, place: Place) -> Option<String> {
    let session = state.actors[place.actor].sessions.get(&place.link)?;
    Some(session.sent.as_ref()?.point.to_string())
}

fn report_stop(state: &mut RealState, place: Place, stop: Stop) -> Wait {
    if let Some(at) = sent_point(state, place) {
        state.journal.emit(EventKind::StatementStopped {
            worker: state.actors[place.actor].name.clone(),
            at: at.into(),
            before: stop,
        });
    }
    Wait::Stopped(stop)
}

fn report_wait(state: &mut RealState, place: Place, blockers: &[BackendId]) {
    let holder = state.actors.iter().find(|other| {
        let mut links = other.proxy.links.values();
        links.any(|link| blockers.contains(&link.backend()))
    });

    if let Some(at) = sent_point(state, place) {
        state.journal.emit(EventKind::LockWait {
            worker: state.actors[place.actor].name.clone(),
            at: at.into(),
            blocked_by: holder.map(|holder| holder.name.clone()),
        });
    }
}

fn too_slow(state: &RealState, place: Place) -> Error {
    let actor = &state.actors[place.actor];
    let statement = actor.proxy.links[&place.link].statement_in_flight();

    Error::input(format!(
        "{}'s statement `{}` did not return within {}; --step-timeout allows more",
        actor.name,
        text::printable(&text::clip(
            statement.map_or("", |statement| &statement.sql),
            80
        )),
        Millis::from(state.lab.host.step_timeout)
    ))
}
