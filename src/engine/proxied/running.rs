//! A command that takes time: batches go to the server one by one, and the clock jumps when all sleep.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::command::{Goal, SoloGoal};
use super::turns;
use super::worker::{LostReply, Worker};
use super::world::World;
use crate::check::journal::Journal;
use crate::engine::queue::rule_event;
use crate::engine::sim::Limit;
use crate::format::scenario::{ActorFault, Command, Line, Point, Spawn};
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis};
use crate::util::error::Result;
use crate::util::signals;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// This many looks in a row must find every thread asleep.
const QUIET_LOOKS: u32 = 3;
/// Where threads cannot be looked at, this much silence must do.
const SILENCE: Duration = Duration::from_millis(150);
/// A program that computes for longer than this with no word is not waited for.
const MAX_BUSY_TIME: Duration = Duration::from_secs(10);
/// Timers that the lab cannot move get this much real time after each jump.
const REAL_WAIT: Duration = Duration::from_millis(250);
/// A program that is never silent sees the clock jump all the same, after this many batches.
const BATCHES_PER_JUMP: u32 = 200;
/// Once every job has ended, a late write still gets this many jumps in which to come.
const LAST_STRIDES: u32 = 4;
const MAX_REPLACEMENTS: u32 = 3;
/// No command outlasts this many times the patience, however often a job changes.
const MAX_PATIENCES: i64 = 4;
const MAX_JUMPS: u32 = 600;

/// A fault that waits for its point.
pub struct Armed {
    pub target: ActorName,
    pub fault: ActorFault,
    pub watched: ActorName,
    pub point: Point,
    pub text: String,
}

pub struct RunningCommand {
    goal: Goal,
    line: Option<Line>,
    began: Millis,
    steps: u32,
    jumps: u32,
    batches_since_jump: u32,
    quiet_looks: u32,
    /// After a jump, all may say what their timers have to say before any is heard.
    is_gathering: bool,
    real_wait_until: Option<Instant>,
}

enum Progress {
    GoesOn,
    AtLimit,
    Done,
    Missed(String),
}

/// Returns whether it is done.
pub async fn run(
    running: &mut RunningCommand,
    world: &mut World,
    armed: &mut Vec<Armed>,
    limit: Limit,
) -> Result<bool> {
    let mut last_look = Instant::now();
    world.last_traffic = world.last_traffic.max(last_look - SILENCE);

    loop {
        signals::check()?;
        let has_story = limit
            .story
            .is_some_and(|story| world.journal.story_length() >= story);
        if has_story || limit.real_time.is_some_and(|end| Instant::now() >= end) {
            return Ok(false);
        }

        world.note_time();
        turns::poll(
            world,
            std::mem::replace(&mut last_look, Instant::now()).elapsed(),
        )
        .await?;
        turns::follow_freed(world).await?;

        // A barrier counts as reached even if a fault armed for the same point then takes its worker away.
        let is_reached = running.is_reached(world);
        fire_armed(world, armed).await?;

        let progress = if is_reached {
            Progress::Done
        } else {
            running.step(world, limit.time).await?
        };
        match progress {
            Progress::GoesOn => {}
            Progress::AtLimit => return Ok(false),
            Progress::Done => return Ok(true),
            Progress::Missed(why) => {
                let text = running
                    .line
                    .as_ref()
                    .map(|line| line.text.clone())
                    .unwrap_or_default();
                world.journal.emit(EventKind::BarrierMissed { text, why });
                return Ok(true);
            }
        }
    }
}

async fn fire_armed(world: &mut World, armed: &mut Vec<Armed>) -> Result<()> {
    while let Some(place) = armed
        .iter()
        .position(|armed| world.stands_at(&armed.watched, &armed.point))
    {
        let Armed {
            target,
            fault,
            watched,
            point,
            ..
        } = armed.remove(place);
        world.journal.emit(EventKind::FaultFired {
            text: Command::fault(&target, fault).to_string(),
            worker: Some(target.clone()),
        });
        world.inflict(&target, fault).await?;

        // At a numbered statement, it is that statement's reply that is lost.
        if let (ActorFault::DropAck, Point::Step(op, Some(label)), Some(index)) =
            (fault, &point, world.find(&target))
            && target == watched
            && let Some(number) = world.healthy.points.number(*op, Some(label))
        {
            world.workers[index].faults.lost_reply = Some(LostReply::OfStatement(*op, number));
        }
    }
    Ok(())
}

