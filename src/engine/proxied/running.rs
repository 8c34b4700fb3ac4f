//! The main loop of a run with real workers, which plays a command that takes time, such as `wait 5s`.
//!
//! Each round lets the programs run until they sleep, checks whether the command's goal is reached, and
//! fires the armed faults. It then makes one move: it fires a timer, sends a batch or answers an outside
//! call. If no actor can move, `when_all_wait` starts a reaper or a worker that is due, or else moves the
//! clock.

use std::time::{Duration, Instant};

use super::actor::Actor;
use super::clock::RealTime;
use super::outlook::{Outlook, Watch, end_drain};
use super::scheduler::{self, Move};
use super::statement::{self, Wishes};
use super::world::{Place, World};
use super::{faults, outside, spawn};
use crate::check::journal::Journal;
use crate::engine::script::{Goal, Limit, Progress, SoloGoal};
use crate::format::scenario::{Command, Line};
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis};
use crate::util::error::Result;
use crate::util::signals;

const NAP: Duration = Duration::from_millis(1);
/// Before the clock moves, a program that talks to another service gets this long for its answer.
const PEER_WAIT: Duration = Duration::from_millis(20);
/// The clock follows a program that computes without a pause for this long, and then jumps all the same.
const MAX_BUSY_TIME: Duration = Duration::from_secs(10);
/// Limits that end any `until` or drain, even if the queue never stops changing.
const MAX_JUMPS: u32 = 50_000;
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
    watch: Watch,
}

impl RunningCommand {
    pub fn new(goal: Goal, line: Option<Line>, world: &World) -> Self {
        Self {
            held_job: matches!(&goal, Goal::Solo { target, .. } if world.actor(target).is_some_and(Actor::holds_job)),
            goal,
            line,
            began: world.now(),
            settles_until: None,
            steps: 0,
            jumps: 0,
            statements_since_jump: 0,
            waiting_since: None,
            watch: Watch::default(),
        }
    }

    pub fn settling(limit: Millis, until: SettleUntil, world: &World) -> Self {
        Self {
            settles_until: Some(until),
            ..Self::new(wait_until(world.now() + limit), None, world)
        }
    }

    pub fn is_free_time(&self) -> bool {
        matches!(self.goal, Goal::Free)
    }

    /// Returns whether it is done.
    pub async fn run(&mut self, world: &mut World, limit: Limit) -> Result<bool> {
        // Real time that passed between two calls must not count on the run's clock.
        world.real_time = RealTime::start();
        let is_done = self.run_steps(world, limit).await;

        for actor in &mut world.actors {
            actor.set_frozen(actor.faults.is_paused);
        }
        is_done
    }

    async fn run_steps(&mut self, world: &mut World, limit: Limit) -> Result<bool> {
        loop {
            signals::check()?;
            if limit.is_spent(&world.journal) {
                return Ok(false);
            }
            let alone = self.alone(world);
            for (index, actor) in world.actors.iter_mut().enumerate() {
                actor.set_frozen(actor.faults.is_paused && alone != Some(index));
            }
            scheduler::settle(world).await?;

            // Checked before the armed faults fire, so that a point counts as reached even if a fault there
            // kills the actor.
            let is_reached = self.is_reached(world);
            if faults::fire_armed(world).await? && !is_reached {
                continue;
            }
            let progress = match is_reached {
                true => Progress::Done,
                false => self.step(world, limit.time).await?,
            };

            match progress {
                Progress::Moved => {}
                Progress::AtLimit => return Ok(false),
                Progress::Done => {
                    world.is_at_turn = matches!(self.goal, Goal::Until { at_turn: true, .. });
                    return Ok(true);
                }
                Progress::Missed(why) => {
                    let text = self.line.iter().map(|line| line.text.as_str()).collect();
                    world.journal.emit(EventKind::BarrierMissed { text, why });
                    return Ok(true);
                }
            }
        }
    }

    fn alone(&self, world: &World) -> Option<usize> {
        match &self.goal {
            Goal::Solo { target, .. } => world.find(target),
            _ => None,
        }
    }

    fn is_reached(&self, world: &World) -> bool {
        if self.settles_until == Some(SettleUntil::CommitIsRecorded)
            && world
                .recording
                .as_ref()
                .is_some_and(|recording| recording.has_commit())
        {
            return true;
        }

        match &self.goal {
            Goal::Wait { end, .. } | Goal::Jump { end } => world.now() >= *end,
            Goal::Until {
                target,
                point,
                at_turn: true,
            } => {
                let next = scheduler::next_move(world, None).filter(|_| !world.is_at_turn);
                next.and_then(|next| scheduler::point_of(world, next))
                    .is_some_and(|(actor, own)| {
                        actor.name.eq_ignore_ascii_case(target)
                            && actor.is_meant_by(point, &own, &world.healthy.points)
                    })
            }
            Goal::Solo {
                goal: SoloGoal::Steps(steps),
                ..
            } => self.steps >= *steps,
            Goal::Solo {
                goal: SoloGoal::Into,
                ..
            } => self.steps > 0,
            // A worker is done when it has gained a job or finished with its jobs. Any other actor is done
            // when it has exited.
            Goal::Solo {
                target,
                goal: SoloGoal::EndOfOperation,
            } => match world.actor(target) {
                Some(actor) => actor.holds_job() != self.held_job,
                None => self.steps > 0,
            },
            goal => goal
                .barrier()
                .is_some_and(|(target, point)| world.stands_at(target, point)),
        }
    }

