//! Scenario files: a cast of workers and a script of faults.

mod command;
mod file;
mod line;
mod lint;
mod save;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

pub use command::{ActorFault, Command, Enqueue, Fault, Line, Point, Spawn};
pub use line::USAGE;
pub use lint::check_point;
use serde::{Deserialize, Serialize};

use crate::builtin;
use crate::design::Design;
use crate::error::{Error, Result};
use crate::model::{Guarantees, Millis};
use crate::postgres::{BuiltinParams, Host, Lab};
use crate::source::{Place, Source};

#[derive(Debug, Clone)]
pub struct Scenario {
    /// A built-in's name, or a file's without its folder and ending.
    pub name: String,
    pub title: String,
    pub about: String,
    /// Whether the lesson picker marks it as one of the core.
    pub core: bool,
    /// The design that it runs under, which need not be the one that it was written for.
    pub design: Arc<Design>,
    /// Whether its captions are true of `design`.
    pub own_design: bool,
    /// Its captions describe the design's present text, and give way once that is edited.
    pub pins_captions: bool,
    pub settings: Settings,
    pub expect_broken: Guarantees,
    pub script: Vec<Line>,
    /// Where each script line stands, if it came from a file.
    places: Vec<Place>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub lease: Millis,
    pub work: Millis,
    pub jobs: u32,
    /// Zero is off.
    pub heartbeat: Millis,
    /// Once a lease if not given; zero is off until the drain.
    pub reaper: Option<Millis>,
    pub max_attempts: u32,
    pub backoff: Millis,
    /// A hundred leases if not given.
    pub max_runtime: Option<Millis>,
    pub outside: Option<Outside>,
    pub seed: u64,
    /// A mistake in a `sql` line is shown as its result, and does not end the run.
    pub keep_going: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lease: Millis::secs(1),
            work: Millis(200),
            jobs: 1,
            heartbeat: Millis::ZERO,
            reaper: None,
            max_attempts: 5,
            backoff: Millis(200),
            max_runtime: None,
            outside: None,
            seed: 0,
            keep_going: false,
        }
    }
}

/// What the outside service checks before it acts.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Outside {
    /// Nothing: it accepts every call
    Plain,
    /// It refuses a token below the highest that it has seen for the job
    Token,
    /// It acts once for each job's idempotency key
    Key,
}

impl Scenario {
    pub fn new(name: &str, design: Arc<Design>, settings: Settings, script: Vec<Line>) -> Self {
        let (about, core, expect_broken, places) = Default::default();
        Self {
            name: name.into(),
            title: name.into(),
            about,
            core,
            design,
            own_design: true,
            pins_captions: false,
            settings,
            expect_broken,
            script,
            places,
        }
    }

    /// A built-in, or a path from the current folder.
    pub fn open(name: &str) -> Result<Self> {
        file::parse(&builtin::SCENARIOS.open(name, Some(Path::new("")))?, None)
    }

    pub fn playground() -> Result<Self> {
        file::parse(&Source::embedded("playground", builtin::PLAYGROUND), None)
    }

    pub fn lessons() -> Result<Vec<Self>> {
        builtin::SCENARIOS
            .names()
            .into_iter()
            .map(Self::open)
            .collect()
    }

    /// From the texts that a trace stores. No file is read.
    pub fn from_stored(name: &str, text: &str, design: Arc<Design>) -> Result<Self> {
        file::parse(&Source::embedded(name, text), Some(design))
    }

    /// The same script under another design, of which nothing is expected to break.
    pub fn under(&self, design: Arc<Design>) -> Self {
        let own_design = self.own_design && design.flatten() == self.design.flatten();
        Self {
            design,
            own_design,
            expect_broken: Guarantees::new(),
            ..self.clone()
        }
    }

    pub fn with_script(&self, script: Vec<Line>) -> Self {
        Self {
            script,
            places: Vec::new(),
            ..self.clone()
        }
    }

    /// Its script, with each caption that may be untrue of its design left to the events.
    pub fn truthful_script(&self) -> Vec<Line> {
        let truthful = |line: &Line| {
            if line.command.is_caption() && !self.own_design {
                Command::Narrate.into()
            } else {
                line.clone()
            }
        };
        self.script.iter().map(truthful).collect()
    }

    /// What to call its trace.
    pub fn label(&self) -> String {
        if self.own_design {
            self.name.clone()
        } else {
            format!("{}-{}", self.name, self.design.name)
        }
    }

    /// The lease that holds: a design that fixes its own overrules the scenario.
    pub fn lease(&self) -> Millis {
        self.design.lease.unwrap_or(self.settings.lease)
    }

    /// The parameters that hold for everyone, before an actor adds its own.
    pub fn params(&self) -> BuiltinParams {
        let (settings, lease) = (&self.settings, self.lease());

        BuiltinParams {
            lease,
            backoff: settings.backoff,
            max_runtime: settings.max_runtime.unwrap_or(lease * 100),
            max_attempts: settings.max_attempts,
            ..BuiltinParams::default()
        }
    }

    /// Makes its design's tables on `host`.
    pub async fn install(&self, host: Rc<Host>) -> Result<Lab> {
        Lab::install(host, self.design.clone(), self.params()).await
    }

    /// An error that points at `line` where it stands in the file.
    pub fn error_in(&self, line: &Line, message: impl std::fmt::Display) -> Error {
        match self
            .script
            .iter()
            .zip(&self.places)
            .find(|(known, _)| *known == line)
        {
            Some((_, place)) => place.error(message),
            None => Error::input(message.to_string()),
        }
    }
}