impl RunningCommand {
    pub fn new(goal: Goal, line: Option<Line>, began: Millis) -> Self {
        Self {
            goal,
            line,
            began,
            steps: 0,
            jumps: 0,
            batches_since_jump: 0,
            quiet_looks: 0,
            is_gathering: true,
            real_wait_until: None,
        }
    }

    pub fn is_free_time(&self) -> bool {
        matches!(self.goal, Goal::Free)
    }

    fn is_reached(&self, world: &World) -> bool {
        match &self.goal {
            Goal::Wait { end } | Goal::Jump { end } => world.journal.now >= *end,
            Goal::Until { target, point }
            | Goal::Solo {
                target,
                goal: SoloGoal::Point(point),
            } => world.stands_at(target, point),
            Goal::Solo {
                goal: SoloGoal::Steps(steps),
                ..
            } => self.steps >= *steps,
            Goal::Solo {
                target,
                goal: SoloGoal::Done { held_job },
            } => world
                .find(target)
                .is_some_and(|index| world.workers[index].holds_job() != *held_job),
            Goal::Drain { .. } | Goal::Free => false,
        }
    }

    async fn step(&mut self, world: &mut World, limit: Millis) -> Result<Progress> {
        let now = world.journal.now;
        let mut alone = None;

        match &self.goal {
            Goal::Solo { target, .. } | Goal::Until { target, .. }
                if world.find(target).is_none() =>
            {
                return Ok(Progress::Missed(format!("{target} is gone")));
            }
            Goal::Solo { target, .. } => {
                alone = world.find(target);
                alone
                    .iter()
                    .for_each(|index| world.workers[*index].process.signal(Signal::SIGCONT));
            }
            _ if now >= limit => return Ok(Progress::AtLimit),
            Goal::Jump { end } => {
                world.jump(limit.min(*end) - now).await?;
                return Ok(Progress::GoesOn);
            }
            _ => {}
        }

        let is_chatty = self.batches_since_jump >= BATCHES_PER_JUMP;
        if !self.is_gathering
            && !is_chatty
            && let Some(place) = turns::next(world, alone)
        {
            let is_stepping = matches!(
                self.goal,
                Goal::Solo {
                    goal: SoloGoal::Steps(_),
                    ..
                }
            );
            self.steps += u32::from(turns::send(world, place, is_stepping).await?);
            self.batches_since_jump += 1;
            self.quiet_looks = 0;
            return Ok(Progress::GoesOn);
        }

        if !self.is_quiet(world, alone) {
            std::thread::sleep(POLL_INTERVAL);
            return Ok(Progress::GoesOn);
        }
        if std::mem::take(&mut self.is_gathering) {
            return Ok(Progress::GoesOn);
        }
        if !is_chatty
            && self
                .real_wait_until
                .is_some_and(|until| Instant::now() < until)
        {
            std::thread::sleep(POLL_INTERVAL);
            return Ok(Progress::GoesOn);
        }

        self.when_all_sleep(world, limit).await
    }

    fn is_quiet(&mut self, world: &World, alone: Option<usize>) -> bool {
        let silence = world.last_traffic.elapsed();
        let is_busy = |(index, worker): (usize, &Worker)| {
            let runs = !worker.faults.is_paused || alone == Some(index);
            let thinks = || {
                worker.proxy.is_connecting()
                    || worker
                        .process
                        .activity
                        .is_busy()
                        .unwrap_or(silence < SILENCE)
            };

            runs && (!worker.proxy.was_reached() || silence < MAX_BUSY_TIME && thinks())
        };

        self.quiet_looks = if world.workers.iter().enumerate().any(is_busy) {
            0
        } else {
            self.quiet_looks + 1
        };
        self.quiet_looks >= QUIET_LOOKS
    }

