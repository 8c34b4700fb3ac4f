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
use super::world::{Place, World};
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
pub struct Wishes {
    /// It goes into the trace even if it finds nothing.
    pub is_commanded: bool,
    /// It stops at the first point inside it.
    pub steps_into: bool,
    /// The points of this actor for which the command or an armed fault is waiting.
    pub barriers: Vec<Point>,
}

pub fn link(world: &mut World, place: Place) -> Option<&mut Link> {
    world.actors[place.actor].proxy.links.get_mut(&place.link)
}

/// Sends the batch that is held at `place`, or lets the statement that is stopped there go on.
pub async fn send(world: &mut World, place: Place, wishes: &Wishes) -> Result<()> {
    // A row that has changed with time alone must not be blamed on this batch.
    if world.lab.watcher.queue_names.depends_on_time && world.queue.observed_at != Some(world.now())
    {
        world.audit().await?;
    }

    let named = world.actors[place.actor].held_name(place.link, &world.healthy.points);
    let held = world.actors[place.actor]
        .proxy
        .links
        .get(&place.link)
        .and_then(|link| link.next_batch()?.statement.as_ref());
    let failing = world
        .recording
        .as_ref()
        .and_then(|recording| recording.failing.as_ref());
    let is_failing = matches!((failing, held), (Some(Operation::Statement(shape)), Some(held)) if held.shape == *shape);
    let logged = named
        .as_ref()
        .and_then(|named| log::add_statement(world, place, &named.point));

    let actor = &mut world.actors[place.actor];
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
        pass_point(world, backend).await?;
        return follow(world, place, wishes).await;
    }

    let has_inside_barrier = wishes
        .barriers
        .iter()
        .any(|point| matches!(point, Point::Inside(..)));
    if named.is_some() && (wishes.steps_into || has_inside_barrier) {
        world.lab.observer.move_stop(backend, None, Some(1)).await?;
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
    follow(world, place, wishes).await
}

/// Lets a backend past the point where it is stopped, and takes the lock that stops it at the next one. See
/// `program_points.sql`.
async fn pass_point(world: &World, backend: BackendId) -> Result<()> {
    world
        .lab
        .observer
        .move_stop(backend, Some(1), Some(2))
        .await?;
    world
        .lab
        .observer
        .move_stop(backend, Some(2), Some(1))
        .await
}

