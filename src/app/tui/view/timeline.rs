//! Both halves of one run: the workers' lanes over the jobs'.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, piece, row, skip};
use super::layout::{ClickTarget, Layout, Rows};
use super::scene::{self, Scene};
use super::{jobs, marks, rules, workers};
use crate::app::tui::selection::{Filter, Panel};
use crate::format::scenario::Command;
use crate::render::history::Lane;
use crate::util::text;

pub struct Timeline<'a> {
    pub scene: &'a Scene<'a>,
    pub armed: &'a [Command],
    /// The main run has the axis, and is the one that scrolls.
    pub is_main: bool,
}

impl Timeline<'_> {
    /// Takes at most `room` rows besides the titles and the axis.
    pub fn draw(&self, canvas: &mut Canvas, rows: &mut Rows, room: u16, layout: &mut Layout) {
        let scene = self.scene;
        let history = scene.history;
        let border = scene.theme.quiet();

        let mut lanes = scene.selection.lanes(history, scene.moment, scene.now);
        let has_outside = !history.outside.name.is_empty();
        if has_outside {
            lanes.push(&history.outside);
        }

        // Counted over the whole run, so that the panels stay put while it is rewound.
        let all_lanes = history
            .lanes
            .iter()
            .filter(|lane| !lane.is_idle_reaper(history.end()))
            .count()
            + usize::from(has_outside);
        let shows_rules = !history.has_queue() && history.job_count() == 0;
        let all_jobs = if shows_rules {
            history.rules().count()
        } else {
            history.job_count()
        };
        let is_one_job = matches!(scene.selection.filter, Some(Filter::Job(_)));
        let all_jobs = if is_one_job { 1 } else { all_jobs.max(1) };
        let room = usize::from(room).max(2);
        let lane_rows = all_lanes.max(3).min(room - all_jobs.min(room / 3).max(1));
        let job_rows = all_jobs.min(room - lane_rows);
        let has_room_for_gaps = (lane_rows + job_rows) * 2 <= room;
        let pitch = if has_room_for_gaps { 2 } else { 1 };

        let hidden = self.hide_done(&mut lanes, lane_rows);
        let first = self.first_lane(&lanes, lane_rows, layout.first_lane);
        let shown = &lanes[first..lanes.len().min(first + lane_rows)];

        let corners = if self.is_main {
            ['╭', '╮']
        } else {
            ['├', '┤']
        };
        let titles = canvas.rule(rows.take(1), corners, border);
        let title = if history.has_queue() {
            "Workers: what each believes"
        } else {
            "Tasks: what each does"
        };
        let title = scene.title(title, Panel::Workers);
        let titles = canvas.line(titles, &[scene.design_tag(), title]);
        let note = self.note(first, shown.len(), lanes.len(), hidden);
        canvas.right(titles, &[piece(note, scene.theme.warning())]);

        if self.is_main {
            self.draw_axis(canvas, rows.inside(1), layout);
            layout.first_lane = first;
        }

        let life = |job| (job, history.job_life(job, scene.moment));
        let jobs: Vec<_> = jobs::choose(scene, shown, job_rows)
            .into_iter()
            .map(life)
            .collect();
        let spread = marks::spread(scene, shown, &jobs);

        let area = rows.inside(lane_rows as u16 * pitch);
        for (index, lane) in (0..).zip(shown) {
            let line = row(area, index * pitch);
            workers::draw(scene, canvas, line, lane, &spread);
            layout
                .targets
                .push((line, ClickTarget::Worker(lane.name.clone())));
        }

        let titles = canvas.rule(rows.take(1), ['├', '┤'], border);
        if shows_rules {
            canvas.line(
                titles,
                &[scene.title("Rules: what PostgreSQL returns", Panel::Jobs)],
            );
            rules::draw(scene, canvas, rows.inside(job_rows as u16 * pitch));
            return;
        }

        // The title gives way to a verdict.
        let titles = canvas.right(titles, &[jobs::ledger(scene)]);
        let titles = canvas.line(
            titles,
            &[scene.title("Jobs: what PostgreSQL holds", Panel::Jobs)],
        );
        if let hidden @ 1.. = history
            .enqueued
            .count(scene.moment)
            .saturating_sub(jobs.len())
        {
            canvas.put(titles, &format!(" {hidden} more not shown "), border);
        }

        let area = rows.inside(job_rows as u16 * pitch);
        for (index, &(job, ref life)) in (0..).zip(&jobs) {
            let line = row(area, index * pitch + pitch - 1);
            jobs::draw(scene, canvas, line, job, life, &spread);
            layout.targets.push((line, ClickTarget::Job(job.clone())));
        }
        if self.is_main {
            layout.jobs = jobs.into_iter().map(|(job, _)| job.clone()).collect();
        }
    }

    /// Short of rows, producers and tasks that have finished give way, the oldest first.
    /// Returns how many did.
    fn hide_done(&self, lanes: &mut Vec<&Lane>, rows: usize) -> usize {
        let Scene {
            moment, selection, ..
        } = *self.scene;
        let excess = lanes.len().saturating_sub(rows);
        let can_go = |lane: &mut &Lane| lane.is_done(moment) && lane.name != selection.worker;

        lanes.extract_if(.., can_go).take(excess).count()
    }

    /// Scrolls from `previous` no further than it takes to show the selected lane.
    fn first_lane(&self, lanes: &[&Lane], rows: usize, previous: usize) -> usize {
        let worker = &self.scene.selection.worker;
        let selected = lanes
            .iter()
            .position(|lane| lane.name == *worker)
            .unwrap_or(0);

        let first = previous.clamp((selected + 1).saturating_sub(rows), selected);
        first.min(lanes.len().saturating_sub(rows))
    }

    fn draw_axis(&self, canvas: &mut Canvas, line: Rect, layout: &mut Layout) {
        let Scene {
            axis,
            history,
            moment,
            theme,
            ..
        } = *self.scene;
        let area = skip(line, scene::margin_width(self.scene.name_width));

        axis.draw_ticks(theme, canvas, area);
        layout.targets.push((area, ClickTarget::Axis(axis)));

        for crash in history.crashes.between(moment, axis.start, axis.end()) {
            if let Some(column) = axis.column(crash.t) {
                canvas.put(
                    skip(area, column),
                    "! crash ",
                    theme.warning().bold().reversed(),
                );
            }
        }

        if let Some((parted, _)) = layout.difference
            && parted <= moment
            && let Some(column) = axis.column(history.time(parted))
        {
            canvas.put(
                skip(area, column),
                "▼ first difference    ",
                Style::new().bold(),
            );
        }
    }

    /// What is armed, and why some lanes are missing or out of order.
    fn note(&self, first: usize, shown: usize, all: usize, hidden: usize) -> String {
        let selection = self.scene.selection;
        let mut notes = Vec::new();

        if !self.armed.is_empty() {
            notes.push(format!("armed: {}", text::list(self.armed)));
        }
        match &selection.filter {
            Some(Filter::Worker(name)) => notes.push(format!("only {name}")),
            Some(Filter::Job(id)) => notes.push(format!("only job {id}")),
            None => {}
        }
        if selection.troubled_first {
            notes.push("troubled first".into());
        }
        if hidden > 0 {
            notes.push(format!("{hidden} done, not shown"));
        }
        if shown < all {
            notes.push(format!("{}-{} of {all}", first + 1, first + shown));
        }

        if notes.is_empty() {
            String::new()
        } else {
            format!(" {} ", text::list(notes))
        }
    }
}
