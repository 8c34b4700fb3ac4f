//! Reports findings in the forms that CI systems read. A finding is a broken guarantee, together with the
//! step that is to blame for it.
//!
//! `run` and `explore` describe each finding as a [`FindingReport`]. `github` turns that into an annotation,
//! and `junit` into part of a test case. To support another system, add a file beside those two, and call
//! it from `cli/run.rs` and `cli/explore/`.

pub mod github;
pub mod junit;

use crate::check::Finding;
use crate::format::design::{Design, Section};
use crate::format::source::Place;
use crate::postgres::program::Programs;
use crate::util::text;

/// A finding, with all that a report says of it.
#[derive(Clone)]
pub struct FindingReport {
    pub finding: Finding,
    /// Where the step at fault is written or, if no step is to blame, the rule that broke.
    pub place: Option<Place>,
    /// The statement at fault, as a real program sent it.
    pub sql: Option<String>,
    /// Whether the design allows this finding, so that it is not a failure.
    pub is_allowed: bool,
    /// What broke, in one sentence.
    pub verdict: String,
    /// The events that led to the break, in sentences. The last one is the verdict.
    pub story: String,
    /// The name or path of a scenario that reproduces the finding.
    pub scenario: String,
    /// The flags that `leaselab run` needs to reproduce the finding, with secrets hidden, for a CI log.
    pub flags: String,
    /// The same flags with placeholders such as `CMD` for the programs, for a report that is stored.
    pub flag_names: String,
}

impl FindingReport {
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

    /// Adds `--design` to the flags, if the scenario was run under a design other than its own.
    pub fn under(mut self, design: Option<&String>) -> Self {
        if let Some(design) = design {
            for flags in [&mut self.flags, &mut self.flag_names] {
                flags.insert_str(0, &format!(" --design {}", text::shell_word(design)));
            }
        }
        self
    }

    /// The story, followed by the command that reproduces it.
    fn details(&self, flags: &str) -> String {
        format!(
            "{}\nTest it: leaselab run {}{flags}",
            self.story,
            text::shell_word(&self.scenario)
        )
    }
}
