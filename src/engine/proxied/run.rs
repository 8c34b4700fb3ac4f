//! One run with real workers: script lines go in, and events come out.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::backoff::ClockBackoff;
use super::clock::Clock;
use super::command::{self, Goal, SoloGoal};
use super::points::{HealthyRun, Points};
use super::running::{self, Armed, RunningCommand};
use super::submit;
use super::worker::{Faults, Worker};
use super::world::World;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::engine::sim::{Limit, Playable, Summary, play_script};
use crate::format::scenario::{Command, Fault, Line, Scenario};
use crate::format::trace::{Event, EventKind, ExitReason, narrate};
use crate::model::value::Timestamp;
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Lab;
use crate::util::error::Result;

pub struct RealRun {
    world: World,
    armed: Vec<Armed>,
    running: Option<RunningCommand>,
}

impl RealRun {
    /// Enqueues the scenario's first jobs. The script is the caller's to feed.
    pub async fn start(
        lab: Lab,
        scenario: Arc<Scenario>,
        healthy: Arc<HealthyRun>,
    ) -> Result<Self> {
        for line in &scenario.script {
            command::validate(&line.command, &healthy.points)
                .map_err(|why| scenario.error_in(line, why))?;
        }

        let mut lab = lab.ready_for(&scenario.design, scenario.params()).await?;
        let mut jobs = scenario.settings.jobs;
        if let Some(one_job) = healthy.one_job.as_ref().filter(|_| jobs > 0) {
            lab.snapshotter.restore(one_job, true).await?;
            jobs -= 1;
        }

        // The first job has drawn its ids already, so later draws need another seed.
        let starts = lab
            .begin_run(scenario.settings.seed + u64::from(healthy.one_job.is_some()))
            .await?;
        let mut clock = Clock::start(starts)?;
        clock.stop();

        let mut world = World {
            workers: Vec::new(),
            spawned: Vec::new(),
            lab,
            healthy,
            learnt: Points::default(),
            journal: Journal::new(&scenario.design.guarantees()),
            queue: Queue::new(starts.plus(clock.in_database(Millis::ZERO))),
            clock,
            backoff: ClockBackoff::new(scenario.lease(), Millis::ZERO),
            last_traffic: Instant::now(),
            may_be_freed: false,
            last_exit: None,
            scenario,
        };

        world.audit().await?;
        let rules = world.lab.observer.rules.validate().await?;
        let changes = world.queue.rules.absorb(rules.into());
        world.journal.emit_together(changes);
        submit::enqueue(&mut world, jobs).await?;

        Ok(Self {
            world,
            armed: Vec::new(),
            running: None,
        })
    }

