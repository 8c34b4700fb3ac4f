//! Plays a command that takes time, such as `wait 5s`, `step A` or `until A complete`.
//!
//! Each round either moves the clock or makes one move, until the command's `Goal` is reached or cannot be.
//! The caller can stop it at a `Limit` and go on later, which is how the screen paces a run. If it is
//! interrupted, the trace gets the command that it amounted to, so that a replay stops at the same move.

use super::scheduler::{Cause, Scheduler};
use super::state::SimState;
use super::turns::Move;
use crate::engine::client::{Actor, ActorId, Role};
use crate::engine::script::{Goal, Limit, Progress, SoloGoal};
use crate::format::scenario::{Command, Line, Point};
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis, Op};
use crate::util::error::Result;
use crate::util::{limits, signals};

/// After this many moves, an actor that runs alone is assumed to be in a loop.
const MAX_SOLO_MOVES: u32 = 1000;

pub struct RunningCommand {
    goal: Goal,
    line: Option<Line>,
    began: Millis,
    /// When an `until` gives up.
    give_up: Millis,
    moves: u32,
    /// How many moves have been made since the clock last moved.
    moves_now: u32,
    is_reached: bool,
}

impl RunningCommand {
    pub fn new(goal: Goal, line: Option<Line>, state: &SimState) -> Self {
        let began = state.now();
        Self {
            give_up: match goal {
                Goal::Until { .. } => began + until_timeout(state),
                _ => began,
            },
            goal,
            line,
            began,
            moves: 0,
            moves_now: 0,
            is_reached: false,
        }
    }

    pub fn is_free_time(&self) -> bool {
        matches!(self.goal, Goal::Free)
    }

    /// Returns whether it is done.
    pub async fn run(&mut self, scheduler: &mut Scheduler, limit: Limit) -> Result<bool> {
        let barrier = self.goal.barrier();
        scheduler.barrier = barrier.map(|(name, point)| (name.clone(), point.clone()));

        let is_done = self.run_steps(scheduler, limit).await;
        scheduler.barrier = None;
        is_done
    }

    async fn run_steps(&mut self, scheduler: &mut Scheduler, limit: Limit) -> Result<bool> {
        while !self.is_reached {
            signals::check()?;
            if limit.is_spent(&scheduler.state.journal) {
                return Ok(false);
            }

            match self.step(scheduler, limit.time).await? {
                Progress::Moved => self.check_length(&scheduler.state)?,
                Progress::AtLimit => return Ok(false),
                Progress::Done => break,
                Progress::Missed(why) => {
                    if let Some(line) = &self.line {
                        scheduler.state.emit(EventKind::BarrierMissed {
                            text: line.text.clone(),
                            why,
                        });
                    }
                    break;
                }
            }
        }
        Ok(true)
    }

    fn check_length(&self, state: &SimState) -> Result<()> {
        match &self.line {
            Some(line) if self.moves > limits::MOVES_PER_LINE => {
                let message = format!(
                    "`{}` takes more than the limit of {} moves",
                    line.text,
                    limits::MOVES_PER_LINE
                );
                Err(state.scenario.error_in(line, message))
            }
            _ => Ok(()),
        }
    }

    async fn step(&mut self, scheduler: &mut Scheduler, limit: Millis) -> Result<Progress> {
        let state = &scheduler.state;

        let (next, end) = match &self.goal {
            Goal::Solo { target, goal } => {
                return match state.actors.find(target) {
                    Some(actor) => self.step_solo(scheduler, actor, goal.clone()).await,
                    None => Ok(Progress::Missed(format!("this run has no {target}"))),
                };
            }
            Goal::Jump { end } => (state.next_timeout(), *end),
            &Goal::Wait { end, last_moves } => {
                let made = if state.now() == end {
                    self.moves_now
                } else {
                    0
                };
                let may_move_at_end = last_moves.is_none_or(|most| made < most);
                (
                    state
                        .next_move()
                        .filter(|(at, _)| *at < end || may_move_at_end),
                    end,
                )
            }
            Goal::Until { target, point, .. } if state.stands_at(target, point) => {
                return Ok(Progress::Done);
            }
            Goal::Until { target, point, .. } => match out_of_reach(state, target, point) {
                Some(why) => return Ok(Progress::Missed(why)),
                None => (state.next_move(), self.give_up),
            },
            Goal::Drain
                if state.is_settled() || state.has_given_up() || state.next_move().is_none() =>
            {
                scheduler.check_last_state().await?;
                return Ok(Progress::Done);
            }
            Goal::Drain | Goal::Free => (state.next_move(), Limit::NONE.time),
        };

        self.step_towards(scheduler, next, end, limit).await
    }