/// Lets each waiting statement that can get further do so, the oldest connection first.
/// Returns whether any did.
pub async fn follow_freed(world: &mut World) -> Result<bool> {
    let may_be_freed = std::mem::take(&mut world.may_be_freed);

    for place in world.places() {
        let actor = &world.actors[place.actor];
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
                    && world
                        .lab
                        .observer
                        .blockers(link.backend())
                        .await?
                        .is_empty()
            }
            Some(Wait::Idle) => {
                !link.awaits_client() && !world.lab.watcher.is_in_pg_sleep(link.backend()).await?
            }
            Some(Wait::Stopped(_)) => false,
        };
        if is_due {
            world.may_be_freed = true;
            follow(world, place, &Wishes::default()).await?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// The server's timers that belong to actors' connections, each with its place and its time.
pub fn server_timers(world: &World) -> Vec<(Place, Millis, Timer)> {
    let server = world.lab.host.supervised();
    let timers = server.map(|server| server.timers()).unwrap_or_default();
    let mut own = Vec::new();

    for place in world.places() {
        let backend = world.actors[place.actor].proxy.links[&place.link].backend();
        let timers = timers.iter().filter(|timer| timer.process == backend.pid());
        own.extend(timers.map(|timer| (place, timer.deadline.since(world.queue.origin), *timer)));
    }
    own
}

/// Fires one timer of the server's that is due: a timeout, a deadlock check or the end of a `pg_sleep`.
pub async fn fire_server_timer(world: &mut World) -> Result<bool> {
    let due = server_timers(world)
        .into_iter()
        .filter(|(_, time, _)| *time <= world.now());
    let Some((place, _, timer)) = due.min_by_key(|(_, time, _)| *time) else {
        return Ok(false);
    };
    fire(world, &timer)?;

    // A stopped statement stays where it is, unless this was its timeout. It then has a reply.
    let session = world.actors[place.actor].sessions.get(&place.link);
    let is_stopped = session.is_some_and(|session| matches!(session.waits, Some(Wait::Stopped(_))));
    if !is_stopped && link(world, place).is_some_and(|link| link.is_in_flight()) {
        follow(world, place, &Wishes::default()).await?;
    } else {
        wait_until_asleep(world, place)?;
        world.may_be_freed = true;
    }
    Ok(true)
}

fn fire(world: &World, timer: &Timer) -> Result<()> {
    let server = world.lab.host.supervised();
    server.map_or(Ok(()), |server| server.fire(timer))
}

/// Waits until the connection's backend sleeps. An idle backend that has been signalled may be about to
/// send a notification, or to end its session.
pub fn wait_until_asleep(world: &mut World, place: Place) -> Result<()> {
    let mut stopwatch = Stopwatch::start();

    while link(world, place).is_some_and(|link| link.is_backend_running()) {
        if stopwatch.read() > world.lab.host.step_timeout {
            return Err(Error::no_answer());
        }
        waiting::give_way(stopwatch.read());
    }
    Ok(())
}

async fn follow(world: &mut World, place: Place, wishes: &Wishes) -> Result<()> {
    let span = tracing::debug_span!("actor", name = %world.actors[place.actor].name);
    follow_in_span(world, place, wishes).instrument(span).await
}

async fn follow_in_span(world: &mut World, place: Place, wishes: &Wishes) -> Result<()> {
    let session = world.actors[place.actor]
        .sessions
        .entry(place.link)
        .or_default();
    // Dropping the `Wait` resumes a suspended backend.
    let was_waiting = matches!(session.waits.take(), Some(Wait::Lock { .. }));
    let upstream = world.actors[place.actor].proxy.upstream.clone();
    let mut stopwatch = Stopwatch::start();
    let mut passed = link(world, place).and_then(|link| link.last_stop());

    let wait = loop {
        signals::check()?;
        let Some(link) = link(world, place) else {
            return Ok(());
        };
        link.wait_for_server(POLL_INTERVAL);
        if let Some(reply) = link.take_reply() {
            return commit::finish(world, place, reply, wishes.is_commanded).await;
        }
        link.pass_on_cancel(&upstream)?;
        let (backend, awaits_client) = (link.backend(), link.awaits_client());
        let is_running = link.is_backend_running();

        if stopwatch.read() > world.lab.host.step_timeout {
            return Err(too_slow(world, place));
        }
        if is_running {
            pass_time_in_statement(world, place, stopwatch.read())?;
            continue;
        }

        let blockers = world.lab.observer.blockers(backend).await?;
        if blockers.contains(&world.lab.observer.backend()) {
            let stop = self::link(world, place).and_then(|link| {
                link.wait_for_server(Duration::ZERO);
                link.last_stop()
            });
            let is_new = std::mem::replace(&mut passed, stop) != stop;
            match stop.filter(|stop| is_new && is_wanted(world, place, wishes, *stop)) {
                Some(stop) => break report_stop(world, place, stop),
                None => pass_point(world, backend).await?,
            }
        } else if !blockers.is_empty() {
            if !was_waiting {
                report_wait(world, place, &blockers);
            }
            break Wait::Lock {
                _suspended: world.lab.host.suspend(backend),
            };
        } else if awaits_client || world.lab.watcher.is_in_pg_sleep(backend).await? {
            break Wait::Idle;
        }
    };

    let passed = link(world, place).map_or(0, |link| link.stops().len());
    let sessions = &mut world.actors[place.actor].sessions;
    let session = sessions.entry(place.link).or_default();
    session.waits = Some(wait);
    session.waited_after.get_or_insert(passed);
    commit::note_wait(world, place).await
}

fn pass_time_in_statement(world: &mut World, place: Place, taken: Duration) -> Result<()> {
    world.let_time_flow(taken > MAX_TIMELESS);

    for (owner, time, timer) in server_timers(world) {
        if owner == place && time <= world.now() && taken > MAX_TIMELESS {
            fire(world, &timer)?;
        }
    }
    Ok(())
}

fn is_wanted(world: &World, place: Place, wishes: &Wishes, stop: Stop) -> bool {
    let actor = &world.actors[place.actor];
    let sent = actor
        .sessions
        .get(&place.link)
        .and_then(|session| session.sent.as_ref());
    let Some(Point::Step(op, label)) = sent.map(|sent| &sent.point) else {
        return false;
    };

    let here = Point::Inside(*op, label.clone(), stop);
    let mut barriers = wishes.barriers.iter();
    wishes.steps_into
        || barriers.any(|point| actor.is_meant_by(point, &here, &world.healthy.points))
}

fn sent_point(world: &World, place: Place) -> Option<String> {
    let session = world.actors[place.actor].sessions.get(&place.link)?;
    Some(session.sent.as_ref()?.point.to_string())
}

fn report_stop(world: &mut World, place: Place, stop: Stop) -> Wait {
    if let Some(at) = sent_point(world, place) {
        world.journal.emit(EventKind::StatementStopped {
            worker: world.actors[place.actor].name.clone(),
            at: at.into(),
            before: stop,
        });
    }
    Wait::Stopped(stop)
}

fn report_wait(world: &mut World, place: Place, blockers: &[BackendId]) {
    let holder = world.actors.iter().find(|other| {
        let mut links = other.proxy.links.values();
        links.any(|link| blockers.contains(&link.backend()))
    });

    if let Some(at) = sent_point(world, place) {
        world.journal.emit(EventKind::LockWait {
            worker: world.actors[place.actor].name.clone(),
            at: at.into(),
            blocked_by: holder.map(|holder| holder.name.clone()),
        });
    }
}

fn too_slow(world: &World, place: Place) -> Error {
    let actor = &world.actors[place.actor];
    let statement = actor.proxy.links[&place.link].statement_in_flight();

    Error::input(format!(
        "{}'s statement `{}` did not return within {}; --step-timeout allows more",
        actor.name,
        text::printable(&text::clip(
            statement.map_or("", |statement| &statement.sql),
            80
        )),
        Millis::from(world.lab.host.step_timeout)
    ))
}
