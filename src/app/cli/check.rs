//! `leaselab check`: judges a recorded trace, or another program's log, without a database.
//!
//! Each event goes through a new `Checker`, so the verdict comes from what happened and not from the
//! verdicts stored in the trace. Events are kept in memory only if the design has waivers, which allow a
//! guarantee to break at one named step.

use std::path::Path;

use serde_json::json;

use super::exit::Exit;
use super::output::{self, Output};
use crate::check::{self, Checker};
use crate::format::trace::narrate::Tone;
use crate::format::trace::{self, Event, EventKind, Header};
use crate::util::error::Result;
use crate::util::text;

/// The most violations to print, so that the verdict stays easy to find.
const MAX_DETAILS: usize = 20;

pub fn run(path: &Path, out: &Output) -> Result<Exit> {
    let mut checker = Checker::default();
    let mut header = Header::default();
    let mut blocked = 0_u64;
    let mut details = Vec::new();
    let mut history = Vec::new();

    let reading = trace::read(path, |event| {
        let violations = checker.observe(&event);

        // The history is needed only to find the step at fault, which is matched against the waivers. The
        // violations stored in the trace are replaced by those that this check finds.
        if !header.waivers.is_empty() && check::broken_by(&event).is_none() {
            history.push(event.clone());
            history.extend(violations.iter().map(|violation| Event {
                t: event.t,
                kind: violation.clone().into(),
            }));
        }

        for violation in violations {
            if details.len() < MAX_DETAILS {
                details.push((event.t, violation));
            }
        }

        match event.kind {
            EventKind::RunStarted(first) => header = *first,
            kind if kind.is_stale_write_blocked() => blocked += 1,
            _ => {}
        }
    })?;
    output::warn(&reading);

    let broken = checker.broken();
    let findings = check::findings(&history, &header.waivers);
    let excused = check::excused(findings.keys(), &header.allows, &header.waivers);
    let unknown = checker.unknown();
    let untested = checker.untested();
    out.object(&json!({
        "broken": broken,
        "unknown": unknown,
        "untested": untested,
        "allowed": broken & &excused,
        "events": reading.known_lines,
        "stale_writes_blocked": blocked,
    }))?;

    out.line(format_args!(
        "{}, {} blocked.\n",
        text::count(reading.known_lines, "event"),
        text::count(blocked, "stale write")
    ))?;
    out.verdict(header.guarantees(), broken, &unknown, &untested, &excused)?;

    if !details.is_empty() {
        out.line("")?;
    }
    for (t, violation) in &details {
        out.toned(
            Tone::Harm,
            format_args!("{:>9} ✗ {}", t.stamp(), text::printable(&violation.detail)),
        )?;
    }

    out.expectation(broken, &header.expect_broken, &excused)
        .map(Exit::unless)
}
