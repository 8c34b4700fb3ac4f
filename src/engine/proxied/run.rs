//! `RealRun`, the entry point of one run with real workers.
//!
//! Call `RealRun::start`, feed it script lines through `Playable`, and end with `into_lab`, which kills the
//! programs. `play` does all of that for a whole scenario. The immediate effect of a line is applied here,
//! and the part that takes time is a `RunningCommand`.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use nix::sys::signal::Signal;
use tracing::{Instrument, Span};

use super::clock::RealTime;
use super::details::Details;
use super::outside::Service;
use super::pacing::Pacing;
use super::points::{HealthyRun, Points};
use super::recording::Recording;
use super::running::{RunningCommand, SettleUntil};
use super::sent::Sent;
use super::world::World;
use super::{command, faults, log, spawn, submit};
use crate::check::Checker;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::engine::script::{ArmedFaults, Goal, Limit, Playable, Summary, play_script, run_span};
use crate::format::scenario::{Command, Fault, Line, Scenario};
use crate::format::trace::{Event, EventKind, ExitReason, narrate};
use crate::model::value::Timestamp;
use crate::model::{ActorName, Millis, Op};
use crate::postgres::{Lab, Tables};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

pub struct RealRun {
    world: World,
    running: Option<RunningCommand>,
    span: Span,
}

impl RealRun {
    /// Checks the script, resets the database and enqueues the first jobs. The caller then feeds it the
    /// script.
    pub async fn start(
        lab: Lab,
        scenario: Arc<Scenario>,
        healthy: Arc<HealthyRun>,
    ) -> Result<Self> {
        for line in &scenario.script {
            command::validate(
                &line.command,
                &scenario,
                &lab.host.programs,
                &healthy.points,
            )
            .map_err(|why| scenario.error_in(line, why))?;
        }

        let lab = lab.ready_for(&scenario.design, scenario.params()).await?;
        let jobs = scenario.settings.jobs;

        let span = run_span(&scenario);
        let mut world = World {
            actors: Vec::new(),
            learnt: Points::default(),
            newcomers: Vec::new(),
            armed: ArmedFaults::default(),
            journal: Journal::new(&scenario.design.guarantees()),
            queue: Queue::new(scenario.design.starts.unwrap_or_default().timestamp()),
            real_time: RealTime::start(),
            starts: Default::default(),
            pacing: Pacing::new(scenario.lease(), Millis::ZERO),
            current: None,
            log: None,
            last_deadline: Millis::ZERO,
            is_at_turn: false,
            outside: Service::default(),
            effects: Default::default(),
            recording: None,
            details: None,
            arrivals: 0,
            last_transaction: Default::default(),
            idle_steps: Default::default(),
            may_be_freed: false,
            last_exit: None,
            exited: None,
            lab,
            healthy,
            scenario,
        };

        world.set_time(Millis::ZERO);
        world.lab.flush_log().await?;
        world.lab.watcher.has_new_commit().await?;
        // The rules need validating only once, so it is done in the healthy run, which has no points yet.
        if world.healthy.points.all().is_empty() {
            world.lab.observer.rules.validate().await?;
        }
        world.audit().await?;
        submit::enqueue(&mut world, jobs).await?;

        Ok(Self {
            world,
            running: None,
            span,
        })
    }

