//! One batch's turn: sent, and once it has finished, observed, recorded and answered.

use std::time::{Duration, Instant};

use super::authors::{self, Commit};
use super::points::KnownStatement;
use super::worker::{LostReply, Stage};
use super::world::World;
use crate::engine::queue::Job;
use crate::format::trace::{EventKind, ExitReason, StepRecord};
use crate::model::{JobId, Millis, Op};
use crate::postgres::BackendId;
use crate::postgres::program::Reply;
use crate::util::error::{Error, Result};
use crate::util::waiting::Stopwatch;
use crate::util::{signals, text};

/// Most statements are done by then, and need no question to the server about locks.
const HEAD_START: Duration = Duration::from_millis(3);
const POLL_INTERVAL: Duration = Duration::from_micros(100);
const OUTPUT_LINES: u32 = 200;
const MAX_SQL: usize = 4000;

/// One connection of one worker.
#[derive(Clone, Copy)]
pub struct Place {
    pub worker: usize,
    pub link: u32,
}

/// Takes in what the programs have sent and printed, and sees off those that have ended.
pub async fn poll(world: &mut World, passed: Duration) -> Result<()> {
    for index in (0..world.workers.len()).rev() {
        let worker = &mut world.workers[index];
        if worker.proxy.poll()? {
            world.last_traffic = Instant::now();
        }
        worker.check_start(passed)?;

        for text in worker
            .process
            .read_output()
            .into_iter()
            .take((OUTPUT_LINES - worker.lines_shown) as usize)
        {
            worker.lines_shown += 1;
            world.journal.emit(EventKind::WorkerOutput {
                worker: worker.name.clone(),
                text,
            });
        }

        if let Some(status) = worker.process.exit_status() {
            let reason = if worker.faults.is_stopping {
                ExitReason::Stopped
            } else {
                ExitReason::Other
            };
            world.last_exit = Some(
                worker
                    .process
                    .complaint(format_args!("ended ({status}) before it had done a job")),
            );
            world.remove(index, reason).await?;
            continue;
        }

        let over = worker.proxy.links.iter().filter(|(_, link)| link.is_over());
        for link in over.map(|(id, _)| *id).collect::<Vec<_>>() {
            world.close(index, link).await?;
        }
    }
    Ok(())
}

/// The batch that has been held longest. With `alone`, only that worker's count, paused or not.
pub fn next(world: &mut World, alone: Option<usize>) -> Option<Place> {
    let now = world.journal.now;
    let free = world
        .workers
        .iter_mut()
        .enumerate()
        .filter(|(index, worker)| {
            !worker.faults.is_partitioned
                && alone.map_or(!worker.faults.is_paused, |alone| alone == *index)
        });
    let batches = free.filter_map(|(worker, own)| {
        own.next_link(now)
            .map(|(arrived, link)| (arrived, worker, link))
    });

    batches
        .min()
        .map(|(_, worker, link)| Place { worker, link })
}

/// Returns whether the batch executed a statement.
pub async fn send(world: &mut World, place: Place, is_commanded: bool) -> Result<bool> {
    // A row that has changed with time alone must not be blamed on this batch.
    if world
        .queue
        .observed_at
        .is_none_or(|at| world.journal.now - at > world.scenario.lease() / 100)
    {
        world.audit().await?;
    }
    world.sync_clock().await?;

    let worker = &mut world.workers[place.worker];
    worker.sessions.entry(place.link).or_default().due = None;
    let Some(link) = worker.proxy.links.get_mut(&place.link) else {
        return Ok(false);
    };
    link.send_next();

    let has_statement = link.statement_in_flight().is_some();
    follow(world, place, is_commanded).await?;
    Ok(has_statement)
}

/// Lets each statement that waits for a lock run, until none gets further.
pub async fn follow_freed(world: &mut World) -> Result<()> {
    while std::mem::take(&mut world.may_be_freed) {
        let mut waiters = Vec::new();
        for (worker, own) in world.workers.iter().enumerate() {
            let waiting = own
                .sessions
                .iter()
                .filter(|(_, session)| session.waits.is_some());
            waiters.extend(waiting.map(|(link, _)| Place {
                worker,
                link: *link,
            }));
        }

        for place in waiters {
            world.sync_clock().await?;
            follow(world, place, false).await?;
        }
    }
    world.show_conditions();
    Ok(())
}

