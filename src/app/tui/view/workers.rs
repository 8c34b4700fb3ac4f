//! The upper half of the timeline: a lane for each actor, which shows what that actor believes.
//!
//! A worker's lane goes on showing its job after the lease has ended, because the worker does not know
//! that it has lost it. `Timeline` calls `draw` for each lane in view. This file chooses the symbols and
//! words, including those for each broken guarantee (`words`), and `strip` paints them.

use ratatui::prelude::*;

use super::scene::Scene;
use super::strip::{self, Cell, MarkRow, Strip};
use super::widgets::{plain, span};
use crate::app::tui::selection::Panel;
use crate::format::trace::{BlockReason, Condition, EventKind, narrate};
use crate::model::{Guarantee, Op, Token};
use crate::render::history::{Entry, Lane, LaneStyle, Mark};

pub fn draw(scene: &Scene, buffer: &mut Buffer, area: Rect, lane: &Lane, marks: MarkRow) {
    let Scene {
        moment,
        selection,
        theme,
        ..
    } = *scene;

    let is_subject = scene.at_caption && selection.subject.as_ref() == Some(&lane.name);
    let style = if is_subject {
        Style::new().bold().reversed()
    } else {
        Style::new().bold()
    };
    let name = if lane.name.is_heartbeat() {
        " heartbeat".into()
    } else {
        lane.title()
    };
    let selected = (lane.name == selection.worker).then_some(Panel::Workers);
    let area = scene.margin(
        buffer,
        area,
        selected,
        span(name, style),
        status(scene, lane),
    );

    let phase_at = |moment, t| lane.phases.as_of(moment, t).map(|entry| &entry.value);
    let cell_at = |moment, t| {
        let Some(phase) = phase_at(moment, t) else {
            return (Cell::EMPTY, None);
        };
        let cell = Cell {
            lane_style: phase.lane_style(t),
            lease: phase.lease.as_deref(),
        };
        (cell, phase.expires())
    };
    let mut strip = Strip::paint(buffer, scene, marks, area, false, cell_at);
    strip.lease_ends(buffer, |from, to| lane.lease_ending(moment, from, to));

    let marks = strip.marks(buffer, &lane.marks, moment, |entry| sign(scene, entry));
    let steps = marks.iter().filter(|(_, entry)| entry.value == Mark::Step);
    let last_step = steps.map(|(column, _)| *column).max();

    for (column, entry) in marks.into_iter().rev() {
        let style = strip::sign(entry.value, theme).style;
        strip.annotate(buffer, column, &words(scene, entry), style.not_reversed());
    }

    if let Some(column) = last_step {
        strip.annotate(buffer, column, &last_step_words(scene, lane), Style::new());
    }

    strip.label(buffer, |moment, t, lane_style| {
        let phase = phase_at(moment, t);
        phase.map_or_else(Vec::new, |phase| phase.labels(lane_style))
    });
}

/// The symbol for a mark. A claim shows its fencing token, in the colour of that lease.
fn sign(scene: &Scene, entry: &Entry<Mark>) -> Span<'static> {
    match scene.history.event(entry.at).map(|event| &event.kind) {
        Some(EventKind::LeaseAcquired(lease)) if entry.value == Mark::Claim => {
            let token = lease
                .token
                .as_ref()
                .and_then(Token::number)
                .filter(|token| (0..1000).contains(token));
            span(
                token.map_or_else(
                    || strip::CLAIM_WITHOUT_TOKEN.into(),
                    |token| token.to_string(),
                ),
                scene.theme.epoch(lease).bold().reversed(),
            )
        }
        _ => strip::sign(entry.value, scene.theme),
    }
}

/// Wordings for the last step of a producer or a task, longest first. Only the last is labelled, since
/// words for every step would hide the lane.
fn last_step_words(scene: &Scene, lane: &Lane) -> Vec<String> {
    let last = lane.steps.latest(scene.moment);
    let event = last.and_then(|entry| scene.history.event(entry.at));

    match event.map(|event| &event.kind) {
        Some(EventKind::Step(step)) if step.op == Op::Enqueue || step.op.is_task() => {
            let name = if step.of > 1 {
                step.step.to_string()
            } else {
                step.name()
            };
            vec![format!("{name} → {}", step.result), name]
        }
        _ => Vec::new(),
    }
}

/// Wordings for the text beside a mark, longest first.
fn words(scene: &Scene, entry: &Entry<Mark>) -> Vec<String> {
    let broken = || {
        scene
            .history
            .violations
            .until(entry.at)
            .iter()
            .rev()
            .take_while(|found| found.at == entry.at)
            .last()
    };

    let kind = scene.history.event(entry.at).map(|event| &event.kind);
    let words: &[&str] = match (entry.value, kind) {
        (Mark::Blocked, Some(EventKind::StaleWriteBlocked(blocked))) => {
            let why = narrate::why_blocked(blocked);
            let short = match blocked.reason {
                BlockReason::TokenMismatch if !blocked.token_unsent => "blocked: old token",
                _ => "late write blocked",
            };
            return vec![format!("blocked: {why}"), short.into(), "blocked".into()];
        }
        (Mark::Refused, _) => &[
            "refused, though its lease is valid",
            "owner refused",
            "refused",
        ],
        (Mark::Harm, _) => match broken().map(|found| found.value.guarantee) {
            Some(Guarantee::NoStaleWrite) => &["STALE WRITE GOT THROUGH", "STALE WRITE"],
            Some(Guarantee::SingleEffect) => &["PAID AGAIN"],
            Some(Guarantee::ExclusiveLease) => &["TOOK A LIVE LEASE", "STOLEN"],
            Some(Guarantee::RisingToken) => &["TOKEN DID NOT RISE", "OLD TOKEN"],
            Some(Guarantee::StaysEnded) => &["CHANGED AN ENDED JOB", "REOPENED"],
            Some(Guarantee::Rule(name)) => {
                return vec![format!("BROKE {name}"), "BROKE A RULE".into()];
            }
            _ => &["ACTED AGAIN"],
        },
        (Mark::OutcomeUnknown, _) => &["reply lost"],
        (Mark::AlreadyDone, _) => &["already done"],
        _ => &[],
    };
    words.iter().map(|word| (*word).into()).collect()
}

fn status(scene: &Scene, lane: &Lane) -> Span<'static> {
    let theme = scene.theme;
    let Some(phase) = lane.phase(scene.moment) else {
        return plain("");
    };

    let word = match phase.lane_style(scene.now) {
        LaneStyle::Absent if phase.condition == Condition::Dead => "dead",
        LaneStyle::Absent if phase.runs.is_some() => return span("done", theme.quiet()),
        LaneStyle::Absent => return span("left", theme.quiet()),
        LaneStyle::Idle if lane.name.is_reserved() || lane.name.is_heartbeat() => "",
        LaneStyle::Idle if phase.runs == Some(Op::Reap) => "",
        LaneStyle::Idle if phase.runs.is_some() => return plain("running"),
        LaneStyle::Idle | LaneStyle::Promised => return span("idle", theme.quiet()),
        LaneStyle::Working => return plain("working"),
        LaneStyle::Overrun => "stale",
        LaneStyle::Paused | LaneStyle::PausedOverrun => "paused",
        LaneStyle::Delayed => "delayed",
        LaneStyle::CutOff => "cut off",
        LaneStyle::Waiting => "waiting",
        LaneStyle::Hung => "hung",
    };
    span(word, theme.warning())
}