    async fn step(&mut self, world: &mut World, limit: Millis) -> Result<Progress> {
        let alone = self.alone(world);
        world.is_at_turn = false;

        match &self.goal {
            // A reaper, or a worker that exited by itself, will be started again. So it is not gone for
            // good.
            Goal::Until { target, .. }
                if *target == ActorName::REAPER && spawn::has_reaper(world) => {}
            Goal::Until { target, .. } if world.exited.as_ref() == Some(target) => {}
            Goal::Solo { target, .. } | Goal::Until { target, .. }
                if world.find(target).is_none() =>
            {
                return Ok(Progress::Missed(format!("{target} is gone")));
            }
            _ if alone.is_none() && world.now() >= limit => return Ok(Progress::AtLimit),
            Goal::Jump { end } => {
                world.pacing.end_stride();
                let to = scheduler::first_timeout(world).map_or(*end, |timeout| timeout.min(*end));
                return self.jump(world, to.min(limit)).await;
            }
            _ => {}
        }

        match scheduler::next_move(world, alone)
            .filter(|_| self.statements_since_jump < MAX_STATEMENTS_PER_JUMP)
        {
            Some(Move::Timer(actor, timer)) => {
                world.current = Some(world.actors[actor].name.clone());
                self.statements_since_jump += 1;
                scheduler::fire_timer(world, actor, &timer).await?;
            }
            Some(Move::Send(place)) => self.send(world, place).await?,
            Some(Move::Call(actor)) => {
                world.current = Some(world.actors[actor].name.clone());
                self.steps += 1;
                self.statements_since_jump += 1;
                outside::answer(world, actor).await?;
            }
            None => return self.when_all_wait(world, limit).await,
        }
        self.waiting_since = None;
        Ok(Progress::Moved)
    }

    async fn send(&mut self, world: &mut World, place: Place) -> Result<()> {
        let actor = &world.actors[place.actor];
        let barriers = world
            .armed
            .barriers()
            .chain(self.goal.barrier())
            .filter(|(name, _)| name.eq_ignore_ascii_case(&actor.name));
        let wishes = Wishes {
            is_commanded: matches!(self.goal.solo(), Some(SoloGoal::Steps(_) | SoloGoal::Into)),
            steps_into: matches!(self.goal.solo(), Some(SoloGoal::Into)),
            barriers: barriers.map(|(_, point)| point.clone()).collect(),
        };

        self.steps += u32::from(actor.point_on(place.link, &world.healthy.points).is_some());
        self.statements_since_jump += 1;
        world.current = Some(actor.name.clone());
        statement::send(world, place, &wishes).await
    }

    async fn when_all_wait(&mut self, world: &mut World, limit: Millis) -> Result<Progress> {
        world.current = None;
        if self.awaits_real_time(world) {
            std::thread::sleep(NAP);
            return Ok(Progress::Moved);
        }

        let (now, lease) = (world.now(), world.scenario.lease());
        let outlook = match self.jumps > MAX_JUMPS {
            true => Outlook::Endless,
            false if world.recording.is_some() => Outlook::Open,
            false => self.watch.outlook(world).await?,
        };
        let mut end = limit;
        match &self.goal {
            Goal::Wait { .. } if self.settles_until.is_some() && outlook != Outlook::Open => {
                return self.end_wait(world).await;
            }
            Goal::Wait { end: own, .. } => end = end.min(*own),
            Goal::Until { target, .. }
                if let Some(why) = out_of_reach(world, target, outlook, now - self.began) =>
            {
                return Ok(Progress::Missed(why));
            }
            Goal::Solo { target, goal } => {
                let is_waiting = world.actor(target).is_some_and(Actor::is_waiting);
                if is_waiting || now - self.began > lease / 2 {
                    return Ok(match goal {
                        SoloGoal::EndOfOperation => Progress::Done,
                        _ if is_waiting => Progress::Missed(format!("{target} waits for a lock")),
                        _ => Progress::Missed(format!("{target} has nothing to do")),
                    });
                }
                end = self.began + lease / 2 + Millis::ONE;
            }
            Goal::Drain if !matches!(outlook, Outlook::Open | Outlook::LastJump) => {
                return end_drain(world, outlook).await.map(|()| Progress::Done);
            }
            _ => {}
        }

        let (has_started, next_start) = self.supervise(world)?;
        if has_started {
            return Ok(Progress::Moved);
        }
        if self.settles_until == Some(SettleUntil::NobodyCanMove)
            && world.running().all(Actor::is_waiting)
        {
            return self.end_wait(world).await;
        }
        let to = match outlook {
            Outlook::LastJump if !matches!(self.goal, Goal::Free | Goal::Solo { .. }) => {
                world.pacing.end_stride();
                now + lease + Millis::ONE
            }
            _ => next_time(world),
        };
        let job_deadline = world
            .queue
            .jobs
            .next_deadline(now)
            .map(|deadline| deadline + Millis::ONE);
        let stops = [
            job_deadline,
            next_start,
            scheduler::first_timeout(world),
            scheduler::first_arrival(world),
        ];
        let to = stops.into_iter().flatten().fold(to.min(end), Millis::min);

        self.watch.note_jump(world);
        let progress = self.jump(world, to).await;
        if outlook == Outlook::LastJump {
            spawn::start_reaper(world)?;
        }
        progress
    }