    /// Returns why it could not be done, if it could not.
    async fn apply(&mut self, line: &Line) -> Result<Option<String>> {
        let world = &mut self.world;

        match &line.command {
            Command::Spawn(spawn) => return world.spawn(spawn),
            Command::Fault(Fault::On(name, fault)) => return world.inflict(name, *fault).await,
            Command::Enqueue(jobs) => submit::enqueue(world, jobs.count).await?,
            Command::Supply(every) if *every > Millis::ZERO => {
                return Ok(Some("with --worker, jobs come by `enqueue` only".into()));
            }
            Command::Arm(Fault::On(target, fault), watched, point) => self.armed.push(Armed {
                target: target.clone(),
                fault: *fault,
                watched: watched.clone(),
                point: point.clone(),
                text: line.text.clone(),
            }),
            Command::Recover => self.recover(),
            Command::Say(text) if world.scenario.own_design => {
                world.journal.emit(EventKind::Caption {
                    text: text.clone(),
                    worker: None,
                })
            }
            Command::Say(_) | Command::Narrate => {
                if let Some(event) = world.journal.take_headline() {
                    world.journal.emit(EventKind::Caption {
                        text: narrate::sentence(&event),
                        worker: event.kind.worker().cloned(),
                    });
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn goal(&self, command: &Command) -> Option<Goal> {
        let now = self.now();
        let solo = |target: &ActorName, goal| Goal::Solo {
            target: target.clone(),
            goal,
        };

        Some(match command {
            Command::Wait(span, _) => Goal::Wait { end: now + *span },
            Command::Jump(span) => Goal::Jump { end: now + *span },
            Command::Expire => Goal::Jump {
                end: self
                    .end_of_all_leases()
                    .map_or(now, |end| end + Millis::ONE),
            },
            Command::Until(target, point) => Goal::Until {
                target: target.clone(),
                point: point.clone(),
            },
            Command::Step(target, steps) => solo(target, SoloGoal::Steps(*steps)),
            Command::StepInto(target) => solo(target, SoloGoal::Steps(1)),
            Command::Advance(target, Some(point)) => solo(target, SoloGoal::Point(point.clone())),
            Command::Advance(target, None) => {
                let held_job = self
                    .world
                    .find(target)
                    .is_some_and(|index| self.world.workers[index].holds_job());
                solo(target, SoloGoal::Done { held_job })
            }
            _ => return None,
        })
    }

    fn end_of_all_leases(&self) -> Option<Millis> {
        let assumed = self.now() + self.scenario().lease();
        let ends = self
            .world
            .queue
            .jobs
            .running()
            .map(|job| job.expires().unwrap_or(assumed));

        ends.filter(|end| *end < Millis::NEVER).max()
    }

    /// Ends every fault, and gives up on those that have not come.
    fn recover(&mut self) {
        for armed in std::mem::take(&mut self.armed) {
            self.world
                .journal
                .emit(EventKind::FaultUnfired { text: armed.text });
        }
        for worker in &mut self.world.workers {
            worker.faults = Faults {
                is_stopping: worker.faults.is_stopping,
                ..Faults::default()
            };
        }

        self.world.show_conditions();
        self.world.backoff.reset(self.world.journal.now);
    }

    /// Ends the workers, and hands the lab back for the next run.
    pub async fn into_lab(mut self) -> Result<Lab> {
        while !self.world.workers.is_empty() {
            self.world.remove(0, ExitReason::Stopped).await?;
        }
        Ok(self.world.lab)
    }

    /// A worker that ended before it had done its job has said why, and that is the error.
    pub(super) fn learnt_points(&mut self) -> Result<Points> {
        match self.world.last_exit.take() {
            Some(error) if self.world.learnt.count(Op::Complete) == 0 => Err(error),
            _ => Ok(self.world.learnt.clone()),
        }
    }
}

#[async_trait(?Send)]
impl Playable for RealRun {
    fn scenario(&self) -> &Arc<Scenario> {
        &self.world.scenario
    }

    fn lab(&self) -> &Lab {
        &self.world.lab
    }

    fn now(&self) -> Millis {
        self.world.journal.now
    }

    fn take_events(&mut self) -> Vec<Event> {
        self.world.journal.take_events()
    }

    fn origin(&self) -> Timestamp {
        self.world.queue.origin
    }

    fn summary(&self) -> Summary {
        Summary::of(&self.world.journal, &self.world.queue)
    }

    fn validate(&self, command: &Command) -> Result<(), String> {
        command::validate(command, &self.world.healthy.points)
    }

    async fn begin(&mut self, line: &Line) -> Result<()> {
        self.interrupt();
        self.world.journal.emit(EventKind::Command {
            text: line.text.clone(),
        });

        if let Some(why) = self.apply(line).await? {
            self.world.journal.emit(EventKind::CommandIgnored {
                text: line.text.clone(),
                why,
            });
        }
        self.world.workers.iter().for_each(Worker::freeze);

        self.running = self
            .goal(&line.command)
            .map(|goal| RunningCommand::new(goal, Some(line.clone()), self.now()));
        Ok(())
    }

    async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();
        self.world.journal.emit(EventKind::DrainStarted);
        self.recover();

        self.running = Some(RunningCommand::new(
            Goal::Drain { replacements: 0 },
            None,
            self.now(),
        ));
        Ok(())
    }

    fn run_free(&mut self) {
        let now = self.now();
        self.running
            .get_or_insert_with(|| RunningCommand::new(Goal::Free, None, now));
    }

    fn is_busy(&self) -> bool {
        self.running
            .as_ref()
            .is_some_and(|running| !running.is_free_time())
    }

    async fn advance(&mut self, limit: Limit) -> Result<bool> {
        let Some(mut running) = self.running.take() else {
            return Ok(true);
        };

        // The programs run only meanwhile.
        self.world.clock.go_on()?;
        self.world.workers.iter().for_each(Worker::wake);
        let is_done = running::run(&mut running, &mut self.world, &mut self.armed, limit).await;
        self.world.workers.iter().for_each(Worker::freeze);
        self.world.clock.stop();

        if is_done.as_ref().is_ok_and(|is_done| !is_done) {
            self.running = Some(running);
        }
        is_done
    }

    fn interrupt(&mut self) -> Option<Line> {
        self.running.take()?.interrupt(&mut self.world.journal)
    }

    fn finish(&mut self) {
        self.interrupt();

        let journal = &mut self.world.journal;
        journal.emit(EventKind::RunFinished {
            broken: journal.checker().broken().clone(),
        });
    }
}

/// Plays a whole scenario and drains it, handing the events to `watch` as they come.
pub async fn play(
    lab: Lab,
    scenario: &Arc<Scenario>,
    healthy: &Arc<HealthyRun>,
    mut watch: impl FnMut(&[Event]) -> Result<()>,
) -> Result<(Lab, Summary)> {
    let mut run = RealRun::start(lab, scenario.clone(), healthy.clone()).await?;
    let summary = play_script(&mut run, &mut watch).await?;

    Ok((run.into_lab().await?, summary))
}
