//! One run with real workers: script lines go in, and events come out.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::clock::Clock;
use super::command::{self, Goal, SoloGoal};
use super::crew::Crew;
use super::pace::Pace;
use super::points::{HealthyRun, Points};
use super::pursuit::{self, Armed, Pursuit};
use super::submit;
use super::worker::{Faults, Worker};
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
    crew: Crew,
    armed: Vec<Armed>,
    pursuit: Option<Pursuit>,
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

        let mut crew = Crew {
            workers: Vec::new(),
            spawned: Vec::new(),
            lab,
            healthy,
            learnt: Points::default(),
            journal: Journal::new(&scenario.design.guarantees()),
            queue: Queue::new(starts.plus(clock.in_database(Millis::ZERO))),
            clock,
            pace: Pace::new(scenario.lease(), Millis::ZERO),
            last_traffic: Instant::now(),
            may_be_freed: false,
            last_exit: None,
            scenario,
        };

        crew.audit().await?;
        let rules = crew.lab.observer.rules.validate().await?;
        let changes = crew.queue.rules.absorb(rules.into());
        crew.journal.emit_together(changes);
        submit::enqueue(&mut crew, jobs).await?;

        Ok(Self {
            crew,
            armed: Vec::new(),
            pursuit: None,
        })
    }

    /// Returns why it could not be done, if it could not.
    async fn apply(&mut self, line: &Line) -> Result<Option<String>> {
        let crew = &mut self.crew;

        match &line.command {
            Command::Spawn(spawn) => return crew.spawn(spawn),
            Command::Fault(Fault::On(name, fault)) => return crew.inflict(name, *fault).await,
            Command::Enqueue(jobs) => submit::enqueue(crew, jobs.count).await?,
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
            Command::Say(text) if crew.scenario.own_design => {
                crew.journal.emit(EventKind::Caption {
                    text: text.clone(),
                    worker: None,
                })
            }
            Command::Say(_) | Command::Narrate => {
                if let Some(event) = crew.journal.take_headline() {
                    crew.journal.emit(EventKind::Caption {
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
                    .crew
                    .find(target)
                    .is_some_and(|index| self.crew.workers[index].holds_job());
                solo(target, SoloGoal::Done { held_job })
            }
            _ => return None,
        })
    }

    fn end_of_all_leases(&self) -> Option<Millis> {
        let assumed = self.now() + self.scenario().lease();
        let ends = self
            .crew
            .queue
            .jobs
            .running()
            .map(|job| job.expires().unwrap_or(assumed));

        ends.filter(|end| *end < Millis::NEVER).max()
    }

    /// Ends every fault, and gives up on those that have not come.
    fn recover(&mut self) {
        for armed in std::mem::take(&mut self.armed) {
            self.crew
                .journal
                .emit(EventKind::FaultUnfired { text: armed.text });
        }
        for worker in &mut self.crew.workers {
            worker.faults = Faults {
                is_stopping: worker.faults.is_stopping,
                ..Faults::default()
            };
        }

        self.crew.show_conditions();
        self.crew.pace.note_news(self.crew.journal.now);
    }

    /// Ends the workers, and hands the lab back for the next run.
    pub async fn into_lab(mut self) -> Result<Lab> {
        while !self.crew.workers.is_empty() {
            self.crew.remove(0, ExitReason::Stopped).await?;
        }
        Ok(self.crew.lab)
    }

    /// A worker that ended before it had done its job has said why, and that is the error.
    pub(super) fn learnt_points(&mut self) -> Result<Points> {
        match self.crew.last_exit.take() {
            Some(error) if self.crew.learnt.count(Op::Complete) == 0 => Err(error),
            _ => Ok(self.crew.learnt.clone()),
        }
    }
}

#[async_trait(?Send)]
impl Playable for RealRun {
    fn scenario(&self) -> &Arc<Scenario> {
        &self.crew.scenario
    }

    fn lab(&self) -> &Lab {
        &self.crew.lab
    }

    fn now(&self) -> Millis {
        self.crew.journal.now
    }

    fn take_events(&mut self) -> Vec<Event> {
        self.crew.journal.take_events()
    }

    fn origin(&self) -> Timestamp {
        self.crew.queue.origin
    }

    fn summary(&self) -> Summary {
        Summary::of(&self.crew.journal, &self.crew.queue)
    }

    fn validate(&self, command: &Command) -> Result<(), String> {
        command::validate(command, &self.crew.healthy.points)
    }

    async fn begin(&mut self, line: &Line) -> Result<()> {
        self.interrupt();
        self.crew.journal.emit(EventKind::Command {
            text: line.text.clone(),
        });

        if let Some(why) = self.apply(line).await? {
            self.crew.journal.emit(EventKind::CommandIgnored {
                text: line.text.clone(),
                why,
            });
        }
        self.crew.workers.iter().for_each(Worker::freeze);

        self.pursuit = self
            .goal(&line.command)
            .map(|goal| Pursuit::new(goal, Some(line.clone()), self.now()));
        Ok(())
    }

    async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();
        self.crew.journal.emit(EventKind::DrainStarted);
        self.recover();

        self.pursuit = Some(Pursuit::new(Goal::Drain { recruits: 0 }, None, self.now()));
        Ok(())
    }

    fn run_free(&mut self) {
        let now = self.now();
        self.pursuit
            .get_or_insert_with(|| Pursuit::new(Goal::Free, None, now));
    }

    fn is_busy(&self) -> bool {
        self.pursuit
            .as_ref()
            .is_some_and(|pursuit| !pursuit.is_free_time())
    }

    async fn advance(&mut self, limit: Limit) -> Result<bool> {
        let Some(mut pursuit) = self.pursuit.take() else {
            return Ok(true);
        };

        // The programs run only meanwhile.
        self.crew.clock.go_on()?;
        self.crew.workers.iter().for_each(Worker::wake);
        let is_done = pursuit::run(&mut pursuit, &mut self.crew, &mut self.armed, limit).await;
        self.crew.workers.iter().for_each(Worker::freeze);
        self.crew.clock.stop();

        if is_done.as_ref().is_ok_and(|is_done| !is_done) {
            self.pursuit = Some(pursuit);
        }
        is_done
    }

    fn interrupt(&mut self) -> Option<Line> {
        self.pursuit.take()?.interrupt(&mut self.crew.journal)
    }

    fn finish(&mut self) {
        self.interrupt();

        let journal = &mut self.crew.journal;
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
