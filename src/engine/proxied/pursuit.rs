//! A command that takes time: batches go to the server one by one, and the clock jumps when all sleep.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::command::{Goal, SoloGoal};
use super::crew::Crew;
use super::turns;
use super::worker::{LostReply, Worker};
use crate::check::journal::Journal;
use crate::engine::queue::rule_event;
use crate::engine::sim::Limit;
use crate::format::scenario::{ActorFault, Command, Line, Point, Spawn};
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis};
use crate::util::error::Result;
use crate::util::signals;

const REST: Duration = Duration::from_millis(1);
/// This many looks in a row must find every thread asleep.
const QUIET_LOOKS: u32 = 3;
/// Where threads cannot be looked at, this much silence must do.
const SILENCE: Duration = Duration::from_millis(150);
/// A program that computes for longer than this with no word is not waited for.
const LONGEST_THOUGHT: Duration = Duration::from_secs(10);
/// Timers that the lab cannot move get this much real time after each jump.
const REAL_WAIT: Duration = Duration::from_millis(250);
/// A program that is never silent sees the clock jump all the same, after this many batches.
const BATCHES_PER_JUMP: u32 = 200;
/// Once every job has ended, a late write still gets this many jumps in which to come.
const LAST_STRIDES: u32 = 4;
const MOST_RECRUITS: u32 = 3;
/// No command outlasts this many times the patience, however often a job changes.
const MOST_PATIENCES: i64 = 4;
const MOST_JUMPS: u32 = 600;

/// A fault that waits for its point.
pub struct Armed {
    pub target: ActorName,
    pub fault: ActorFault,
    pub watched: ActorName,
    pub point: Point,
    pub text: String,
}

pub struct Pursuit {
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
    pursuit: &mut Pursuit,
    crew: &mut Crew,
    armed: &mut Vec<Armed>,
    limit: Limit,
) -> Result<bool> {
    let mut last_look = Instant::now();
    crew.last_traffic = crew.last_traffic.max(last_look - SILENCE);

    loop {
        signals::check()?;
        let has_story = limit
            .story
            .is_some_and(|story| crew.journal.story_length() >= story);
        if has_story || limit.real_time.is_some_and(|end| Instant::now() >= end) {
            return Ok(false);
        }

        crew.note_time();
        turns::poll(
            crew,
            std::mem::replace(&mut last_look, Instant::now()).elapsed(),
        )
        .await?;
        turns::follow_freed(crew).await?;

        // A barrier counts as reached even if a fault armed for the same point then takes its worker away.
        let is_reached = pursuit.is_reached(crew);
        fire_armed(crew, armed).await?;

        let progress = if is_reached {
            Progress::Done
        } else {
            pursuit.step(crew, limit.time).await?
        };
        match progress {
            Progress::GoesOn => {}
            Progress::AtLimit => return Ok(false),
            Progress::Done => return Ok(true),
            Progress::Missed(why) => {
                let text = pursuit
                    .line
                    .as_ref()
                    .map(|line| line.text.clone())
                    .unwrap_or_default();
                crew.journal.emit(EventKind::BarrierMissed { text, why });
                return Ok(true);
            }
        }
    }
}

async fn fire_armed(crew: &mut Crew, armed: &mut Vec<Armed>) -> Result<()> {
    while let Some(place) = armed
        .iter()
        .position(|armed| crew.stands_at(&armed.watched, &armed.point))
    {
        let Armed {
            target,
            fault,
            watched,
            point,
            ..
        } = armed.remove(place);
        crew.journal.emit(EventKind::FaultFired {
            text: Command::fault(&target, fault).to_string(),
            worker: Some(target.clone()),
        });
        crew.inflict(&target, fault).await?;

        // At a numbered statement, it is that statement's reply that is lost.
        if let (ActorFault::DropAck, Point::Step(op, Some(label)), Some(index)) =
            (fault, &point, crew.find(&target))
            && target == watched
            && let Some(number) = crew.healthy.points.number(*op, Some(label))
        {
            crew.workers[index].faults.lost_reply = Some(LostReply::OfStatement(*op, number));
        }
    }
    Ok(())
}

impl Pursuit {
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

    fn is_reached(&self, crew: &Crew) -> bool {
        match &self.goal {
            Goal::Wait { end } | Goal::Jump { end } => crew.journal.now >= *end,
            Goal::Until { target, point }
            | Goal::Solo {
                target,
                goal: SoloGoal::Point(point),
            } => crew.stands_at(target, point),
            Goal::Solo {
                goal: SoloGoal::Steps(steps),
                ..
            } => self.steps >= *steps,
            Goal::Solo {
                target,
                goal: SoloGoal::Done { held_job },
            } => crew
                .find(target)
                .is_some_and(|index| crew.workers[index].holds_job() != *held_job),
            Goal::Drain { .. } | Goal::Free => false,
        }
    }