    /// Moves the clock to the `next` move, or makes that move if it is due. If there is no move by `end`,
    /// moves the clock to `end`.
    async fn step_towards(
        &mut self,
        scheduler: &mut Scheduler,
        next: Option<(Millis, Move)>,
        end: Millis,
        limit: Millis,
    ) -> Result<Progress> {
        let now = scheduler.state.now();
        let next = next.filter(|(at, _)| *at <= end.max(now));
        let to = next.map_or(end, |(at, _)| at);

        if to.min(limit) > now {
            scheduler.move_clock(to.min(limit)).await;
            self.moves_now = 0;
            return Ok(Progress::Moved);
        }

        Ok(match (next, &self.goal) {
            _ if to > now => Progress::AtLimit,
            (Some((_, what)), _) => {
                scheduler.make(what).await?;
                self.after_move(scheduler).await?;
                Progress::Moved
            }
            (None, Goal::Until { target, .. }) => Progress::Missed(format!(
                "{target} did not get there within {}",
                end - self.began
            )),
            (None, _) => Progress::Done,
        })
    }

    /// Settles a move, and checks the goal. That comes before the armed faults fire, so that a point counts
    /// as reached even if a fault there kills the actor.
    async fn after_move(&mut self, scheduler: &mut Scheduler) -> Result<()> {
        scheduler.settle().await?;
        scheduler.state.note_move();
        self.moves = self.moves.saturating_add(1);
        self.moves_now += 1;

        let state = &scheduler.state;
        self.is_reached = match (self.goal.barrier(), self.goal.solo()) {
            (Some((target, point)), _) => state.stands_at(target, point),
            (_, Some(SoloGoal::Steps(steps))) => self.moves >= *steps,
            (_, goal) => matches!(goal, Some(SoloGoal::Into)),
        };

        scheduler.fire_armed().await
    }

    async fn step_solo(
        &mut self,
        scheduler: &mut Scheduler,
        id: ActorId,
        goal: SoloGoal,
    ) -> Result<Progress> {
        let name = scheduler.state.actors.name(id);
        let is_there = |state: &SimState| matches!(&goal, SoloGoal::Point(point) if state.stands_at(&name, point));
        let missed = |why: &str| Progress::Missed(format!("{name} {why}"));

        if is_there(&scheduler.state) {
            return Ok(Progress::Done);
        }
        if let Some(obstacle) = scheduler.state.obstacle(id) {
            // A step that ran into a lock or a fault still counts as taken.
            let is_short = matches!(goal, SoloGoal::Point(_)) || self.moves == 0;
            return Ok(if is_short {
                missed(obstacle)
            } else {
                Progress::Done
            });
        }

        let actor = &scheduler.state.actors[id];
        if actor.is_idle() && actor.helper_kind().is_some() {
            scheduler.state.client().begin_pass(id, true);
            let was_there = is_there(&scheduler.state);
            scheduler.settle().await?;
            scheduler.fire_armed().await?;

            let state = &scheduler.state;
            if was_there || state.obstacle(id).is_some() || state.actors[id].is_idle() {
                return Ok(Progress::Done);
            }
        }

        let jobs_held = |state: &SimState| {
            state.actors[id]
                .machine()
                .map_or(0, |machine| machine.held().len())
        };
        let is_paused = |state: &SimState| state.actors[id].faults.paused_at.is_some();
        let is_starting = |state: &SimState| {
            state.actors[id]
                .machine()
                .is_some_and(|machine| machine.start_scope().is_none())
        };
        let was_starting = is_starting(&scheduler.state);
        let held_before = jobs_held(&scheduler.state);
        let was_paused = is_paused(&scheduler.state);
        let cause = if matches!(goal, SoloGoal::Into) {
            Cause::StepInto
        } else {
            Cause::Command
        };
        scheduler.act(id, cause).await?;

        // The operation is over when the actor is idle again and not about to retry.
        let state = &scheduler.state;
        let actor = &state.actors[id];
        let is_retrying = actor
            .operation()
            .is_some_and(|operation| operation.was_tried());
        // Finishing `start` does not count, since it only leads up to the first claim.
        let has_just_started = was_starting && !is_starting(state);
        let is_over = !state.is_mid_statement(id)
            && !has_just_started
            && ((actor.is_idle() && !is_retrying) || jobs_held(state) != held_before);
        let found_nothing = is_over && held_before == 0 && actor.is_idle();

        self.after_move(scheduler).await?;
        let was_stopped = !was_paused && is_paused(&scheduler.state);

        Ok(match goal {
            _ if self.is_reached => Progress::Done,
            SoloGoal::Point(_) if found_nothing => missed("found nothing to do"),
            SoloGoal::Point(_) if was_stopped => missed("was paused on the way"),
            SoloGoal::Point(_) if self.moves > MAX_SOLO_MOVES => missed("never comes by there"),
            SoloGoal::EndOfOperation if is_over || was_stopped => Progress::Done,
            _ => Progress::Moved,
        })
    }

