//! The lower half: what PostgreSQL holds.

use std::collections::HashSet;

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::canvas::{Canvas, Piece, piece};
use super::strip::{self, Cell, Strip};
use super::{ClickTarget, Scene};
use crate::history::{Lane, LaneStyle};
use crate::model::{Guarantee, JobId, JobState};
use crate::text;
use crate::trace::EventKind;
use crate::tui::selection::Filter;
use crate::tui::selection::Panel;

/// How many events to look back over for jobs to show.
const LOOK_BACK: usize = 2000;

impl<'a> Scene<'a> {
    /// Up to `most` jobs, in the order enqueued. The selected one comes first for a place, then those
    /// with an incident in view, then those that the `lanes` on screen hold, then the latest.
    pub fn choose_jobs(&self, lanes: &[&'a Lane], most: usize) -> Vec<&'a JobId> {
        let (app, history, moment) = (self.app, self.history, self.moment);
        let recent = || {
            let admitted = history
                .events_until(moment)
                .rev()
                .take(LOOK_BACK)
                .map(|(_, event)| event);
            admitted.filter(|event| {
                app.filter
                    .as_ref()
                    .is_none_or(|filter| filter.admits(&event.kind))
            })
        };
        let held = |lane: &&'a Lane| Some(&lane.phase(moment)?.lease.as_ref()?.job_id);
        let job_of = |at| history.event(at)?.kind.job();
        let (from, to) = (self.axis.start, self.axis.time(self.axis.columns));
        let harmed = history
            .violations
            .between(moment, from, to)
            .iter()
            .rev()
            .map(|entry| &entry.value.job)
            .take(2);
        let blocked = history
            .blocked
            .between(moment, from, to)
            .iter()
            .rev()
            .filter_map(|entry| job_of(entry.at))
            .take(1);
        let selected = app.job.as_ref().filter(|job| {
            app.focus == Panel::Jobs && history.first_seen(job).is_some_and(|at| at <= moment)
        });
        let claimed = recent()
            .filter(|event| matches!(event.kind, EventKind::LeaseAcquired(_)))
            .filter_map(|event| event.kind.job());
        let wanted: Box<dyn Iterator<Item = &'a JobId>> = match &app.filter {
            Some(Filter::Job(job)) => Box::new([job].into_iter()),
            Some(Filter::Worker(_)) => Box::new(claimed),
            None => {
                let being_worked = lanes
                    .iter()
                    .filter(|lane| lane.name == app.worker)
                    .chain(lanes)
                    .filter_map(held)
                    .collect::<Vec<_>>();
                Box::new(
                    selected
                        .into_iter()
                        .chain(harmed)
                        .chain(blocked)
                        .chain(being_worked)
                        .chain(recent().filter_map(|event| event.kind.job())),
                )
            }
        };
        let mut seen = HashSet::new();
        let mut jobs: Vec<_> = wanted.filter(|job| seen.insert(*job)).take(most).collect();
        jobs.sort_by_key(|job| history.first_seen(job));
        jobs
    }

    pub fn job(&self, canvas: &mut Canvas, area: Rect, id: &JobId) -> ClickTarget {
        let (app, theme, life) = (
            self.app,
            &self.app.theme,
            self.history.job_life(id, self.moment),
        );
        let is_harmed = life.effects.len() > 1;
        let status = match life.phases.all().last().map(|entry| entry.value) {
            _ if is_harmed => piece(format!("paid {}×", life.effects.len()), theme.harm()),
            Some(phase) if phase.lane_style(self.now) == LaneStyle::Overrun => {
                piece("expired", theme.warning())
            }
            Some(phase) => match phase.state {
                JobState::Queued => piece("queued", theme.quiet()),
                JobState::Running => piece("running", Style::new()),
                JobState::Succeeded => piece("done", theme.good()),
                JobState::Failed => piece("failed", theme.warning()),
            },
            None => piece("", Style::new()),
        };
        let name = piece(format!("job {id}"), Style::new().bold());
        let area = self.margin(
            canvas,
            area,
            (app.job.as_ref() == Some(id) && app.focus == Panel::Jobs).then_some(Panel::Jobs),
            name,
            status,
        );

        let phase_at = |t| life.phases.as_of(self.moment, t).map(|entry| entry.value);
        let mut strip =
            Strip::paint(
                canvas,
                theme,
                self.axis,
                area,
                self.now,
                true,
                |t| match phase_at(t) {
                    Some(phase) => {
                        let is_running = phase.state == JobState::Running;
                        (
                            Cell {
                                lane_style: phase.lane_style(t),
                                lease: phase.lease.filter(|_| is_running),
                            },
                            phase.expires.filter(|_| is_running),
                        )
                    }
                    None => (Cell::EMPTY, None),
                },
            );
        strip.marks(canvas, &life.marks, self.moment, |entry| {
            strip::sign(entry.value, theme)
        });
        strip.label(canvas, |t, lane_style| {
            phase_at(t.min(self.now))
                .map(|phase| phase.labels(lane_style))
                .unwrap_or_default()
        });
        strip.append(
            canvas,
            life.outcome().as_slice(),
            if is_harmed {
                theme.harm()
            } else {
                theme.quiet()
            },
        );
        ClickTarget::Job(id.clone())
    }

    /// The harm stays in view for as long as the run lasts; until there is any, the ledger does.
    pub fn ledger(&self) -> Piece {
        let (history, theme) = (self.history, &self.app.theme);
        let harms = || {
            history
                .violations
                .until(self.moment)
                .iter()
                .rev()
                .take(100)
                .map(|entry| &entry.value)
        };
        match harms()
            .find(|harm| harm.guarantee == Guarantee::SingleEffect)
            .or(harms().next())
        {
            Some(harm) => piece(format!(" ✗ {} ", harm.summary()), theme.harm()),
            None if history.header.version == 0 => piece("", Style::new()),
            None => match history.effects.count(self.moment) {
                0 => piece(" ledger: empty ", theme.quiet()),
                rows => piece(
                    format!(" ledger: {} ", text::count(rows, "row")),
                    theme.quiet(),
                ),
            },
        }
    }
}