    async fn step(&mut self, crew: &mut Crew, limit: Millis) -> Result<Progress> {
        let now = crew.journal.now;
        let mut alone = None;

        match &self.goal {
            Goal::Solo { target, .. } | Goal::Until { target, .. }
                if crew.find(target).is_none() =>
            {
                return Ok(Progress::Missed(format!("{target} is gone")));
            }
            Goal::Solo { target, .. } => {
                alone = crew.find(target);
                alone
                    .iter()
                    .for_each(|index| crew.workers[*index].process.signal(Signal::SIGCONT));
            }
            _ if now >= limit => return Ok(Progress::AtLimit),
            Goal::Jump { end } => {
                crew.jump(limit.min(*end) - now).await?;
                return Ok(Progress::GoesOn);
            }
            _ => {}
        }

        let is_chatty = self.batches_since_jump >= BATCHES_PER_JUMP;
        if !self.is_gathering
            && !is_chatty
            && let Some(place) = turns::next(crew, alone)
        {
            let is_stepping = matches!(
                self.goal,
                Goal::Solo {
                    goal: SoloGoal::Steps(_),
                    ..
                }
            );
            self.steps += u32::from(turns::send(crew, place, is_stepping).await?);
            self.batches_since_jump += 1;
            self.quiet_looks = 0;
            return Ok(Progress::GoesOn);
        }

        if !self.is_quiet(crew, alone) {
            std::thread::sleep(REST);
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
            std::thread::sleep(REST);
            return Ok(Progress::GoesOn);
        }

        self.when_all_sleep(crew, limit).await
    }

    fn is_quiet(&mut self, crew: &Crew, alone: Option<usize>) -> bool {
        let silence = crew.last_traffic.elapsed();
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

            runs && (!worker.proxy.was_reached() || silence < LONGEST_THOUGHT && thinks())
        };

        self.quiet_looks = if crew.workers.iter().enumerate().any(is_busy) {
            0
        } else {
            self.quiet_looks + 1
        };
        self.quiet_looks >= QUIET_LOOKS
    }

    async fn when_all_sleep(&mut self, crew: &mut Crew, limit: Millis) -> Result<Progress> {
        let now = crew.journal.now;
        let lease = crew.scenario.lease();
        let patience = crew.pace.patience();
        let has_given_up = crew.pace.quiet_for(now) > patience
            || now - self.began > patience * MOST_PATIENCES
            || self.jumps > MOST_JUMPS;
        let is_settled = crew.queue.jobs.open_count() == 0 && crew.pace.strides >= LAST_STRIDES;

        let mut end = limit;
        match &mut self.goal {
            Goal::Wait { end: own } => end = end.min(*own),
            Goal::Until { target, .. }
                if crew
                    .find(target)
                    .is_some_and(|index| crew.workers[index].faults.is_paused) =>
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
                let is_waiting = crew
                    .find(target)
                    .is_some_and(|index| crew.workers[index].is_waiting());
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
                return end_drain(crew).await.map(|()| Progress::Done);
            }
            // Workers exit when a connection drops, and one that lives may be stuck.
            Goal::Drain { recruits } if crew.queue.jobs.open_count() > 0 => {
                let is_stuck = *recruits == 0
                    && crew.pace.quiet_for(now) > patience / 2
                    && crew.workers.len() == 1;
                if (crew.workers.is_empty() || is_stuck) && *recruits < MOST_RECRUITS {
                    *recruits += 1;
                    crew.spawn(&Spawn {
                        worker: crew.free_name(),
                        ..Spawn::default()
                    })?;
                    self.quiet_looks = 0;
                    return Ok(Progress::GoesOn);
                }
            }
            _ => {}
        }

        let is_at_work = crew
            .workers
            .iter()
            .any(|worker| !worker.faults.is_paused && worker.holds_job());
        let stride = crew.pace.next_stride(now, is_at_work).min(end - now);
        let has_timers = crew.workers.iter().any(|worker| !worker.faults.is_paused);
        crew.jump(stride).await?;

        self.real_wait_until = (has_timers && !self.is_free_time() && !crew.has_fake_time())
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
async fn end_drain(crew: &mut Crew) -> Result<()> {
    crew.audit().await?;
    if crew.queue.jobs.open_count() > 0 && !crew.has_fake_time() {
        crew.journal.emit(EventKind::DrainAbandoned);
        return Ok(());
    }

    let results = crew.lab.observer.rules.ask(true).await?;
    crew.journal
        .emit_together(results.iter().map(rule_event).collect());
    crew.journal.emit(EventKind::DrainFinished);
    Ok(())
}