    /// Records how far the command got. Returns the line that would finish it.
    pub fn interrupt(self, state: &mut SimState) -> Option<Line> {
        let now = state.now();
        let passed = now - self.began;
        let is_mid_instant = state.next_move().is_some_and(|(at, _)| at <= now);
        let waited = Command::Wait(passed, is_mid_instant.then_some(self.moves_now));

        let rest = self.goal.rest(now).map(Line::from);
        let (amounted_to, rest) = match self.goal {
            Goal::Free => {
                if passed > Millis::ZERO || self.moves > 0 {
                    state.emit(EventKind::Command {
                        text: waited.to_string(),
                    });
                }
                return None;
            }
            Goal::Wait { .. } => (waited, rest),
            Goal::Jump { .. } => (Command::Jump(passed), rest),
            Goal::Solo { target, .. } if self.moves > 0 => {
                (Command::Step(target, self.moves), None)
            }
            Goal::Solo { .. } => (Command::Jump(Millis::ZERO), self.line),
            Goal::Until { .. } | Goal::Drain => (waited, self.line),
        };

        state.emit(EventKind::CommandCut {
            text: amounted_to.to_string(),
        });
        rest
    }
}

/// The reason why the actor can never reach `point`, if that is already certain.
fn out_of_reach(state: &SimState, name: &ActorName, point: &Point) -> Option<String> {
    let exists = match point {
        Point::Step(op, _) | Point::Inside(op, ..) => {
            op.is_claim() || state.scenario.design.has(*op)
        }
        Point::Send => state.scenario.settings.outside.is_some(),
        Point::Work => true,
    };
    let Some(id) = state.actors.find(name).filter(|_| exists) else {
        return Some(format!("this run has no {name} {point}"));
    };

    let actor = &state.actors[id];
    let may_be_revived = state.chaos.due().is_some() || !state.armed.is_empty();
    if !may_be_revived && !actor.is_alive() {
        return Some(format!("{name} is gone"));
    }
    if !may_be_revived && state.actors.faults(id).paused_at.is_some() && !state.is_waiting(id) {
        return Some(format!("{name} is paused"));
    }

    let comes_anyway = match point {
        Point::Step(op, _) | Point::Inside(op, ..) => {
            *op == Op::Beat || (op.is_claim() || *op == Op::Start) && !actor.quiet
        }
        Point::Work | Point::Send => false,
    };
    let needs_a_job = (actor.machine().is_some() || actor.is_heartbeat()) && !comes_anyway;
    (needs_a_job && state.is_settled() && state.supply.is_none())
        .then(|| "every job has ended".into())
}

/// How long `until` waits: enough for everyone to work, lose a lease and be retried several times.
fn until_timeout(state: &SimState) -> Millis {
    let now = state.now();
    let settings = &state.scenario.settings;

    let turn = |actor: &Actor| {
        let work = if let Role::Worker { work, .. } = actor.role {
            work
        } else {
            Millis::ZERO
        };
        let asleep = (actor.wake - now).max(Millis::ZERO);
        actor.params.lease + work + actor.faults.delay * 8 + asleep
    };
    let slowest = state
        .actors
        .iter()
        .filter(|actor| actor.is_alive())
        .map(turn)
        .max();

    let timeout = state.next_timeout().map(|(at, _)| at);
    let deadline = state.queue.jobs.next_deadline(now).max(timeout);
    let pending = deadline
        .map_or(Millis::ZERO, |at| at - now)
        .min(Millis::secs(3600));
    let backlog = settings.work * state.queue.jobs.open_count() as i64;

    slowest.unwrap_or_default() * 8 + backlog + settings.backoff * 32 + pending
}
