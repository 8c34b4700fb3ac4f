//! A search's findings in machine-readable form.
//!
//! `finding` builds one entry of the `findings` array of `--json`. Its fields are a stable interface, so
//! they may only be added to. `cases` builds the test cases of `--junit`.

use serde_json::{Value, json};

use crate::app::cli::ci::FindingReport;
use crate::app::cli::ci::junit::{Case, Outcome};
use crate::explore::{RaceOperation, Report, Story};
use crate::format::design::Design;

pub fn finding(reported: &FindingReport, story: &Story) -> Value {
    let teaching = story.kind.teaching();
    let step = reported.finding.step.as_ref();
    let location = reported.place.as_ref().map(|place| place.location());

    json!({
        "guarantee": reported.finding.guarantee,
        "operation": step.map(|step| step.op),
        "step": step.map(|step| &step.label),
        "sql": reported.sql,
        "file": location.as_ref().map(|location| &location.file),
        "line": location.as_ref().map(|location| location.line),
        "story": reported.story,
        "scenario": reported.scenario,
        "allowed": reported.is_allowed,
        "race": story.race.iter().map(race_operation).collect::<Vec<_>>(),
        "kind": story.kind,
        "advice": teaching.map(|teaching| teaching.advice),
        "lesson": teaching.map(|teaching| teaching.lesson),
    })
}

fn race_operation(operation: &RaceOperation) -> Value {
    let mut object = json!({"actor": operation.actor});
    object[if operation.is_request {
        "request"
    } else {
        "sql"
    }] = json!(operation.text);
    if let Some(place) = &operation.source {
        object["file"] = json!(place.source.name);
        object["line"] = json!(place.line_number());
    }
    object
}

/// A test case for each guarantee. `doubt` is the reason, other than a finding, why the search is not a
/// pass.
pub fn cases(
    report: &Report,
    design: &Design,
    findings: &[FindingReport],
    doubt: Option<String>,
) -> Vec<Case> {
    let unknown = report.unknown(design);
    let untested = report.tally.untested(&report.broken);
    let counted = &report.broken - &report.excused(design);

    let case = |guarantee| {
        let outcome = if counted.contains(&guarantee) {
            Outcome::broken(guarantee, findings)
        } else if !report.is_complete() {
            Outcome::Skipped("not judged: the search did not cover its bound")
        } else {
            Outcome::held(guarantee, &unknown, &untested)
        };
        Case::of(guarantee, outcome, findings)
    };

    // Most CI systems show a suite of skipped cases as green, so such a search gets a case with an error.
    let search = doubt.map(|why| Case::error("the search", why));
    design
        .guarantees()
        .into_iter()
        .map(case)
        .chain(search)
        .collect()
}
