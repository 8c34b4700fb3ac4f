//! One page that needs nothing else: the picture, a scrubber, captions, steps and the verdict.

use serde_json::json;

use super::escape::{inert_json, xml};
use super::svg;
use crate::history::{History, Standing};
use crate::text;
use crate::trace::{EventKind, narrate};

pub fn render(history: &History) -> String {
    let picture = svg::render(history);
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
            steps.push(json!({"title": text::printable(&record.title()), "sql": sql, "values": values, "result": text::printable(&record.result), "refused": record.refused}));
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

    let data = json!({"left": picture.left, "scale": picture.scale, "guarantees": guarantees, "stops": stops, "steps": steps});

    let with = |standing| {
        text::list(
            guarantees
                .iter()
                .copied()
                .filter(|guarantee| history.standing(*guarantee, end) == standing),
        )
    };
    let parts = [
        ("Broken", with(Standing::Broken)),
        ("Broken, as the design allows", with(Standing::Allowed)),
        ("Held", with(Standing::Held)),
        ("Untested", with(Standing::Untested)),
        ("Unknown", with(Standing::Unknown)),
    ];
    let verdict: Vec<_> = parts
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(kind, names)| format!("<b>{kind}:</b> {names}."))
        .collect();

    let fills = [
        xml(&history.header.title),
        picture.document,
        verdict.join(" "),
        xml_lines(&history.header.design),
        inert_json(&data),
    ];
    // Filled in one pass, so that a user's text is never searched for a placeholder.
    include_str!("page.html")
        .split("@@")
        .zip(fills.iter().map(String::as_str).chain([""]))
        .flat_map(|(part, fill)| [part, fill])
        .collect()
}

fn xml_lines(text: &str) -> String {
    text.lines().map(xml).collect::<Vec<_>>().join("\n")
}
