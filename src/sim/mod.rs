//! The director: runs commands and steps in one order, so that every run can be repeated exactly.
//!
//! Every actor has its own real connection, and every lock, snapshot and constraint is PostgreSQL's.
//! The director only decides whose statement goes next, and waits until it has finished or is blocked.

mod actor;
mod chaos;
mod clock;
mod command;
mod coverage;
mod drain;
mod fault;
mod flight;
mod jobs;
mod landing;
mod link;
mod moves;
mod outcome;
mod probe;
mod task;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actor::ActorId;
use clock::RealClock;
use flight::Flight;
use link::Link;
pub use probe::{ActorStatus, Checkpoint};
pub use task::Limit;
use task::RunningCommand;
pub use world::Summary;
use world::World;

use crate::design::{self, Design, Mode};
use crate::error::Result;
use crate::model::{ActorName, Millis};
use crate::postgres::Lab;
use crate::scenario::{Enqueue, Scenario};
use crate::trace::{self, Clock, Event, EventKind, Header};

pub struct Sim {
    lab: Lab,
    scenario: Arc<Scenario>,
    traits: SqlFeatures,
    real_clock: Option<RealClock>,
    /// Everything but the connections; it can be copied and put back.
    world: World,
    /// The connections that have no statement under way.
    links: BTreeMap<ActorId, Link>,
    /// The statements that wait for a lock, oldest first.
    flights: Vec<Flight>,
    pursuit: Option<RunningCommand>,
    audience: RunMode,
    expects_no_wait: bool,
    /// Who has committed since the events were last taken, in order.
    committers: Vec<ActorName>,
}

/// Who the run is for. This changes what a mistake or a kill costs, never what PostgreSQL does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    Script,
    /// A slip at the prompt does not end the run, and a typed caption is always shown.
    Person,
    /// A killed worker's connection is rolled back and used again, where it would be closed.
    Search,
}

/// What in a design rules out one of the director's shortcuts.
#[derive(Clone, Copy)]
struct SqlFeatures {
    sets_timeouts: bool,
    reads_statement_time: bool,
    takes_session_locks: bool,
    keeps_session_state: bool,
}

impl SqlFeatures {
    fn of(design: &Design) -> Self {
        Self {
            sets_timeouts: design.mentions(&design::TIMEOUTS),
            reads_statement_time: design.mentions(&["statement_timestamp"]),
            takes_session_locks: design.takes_session_locks(),
            keeps_session_state: design.keeps_session_state(),
        }
    }
}

impl Sim {
    /// Enqueues the scenario's first jobs. The script is the caller's to feed.
    pub async fn start(lab: Lab, scenario: Arc<Scenario>, audience: RunMode) -> Result<Self> {
        let mut lab = lab.ready_for(&scenario.design, scenario.params()).await?;
        for line in &scenario.script {
            command::permitted(&line.command, &lab.host)
                .map_err(|why| scenario.error_in(line, why))?;
        }
        let asked = Instant::now();
        let origin = lab.begin_run(scenario.settings.seed).await?;
        let mut sim = Self {
            traits: SqlFeatures::of(&scenario.design),
            real_clock: (lab.host.mode == Mode::Real).then(|| RealClock::read_since(asked)),
            world: World::new(&scenario, origin),
            links: BTreeMap::new(),
            flights: Vec::new(),
            pursuit: None,
            expects_no_wait: false,
            committers: Vec::new(),
            lab,
            scenario,
            audience,
        };
        sim.sync_clock().await?;
        sim.enqueue(Enqueue {
            count: sim.scenario.settings.jobs,
            ..Enqueue::default()
        })
        .await?;
        Ok(sim)
    }

    pub fn scenario(&self) -> &Arc<Scenario> {
        &self.scenario
    }

    pub fn lab(&self) -> &Lab {
        &self.lab
    }

    pub fn now(&self) -> Millis {
        self.world.now
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.committers.clear();
        std::mem::take(&mut self.world.events)
    }

    pub fn summary(&self) -> Summary {
        self.world.summary()
    }

    /// Writes the verdict. Without a drain before it, `no_lost_job` and `progress` stay unjudged.
    pub fn finish(&mut self) {
        self.interrupt();
        self.world.emit(EventKind::RunFinished {
            broken: self.world.checker.broken().clone(),
        });
    }

    /// Hands the lab back, for the next run.
    pub async fn into_lab(mut self) -> Result<Lab> {
        self.release_all().await?;
        Ok(self.lab)
    }

    fn name(&self, actor: ActorId) -> ActorName {
        self.world[actor].name.clone()
    }
}

/// Plays a whole scenario and drains it, handing the events to `watch` as they come.
pub async fn play(
    lab: Lab,
    scenario: &Arc<Scenario>,
    audience: RunMode,
    mut watch: impl FnMut(&[Event]) -> Result<()>,
) -> Result<(Lab, Summary)> {
    let mut sim = Sim::start(lab, scenario.clone(), audience).await?;
    for line in scenario.script.iter().map(Some).chain([None]) {
        let mut done = match line {
            Some(line) => sim.begin(line).await,
            None => sim.begin_drain().await,
        }
        .map(|()| false);
        // What led up to an error belongs in the trace too.
        while watch(&sim.take_events()).and(done).map(|done| !done)? {
            done = sim
                .pursue(Limit {
                    real_time: Some(Instant::now() + Duration::from_millis(100)),
                    ..Limit::NONE
                })
                .await;
        }
    }
    sim.finish();
    watch(&sim.take_events())?;
    let summary = sim.summary();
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
        clock: if lab.host.mode == Mode::Simulated {
            Clock::Sim
        } else {
            Clock::Real
        },
        free_running: lab.host.mode == Mode::Free,
        server_version: lab.host.version().into(),
        started_at: format!("{:.3}", jiff::Timestamp::now()),
    };
    Event {
        t: Millis::ZERO,
        kind: EventKind::RunStarted(header.into()),
    }
}
