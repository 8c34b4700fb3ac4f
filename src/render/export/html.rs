//! Writes a run as one web page that makes no network requests.
//!
//! The template is `page.html`. Each `@@` in it is replaced by the next entry of `fills` in `render`, so
//! the two must stay in the same order. The page holds the picture and the step view of the whole run.
//! Its slider moves between *stops*, one for each event worth narrating, and its script uses the
//! `data-at` attributes to tell what has happened by then.

use serde_json::json;

use super::escape::{inert_json, xml};
use super::{steps, svg};
use crate::format::trace::{EventKind, GateCondition, StepRecord, narrate};
use crate::render::history::{History, Standing};
use crate::render::steps::StepTable;
use crate::util::text;

pub fn render(history: &History, second: Option<&History>) -> String {
    let picture = svg::render(history, false);
    let end = history.end();
    let guarantees = history.header.guarantees();

    let mut step = None;
    let mut steps = Vec::new();
    let mut stops = Vec::new();
    for (at, event) in history.events_until(end) {
        if let EventKind::Step(record) = &event.kind {
            let sql = text::printable_lines(&history.sql(record).replace('\t', "    "));
            let values = text::printable(if record.is_operators() {
                ""
            } else {
                &record.values
            });
            step = Some(steps.len());
            steps.push(json!({"title": text::printable(&record.title()), "sql": sql, "values": values, "result": text::printable(&record.result), "refused": record.refused, "gate": gate_lines(record)}));
        }

        if let Some(tone) = narrate::tone(&event.kind) {
            let words = if matches!(
                event.kind,
                EventKind::Caption { .. }
                    | EventKind::Command { .. }
                    | EventKind::FaultFired { .. }
            ) {
                narrate::phrase(event)
            } else {
                narrate::sentence(event)
            };
            let at = history.settled(at);
            let standings: String = guarantees
                .iter()
                .map(|guarantee| history.standing(*guarantee, at).sign())
                .collect();
            stops.push(json!({"at": at.0, "t": event.t, "stamp": event.t.stamp(), "tone": tone, "text": text::printable(&words), "step": step, "standings": standings}));
        }
    }

    // A lesson opens at its start, a counterexample at the step that broke a guarantee, and any other
    // run at its end.
    let table = StepTable::whole(history);
    let opening = match table.first_violation() {
        Some(row) if history.header.counterexample => row.end,
        _ => history.captions.all().first().map_or(end, |first| first.at),
    };

    // A lesson asks before it answers, so its page hides whatever has not happened yet.
    let is_lesson = !history.header.counterexample && history.captions.count(end) > 0;

    let guarantees: Vec<_> = guarantees
        .iter()
        .map(|guarantee| json!({"name": guarantee.words(), "broken": guarantee.breach()}))
        .collect();

    let data = json!({"opening": history.settled(opening).0, "isLesson": is_lesson, "left": picture.left, "scale": picture.scale, "guarantees": guarantees, "stops": stops, "steps": steps});

    let fills = [
        xml(&history.header.title),
        picture.document,
        steps::html(&table),
        verdict(history),
        xml_lines(&history.header.design),
        second.map_or_else(String::new, compared),
        inert_json(&data),
    ];
    // The template is filled in one pass, so that a `@@` in a user's text is never taken for a
    // placeholder.
    include_str!("page.html")
        .split("@@")
        .zip(fills.iter().map(String::as_str).chain([""]))
        .flat_map(|(part, fill)| [part, fill])
        .collect()
}

fn verdict(history: &History) -> String {
    let parts = [
        ("Broken", Standing::Broken),
        ("Broken, as the design allows", Standing::Allowed),
        ("Held", Standing::Held),
        ("Untested", Standing::Untested),
        ("Unknown", Standing::Unknown),
    ];
    let sentence = |(kind, standing)| {
        let guarantees = history.header.guarantees().iter();
        let names = text::list(
            guarantees.filter(|guarantee| history.standing(**guarantee, history.end()) == standing),
        );
        (!names.is_empty()).then(|| format!("<b>{kind}:</b> {names}."))
    };

    parts
        .into_iter()
        .filter_map(sentence)
        .collect::<Vec<_>>()
        .join(" ")
}

/// The section for the run under the second design. It is shown whole, and does not follow the slider.
fn compared(history: &History) -> String {
    format!(
        "<section id=\"compared\"><h1>The same commands under {}</h1>{}<pre class=\"steps\">{}</pre><p>{}</p>\
         <details><summary>That design's SQL</summary><pre>{}</pre></details></section>",
        xml(&history.header.design_name),
        svg::render(history, false).document,
        steps::html(&StepTable::whole(history)),
        verdict(history),
        xml_lines(&history.header.design),
    )
}

/// The conditions of a refused or stale write, one on each line, with whether each one held.
fn gate_lines(record: &StepRecord) -> String {
    let conditions = record.gate.iter().flat_map(|gate| &gate.conditions);
    let line = |condition: &GateCondition| {
        let sign = if condition.holds { '✓' } else { '✗' };
        let line = format!(
            "{sign} {}  {}",
            text::pad(&condition.sql, 36),
            condition.values
        );
        text::printable(&line).into_owned()
    };

    conditions.map(line).collect::<Vec<_>>().join("\n")
}

fn xml_lines(text: &str) -> String {
    text.lines().map(xml).collect::<Vec<_>>().join("\n")
}
