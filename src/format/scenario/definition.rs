//! A parsed scenario: its design, its settings and its script.
//!
//! A scenario is written for one design, but can be run under any other with `Scenario::under`. Its
//! captions (`say` lines) may then be false, so runners play `truthful_script`, and its durations may
//! need scaling to the other design's lease. Take the lease from `Scenario::lease`, not from the
//! settings, because a design may fix its own.

use std::sync::Arc;

use super::command::{Command, Line};
use super::settings::Settings;
use crate::format::design::Design;
use crate::format::source::Place;
use crate::model::{BuiltinParams, Guarantees, Millis, TimeScale};
use crate::util::error::Error;

#[derive(Debug, Clone)]
pub struct Scenario {
    /// The name of a built-in, or the file name without its folder and extension.
    pub name: String,
    pub title: String,
    pub about: String,
    /// Whether the lesson picker marks it as a core lesson.
    pub core: bool,
    /// The design that it runs under, which need not be the one that it was written for.
    pub design: Arc<Design>,
    /// Whether `design` is the one that the captions were written for.
    pub own_design: bool,
    /// Whether saving writes a digest of the design as `captions_for`. If the design is edited later,
    /// the digest stops matching and the captions are replaced.
    pub pins_captions: bool,
    /// The scenario was read from a file that `explore` wrote.
    pub is_counterexample: bool,
    pub settings: Settings,
    pub expect_broken: Guarantees,
    pub script: Vec<Line>,
    /// Where each script line stands, if it came from a file.
    pub(super) places: Vec<Place>,
}

impl Scenario {
    /// A scenario whose `about` contains this text is meant for real worker programs.
    pub const NEEDS_WORKER: &str = " --worker ";
    /// How the `about` of a counterexample begins.
    pub const FOUND_BY: &str = "Found by leaselab explore.";

    pub fn new(name: &str, design: Arc<Design>, settings: Settings, script: Vec<Line>) -> Self {
        Self {
            name: name.into(),
            title: name.into(),
            about: String::new(),
            core: false,
            design,
            own_design: true,
            pins_captions: false,
            is_counterexample: false,
            settings,
            expect_broken: Guarantees::new(),
            script,
            places: Vec::new(),
        }
    }

    /// This scenario under another design, with no guarantee expected to break.
    /// If that design fixes its lease, every duration keeps its proportion to the lease.
    pub fn under(&self, design: Arc<Design>) -> Self {
        let own_design = self.own_design && design.flatten() == self.design.flatten();
        let lease = design.lease.unwrap_or(self.lease());
        let scale = TimeScale::between(self.lease(), lease);

        // The result states the lease that its durations go with, so it is never scaled twice.
        Self {
            design,
            own_design,
            settings: Settings {
                lease,
                ..self.settings.scaled(scale)
            },
            script: self.script.iter().map(|line| line.scaled(scale)).collect(),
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

    /// The script to play. Under a design that the captions were not written for, each caption is
    /// replaced by `narrate`, which describes what really happened.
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

    /// Whether `explore` wrote this scenario. A file without `captions_for` is recognised by its
    /// `about`.
    pub fn is_finding(&self) -> bool {
        self.is_counterexample || self.about.starts_with(Self::FOUND_BY)
    }

    /// The name for its trace, which includes the design's name if that is not the scenario's own.
    pub fn label(&self) -> String {
        if self.own_design {
            self.name.clone()
        } else {
            format!("{}-{}", self.name, self.design.name)
        }
    }

    /// The length of a lease in this run. A design's `lease` header overrules the scenario's setting.
    pub fn lease(&self) -> Millis {
        self.design.lease.unwrap_or(self.settings.lease)
    }

    /// The statement parameters that all actors share. Each actor adds its own, such as `:worker`.
    pub fn params(&self) -> BuiltinParams {
        let settings = &self.settings;
        let lease = self.lease();

        BuiltinParams {
            lease,
            backoff: settings.backoff,
            max_runtime: settings.max_runtime.unwrap_or(lease * 100),
            max_attempts: settings.max_attempts,
            ..BuiltinParams::default()
        }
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
