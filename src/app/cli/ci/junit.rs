//! The JUnit XML report that `--junit` writes, with a test case for each guarantee and rule.
//!
//! `run` and `explore` choose an `Outcome` for each guarantee, make a `Case` of it, and write the cases
//! as one `Suite`. A guarantee that was never put to the test is skipped and not passed, so that the
//! report claims no more than the run showed.

use super::FindingReport;
use crate::app::cli::destination::Destination;
use crate::model::{Guarantee, Guarantees};
use crate::util::error::Result;
use crate::util::text;

#[derive(PartialEq)]
pub enum Outcome {
    Passed,
    Failed(String),
    Skipped(&'static str),
    /// A case in which nothing broke, but the run or the search does not count as a pass.
    Error(String),
}

pub struct Case {
    name: &'static str,
    outcome: Outcome,
    details: String,
}

pub struct Suite<'a> {
    pub name: &'a str,
    pub seconds: f64,
    pub cases: Vec<Case>,
}

impl Outcome {
    /// The outcome for a guarantee that did not break.
    pub fn held(guarantee: Guarantee, unknown: &Guarantees, untested: &Guarantees) -> Self {
        if unknown.contains(&guarantee) {
            Self::Skipped("unknown: no evidence either way")
        } else if untested.contains(&guarantee) {
            Self::Skipped("untested: nothing happened that could break it")
        } else {
            Self::Passed
        }
    }

    /// The outcome for a guarantee that broke. It fails with the first finding that the design does not
    /// allow, and passes if the design allows them all.
    pub fn broken(guarantee: Guarantee, findings: &[FindingReport]) -> Self {
        findings
            .iter()
            .find(|reported| reported.finding.guarantee == guarantee && !reported.is_allowed)
            .map_or(Self::Passed, |first| Self::Failed(first.verdict.clone()))
    }
}

impl Case {
    pub fn of(guarantee: Guarantee, outcome: Outcome, findings: &[FindingReport]) -> Self {
        let own = findings
            .iter()
            .filter(|reported| reported.finding.guarantee == guarantee);

        Self {
            name: guarantee.as_str(),
            outcome,
            details: own.map(describe).collect::<Vec<_>>().join("\n\n"),
        }
    }

    pub fn error(name: &'static str, why: String) -> Self {
        Self {
            name,
            outcome: Outcome::Error(why),
            details: String::new(),
        }
    }

    fn to_xml(&self, suite: &str) -> String {
        let details = escape(&self.details);
        let element = |tag: &str, message: &str| {
            format!("<{tag} message=\"{}\">{details}</{tag}>", escape(message))
        };

        let body = match &self.outcome {
            Outcome::Passed if details.is_empty() => String::new(),
            Outcome::Passed => format!("<system-out>{details}</system-out>"),
            Outcome::Failed(why) => element("failure", why),
            Outcome::Skipped(why) => element("skipped", why),
            Outcome::Error(why) => element("error", why),
        };
        let name = escape(self.name);

        format!("    <testcase name=\"{name}\" classname=\"{suite}\">{body}</testcase>\n")
    }
}

impl Suite<'_> {
    pub fn write(&self, destination: &Destination) -> Result<()> {
        if let Some(folder) = destination.file().and_then(|path| path.parent()) {
            // If the folder cannot be created, the write below fails and reports it.
            _ = std::fs::create_dir_all(folder);
        }
        destination.write(&self.to_xml())
    }

    fn to_xml(&self) -> String {
        let count = |is_so: fn(&Outcome) -> bool| {
            let outcomes = self.cases.iter().map(|case| &case.outcome);
            outcomes.filter(|outcome| is_so(outcome)).count()
        };
        let name = escape(self.name);
        let totals = format!(
            r#"name="{name}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3}""#,
            self.cases.len(),
            count(|outcome| matches!(outcome, Outcome::Failed(_))),
            count(|outcome| matches!(outcome, Outcome::Error(_))),
            count(|outcome| matches!(outcome, Outcome::Skipped(_))),
            self.seconds,
        );
        let cases: String = self.cases.iter().map(|case| case.to_xml(&name)).collect();

        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <testsuites>\n  <testsuite {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
        )
    }
}

fn describe(reported: &FindingReport) -> String {
    let mut heading = reported.finding.to_string();
    if let Some(place) = &reported.place {
        heading += &format!(" ({place})");
    }
    if reported.is_allowed {
        heading += ", as the design allows";
    }

    format!("{heading}\n{}", reported.details(&reported.flag_names))
}

/// XML cannot represent most control characters, so they are replaced before escaping.
fn escape(words: &str) -> String {
    html_escape::encode_double_quoted_attribute(&text::printable_lines(words)).into()
}
