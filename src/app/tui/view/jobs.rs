//! The lower half of the timeline: a lane for each job, as PostgreSQL has committed it.
//!
//! Comparing these lanes with the workers' above shows where a worker's belief is out of date. A run can
//! have far more jobs than there are rows, so `Timeline` first calls `choose`, and then `draw` for each
//! job chosen.

use std::collections::HashSet;

use ratatui::prelude::*;

use super::scene::Scene;
use super::strip::{self, Cell, MarkRow, Strip};
use super::widgets::{clip, plain, span};
use crate::app::tui::selection::{Filter, Panel};
use crate::format::trace::EventKind;
use crate::model::{Guarantee, JobId, JobState};
use crate::render::history::{JobLife, JobPhase, Lane, LaneStyle};
use crate::util::text;

/// How many of the latest events are scanned for jobs to show. This bounds the cost of a frame. A job
/// with only older events is left out, unless it is `notable`.
const LOOK_BACK: usize = 2000;

/// Chooses up to `most` jobs: the notable ones, and then the most recently active. A filter narrows the
/// choice. They are returned in the order enqueued.
pub fn choose<'a>(scene: &Scene<'a>, lanes: &[&'a Lane], most: usize) -> Vec<&'a JobId> {
    let Scene {
        history,
        moment,
        selection,
        ..
    } = *scene;

    let recent = history
        .events_until(moment)
        .rev()
        .take(LOOK_BACK)
        .filter(|(_, event)| selection.admits(event))
        .map(|(_, event)| &event.kind);
    let wanted: Box<dyn Iterator<Item = &'a JobId>> = match &selection.filter {
        Some(Filter::Job(job)) => Box::new([job].into_iter()),
        Some(Filter::Worker(_)) => {
            let claims = recent.filter(|kind| matches!(kind, EventKind::LeaseAcquired(_)));
            Box::new(claims.filter_map(EventKind::job))
        }
        None => {
            let notable = notable(scene, lanes).into_iter();
            Box::new(notable.chain(recent.filter_map(EventKind::job)))
        }
    };

    let mut seen = HashSet::new();
    let mut jobs: Vec<_> = wanted.filter(|job| seen.insert(*job)).take(most).collect();
    jobs.sort_by_key(|job| history.first_seen(job));
    jobs
}

/// The selected job, then those with an incident in view, then those that the `lanes` on screen hold.
fn notable<'a>(scene: &Scene<'a>, lanes: &[&'a Lane]) -> Vec<&'a JobId> {
    let Scene {
        history,
        moment,
        axis,
        selection,
        ..
    } = *scene;
    let mut jobs = Vec::new();

    if let Some(job) = selection.focused_job()
        && history.first_seen(job).is_some_and(|at| at <= moment)
    {
        jobs.push(job);
    }

    let violations = history.violations.between(moment, axis.start, axis.end());
    jobs.extend(
        violations
            .iter()
            .rev()
            .map(|entry| &entry.value.job)
            // A broken rule belongs to no job.
            .filter(|job| !job.is_empty())
            .take(2),
    );

    let blocked = history.blocked.between(moment, axis.start, axis.end());
    jobs.extend(
        blocked
            .iter()
            .rev()
            .find_map(|entry| history.event(entry.at)?.kind.job()),
    );

    let selected = lanes.iter().filter(|lane| lane.name == selection.worker);
    for lane in selected.chain(lanes) {
        if let Some(phase) = lane.phase(moment)
            && let Some(lease) = &phase.lease
        {
            jobs.push(&lease.job_id);
        }
    }
    jobs
}

pub fn draw(
    scene: &Scene,
    buffer: &mut Buffer,
    area: Rect,
    id: &JobId,
    life: &JobLife,
    marks: MarkRow,
) {
    let Scene { moment, theme, .. } = *scene;

    let is_paid_again = life.effects.len() > 1;
    let status = match life.phases.all().last() {
        _ if is_paid_again => span(format!("paid {}×", life.effects.len()), theme.harm()),
        Some(entry) => status(scene, entry.value),
        None => plain(""),
    };
    let name = plain(format!("job {id}")).bold();
    let selected = (scene.selection.focused_job() == Some(id)).then_some(Panel::Jobs);
    let area = scene.margin(buffer, area, selected, name, status);

    let phase_at = |moment, t| life.phases.as_of(moment, t).map(|entry| entry.value);
    let cell_at = |moment, t| {
        let Some(phase) = phase_at(moment, t) else {
            return (Cell::EMPTY, None);
        };
        let lane_style = phase.lane_style(t);
        if phase.state == JobState::Running {
            let lease = phase.lease;
            (Cell { lane_style, lease }, phase.expires)
        } else {
            (
                Cell {
                    lane_style,
                    lease: None,
                },
                None,
            )
        }
    };
    let mut strip = Strip::paint(buffer, scene, marks, area, true, cell_at);

    strip.marks(buffer, &life.marks, moment, |entry| {
        strip::sign(entry.value, theme)
    });
    strip.label(buffer, |moment, t, lane_style| {
        let phase = phase_at(moment, t);
        phase.map_or_else(Vec::new, |phase| phase.labels(lane_style))
    });

    let style = if is_paid_again || life.deliveries > 1 {
        theme.harm()
    } else {
        theme.quiet()
    };
    let outcome = life.outcome().unwrap_or_default();
    let short = outcome
        .split([',', ':'])
        .next()
        .unwrap_or_default()
        .to_owned();
    strip.append(buffer, &[outcome, short], style);
}

fn status(scene: &Scene, phase: JobPhase) -> Span<'static> {
    let theme = scene.theme;
    if phase.lane_style(scene.now) == LaneStyle::Overrun {
        return span("expired", theme.warning());
    }

    match phase.state {
        JobState::Queued => span("queued", theme.quiet()),
        JobState::Running => plain("running"),
        JobState::Succeeded => span("done", theme.good()),
        JobState::Failed => span("failed", theme.warning()),
    }
}

/// The panel's two titles. The left one is cut if the right one, the verdict, needs the room.
pub fn titles(scene: &Scene, shown: usize, width: u16) -> (Line<'static>, Span<'static>) {
    let mut title = Line::from(scene.title("Jobs: what PostgreSQL holds", Panel::Jobs));
    if let hidden @ 1.. = scene
        .history
        .enqueued
        .count(scene.moment)
        .saturating_sub(shown)
    {
        title.push_span(span(
            format!(" {hidden} more not shown "),
            scene.theme.quiet(),
        ));
    }

    let ledger = ledger(scene);
    (
        clip(title, usize::from(width).saturating_sub(ledger.width())),
        ledger,
    )
}

/// The panel's right title: a broken guarantee if there is one, and otherwise the number of effects
/// committed. A job that was paid twice is preferred to other recent violations.
fn ledger(scene: &Scene) -> Span<'static> {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let violations = history.violations.until(moment);
    let paid_again = violations
        .iter()
        .rev()
        .take(100)
        .find(|entry| entry.value.guarantee == Guarantee::SingleEffect);
    if let Some(entry) = paid_again.or(violations.last()) {
        return span(format!(" ✗ {} ", entry.value.summary()), theme.harm());
    }

    // Another program's log has no ledger.
    if history.header.version == 0 {
        return plain("");
    }
    let contents = match history.effects.count(moment) {
        0 => "empty".into(),
        rows => text::count(rows, "row"),
    };
    span(format!(" ledger: {contents} "), theme.quiet())
}
