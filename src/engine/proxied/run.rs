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

use super::details::Details;
use super::outside::Service;
use super::points::{HealthyRun, Points};
use super::recording::Recording;
use super::running::{RunningCommand, SettleUntil};
use super::sent::Sent;
use super::state::RealState;
use super::{command, faults, log, spawn, submit};
use crate::check::Checker;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::engine::script::{Goal, Limit, Playable, Summary, play_script, run_span};
use crate::format::scenario::{Command, Fault, Line, Scenario};
use crate::format::trace::{Event, EventKind, ExitReason};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::{Lab, Tables};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

pub struct RealRun {
    state: RealState,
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
        let mut state = RealState::new(lab, scenario, healthy);

        state.set_time(Millis::ZERO);
        state.lab.flush_log().await?;
        state.lab.watcher.has_new_commit().await?;
        // The rules need validating only once, so it is done in the healthy run, which has no points yet.
        if state.healthy.points.all().is_empty() {
            state.lab.observer.rules.validate().await?;
        }
        state.audit().await?;
        submit::enqueue(&mut state, jobs).await?;

        Ok(Self {
            state,
            running: None,
            span,
        })
    }

    /// Applies a line's immediate effect. Returns the reason if the line is ignored.
    async fn apply(&mut self, line: &Line) -> Result<Option<String>> {
        let state = &mut self.state;
        state.order.is_at_turn &=
            line.command.is_caption() || matches!(line.command, Command::UntilTurn(..));

        match &line.command {
            Command::Spawn(_) | Command::Submit(..) | Command::Do(_) => {
                state.note_change();
                return spawn::start_actor(state, &line.command);
            }
            Command::Fault(Fault::On(name, fault)) => {
                return faults::apply(state, name, *fault).await;
            }
            Command::Fault(Fault::CrashDb) => faults::crash_database(state).await?,
            Command::Enqueue(jobs) => submit::enqueue(state, jobs.count).await?,
            Command::Supply(every) if *every > Millis::ZERO => {
                return Ok(Some(
                    "with --worker, jobs come by `enqueue` and `submit` only".into(),
                ));
            }
            Command::Arm(..) => state.armed.add(line),
            Command::Step(name, _) | Command::StepInto(name) | Command::Advance(name, _)
                if *name == ActorName::REAPER =>
            {
                spawn::start_reaper(state)?;
            }
            Command::Recover => faults::recover(state),
            Command::Say(text) if state.scenario.own_design => {
                state.journal.emit(EventKind::Caption {
                    text: text.clone(),
                    worker: None,
                })
            }
            Command::Say(_) | Command::Narrate => state.journal.narrate(),
            _ => {}
        }
        Ok(None)
    }

    fn end_of_all_leases(&self) -> Option<Millis> {
        let assumed = self.now() + self.scenario().lease();
        let ends = self
            .state
            .queue
            .jobs
            .running()
            .map(|job| job.expires().unwrap_or(assumed));

        ends.filter(|end| *end < Millis::NEVER).max()
    }

    /// Ends the programs, and hands the lab back for the next run.
    pub async fn into_lab(mut self) -> Result<Lab> {
        while !self.state.actors.is_empty() {
            self.state.remove(0, ExitReason::Stopped).await?;
        }
        Ok(self.state.lab)
    }

    /// Starts adding each statement to [`Self::log`].
    pub fn keep_log(&mut self) {
        self.state.records.log.get_or_insert_default();
    }

    /// Starts adding the run's statements, and its changes to these tables, to [`Self::recording`].
    pub async fn record(&mut self, tables: Rc<Tables>) -> Result<()> {
        self.state.records.recording = Some(Recording::start(tables, &self.state.lab).await?);
        Ok(())
    }

    /// Set this to `Some` to have the run collect `Details`. That needs [`Self::keep_log`] too.
    pub fn details(&mut self) -> &mut Option<Details> {
        &mut self.state.records.details
    }

    pub fn recording(&mut self) -> &mut Recording {
        self.state
            .records
            .recording
            .as_mut()
            .expect("`record` comes first")
    }

    /// Makes every timer fire on time again. A run with no design cannot see that a job has changed, so its
    /// caller must say so.
    pub fn note_change(&mut self) {
        self.state.note_change();
    }

    /// Why the last worker to end by itself did so, with its last output.
    pub fn take_last_exit(&mut self) -> Option<Error> {
        self.state.roster.last_exit.take()
    }

    pub(super) fn outside(&self) -> &Service {
        &self.state.outside
    }

    pub fn checker(&self) -> &Checker {
        self.state.journal.checker()
    }

    pub fn log(&self) -> &[Sent] {
        self.state.records.log.as_deref().unwrap_or_default()
    }

    /// A digest of the state, epoch and effects of each job.
    pub fn jobs_digest(&self) -> Digest {
        log::jobs_digest(&self.state)
    }

    /// Begins a `wait` of at most `limit`, which `until` may end sooner.
    /// The trace gets its line without a length, since that is not yet known.
    pub fn begin_settling(&mut self, limit: Millis, until: SettleUntil) {
        self.state.journal.emit(EventKind::Command {
            text: "wait".into(),
        });
        self.running = Some(RunningCommand::settling(limit, until, &self.state));
    }

    pub(super) fn can_stop_gracefully(&self) -> bool {
        let mut programs = self.state.actors.iter().filter_map(|actor| actor.program());
        programs.all(|program| program.processes.handles(Signal::SIGTERM))
    }

    /// The statements that this run has numbered. If the worker exited before it completed a job, the error
    /// holds its last output.
    pub(super) fn learnt_points(&mut self) -> Result<Points> {
        match self.state.roster.last_exit.take() {
            Some(error) if self.state.records.learnt.count(Op::Complete) == 0 => Err(error),
            _ => Ok(self.state.records.learnt.clone()),
        }
    }
}