    async fn when_all_sleep(&mut self, world: &mut World, limit: Millis) -> Result<Progress> {
        let now = world.journal.now;
        let lease = world.scenario.lease();
        let patience = world.backoff.patience();
        let has_given_up = world.backoff.quiet_for(now) > patience
            || now - self.began > patience * MAX_PATIENCES
            || self.jumps > MAX_JUMPS;
        let is_settled =
            world.queue.jobs.open_count() == 0 && world.backoff.strides >= LAST_STRIDES;

        let mut end = limit;
        match &mut self.goal {
            Goal::Wait { end: own } => end = end.min(*own),
            Goal::Until { target, .. }
                if world
                    .find(target)
                    .is_some_and(|index| world.workers[index].faults.is_paused) =>
            {
                return Ok(Progress::Missed(format!("{target} is paused")));
            }
            Goal::Until { .. } if is_settled => {
                return Ok(Progress::Missed("every job has ended".into()));
            }
            Goal::Until { target, .. } if has_given_up => {
                return Ok(Progress::Missed(format!(
                    "{target} did not get there within {}",
                    now - self.began
                )));
            }
            Goal::Solo { target, goal } => {
                let is_waiting = world
                    .find(target)
                    .is_some_and(|index| world.workers[index].is_waiting());
                if is_waiting || now - self.began > lease / 2 {
                    return Ok(match goal {
                        SoloGoal::Done { .. } => Progress::Done,
                        _ => Progress::Missed(format!(
                            "{target} {}",
                            if is_waiting {
                                "waits for a lock"
                            } else {
                                "has nothing to do"
                            }
                        )),
                    });
                }
                end = now + lease / 8 + Millis::ONE;
            }
            Goal::Drain { .. } if is_settled || has_given_up => {
                return end_drain(world).await.map(|()| Progress::Done);
            }
            // Workers exit when a connection drops, and one that lives may be stuck.
            Goal::Drain { replacements } if world.queue.jobs.open_count() > 0 => {
                let is_stuck = *replacements == 0
                    && world.backoff.quiet_for(now) > patience / 2
                    && world.workers.len() == 1;
                if (world.workers.is_empty() || is_stuck) && *replacements < MAX_REPLACEMENTS {
                    *replacements += 1;
                    world.spawn(&Spawn {
                        worker: world.free_name(),
                        ..Spawn::default()
                    })?;
                    self.quiet_looks = 0;
                    return Ok(Progress::GoesOn);
                }
            }
            _ => {}
        }

        let is_at_work = world
            .workers
            .iter()
            .any(|worker| !worker.faults.is_paused && worker.holds_job());
        let stride = world.backoff.next_stride(now, is_at_work).min(end - now);
        let has_timers = world.workers.iter().any(|worker| !worker.faults.is_paused);
        world.jump(stride).await?;

        self.real_wait_until = (has_timers && !self.is_free_time() && !world.has_fake_time())
            .then(|| Instant::now() + REAL_WAIT.min(stride.to_duration()));
        self.jumps += 1;
        self.batches_since_jump = 0;
        self.quiet_looks = 0;
        self.is_gathering = true;
        Ok(Progress::GoesOn)
    }

    /// Records what the command amounted to. Returns the line that would finish it.
    pub fn interrupt(self, journal: &mut Journal) -> Option<Line> {
        let now = journal.now;
        let text = Command::Wait(now - self.began, None).to_string();

        if self.is_free_time() {
            if now > self.began {
                journal.emit(EventKind::Command { text });
            }
            return None;
        }

        journal.emit(EventKind::CommandCut { text });
        match self.goal {
            Goal::Wait { end } => Some(Command::Wait((end - now).max(Millis::ZERO), None).into()),
            Goal::Jump { end } => Some(Command::Jump((end - now).max(Millis::ZERO)).into()),
            _ => self.line,
        }
    }
}

/// A job that is left may only be waiting for a timer that the lab could not move.
async fn end_drain(world: &mut World) -> Result<()> {
    world.audit().await?;
    if world.queue.jobs.open_count() > 0 && !world.has_fake_time() {
        world.journal.emit(EventKind::DrainAbandoned);
        return Ok(());
    }

    let results = world.lab.observer.rules.ask(true).await?;
    world
        .journal
        .emit_together(results.iter().map(rule_event).collect());
    world.journal.emit(EventKind::DrainFinished);
    Ok(())
}
