//! Either kind of run behind one set of methods: the design's SQL, or real programs.

use std::sync::Arc;

use crate::error::Result;
use crate::model::Millis;
use crate::postgres::Lab;
use crate::proxied::{self, RealRun};
use crate::scenario::{Command, Line, Scenario};
use crate::sim::{self, Limit, RunMode, Sim, Summary};
use crate::trace::{Event, EventKind};

pub enum Runner {
    Simulated(Box<Sim>),
    Real(Box<RealRun>),
}

macro_rules! either {
    ($runner:expr, $run:ident => $call:expr) => {
        match $runner {
            Runner::Simulated($run) => $call,
            Runner::Real($run) => $call,
        }
    };
}

impl Runner {
    /// Also returns the first line of the run's trace.
    pub async fn start(lab: Lab, scenario: Arc<Scenario>) -> Result<(Self, Event)> {
        let mut first = sim::header(&scenario, &lab);
        if lab.host.programs.worker.is_none() {
            let sim = Sim::start(lab, scenario, RunMode::Person).await?;
            return Ok((Self::Simulated(sim.into()), first));
        }

        let (lab, healthy) = proxied::watch_healthy_run(lab, &scenario).await?;
        if let EventKind::RunStarted(header) = &mut first.kind {
            header.points = healthy.points.all().iter().map(Into::into).collect();
        }

        let run = RealRun::start(lab, scenario, healthy).await?;
        Ok((Self::Real(run.into()), first))
    }

    pub fn is_real(&self) -> bool {
        matches!(self, Self::Real(_))
    }

    pub fn scenario(&self) -> &Arc<Scenario> {
        either!(self, run => run.scenario())
    }

    pub fn lab(&self) -> &Lab {
        either!(self, run => run.lab())
    }

    pub fn now(&self) -> Millis {
        either!(self, run => run.now())
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        either!(self, run => run.take_events())
    }

    pub fn summary(&self) -> Summary {
        either!(self, run => run.summary())
    }

    pub fn vet(&self, command: &Command) -> Result<(), String> {
        either!(self, run => run.vet(command))
    }

    pub async fn begin(&mut self, line: &Line) -> Result<()> {
        either!(self, run => run.begin(line).await)
    }

    pub async fn begin_drain(&mut self) -> Result<()> {
        either!(self, run => run.begin_drain().await)
    }

    pub fn run_free(&mut self) {
        either!(self, run => run.run_free())
    }

    pub fn is_busy(&self) -> bool {
        either!(self, run => run.is_busy())
    }

    pub async fn pursue(&mut self, limit: Limit) -> Result<bool> {
        either!(self, run => run.pursue(limit).await)
    }

    pub fn interrupt(&mut self) -> Option<Line> {
        either!(self, run => run.interrupt())
    }

    pub fn finish(&mut self) {
        either!(self, run => run.finish())
    }
}
