//! The commands that take time. They can be run to their end, paced, or cut short.

use std::time::Instant;

use super::Sim;
use super::actor::{ActorId, Role};
use crate::error::{Error, Result};
use crate::model::{ActorName, Millis};
use crate::scenario::{Command, Line, Point};
use crate::trace::EventKind;
use crate::{limits, signals};

pub enum Task {
    Wait {
        end: Millis,
        last_moves: Option<u32>,
    },
    Jump {
        end: Millis,
    },
    Until {
        target: ActorName,
        point: Point,
        give_up: Millis,
    },
    Solo {
        actor: ActorId,
        goal: Goal,
    },
    Drain,
    /// Time passes with no command behind it, as while a person watches.
    Free,
}

#[derive(Clone)]
pub enum Goal {
    Steps(u32),
    Point(Point),
    EndOfOperation,
}

pub struct RunningCommand {
    task: Task,
    line: Option<Line>,
    began: Millis,
    moves: u32,
    /// The moves made in the instant that the clock now shows.
    moves_now: u32,
    is_reached: bool,
}

/// Where to stop for now, even if the task is not done.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub time: Millis,
    /// Once the story has this many events.
    pub story: Option<u64>,
    pub real_time: Option<Instant>,
}

impl Limit {
    pub const NONE: Self = Self {
        time: Millis(i64::MAX),
        story: None,
        real_time: None,
    };
}

enum Turn {
    Moved,
    AtLimit,
    Done,
    Missed(String),
}

impl Sim {
    pub(super) fn take_on(&mut self, task: Task, line: Option<Line>) {
        self.pursuit = Some(RunningCommand {
            task,
            line,
            began: self.world.now,
            moves: 0,
            moves_now: 0,
            is_reached: false,
        });
    }

    /// Runs one line to its end.
    pub async fn run(&mut self, line: &Line) -> Result<()> {
        self.begin(line).await?;
        self.pursue(Limit::NONE).await.map(drop)
    }

    pub async fn drain(&mut self) -> Result<()> {
        self.begin_drain().await?;
        self.pursue(Limit::NONE).await.map(drop)
    }

