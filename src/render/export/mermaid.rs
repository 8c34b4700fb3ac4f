//! Writes a run as a Mermaid sequence diagram, with arrows from the workers to PostgreSQL.
//!
//! Participants get generated ids (`w0`, `w1`), so that a worker's name can never be taken for a Mermaid
//! keyword. A run that is too long for Mermaid is cut, and ends with a note of how many events are
//! missing.

use std::fmt::Write;

use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Verb};
use crate::render::history::{History, Lane};
use crate::util::text;

/// Mermaid refuses a text of more than 50,000 characters.
const MAX_BYTES: usize = 45_000;

pub fn render(history: &History) -> String {
    let mut participants = Vec::new();
    let mut body = String::new();

    let mut events = history
        .events_until(history.end())
        .map(|(_, event)| event)
        .filter(|event| is_drawn(event));
    for event in events.by_ref() {
        let who = event
            .kind
            .worker()
            .filter(|name| **name != ActorName::PRODUCER)
            .map(|name| participant_id(&mut participants, name));
        line(&mut body, event, who.as_deref());
        if body.len() + participants.len() * 100 > MAX_BYTES {
            break;
        }
    }
    if let left_out @ 1.. = events.count() {
        _ = writeln!(
            body,
            "    Note over db: and {} more",
            text::count(left_out, "event")
        );
    }

    let mut out = String::from("sequenceDiagram\n");
    for (index, name) in participants.iter().enumerate() {
        let title = history
            .lane(name)
            .map_or_else(|| name.to_string(), Lane::title);
        _ = writeln!(out, "    participant w{index} as {}", escape(&title));
    }
    out += "    participant db as PostgreSQL\n";
    if !history.outside.name.is_empty() || body.contains("->>outside:") {
        out += "    participant outside as Outside service\n";
    }
    out + &body
}

/// Adds `name` to the participants if it is new.
fn participant_id(participants: &mut Vec<ActorName>, name: &ActorName) -> String {
    let index = participants
        .iter()
        .position(|known| known == name)
        .unwrap_or(participants.len());
    if index == participants.len() {
        participants.push(name.clone());
    }
    format!("w{index}")
}

fn is_drawn(event: &Event) -> bool {
    match &event.kind {
        EventKind::Command { text } => {
            narrate::tone(&event.kind).is_some()
                && !matches!(Verb::read(text), Ok((Verb::Spawn, _)))
        }
        EventKind::ExecutionStarted { .. }
        | EventKind::RunFinished { .. }
        | EventKind::JobEnqueued { .. }
        | EventKind::DrainStarted => false,
        kind => narrate::tone(kind).is_some(),
    }
}

fn line(out: &mut String, event: &Event, who: Option<&str>) {
    let tone = narrate::tone(&event.kind);
    let phrase = if tone == Some(Tone::Caption) {
        narrate::phrase(event)
    } else {
        format!("{} {}", event.t.stamp(), narrate::phrase(event))
    };
    let words = text::wrap(&text::printable(&phrase), 48)
        .iter()
        .map(|line| escape(line))
        .collect::<Vec<_>>()
        .join("<br/>");

    let arrow = match (&event.kind, who) {
        (_, None) => "Note over db".into(),
        (EventKind::StaleWriteBlocked(_), Some(who)) => format!("{who}-xdb"),
        (EventKind::Delivered { accepted, .. }, Some(who)) => {
            format!("{who}{}outside", if *accepted { "->>" } else { "-x" })
        }
        (EventKind::OutsideCalled { .. }, Some(who)) => format!("{who}->>outside"),
        (EventKind::ReplyLost { .. }, Some(who)) => format!("db--x{who}"),
        (EventKind::Step(step), Some(who)) if step.refused && !step.is_operators() => {
            format!("{who}-xdb")
        }
        (
            EventKind::WorkerExit { .. }
            | EventKind::FaultFired { .. }
            | EventKind::Retry { .. }
            | EventKind::EpochAbandoned { .. },
            Some(who),
        ) => format!("Note over {who}"),
        (_, Some(who)) => format!("{who}->>db"),
    };

    _ = match tone {
        Some(Tone::Harm) => writeln!(
            out,
            "    rect rgba(255, 0, 0, 0.25)\n    {arrow}: {words}\n    end"
        ),
        Some(Tone::Blocked) => writeln!(
            out,
            "    rect rgba(0, 160, 60, 0.2)\n    {arrow}: {words}\n    end"
        ),
        _ => writeln!(out, "    {arrow}: {words}"),
    };
}

/// Only letters, digits and a little punctuation stay as they are; the rest become entity codes.
fn escape(words: &str) -> String {
    let safe = |c: char| {
        if c.is_alphanumeric() || " .,'()-_=?!/»→".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    let escaped: String = text::printable(words).chars().map(safe).collect();
    if escaped.trim().is_empty() {
        "#32;".into()
    } else {
        escaped
    }
}
