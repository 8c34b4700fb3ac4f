//! The timeline of one run: the workers' lanes above the jobs' lanes, on one time axis.
//!
//! The upper half shows what each worker believes, and the lower half what PostgreSQL holds.
//! `Timeline::new` divides the rows between them, so that `Screen` can ask for the `height` before it
//! calls `draw`. This file chooses which lanes are in view, and `workers` and `jobs` draw each one.

use ratatui::prelude::*;

use super::layout::{ClickTarget, FrameLayout};
use super::scene::{self, Scene};
use super::strip::MarkRow;
use super::widgets::{self, JOINED, span};
use super::{jobs, marks, rules, workers};
use crate::app::tui::selection::{Filter, Panel};
use crate::format::scenario::Command;
use crate::render::history::Lane;
use crate::util::text;

pub struct Timeline<'a> {
    scene: &'a Scene<'a>,
    armed: &'a [Command],
    /// A design with no jobs shows its rules in the lower half.
    shows_rules: bool,
    lane_rows: usize,
    job_rows: usize,
    /// The rows that each lane takes: two if there is room for a gap, or else one.
    pitch: usize,
}

impl<'a> Timeline<'a> {
    /// Shares out at most `room` rows, besides the titles and the axis, between the two halves.
    pub fn new(scene: &'a Scene<'a>, armed: &'a [Command], room: u16) -> Self {
        let history = scene.history;

        // Lanes are counted over the whole run, so that the panels stay put while it is rewound.
        let all_lanes = history
            .lanes
            .iter()
            .filter(|lane| !lane.is_idle_reaper(history.end()))
            .count()
            + usize::from(!history.outside.name.is_empty());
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

        Self {
            scene,
            armed,
            shows_rules,
            lane_rows,
            job_rows,
            pitch,
        }
    }

    pub fn height(&self) -> u16 {
        self.upper_height() + 1 + (self.job_rows * self.pitch) as u16
    }

    fn upper_height(&self) -> u16 {
        1 + u16::from(self.scene.is_main) + (self.lane_rows * self.pitch) as u16
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect, layout: &mut FrameLayout) {
        let Self {
            scene,
            lane_rows,
            pitch,
            ..
        } = *self;
        let Scene { history, theme, .. } = *scene;
        let [upper, lower] =
            Layout::vertical([Constraint::Length(self.upper_height()), Constraint::Fill(1)])
                .areas(area);

        let mut lanes = scene.selection.lanes(history, scene.moment, scene.now);
        if !history.outside.name.is_empty() {
            lanes.push(&history.outside);
        }
        let hidden = self.hide_done(&mut lanes, lane_rows);
        let first = self.first_lane(&lanes, lane_rows, layout.first_lane);
        let shown = &lanes[first..lanes.len().min(first + lane_rows)];

        let life = |job| (job, history.job_life(job, scene.moment));
        let jobs: Vec<_> = jobs::choose(scene, shown, self.job_rows)
            .into_iter()
            .map(life)
            .collect();
        let placement = &marks::place(scene, shown, &jobs);
        let mark_row = |row| MarkRow { placement, row };

        let title = if history.has_queue() {
            "Workers: what each believes"
        } else {
            "Tasks: what each does"
        };
        let title = scene.design_tag() + scene.title(title, Panel::Workers);
        let note = span(
            self.note(first, shown.len(), lanes.len(), hidden),
            theme.warning(),
        );
        let mut rows = widgets::panel((title, note), scene.corners(), theme, upper, buffer).rows();

        // Only the main run has the axis, and only its lanes scroll.
        if scene.is_main {
            self.draw_axis(buffer, rows.next().unwrap_or_default(), layout);
            layout.first_lane = first;
        }
        for (number, (row, lane)) in rows.step_by(pitch).zip(shown).enumerate() {
            workers::draw(scene, buffer, row, lane, mark_row(number));
            layout
                .targets
                .push((row, ClickTarget::Worker(lane.name.clone())));
        }

        if self.shows_rules {
            let title = scene.title("Rules: what PostgreSQL returns", Panel::Jobs);
            let inside = widgets::panel((title, ""), JOINED, theme, lower, buffer);
            return rules::draw(scene, buffer, inside);
        }

        let titles = jobs::titles(scene, jobs.len(), lower.width - 2);
        let rows = widgets::panel(titles, JOINED, theme, lower, buffer).rows();
        let rows = rows.skip(pitch - 1).step_by(pitch);
        for (number, (row, &(job, ref life))) in (shown.len()..).zip(rows.zip(&jobs)) {
            jobs::draw(scene, buffer, row, job, life, mark_row(number));
            layout.targets.push((row, ClickTarget::Job(job.clone())));
        }
        if scene.is_main {
            layout.jobs = jobs.into_iter().map(|(job, _)| job.clone()).collect();
        }
    }

    /// If rows are short, hides producers and tasks that have finished, the oldest first. Returns how
    /// many it hid.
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

    fn draw_axis(&self, buffer: &mut Buffer, line: Rect, layout: &mut FrameLayout) {
        let Scene {
            axis,
            history,
            moment,
            theme,
            ..
        } = *self.scene;
        let margin = Constraint::Length(scene::margin_width(self.scene.name_width));
        let [_, area] = Layout::horizontal([margin, Constraint::Fill(1)]).areas(line);

        axis.draw_ticks(theme, buffer, area);
        layout.targets.push((area, ClickTarget::Axis(axis)));

        for crash in history.crashes.between(moment, axis.start, axis.end()) {
            let words = span("crash", theme.warning().bold().reversed());
            axis.draw_event(crash.t, '!', &words, buffer, area);
        }

        if let Some((difference, _)) = layout.difference
            && difference <= moment
        {
            let words = "first difference".bold();
            axis.draw_event(history.time(difference), '▼', &words, buffer, area);
        }
    }

    /// The note in the title: the faults that wait to strike, and why some lanes are missing or
    /// reordered.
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
