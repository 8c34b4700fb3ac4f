//! `Sim`, the entry point of one simulated run: script lines go in, and events come out.
//!
//! Call `Sim::start`, feed it lines through `Playable`, and end with `into_lab`, so that the next run can
//! use the same database. `play` does all of that for a whole scenario. Only one command runs at a time,
//! and beginning another interrupts it.

use std::sync::Arc;

use async_trait::async_trait;
use tracing::{Instrument, Span};

use super::command;
use super::running::RunningCommand;
use super::scheduler::{RunMode, Scheduler};
use super::state::SimState;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::engine::script::{Goal, Limit, Summary};
use crate::engine::script::{Playable, play_script, run_span};
use crate::format::design::Mode;
use crate::format::scenario::{self, Command, Enqueue, Line, Scenario};
use crate::format::trace::{self, Clock, Event, EventKind, Header};
use crate::model::{Guarantee, Millis, Op};
use crate::postgres::Lab;
use crate::postgres::lockstep::Driver;
use crate::util::error::Result;

pub struct Sim {
    pub(super) scheduler: Scheduler,
    pub(super) running: Option<RunningCommand>,
    span: Span,
}

impl Sim {
    /// Starts a run and enqueues the scenario's first jobs. The caller feeds it the script.
    pub async fn start(lab: Lab, scenario: Arc<Scenario>, mode: RunMode) -> Result<Self> {
        let lab = lab.ready_for(&scenario.design, scenario.params()).await?;
        for line in &scenario.script {
            let permitted = command::permitted(&line.command, &lab.host);
            if scenario.design.is_for_programs() {
                let known = scenario::check_names(&line.command, &scenario.design);
                known.map_err(|why| scenario.error_in(line, why))?;
            }
            permitted.map_err(|error| scenario.error_in(line, error.message()))?;
        }

        let span = run_span(&scenario);
        let first_jobs = Enqueue {
            count: if scenario.design.has(Op::Enqueue) {
                scenario.settings.jobs
            } else {
                0
            },
            ..Enqueue::default()
        };
        let (driver, origin) = Driver::start(lab, scenario.settings.seed).await?;
        let mut scheduler = Scheduler {
            state: SimState::new(scenario, origin),
            driver,
            mode,
            barrier: None,
        };

        scheduler.sync_clock().await?;
        scheduler.check_first_state().await?;
        scheduler.enqueue(first_jobs).await?;
        Ok(Self {
            scheduler,
            running: None,
            span,
        })
    }

    /// Runs one line to its end.
    pub async fn run(&mut self, line: &Line) -> Result<()> {
        self.begin(line).await?;
        self.advance(Limit::NONE).await?;
        Ok(())
    }

    pub async fn drain(&mut self) -> Result<()> {
        self.begin_drain().await?;
        self.advance(Limit::NONE).await?;
        Ok(())
    }

    /// Hands the lab back, for the next run.
    pub async fn into_lab(self) -> Result<Lab> {
        let Scheduler { state, driver, .. } = self.scheduler;
        state.sessions.into_lab(driver).await
    }
}

#[async_trait(?Send)]
impl Playable for Sim {
    fn scenario(&self) -> &Arc<Scenario> {
        &self.scheduler.state.scenario
    }

    fn lab(&self) -> &Lab {
        self.scheduler.driver.lab()
    }

    fn journal(&self) -> &Journal {
        &self.scheduler.state.journal
    }

    fn journal_mut(&mut self) -> &mut Journal {
        &mut self.scheduler.state.journal
    }

    fn queue(&self) -> &Queue {
        &self.scheduler.state.queue
    }

    fn validate(&self, command: &Command) -> Result<(), String> {
        command::permitted(command, &self.lab().host)
            .and_then(|()| command::check_names_exist(command, &self.scheduler.state))
            .map_err(|error| error.message())
    }

    async fn begin(&mut self, line: &Line) -> Result<()> {
        self.interrupt();

        if let Some(goal) = command::begin(&mut self.scheduler, line)
            .instrument(self.span.clone())
            .await?
        {
            self.running = Some(RunningCommand::new(
                goal,
                Some(line.clone()),
                &self.scheduler.state,
            ));
        }
        Ok(())
    }

    async fn begin_drain(&mut self) -> Result<()> {
        self.interrupt();

        self.scheduler.state.emit(EventKind::DrainStarted);
        self.scheduler.recover().await?;
        self.scheduler.settle().await?;

        self.running = Some(RunningCommand::new(
            Goal::Drain,
            None,
            &self.scheduler.state,
        ));
        Ok(())
    }

    fn run_free(&mut self) {
        self.running
            .get_or_insert_with(|| RunningCommand::new(Goal::Free, None, &self.scheduler.state));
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
            .run(&mut self.scheduler, limit)
            .instrument(self.span.clone())
            .await?;
        if !is_done {
            self.running = Some(running);
        }
        Ok(is_done)
    }

    fn interrupt(&mut self) -> Option<Line> {
        self.running.take()?.interrupt(&mut self.scheduler.state)
    }
}

/// Plays a whole scenario and drains it, handing the events to `watch` as they come.
pub async fn play(
    lab: Lab,
    scenario: &Arc<Scenario>,
    mode: RunMode,
    mut watch: impl FnMut(&[Event]) -> Result<()>,
) -> Result<(Lab, Summary)> {
    let mut sim = Sim::start(lab, scenario.clone(), mode).await?;
    let summary = play_script(&mut sim, &mut watch).await?;

    Ok((sim.into_lab().await?, summary))
}

/// The first line of a run's trace.
pub fn header(scenario: &Scenario, lab: &Lab) -> Event {
    let design = &scenario.design;
    let header = Header {
        version: trace::VERSION,
        title: scenario.title.clone(),
        scenario_name: scenario.name.clone(),
        scenario: scenario.to_toml(&design.name),
        design_name: design.name.clone(),
        design: design.flatten(),
        own_design: scenario.own_design,
        lease_ms: scenario.lease(),
        expect_broken: scenario.expect_broken.clone(),
        allows: design.allows.clone(),
        waivers: design.waivers.clone(),
        judged: Some(design.guarantees()).filter(|judged| *judged != Guarantee::STANDARD),
        clock: if matches!(lab.host.mode, Mode::Simulated | Mode::Programs) {
            Clock::Sim
        } else {
            Clock::Real
        },
        free_running: lab.host.mode == Mode::Free,
        real_workers: lab.host.programs.worker.is_some(),
        points: Vec::new(),
        counterexample: scenario.is_counterexample,
        server_version: lab.host.version().into(),
        started_at: format!("{:.3}", jiff::Timestamp::now()),
    };

    Event {
        t: Millis::ZERO,
        kind: EventKind::RunStarted(header.into()),
    }
}