    pub async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();
        self.world.emit(EventKind::DrainStarted);
        self.recover().await?;
        self.wrap_up().await?;
        self.take_on(Task::Drain, None);
        Ok(())
    }

    /// Lets time pass until the next command. It is recorded as one `wait` when that comes.
    pub fn run_free(&mut self) {
        if self.pursuit.is_none() {
            self.take_on(Task::Free, None);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.pursuit
            .as_ref()
            .is_some_and(|pursuit| !matches!(pursuit.task, Task::Free))
    }

    /// Works on the task in hand. Returns whether it is done.
    pub async fn pursue(&mut self, limit: Limit) -> Result<bool> {
        while let Some(mut pursuit) = self.pursuit.take() {
            signals::check()?;
            let is_at_limit = limit.story.is_some_and(|story| self.world.story >= story)
                || limit.real_time.is_some_and(|end| Instant::now() >= end);
            let turn = if is_at_limit && !pursuit.is_reached {
                Turn::AtLimit
            } else {
                self.turn(&mut pursuit, limit.time).await?
            };
            match (turn, &pursuit.line) {
                (Turn::Moved, Some(line)) if pursuit.moves > limits::MOVES_PER_LINE => {
                    let message = format!(
                        "`{}` takes more than the limit of {} moves",
                        line.text,
                        limits::MOVES_PER_LINE
                    );
                    return Err::<_, Error>(self.scenario.error_in(line, message));
                }
                (Turn::Moved, _) => self.pursuit = Some(pursuit),
                (Turn::AtLimit, _) => {
                    self.pursuit = Some(pursuit);
                    return Ok(false);
                }
                (Turn::Missed(why), Some(line)) => self.world.emit(EventKind::BarrierMissed {
                    text: line.text.clone(),
                    why,
                }),
                _ => {}
            }
        }
        Ok(true)
    }

    async fn turn(&mut self, pursuit: &mut RunningCommand, limit: Millis) -> Result<Turn> {
        let (next, end) = match &pursuit.task {
            _ if pursuit.is_reached => return Ok(Turn::Done),
            Task::Solo { actor, goal } => return self.solo(*actor, goal.clone(), pursuit).await,
            Task::Jump { end } => (self.next_timeout(), *end),
            Task::Wait { end, last_moves } => {
                let made = if self.world.now == *end {
                    pursuit.moves_now
                } else {
                    0
                };
                (
                    self.next_move()
                        .filter(|(at, _)| at < end || last_moves.is_none_or(|most| made < most)),
                    *end,
                )
            }
            Task::Until {
                target,
                point,
                give_up,
            } => {
                if self.stands_at(target, point) {
                    return Ok(Turn::Done);
                }
                if let Some(why) = self.out_of_reach(target, point) {
                    return Ok(Turn::Missed(why));
                }
                (self.next_move(), *give_up)
            }
            Task::Drain
                if self.is_settled() || self.has_given_up() || self.next_move().is_none() =>
            {
                return self.end_drain().await;
            }
            Task::Drain | Task::Free => (self.next_move(), Millis(i64::MAX)),
        };
        let next = next.filter(|(at, _)| *at <= end.max(self.world.now));
        let to = next.map_or(end, |(at, _)| at);
        if to.min(limit) > self.world.now {
            self.move_clock(to.min(limit)).await;
            pursuit.moves_now = 0;
            return Ok(Turn::Moved);
        }
        match (next, &pursuit.task) {
            _ if to > self.world.now => Ok(Turn::AtLimit),
            (Some((_, what)), _) => {
                self.make(what).await?;
                self.moved(pursuit).await
            }
            (None, Task::Until { target, .. }) => Ok(Turn::Missed(format!(
                "{target} did not get there within {}",
                end - pursuit.began
            ))),
            (None, _) => Ok(Turn::Done),
        }
    }

    /// A barrier counts as reached even if a fault armed for the same point then takes its actor away.
    async fn moved(&mut self, pursuit: &mut RunningCommand) -> Result<Turn> {
        self.wrap_up().await?;
        self.world.note_move();
        (pursuit.moves, pursuit.moves_now) =
            (pursuit.moves.saturating_add(1), pursuit.moves_now + 1);
        pursuit.is_reached |= match &pursuit.task {
            Task::Until { target, point, .. } => self.stands_at(target, point),
            Task::Solo {
                actor,
                goal: Goal::Point(point),
            } => self.stands_at(&self.name(*actor), point),
            Task::Solo {
                goal: Goal::Steps(steps),
                ..
            } => pursuit.moves >= *steps,
            _ => false,
        };
        self.fire_armed().await?;
        Ok(Turn::Moved)
    }

    async fn solo(
        &mut self,
        actor: ActorId,
        goal: Goal,
        pursuit: &mut RunningCommand,
    ) -> Result<Turn> {
        let name = self.name(actor);
        if matches!(&goal, Goal::Point(point) if self.stands_at(&name, point)) {
            return Ok(Turn::Done);
        }
        if let Some(obstacle) = self.obstacle(actor) {
            // A step that ran into a lock, or a fault, has still been taken.
            let is_short = matches!(goal, Goal::Point(_)) || pursuit.moves == 0;
            return Ok(if is_short {
                Turn::Missed(format!("{name} {obstacle}"))
            } else {
                Turn::Done
            });
        }
        if self.world[actor].is_idle() && self.world[actor].duty().is_some() {
            self.begin_pass(actor);
            let is_there = matches!(&goal, Goal::Point(point) if self.stands_at(&name, point));
            self.wrap_up().await?;
            self.fire_armed().await?;
            if is_there || self.obstacle(actor).is_some() || self.world[actor].is_idle() {
                return Ok(Turn::Done);
            }
        }
        let held = |sim: &Self| {
            sim.world[actor]
                .machine()
                .map(|machine| machine.held().len())
        };
        let (held_before, was_paused) = (held(self), self.world[actor].faults.paused_at.is_some());
        self.act(actor, true).await?;
        let is_waiting = self.is_waiting(actor);
        // Back at the start with nothing in hand, unless it is about to try again.
        let is_retrying = self.world[actor]
            .operation()
            .is_some_and(|operation| operation.was_tried());
        let is_over = !is_waiting
            && ((self.world[actor].is_idle() && !is_retrying) || held(self) != held_before);
        let came_back_empty =
            is_over && held_before.unwrap_or(0) == 0 && self.world[actor].is_idle();
        self.moved(pursuit).await?;
        let was_stopped = !was_paused && self.world[actor].faults.paused_at.is_some();
        Ok(match goal {
            Goal::Point(_) if !pursuit.is_reached && came_back_empty => {
                Turn::Missed(format!("{name} found nothing to do"))
            }
            Goal::Point(_) if !pursuit.is_reached && was_stopped => {
                Turn::Missed(format!("{name} was paused on the way"))
            }
            Goal::Point(_) if !pursuit.is_reached && pursuit.moves > 1000 => {
                Turn::Missed(format!("{name} never comes by there"))
            }
            Goal::EndOfOperation if is_over || was_stopped => Turn::Done,
            _ => Turn::Moved,
        })
    }

    async fn end_drain(&mut self) -> Result<Turn> {
        if self.world.jobs.watch_list().is_some() {
            self.audit().await?;
        }
        self.world.emit(EventKind::DrainFinished);
        Ok(Turn::Done)
    }

    pub(super) fn stands_at(&self, name: &ActorName, point: &Point) -> bool {
        self.world.find(name).is_some_and(|id| {
            !self.is_waiting(id) && self.world[id].stands_at(point, &self.scenario.design)
        })
    }

    /// Why waiting for this barrier is pointless, if it plainly is.
    fn out_of_reach(&self, name: &ActorName, point: &Point) -> Option<String> {
        let world = &self.world;
        let lacks = match point {
            Point::Step(op, _) => !op.is_claim() && !self.scenario.design.has(*op),
            Point::Send => self.scenario.settings.outside.is_none(),
            Point::Work => false,
        };
        let Some(id) = world.find(name).filter(|_| !lacks) else {
            return Some(format!("this run has no {name} {point}"));
        };
        let may_be_revived = world.chaos.due().is_some() || !world.armed.is_empty();
        let needs_a_job = world[id].machine().is_some() || world.holder(id) != id;
        if !world[id].is_alive() && !may_be_revived {
            Some(format!("{name} is gone"))
        } else if world.faults(id).paused_at.is_some() && !may_be_revived && !self.is_waiting(id) {
            Some(format!("{name} is paused"))
        } else {
            let is_mid_claim =
                matches!(point, Point::Step(op, _) if op.is_claim()) && !world[id].quiet;
            (needs_a_job && !is_mid_claim && self.is_settled() && world.supply.is_none())
                .then(|| "every job has ended".into())
        }
    }

    /// How long `until` waits: enough for everyone to work, lose a lease and be retried several times.
    pub(super) fn patience(&self) -> Millis {
        let (world, settings) = (&self.world, &self.scenario.settings);
        let turn = |actor: &super::actor::Actor| {
            let work = if let Role::Worker { work, .. } = actor.role {
                work
            } else {
                Millis::ZERO
            };
            actor.params.lease
                + work
                + actor.faults.delay * 8
                + (actor.wake - world.now).max(Millis::ZERO)
        };
        let slowest = world
            .actors
            .iter()
            .filter(|actor| actor.is_alive())
            .map(turn)
            .max()
            .unwrap_or_default();
        let pending = [
            world.jobs.next_deadline(world.now),
            self.next_timeout().map(|(at, _)| at),
        ]
        .into_iter()
        .flatten()
        .max();
        let backlog = settings.work * world.jobs.open_count() as i64;
        slowest * 8
            + backlog
            + settings.backoff * 32
            + pending
                .map_or(Millis::ZERO, |at| at - world.now)
                .min(Millis::secs(3600))
    }

    /// Stops the task in hand and records what it amounted to. Returns the line that would finish it.
    pub fn interrupt(&mut self) -> Option<Line> {
        let RunningCommand {
            task,
            line,
            began,
            moves,
            moves_now,
            is_reached,
        } = self.pursuit.take()?;
        let (now, passed) = (self.world.now, self.world.now - began);
        let is_mid_instant = self.next_move().is_some_and(|(at, _)| at <= now);
        let waited = Command::Wait(passed, is_mid_instant.then_some(moves_now));
        let (amounted_to, rest) = match task {
            _ if is_reached => return None,
            Task::Free => {
                if passed > Millis::ZERO || moves > 0 {
                    self.world.emit(EventKind::Command {
                        text: waited.to_string(),
                    });
                }
                return None;
            }
            Task::Wait { end, .. } => (waited, Some(Command::Wait(end - now, None).into())),
            Task::Jump { end } => (Command::Jump(passed), Some(Command::Jump(end - now).into())),
            Task::Solo { actor, .. } if moves > 0 => (Command::Step(self.name(actor), moves), None),
            Task::Solo { .. } => (Command::Jump(Millis::ZERO), line),
            Task::Until { .. } | Task::Drain => (waited, line),
        };
        self.world.emit(EventKind::CommandCut {
            text: amounted_to.to_string(),
        });
        rest
    }
}