#[async_trait(?Send)]
impl Playable for RealRun {
    fn scenario(&self) -> &Arc<Scenario> {
        &self.state.scenario
    }

    fn lab(&self) -> &Lab {
        &self.state.lab
    }

    fn journal(&self) -> &Journal {
        &self.state.journal
    }

    fn journal_mut(&mut self) -> &mut Journal {
        &mut self.state.journal
    }

    fn queue(&self) -> &Queue {
        &self.state.queue
    }

    fn validate(&self, command: &Command) -> Result<(), String> {
        let state = &self.state;
        command::validate(
            command,
            &state.scenario,
            &state.lab.host.programs,
            &state.healthy.points,
        )
    }

    async fn begin(&mut self, line: &Line) -> Result<()> {
        self.interrupt();
        self.state.journal.emit(EventKind::Command {
            text: line.text.clone(),
        });

        if let Some(why) = self.apply(line).await? {
            self.state.journal.emit(EventKind::CommandIgnored {
                text: line.text.clone(),
                why,
            });
        }

        let goal = Goal::of(&line.command, self.now(), || self.end_of_all_leases());
        self.running = goal.map(|goal| RunningCommand::new(goal, Some(line.clone()), &self.state));
        Ok(())
    }

    async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();
        self.state.journal.emit(EventKind::DrainStarted);
        faults::recover(&mut self.state);

        self.running = Some(RunningCommand::new(Goal::Drain, None, &self.state));
        Ok(())
    }

    fn run_free(&mut self) {
        self.running
            .get_or_insert_with(|| RunningCommand::new(Goal::Free, None, &self.state));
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
            .run(&mut self.state, limit)
            .instrument(self.span.clone())
            .await?;
        if !is_done {
            self.running = Some(running);
        }
        Ok(is_done)
    }

    fn interrupt(&mut self) -> Option<Line> {
        self.running.take()?.interrupt(&mut self.state.journal)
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
