//! The main loop of a run with real workers, which plays a command that takes time, such as `wait 5s`.
//!
//! Each round lets the programs run until they sleep, checks whether the command's goal is reached, and
//! fires the armed faults. It then makes one move: it fires a timer, sends a batch or answers an outside
//! call. `goal.rs` says when the goal is reached, and `idle.rs` what happens when no actor can move.

mod goal;
mod idle;

use std::time::Instant;

use super::actor::Actor;
use super::clock::RealTime;
use super::queue_status::QueueMonitor;
use super::scheduler::{self, Move};
use super::state::{Place, RealState};
use super::statement::{self, SendOptions};
use super::{faults, outside, spawn};
use crate::check::journal::Journal;
use crate::engine::script::{Goal, Limit, Progress, SoloGoal};
use crate::format::scenario::{Command, Line};
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis};
use crate::util::error::Result;
use crate::util::signals;

/// A program that never sleeps must still let the clock move.
const MAX_STATEMENTS_PER_JUMP: u32 = 2000;

/// What ends a search's `wait` before its time is up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SettleUntil {
    /// The queue has finished or is stuck.
    QueueIsDone,
    /// The queue has finished or is stuck, or every actor that is not paused has exited or waits for a
    /// lock.
    NobodyCanMove,
    /// The run's recording holds a commit.
    CommitIsRecorded,
}

pub struct RunningCommand {
    goal: Goal,
    line: Option<Line>,
    began: Millis,
    settles_until: Option<SettleUntil>,
    /// For a command that moves one actor alone: whether that actor held a job when the command began.
    held_job: bool,
    steps: u32,
    jumps: u32,
    statements_since_jump: u32,
    /// When the lab began to wait in real time for a program, if it is doing so.
    waiting_since: Option<Instant>,
    monitor: QueueMonitor,
}

impl RunningCommand {
    pub fn new(goal: Goal, line: Option<Line>, state: &RealState) -> Self {
        Self {
            held_job: matches!(&goal, Goal::Solo { target, .. } if state.actor(target).is_some_and(Actor::holds_job)),
            goal,
            line,
            began: state.now(),
            settles_until: None,
            steps: 0,
            jumps: 0,
            statements_since_jump: 0,
            waiting_since: None,
            monitor: QueueMonitor::default(),
        }
    }

    pub fn settling(limit: Millis, until: SettleUntil, state: &RealState) -> Self {
        Self {
            settles_until: Some(until),
            ..Self::new(wait_until(state.now() + limit), None, state)
        }
    }

    pub fn is_free_time(&self) -> bool {
        matches!(self.goal, Goal::Free)
    }

    /// Returns whether it is done.
    pub async fn run(&mut self, state: &mut RealState, limit: Limit) -> Result<bool> {
        // Real time that passed between two calls must not count on the run's clock.
        state.real_time = RealTime::start();
        let is_done = self.run_steps(state, limit).await;

        for actor in &mut state.actors {
            actor.set_frozen(actor.faults.is_paused);
        }
        is_done
    }

    async fn run_steps(&mut self, state: &mut RealState, limit: Limit) -> Result<bool> {
        loop {
            signals::check()?;
            if limit.is_spent(&state.journal) {
                return Ok(false);
            }
            let alone = self.alone(state);
            for (index, actor) in state.actors.iter_mut().enumerate() {
                actor.set_frozen(actor.faults.is_paused && alone != Some(index));
            }
            scheduler::settle(state).await?;

            // Checked before the armed faults fire, so that a point counts as reached even if a fault there
            // kills the actor.
            let is_reached = self.is_reached(state);
            if faults::fire_armed(state).await? && !is_reached {
                continue;
            }
            let progress = match is_reached {
                true => Progress::Done,
                false => self.step(state, limit.time).await?,
            };

            match progress {
                Progress::Moved => {}
                Progress::AtLimit => return Ok(false),
                Progress::Done => {
                    state.order.is_at_turn = matches!(self.goal, Goal::Until { at_turn: true, .. });
                    return Ok(true);
                }
                Progress::Missed(why) => {
                    let text = self.line.iter().map(|line| line.text.as_str()).collect();
                    state.journal.emit(EventKind::BarrierMissed { text, why });
                    return Ok(true);
                }
            }
        }
    }

    fn alone(&self, state: &RealState) -> Option<usize> {
        match &self.goal {
            Goal::Solo { target, .. } => state.find(target),
            _ => None,
        }
    }

    async fn step(&mut self, state: &mut RealState, limit: Millis) -> Result<Progress> {
        let alone = self.alone(state);
        state.order.is_at_turn = false;

        match &self.goal {
            // A reaper, or a worker that exited by itself, will be started again. So it is not gone for
            // good.
            Goal::Until { target, .. }
                if *target == ActorName::REAPER && spawn::has_reaper(state) => {}
            Goal::Until { target, .. } if state.roster.exited.as_ref() == Some(target) => {}
            Goal::Solo { target, .. } | Goal::Until { target, .. }
                if state.find(target).is_none() =>
            {
                return Ok(Progress::Missed(format!("{target} is gone")));
            }
            _ if alone.is_none() && state.now() >= limit => return Ok(Progress::AtLimit),
            Goal::Jump { end } => {
                state.pacing.end_stride();
                let to = scheduler::first_timeout(state).map_or(*end, |timeout| timeout.min(*end));
                return self.jump(state, to.min(limit)).await;
            }
            _ => {}
        }

        match scheduler::next_move(state, alone)
            .filter(|_| self.statements_since_jump < MAX_STATEMENTS_PER_JUMP)
        {
            Some(Move::Timer(actor, timer)) => {
                state.order.current = Some(state.actors[actor].name.clone());
                self.statements_since_jump += 1;
                scheduler::fire_timer(state, actor, &timer).await?;
            }
            Some(Move::Send(place)) => self.send(state, place).await?,
            Some(Move::Call(actor)) => {
                state.order.current = Some(state.actors[actor].name.clone());
                self.steps += 1;
                self.statements_since_jump += 1;
                outside::answer(state, actor).await?;
            }
            None => return self.when_all_wait(state, limit).await,
        }
        self.waiting_since = None;
        Ok(Progress::Moved)
    }

    async fn send(&mut self, state: &mut RealState, place: Place) -> Result<()> {
        let actor = &state.actors[place.actor];
        let barriers = state
            .armed
            .barriers()
            .chain(self.goal.barrier())
            .filter(|(name, _)| name.eq_ignore_ascii_case(&actor.name));
        let options = SendOptions {
            is_commanded: matches!(self.goal.solo(), Some(SoloGoal::Steps(_) | SoloGoal::Into)),
            steps_into: matches!(self.goal.solo(), Some(SoloGoal::Into)),
            barriers: barriers.map(|(_, point)| point.clone()).collect(),
        };

        self.steps += u32::from(actor.point_on(place.link, &state.healthy.points).is_some());
        self.statements_since_jump += 1;
        state.order.current = Some(actor.name.clone());
        statement::send(state, place, &options).await
    }

    /// Records how far the command got. Returns the line that would finish it.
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
        self.goal.rest(now).map(Line::from).or(self.line)
    }
}

fn wait_until(end: Millis) -> Goal {
    Goal::Wait {
        end,
        last_moves: None,
    }
}
