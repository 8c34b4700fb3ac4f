//! Shares the screen out among the panels, and gives each what it draws.

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::{Margin, Position, Rect};
use ratatui_core::style::Style;
use unicode_width::UnicodeWidthStr;

use super::axis::Axis;
use super::canvas::{Canvas, first_columns, row, skip};
use super::caption::Caption;
use super::events::EventLog;
use super::footer::{self, Hints};
use super::header::Header;
use super::inspector::Inspector;
use super::layout::{Layout, Rows};
use super::scene::{self, Scene};
use super::timeline::Timeline;
use super::{charts, guarantees, overlay};
use crate::error::Error;
use crate::history::{History, Lane};
use crate::model::JobId;
use crate::tui::faults::PendingFaults;
use crate::tui::link::Run;
use crate::tui::notice::Notice;
use crate::tui::overlay::Overlay;
use crate::tui::playback::Playhead;
use crate::tui::prompt::Prompt;
use crate::tui::selection::{Panel, Selection};
use crate::tui::settings::Settings;
use crate::tui::theme::Theme;
use crate::{frames, text};

const LEAST_WIDTH: u16 = 60;
const LEAST_HEIGHT: u16 = 18;
const CAPTION_ROWS: u16 = 2;

/// Everything that one frame shows.
pub struct Screen<'a> {
    pub history: &'a History,
    pub second: Option<&'a History>,
    pub playhead: Playhead,
    pub run: Option<&'a Run>,
    pub failure: Option<&'a Error>,
    pub selection: &'a Selection,
    pub settings: &'a Settings,
    pub notice: Option<&'a Notice>,
    pub faults: &'a PendingFaults,
    pub overlay: Option<&'a Overlay>,
}

impl<'a> Screen<'a> {
    /// Brings `layout` up to date, and returns where the text cursor goes, if it is shown.
    pub fn draw(&self, buffer: &mut Buffer, layout: &mut Layout) -> Option<Position> {
        let area = buffer.area;
        let canvas = &mut Canvas(buffer);

        let cursor = if area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT {
            too_small(canvas, area);
            layout.most_scroll = None;
            None
        } else {
            self.header().draw(canvas, row(area, 0));
            self.draw_body(canvas, area, layout);
            self.draw_overlay(canvas, area, layout);
            self.draw_footer(canvas, row(area, area.height - 1))
        };

        if self.theme().ascii {
            frames::to_ascii(buffer);
        }
        cursor
    }

    fn draw_body(&self, canvas: &mut Canvas, screen: Rect, layout: &mut Layout) {
        let border = self.theme().quiet();
        let frame = screen.inner(Margin::new(0, 1));
        let [_, _, bottom] = canvas.frame(frame, border);
        let mut rows = Rows(Rect {
            height: frame.height - 1,
            ..frame
        });

        let scenes = self.scenes(frame.width - 2, &layout.jobs);
        let runs = scenes.len() as u16;
        layout.targets.clear();
        layout.has_charts = self.has_charts(screen.height);
        layout.difference = self.second.and_then(|second| {
            layout
                .difference
                .or_else(|| self.history.first_difference(second))
        });

        let chart_rows = match layout.has_charts {
            false => 0,
            true if screen.height >= 32 => 4,
            true => 2,
        };
        // What is left for lanes and the log, after the axis, the caption, the charts and the borders.
        let room = rows.0.height - 1 - (CAPTION_ROWS + 1) - chart_rows - 2 * runs;
        let log_rows = match self.second {
            None => (room * 3 / 10).clamp(4, 12) + 1,
            Some(_) if room >= 20 => 6,
            Some(_) => 0,
        };
        let share = room.saturating_sub(log_rows) / runs;

        // Only the present has faults still to come.
        let armed = if self.playhead.in_past {
            &[][..]
        } else {
            &self.faults.armed
        };
        for (index, scene) in scenes.iter().enumerate() {
            let timeline = Timeline {
                scene,
                armed,
                is_main: index == 0,
            };
            timeline.draw(canvas, &mut rows, share, layout);
        }

        if layout.has_charts {
            canvas.rule(rows.take(1), ['├', '┤'], border);
            charts::draw(&scenes[0], canvas, rows.inside(chart_rows - 1));
        }

        let log_area = rows.take(rows.0.height.saturating_sub(CAPTION_ROWS + 1));
        let above_caption = canvas.rule(rows.take(1), ['├', '┤'], border);
        if log_area.height >= 2 {
            let divider = self.draw_log(&scenes[0], canvas, log_area, layout);
            canvas.fill(column_at(above_caption, divider), '┴', border);
        }

        let caption = self.caption(layout);
        canvas.right(above_caption, &[caption.next_key_hint()]);
        caption.draw(canvas, rows.inside(CAPTION_ROWS).inner(Margin::new(1, 0)));

        let width = bottom.width / runs;
        for (index, scene) in (0..).zip(&scenes) {
            guarantees::draw(
                scene,
                canvas,
                first_columns(skip(bottom, width * index), width),
            );
        }
    }

    /// The log and the inspector, side by side. Returns the column of the line between them.
    fn draw_log(&self, main: &Scene, canvas: &mut Canvas, area: Rect, layout: &mut Layout) -> u16 {
        let border = self.theme().quiet();
        let divider = area.x + (area.width * 11 / 20).min(area.width.saturating_sub(34));
        let left = |area: Rect| first_columns(area, divider - area.x);
        let right = |area: Rect| skip(area, divider + 1 - area.x);

        let mut rows = Rows(area);
        let titles = canvas.rule(rows.take(1), ['├', '┤'], border);
        let inside = rows.inside(area.height - 1);
        canvas.fill(column_at(titles, divider), '┬', border);
        canvas.fill(column_at(inside, divider), '│', border);

        canvas.line(
            left(titles),
            &[main.design_tag(), main.title("Events", Panel::Events)],
        );
        layout
            .targets
            .extend(self.event_log().draw(canvas, left(inside)));

        let inspector = self.inspector();
        let title = format!(" {} ", inspector.title());
        canvas.put(right(titles), &title, Style::new().bold());
        inspector.draw(canvas, right(inside));

        divider
    }

