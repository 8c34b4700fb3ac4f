//! Findings in the forms that CI systems read.
//!
//! A subcommand describes each finding as a [`Reported`]. `github` turns that into an annotation, and
//! `junit` into a test case.

pub mod github;
pub mod junit;

use crate::check::Finding;
use crate::format::design::{Design, Section};
use crate::format::source::Place;
use crate::postgres::program::Programs;
use crate::util::text;

/// A finding, with all that a report says of it.
#[derive(Clone)]
pub struct Reported {
    pub finding: Finding,
    /// The step at fault, or else the rule that broke.
    pub place: Option<Place>,
    /// The statement at fault, as a real program sent it.
    pub sql: Option<String>,
    pub is_allowed: bool,
    /// What broke, in one sentence.
    pub verdict: String,
    /// How it came about. It ends with the verdict.
    pub story: String,
    /// The scenario that shows it.
    pub scenario: String,
    /// The flags that `run` needs beside it: as a log may show them, and as a file may store them.
    pub flags: String,
    pub flag_names: String,
}

impl Reported {
    pub fn new(
        design: &Design,
        finding: Finding,
        verdict: String,
        scenario: String,
        programs: &Programs,
    ) -> Self {
        let faulty = finding
            .step
            .as_ref()
            .and_then(|step| design.steps(step.op).get(step.index));
        let rule = design
            .rules()
            .find(|rule| rule.guarantee() == finding.guarantee)
            .and_then(|rule| design.steps(Section::Rule(rule)).first());

        Self {
            place: faulty.or(rule).map(|step| step.place.clone()),
            is_allowed: finding.is_allowed(&design.allows, &design.waivers),
            finding,
            sql: None,
            story: verdict.clone(),
            verdict,
            scenario,
            flags: programs.flags_without_secrets(),
            flag_names: programs.flag_names(),
        }
    }

    /// For a scenario that was run under another design than its own.
    pub fn under(mut self, design: Option<&String>) -> Self {
        if let Some(design) = design {
            for flags in [&mut self.flags, &mut self.flag_names] {
                flags.insert_str(0, &format!(" --design {}", text::shell_word(design)));
            }
        }
        self
    }

    /// The story, and how to see it again.
    fn details(&self, flags: &str) -> String {
        format!(
            "{}\nTest it: leaselab run {}{flags}",
            self.story,
            text::shell_word(&self.scenario)
        )
    }
}