    /// Ends a search's `wait` early. The clock moves one more millisecond, so that a script's `wait` of the
    /// same length, which stops before the moves of its last instant, replays the same moves.
    async fn end_wait(&mut self, world: &mut World) -> Result<Progress> {
        let end = world.now() + Millis::ONE;
        self.goal = wait_until(end);
        self.jump(world, end).await
    }

    /// Whether the clock must wait for something that happens in real time.
    fn awaits_real_time(&mut self, world: &World) -> bool {
        if scheduler::awaits_program(world) {
            return true;
        }
        let waited = self
            .waiting_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let mut programs = world.running().filter_map(Actor::program);
        programs.any(|program| {
            program.is_computing() && waited < MAX_BUSY_TIME
                || program.processes.has_other_peer() && waited < PEER_WAIT
        })
    }

    /// Starts the reaper's pass, or a worker, when one is due and a job needs it.
    /// Returns whether it started one, and when the next is due.
    fn supervise(&self, world: &mut World) -> Result<(bool, Option<Millis>)> {
        let may_have_job = world.queue.jobs.open_count() > 0 || world.recording.is_some();
        if !may_have_job || matches!(self.goal, Goal::Solo { .. }) {
            return Ok((false, None));
        }
        let now = world.now();
        let workers = world
            .actors
            .iter()
            .filter(|actor| actor.is_willing_worker())
            .count();
        let is_drain = matches!(self.goal, Goal::Drain);

        // The drain adds a worker only if there is none. Beside a healthy one, the new worker's start-up
        // could free a job that would stay stuck in production.
        let replacement = Some(world.pacing.replacement.due).filter(|_| is_drain && workers == 0);
        if replacement.is_some_and(|due| due <= now) {
            return spawn::add_worker(world).map(|()| (true, None));
        }

        // A worker that has exited by itself is started again, as cron or a process supervisor would do.
        let is_missed =
            !is_drain && world.exited.is_some() && !world.running().any(Actor::is_willing_worker);
        let restart = Some(world.pacing.replacement.due).filter(|_| is_missed);
        if let Some(name) = world
            .exited
            .take_if(|_| restart.is_some_and(|due| due <= now))
        {
            world.pacing.replacement.note_start(now);
            return spawn::again(world, &name).map(|_| (true, None));
        }

        let needs_reaper = spawn::has_reaper(world) && world.find(&ActorName::REAPER).is_none();
        let pass = Some(world.pacing.reaper.due).filter(|_| needs_reaper);
        let has_started = pass.is_some_and(|due| due <= now) && spawn::start_reaper(world)?;
        Ok((
            has_started,
            [replacement, restart, pass].into_iter().flatten().min(),
        ))
    }

    async fn jump(&mut self, world: &mut World, to: Millis) -> Result<Progress> {
        let from = world.now();
        let deadline = world.queue.jobs.next_deadline(from);

        world.set_time(to);
        world
            .actors
            .iter_mut()
            .for_each(|actor| actor.repeats.clear());
        if deadline.is_some_and(|deadline| deadline < to) {
            world.last_deadline = to;
            world.note_change();
        }
        if world.lab.watcher.queue_names.depends_on_time {
            world.audit().await?;
        }

        self.jumps += 1;
        self.statements_since_jump = 0;
        self.waiting_since = None;
        Ok(Progress::Moved)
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

fn next_time(world: &mut World) -> Millis {
    let now = world.now();
    let (sleeps, workload) = (scheduler::sleeps(world), scheduler::workload(world));
    let next = world
        .pacing
        .next_time(now, world.queue.origin, &sleeps, workload);
    next.or_else(|| Some(scheduler::first_server_timer(world)?.max(now + Millis::ONE)))
        .unwrap_or_else(|| now + world.pacing.patience().max(world.pacing.quiet_for(now)))
}

fn out_of_reach(
    world: &World,
    target: &ActorName,
    outlook: Outlook,
    waited: Millis,
) -> Option<String> {
    match outlook {
        _ if world
            .actor(target)
            .is_some_and(|actor| actor.faults.is_paused) =>
        {
            Some(format!("{target} is paused"))
        }
        Outlook::Finished => Some("every job has ended".into()),
        Outlook::Stuck | Outlook::Endless => {
            Some(format!("{target} did not get there within {waited}"))
        }
        Outlook::Open | Outlook::LastJump => None,
    }
}