    fn draw_overlay(&self, canvas: &mut Canvas, screen: Rect, layout: &mut Layout) {
        let popup = overlay::Popup {
            screen,
            theme: self.theme(),
        };

        let most_scroll = match self.overlay {
            None | Some(Overlay::Prompt(_)) => 0,
            Some(Overlay::Menu(menu)) => {
                layout.targets.extend(popup.menu(canvas, menu));
                0
            }
            Some(Overlay::Help(top)) => popup.help(canvas, *top),
            Some(Overlay::Inspector(top)) => popup.inspector(canvas, &self.inspector(), *top),
            Some(Overlay::Consent(_)) => popup.consent(canvas, &self.history.header.design_name),
        };
        layout.most_scroll = Some(most_scroll);
    }

    fn draw_footer(&self, canvas: &mut Canvas, area: Rect) -> Option<Position> {
        if let Some(prompt) = self.prompt() {
            return Some(footer::draw_prompt(prompt, canvas, area));
        }

        let hints = Hints {
            playhead: self.playhead,
            is_replay: self.run.is_none(),
            has_tasks: self
                .history
                .design()
                .is_some_and(|design| design.tasks().next().is_some()),
            theme: self.theme(),
        };
        hints.draw(canvas, area);
        None
    }

    fn has_charts(&self, height: u16) -> bool {
        let has_captions = self.history.captions.count(self.history.end()) > 0;
        let is_lesson = has_captions || self.run.is_some_and(|run| run.drains);
        let by_default = height >= 36
            && !is_lesson
            && self.history.header.version > 0
            && self.history.has_queue();

        self.second.is_none() && self.settings.charts.unwrap_or(by_default)
    }

    /// The main run, and the second if there is one.
    fn scenes(&self, width: u16, shown_jobs: &[JobId]) -> Vec<Scene<'a>> {
        let Playhead { moment, now, .. } = self.playhead;
        let name_width = name_width(&self.history.lanes, shown_jobs, width);
        let columns = width - scene::margin_width(name_width) - 1;
        let is_endless = self.run.is_some_and(|run| !run.drains);
        let lease = self.history.header.lease_ms;

        let main = Scene {
            history: self.history,
            moment,
            now,
            at_caption: self.playhead.at_caption,
            is_compared: self.second.is_some(),
            axis: Axis::new(
                self.playhead,
                lease,
                is_endless,
                self.settings.zoom,
                columns,
            ),
            name_width,
            selection: self.selection,
            theme: self.theme(),
        };
        let Some(history) = self.second else {
            return vec![main];
        };

        let moment = if self.playhead.in_past {
            history.alongside(self.history, moment, now)
        } else {
            history.end()
        };
        vec![
            main,
            Scene {
                history,
                moment,
                ..main
            },
        ]
    }

    fn theme(&self) -> &'a Theme {
        &self.settings.theme
    }

    fn prompt(&self) -> Option<&'a Prompt> {
        match self.overlay {
            Some(Overlay::Prompt(prompt)) => Some(prompt),
            _ => None,
        }
    }

    fn header(&self) -> Header<'a> {
        Header {
            header: &self.history.header,
            playhead: self.playhead,
            run: self.run,
            has_failed: self.failure.is_some(),
            is_finished: self.history.is_finished(),
            chaos: self.faults.chaos,
            theme: self.theme(),
        }
    }

    fn event_log(&self) -> EventLog<'a> {
        EventLog {
            history: self.history,
            playhead: self.playhead,
            selection: self.selection,
            theme: self.theme(),
        }
    }

    fn inspector(&self) -> Inspector<'a> {
        let selection = self.selection;
        Inspector {
            history: self.history,
            moment: self.playhead.moment,
            now: self.playhead.now,
            actor: selection.subject.as_ref().unwrap_or(&selection.worker),
            job: selection.focused_job(),
            theme: self.theme(),
        }
    }

    fn caption(&self, layout: &Layout) -> Caption<'a> {
        Caption {
            history: self.history,
            second: self.second,
            parted: layout.difference,
            playhead: self.playhead,
            run: self.run,
            failure: self.failure,
            notice: self.notice,
            prompt: self.prompt(),
            worker: &self.selection.worker,
            chaos: self.faults.chaos,
            theme: self.theme(),
        }
    }
}

fn too_small(canvas: &mut Canvas, screen: Rect) {
    let words = format!(
        "Too small: leaselab needs {LEAST_WIDTH}×{LEAST_HEIGHT}. Enlarge the window, or press q."
    );
    for (index, line) in (0..).zip(text::wrap(&words, screen.width.into())) {
        canvas.put(row(screen, index), &line, Style::new());
    }
}

/// Room for the longest name, within a sixth of `width`.
fn name_width(lanes: &[Lane], jobs: &[JobId], width: u16) -> u16 {
    let lane_names = lanes.iter().map(|lane| {
        if lane.name.is_heartbeat() {
            " heartbeat".len()
        } else {
            lane.title().width()
        }
    });
    let job_names = jobs.iter().map(|job| "job ".len() + job.width());

    let longest = lane_names.chain(job_names).max().unwrap_or(0);
    longest.clamp(7, usize::from(width / 6)) as u16
}

fn column_at(area: Rect, x: u16) -> Rect {
    Rect {
        x,
        width: 1,
        ..area
    }
}