    /// Applies a line's immediate effect. Returns the reason if the line is ignored.
    async fn apply(&mut self, line: &Line) -> Result<Option<String>> {
        let world = &mut self.world;
        world.is_at_turn &=
            line.command.is_caption() || matches!(line.command, Command::UntilTurn(..));

        match &line.command {
            Command::Spawn(_) | Command::Submit(..) | Command::Do(_) => {
                world.note_change();
                return spawn::bring_in(world, &line.command);
            }
            Command::Fault(Fault::On(name, fault)) => {
                return faults::apply(world, name, *fault).await;
            }
            Command::Fault(Fault::CrashDb) => faults::crash_database(world).await?,
            Command::Enqueue(jobs) => submit::enqueue(world, jobs.count).await?,
            Command::Supply(every) if *every > Millis::ZERO => {
                return Ok(Some(
                    "with --worker, jobs come by `enqueue` and `submit` only".into(),
                ));
            }
            Command::Arm(..) => world.armed.add(line),
            Command::Step(name, _) | Command::StepInto(name) | Command::Advance(name, _)
                if *name == ActorName::REAPER =>
            {
                spawn::start_reaper(world)?;
            }
            Command::Recover => faults::recover(world),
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

    /// Ends the programs, and hands the lab back for the next run.
    pub async fn into_lab(mut self) -> Result<Lab> {
        while !self.world.actors.is_empty() {
            self.world.remove(0, ExitReason::Stopped).await?;
        }
        Ok(self.world.lab)
    }

    /// Starts adding each statement to [`Self::log`].
    pub fn keep_log(&mut self) {
        self.world.log.get_or_insert_default();
    }

    /// Starts adding the run's statements, and its changes to these tables, to [`Self::recording`].
    pub async fn record(&mut self, tables: Rc<Tables>) -> Result<()> {
        self.world.recording = Some(Recording::start(tables, &self.world.lab).await?);
        Ok(())
    }

    /// Set this to `Some` to have the run collect `Details`. That needs [`Self::keep_log`] too.
    pub fn details(&mut self) -> &mut Option<Details> {
        &mut self.world.details
    }

    pub fn recording(&mut self) -> &mut Recording {
        self.world.recording.as_mut().expect("`record` comes first")
    }

    /// Makes every timer fire on time again. A run with no design cannot see that a job has changed, so its
    /// caller must say so.
    pub fn note_change(&mut self) {
        self.world.note_change();
    }

    /// Why the last worker to end by itself did so, with its last output.
    pub fn take_last_exit(&mut self) -> Option<Error> {
        self.world.last_exit.take()
    }

    pub(super) fn outside(&self) -> &Service {
        &self.world.outside
    }

    pub fn checker(&self) -> &Checker {
        self.world.journal.checker()
    }

    pub fn log(&self) -> &[Sent] {
        self.world.log.as_deref().unwrap_or_default()
    }

    /// A digest of the state, epoch and effects of each job.
    pub fn jobs_digest(&self) -> Digest {
        log::jobs_digest(&self.world)
    }

    /// Begins a `wait` of at most `limit`, which `until` may end sooner.
    /// The trace gets its line without a length, since that is not yet known.
    pub fn begin_settling(&mut self, limit: Millis, until: SettleUntil) {
        self.world.journal.emit(EventKind::Command {
            text: "wait".into(),
        });
        self.running = Some(RunningCommand::settling(limit, until, &self.world));
    }

    pub(super) fn can_stop_gracefully(&self) -> bool {
        let mut programs = self.world.actors.iter().filter_map(|actor| actor.program());
        programs.all(|program| program.processes.handles(Signal::SIGTERM))
    }

    /// The statements that this run has numbered. If the worker exited before it completed a job, the error
    /// holds its last output.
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
        self.world.now()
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
        let world = &self.world;
        command::validate(
            command,
            &world.scenario,
            &world.lab.host.programs,
            &world.healthy.points,
        )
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

        let goal = Goal::of(&line.command, self.now(), || self.end_of_all_leases());
        self.running = goal.map(|goal| RunningCommand::new(goal, Some(line.clone()), &self.world));
        Ok(())
    }

    async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();
        self.world.journal.emit(EventKind::DrainStarted);
        faults::recover(&mut self.world);

        self.running = Some(RunningCommand::new(Goal::Drain, None, &self.world));
        Ok(())
    }

    fn run_free(&mut self) {
        self.running
            .get_or_insert_with(|| RunningCommand::new(Goal::Free, None, &self.world));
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

        let is_done = running
            .run(&mut self.world, limit)
            .instrument(self.span.clone())
            .await?;
        if !is_done {
            self.running = Some(running);
        }
        Ok(is_done)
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