async fn follow(world: &mut World, place: Place, is_commanded: bool) -> Result<()> {
    let worker = &mut world.workers[place.worker];
    let session = worker.sessions.entry(place.link).or_default();
    let was_waiting = session.waits.take().is_some();
    let mut stopwatch = Stopwatch::start();

    let (backend, blockers) = loop {
        signals::check()?;
        // The whole proxy, since a cancel comes by a connection of its own.
        worker.proxy.poll()?;
        let Some(link) = worker.proxy.links.get_mut(&place.link) else {
            return Ok(());
        };
        let backend = BackendId(link.backend().unwrap_or_default());
        if let Some(reply) = link.take_reply() {
            return finish(world, place, reply, is_commanded).await;
        }

        if stopwatch.read() > world.lab.host.step_timeout {
            let sql = link
                .statement_in_flight()
                .map_or("", |statement| &statement.sql);
            return Err(Error::input(format!(
                "{}'s statement `{}` did not return within {}; --step-timeout allows more",
                worker.name,
                text::printable(&text::clip(sql, 80)),
                Millis::from(world.lab.host.step_timeout)
            )));
        }
        if stopwatch.read() > HEAD_START {
            let blockers = world.lab.observer.blockers(backend).await?;
            if !blockers.is_empty() {
                break (backend, blockers);
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    };

    session.waits = Some(world.lab.host.suspend(backend));
    if !was_waiting {
        report_wait(world, place, &blockers);
    }
    Ok(())
}

fn report_wait(world: &mut World, place: Place, blockers: &[BackendId]) {
    let holder = world.workers.iter().find(|other| {
        let mut backends = other.proxy.links.values().filter_map(|link| link.backend());
        backends.any(|backend| blockers.contains(&BackendId(backend)))
    });

    let worker = &world.workers[place.worker];
    let statement = worker.proxy.links[&place.link].statement_in_flight();
    let known = statement
        .and_then(|statement| worker.recognise(place.link, statement, &world.healthy.points));

    // A library's housekeeping waits for locks too, and that is no part of any job's story.
    let Some(known) = known else { return };

    world.journal.emit(EventKind::LockWait {
        worker: worker.name.clone(),
        at: known.point().to_string().into(),
        blocked_by: holder.map(|holder| holder.name.clone()),
    });
}

async fn finish(world: &mut World, place: Place, reply: Reply, is_commanded: bool) -> Result<()> {
    let healthy = world.healthy.clone();
    let worker = &mut world.workers[place.worker];
    let known = reply
        .statement
        .as_ref()
        .and_then(|statement| worker.recognise(place.link, statement, &healthy.points));
    if let Some(known) = known {
        worker.last_known = Some((known.op, known.number));
    }

    let session = worker.sessions.entry(place.link).or_default();
    session.transaction.extend(reply.statement.clone());
    if known.is_some_and(|known| known.op == Op::Complete) {
        session.completes = true;
        if let Some(own_lease) = worker
            .epochs
            .iter_mut()
            .find(|own_lease| own_lease.stage == Stage::Working)
        {
            own_lease.stage = Stage::Completing;
        }
    }

    let op = account_for(world, place, &reply, known, is_commanded).await?;
    world.may_be_freed |= reply.statement.is_some() || reply.ends_transaction;
    world.last_traffic = Instant::now();

    let worker = &mut world.workers[place.worker];
    let lost = worker.faults.lost_reply.take_if(|lost| match *lost {
        LostReply::OfNextCommit => op.is_some(),
        LostReply::OfStatement(op, number) => {
            known.is_some_and(|known| (known.op, known.number) == (op, number))
        }
    });
    if lost.is_none() {
        if let Some(link) = worker.proxy.links.get_mut(&place.link) {
            link.release(reply, world.clock.in_database(world.journal.now));
        }
        return Ok(());
    }

    let (worker, job_id) = (
        worker.name.clone(),
        worker
            .epochs
            .last()
            .map(|own_lease| own_lease.held.lease.job_id.clone()),
    );
    world.journal.emit(match op {
        Some(op) => EventKind::ReplyLost { worker, op, job_id },
        None => EventKind::FaultFired {
            text: format!("disconnect {worker}"),
            worker: Some(worker),
        },
    });
    world.close(place.worker, place.link).await
}

/// Records the step and what it committed. Returns what that was, if anything.
async fn account_for(
    world: &mut World,
    place: Place,
    reply: &Reply,
    known: Option<&KnownStatement>,
    is_commanded: bool,
) -> Result<Option<Op>> {
    // A simple query can commit, and then begin again.
    let may_commit = reply.ends_transaction
        || reply
            .statement
            .as_ref()
            .is_some_and(|statement| statement.shape.contains("commit"));
    let mut before: Vec<Job> = Vec::new();
    let mut changes = Vec::new();
    let mut is_unobserved = false;
    if may_commit {
        before.extend(world.queue.jobs.all().cloned());
        changes = world.observe().await?;
        is_unobserved = world.queue.coverage.note_commit();
    }

    let worker = &mut world.workers[place.worker];
    let session = worker.sessions.entry(place.link).or_default();
    let completes = session.completes;
    let mut transaction = Vec::new();
    if may_commit {
        session.completes = false;
        transaction = std::mem::take(&mut session.transaction);
    }

    let commit = Commit {
        changes,
        before: &before,
        completes,
        now: world.journal.now,
    };
    let ops = commit.ops(worker);
    let done = ops.first().cloned();
    let op = done.as_ref().map(|(_, op)| *op);

    let is_poll =
        known.is_some_and(|known| known.op == Op::Claim) && op.is_none() && reply.error.is_none();
    if is_commanded
        || op.is_some()
        || known.is_some() && !is_poll
        || reply.error.is_some()
            && worker.holds_job()
            && world.backoff.quiet_for(world.journal.now) < world.scenario.lease() / 2
    {
        let job = done.map(|(job, _)| job).or_else(|| {
            worker
                .epochs
                .last()
                .map(|own_lease| own_lease.held.lease.job_id.clone())
        });
        record(world, place, reply, known, op, job);
    }

    let worker = &mut world.workers[place.worker];
    if is_unobserved && worker.holds_job() {
        world.journal.emit(EventKind::Unobserved {
            worker: worker.name.clone(),
            op: Op::Complete,
        });
    }
    match op {
        Some(op @ (Op::Claim | Op::Complete)) => world.learnt.learn(op, &transaction),
        None if may_commit && completes => {
            authors::report_refusal(worker, &mut world.queue, &mut world.journal)
        }
        _ => {}
    }
    if op.is_some_and(|op| op != Op::Renew) {
        world.backoff.reset(world.journal.now);
    }
    commit.report(
        ops,
        worker,
        &mut world.queue,
        &mut world.journal,
        world.scenario.lease(),
    );

    if may_commit {
        let results = world.lab.observer.rules.ask(false).await?;
        let changes = world.queue.rules.absorb(results.into());
        world.journal.emit_together(changes);
    }
    Ok(op)
}

fn record(
    world: &mut World,
    place: Place,
    reply: &Reply,
    known: Option<&KnownStatement>,
    op: Option<Op>,
    job_id: Option<JobId>,
) {
    let statement = reply.statement.clone().unwrap_or_default();
    let number = known.map_or(1, |known| known.number);

    let record = StepRecord {
        worker: world.workers[place.worker].name.clone(),
        op: known.map(|known| known.op).or(op).unwrap_or(Op::Sql),
        step: number.to_string().into(),
        number,
        of: known.map_or(1, |known| world.healthy.points.count(known.op)),
        job_id,
        values: statement.values,
        sql: Some(text::clip(&statement.sql, MAX_SQL).into()),
        result: match &reply.error {
            Some(error) => format!("error {error}"),
            None if known.is_some_and(KnownStatement::is_commit) => "ok".into(),
            None => reply.tag.clone(),
        },
        refused: reply.error.is_some(),
        gate: None,
        returned: None,
    };
    world.journal.emit(EventKind::Step(record.into()));
}
