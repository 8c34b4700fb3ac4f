//! Lays out one frame: it divides the terminal among the panels, and gives each the state that it draws.
//!
//! `Screen::draw` first chooses what fills the body: a slide, the start menu, the search, a player's SQL,
//! or the usual panels of a run (`draw_body`). The overlay and the footer are drawn last.
//!
//! Below `MIN_WIDTH` by `MIN_HEIGHT`, only a message is drawn. The panels rely on that minimum when they
//! subtract their borders from a size.

use super::search::SearchView;
use super::source;
use crate::app::tui::keys::{PLAYED_KEYS, SEARCH_KEYS};
use crate::app::tui::search::Search;
use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::axis::{Axis, Extent};
use super::caption::Caption;
use super::code::CodeView;
use super::detail::Detail;
use super::events::EventLog;
use super::footer::{self, Hints};
use super::gate::GateCard;
use super::header::Header;
use super::inspector::Inspector;
use super::layout::FrameLayout;
use super::scene::{self, Scene};
use super::timeline::Timeline;
use super::{charts, guarantees, slide, steps};
use crate::app::playlist::Slide;
use crate::app::tui::attempt::Attempt;
use crate::app::tui::faults::PendingFaults;
use crate::app::tui::keys::{
    BREAKING_KEYS, DRAFT_KEYS, KeyDescription, MENDING_KEYS, SLIDE_KEYS, START_KEYS,
};
use crate::app::tui::link::Run;
use crate::app::tui::notice::Notice;
use crate::app::tui::overlay::Overlay;
use crate::app::tui::playback::Playhead;
use crate::app::tui::presentation::Presentation;
use crate::app::tui::prompt::Prompt;
use crate::app::tui::selection::{Panel, Selection};
use crate::app::tui::settings::{Settings, View};
use crate::app::tui::tables::Tables;
use crate::app::tui::theme::Theme;
use crate::model::{JobId, Millis};
use crate::render::frames;
use crate::render::history::{History, Lane, Moment};
use crate::util::error::Error;

const MIN_WIDTH: u16 = 60;
const MIN_HEIGHT: u16 = 18;
const MIN_LOG_ROWS: u16 = 6;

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
    pub pinned: Option<Moment>,
    pub attempt: Option<&'a Attempt>,
    pub search: Option<&'a Search>,
    pub presentation: Option<&'a Presentation>,
    pub tables: &'a Tables,
}

impl<'a> Screen<'a> {
    /// Brings `layout` up to date, and returns where the text cursor goes, if it is shown.
    pub fn draw(&self, buffer: &mut Buffer, layout: &mut FrameLayout) -> Option<Position> {
        let area = buffer.area;

        let cursor = if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
            too_small(buffer, area);
            layout.max_scroll = None;
            None
        } else {
            let [header, body, footer] = Layout::vertical([
                Constraint::Length(1),
                Constraint::Fill(1),
                Constraint::Length(1),
            ])
            .areas(area);
            match self.slide() {
                Some((position, slide)) => {
                    slide::draw(slide, &position, self.theme(), buffer, header.union(body))
                }
                None if let Some(Overlay::Start(menu)) = self.overlay => {
                    self.header().draw(buffer, header);
                    self.draw_start(menu, buffer, body, layout);
                }
                None if let Some(search) = self.search.filter(|search| search.is_shown) => {
                    layout.targets.clear();
                    SearchView {
                        search,
                        notice: self.notice,
                        theme: self.theme(),
                    }
                    .draw(buffer, header, body);
                }
                None if let Some(attempt) = self.attempt
                    && let Some(draft) = &attempt.draft =>
                {
                    self.draw_draft(attempt, draft, buffer, header.union(body), layout);
                }
                None => {
                    self.header().draw(buffer, header);
                    let body = match self.search.and_then(|search| search.played_source.as_ref()) {
                        Some(place) => source::draw_beside(place, self.theme(), buffer, body),
                        None => body,
                    };
                    self.draw_body(buffer, body, layout);
                }
            }
            self.draw_overlay(buffer, area, layout);
            self.draw_footer(buffer, footer)
        };

        if self.theme().ascii {
            frames::to_ascii(buffer);
        }
        cursor
    }

    /// Draws the panels of a run. The caption, the charts and the detail panel are sized first, and the
    /// runs share the rows that remain for their timeline, steps or code.
    fn draw_body(&self, buffer: &mut Buffer, frame: Rect, layout: &mut FrameLayout) {
        let screen = buffer.area;
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.theme().quiet())
            .render(frame, buffer);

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
        let caption = self.caption(layout);
        let caption_rows = caption.rows(frame.width - 4, screen.height);

        // These rows are left for lanes and the detail, after the axis, the caption, the charts and the
        // borders.
        let room = frame
            .height
            .saturating_sub(1 + (caption_rows + 2) + chart_rows + 2 * runs);
        let mut detail = self.detail(&scenes);
        layout.has_gate = matches!(detail, Detail::Gate(_));
        let view = self.settings.view;
        let least_detail = detail.rows_below_code(room, frame.width);
        let code_size = Size::new(frame.width, room.saturating_sub(least_detail) / runs + 3);
        let codes: Vec<_> = scenes
            .iter()
            .filter(|_| view == View::Code)
            .map(|scene| CodeView::new(scene, code_size))
            .collect();
        let detail_rows = match &codes[..] {
            [code] if code.has_sql => (room + 3).saturating_sub(code.height()).max(least_detail),
            // The code takes the rows that it needs, and its next statement gets the rest.
            [code] => (room + 3).saturating_sub(code.height()).max(room / 3),
            _ => detail.rows(room, frame.width, view != View::Timeline),
        };
        if let [code] = &codes[..] {
            detail = detail.below(code);
        }
        let share = room.saturating_sub(detail_rows) / runs;

        // Only the present has faults still to come.
        let armed = if self.playhead.in_past {
            &[][..]
        } else {
            &self.faults.armed
        };
        let [mut rest, caption_area, bottom] = Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(caption_rows + 1),
            Constraint::Length(1),
        ])
        .areas(frame);

        for (index, scene) in scenes.iter().enumerate() {
            let height = share + 2 + u16::from(scene.is_main);
            if let Some(code) = codes.get(index) {
                code.draw(buffer, take_rows(&mut rest, height), layout);
            } else if view == View::Steps {
                steps::draw(scene, buffer, take_rows(&mut rest, height), layout);
            } else {
                let timeline = Timeline::new(scene, armed, share);
                timeline.draw(buffer, take_rows(&mut rest, timeline.height()), layout);
            }
        }

        if layout.has_charts {
            charts::draw(&scenes[0], buffer, take_rows(&mut rest, chart_rows));
        }

        // The gate card does not grow, so on a tall screen the log gets the rows below it.
        if layout.has_gate && codes.is_empty() && rest.height >= detail_rows + MIN_LOG_ROWS {
            detail.draw(
                &scenes[0],
                buffer,
                take_rows(&mut rest, detail_rows),
                layout,
            );
            detail = Detail::Log(self.event_log(), self.inspector(&scenes[0]));
        }

        caption.draw(buffer, caption_area);
        if rest.height >= 2
            && let Some(divider) = detail.draw(&scenes[0], buffer, rest, layout)
        {
            // The divider joins the caption's border, unless the key hint covers that cell.
            let junction = &mut buffer[(divider, caption_area.y)];
            if junction.symbol() == symbols::line::HORIZONTAL {
                junction.set_symbol(symbols::line::HORIZONTAL_UP);
            }
        }

        let bottom = bottom.inner(Margin::new(1, 0));
        let areas = Layout::horizontal(vec![bottom.width / runs; scenes.len()]).split(bottom);
        for (scene, area) in scenes.iter().zip(areas.iter()) {
            guarantees::draw(scene, buffer, *area);
        }
    }

    /// Chooses what the panel above the caption shows.
    fn detail(&self, scenes: &[Scene<'a>]) -> Detail<'a> {
        let playhead = self.playhead;
        let is_still =
            playhead.is_stopped || playhead.at_caption || !(playhead.is_live || playhead.in_past);

        match scenes {
            [main, second] => Detail::Compared([self.inspector(main), self.inspector(second)]),
            _ if self.settings.shows_tables => {
                let absence = match self.run {
                    None => Some(
                        "A recording holds no tables. Act in it to start a live run, which does.",
                    ),
                    Some(_) if self.history.has_commit_after(playhead.moment) => {
                        Some("The tables have changed since this moment. End goes to the present.")
                    }
                    Some(_) => None,
                };
                Detail::Tables(self.tables, absence)
            }
            _ => match self
                .gate_card(&scenes[0])
                .filter(|_| is_still && self.selection.focus == Panel::Workers)
            {
                Some(card) => Detail::Gate(card),
                None => Detail::Log(self.event_log(), self.inspector(&scenes[0])),
            },
        }
    }

    /// The card for the incident at which the playground froze, or else for one that has only just
    /// happened.
    pub(super) fn gate_card(&self, scene: &Scene<'a>) -> Option<GateCard<'a>> {
        let Scene {
            history,
            moment,
            theme,
            ..
        } = *scene;
        let pinned = self
            .pinned
            .filter(|_| !self.playhead.in_past && !scene.is_compared);
        let pinned = pinned.and_then(|at| history.incident(at));
        let incident = pinned.or_else(|| history.incident(history.fresh_incident(moment)?))?;

        Some(GateCard {
            history,
            incident,
            theme,
        })
    }

    fn draw_footer(&self, buffer: &mut Buffer, area: Rect) -> Option<Position> {
        if let Some(prompt) = self.prompt() {
            return Some(footer::draw_prompt(prompt, buffer, area));
        }

        // A menu takes every letter for its filter, and names its own keys.
        if matches!(self.overlay, Some(Overlay::Menu(_))) {
            return None;
        }

        let hints = Hints {
            playhead: self.playhead,
            is_replay: self.run.is_none(),
            local_keys: self.local_keys(),
            offers_menu: self.presentation.is_none() && !self.shows_start_menu(),
            has_tasks: self
                .history
                .design()
                .is_some_and(|design| design.tasks().next().is_some()),
            theme: self.theme(),
        };
        hints.draw(buffer, area);
        None
    }

    fn slide(&self) -> Option<(String, &'a Slide)> {
        let presentation = self.presentation?;
        Some((presentation.position(), presentation.slide()?))
    }

    pub(super) fn local_keys(&self) -> &'static [KeyDescription] {
        match self.attempt {
            _ if self.slide().is_some() => SLIDE_KEYS,
            _ if self.shows_start_menu() => START_KEYS,
            _ if let Some(search) = self.search => {
                if search.is_shown {
                    SEARCH_KEYS
                } else {
                    PLAYED_KEYS
                }
            }
            Some(attempt) if attempt.draft.is_some() => DRAFT_KEYS,
            Some(attempt) if attempt.player_schedules() => BREAKING_KEYS,
            Some(_) => MENDING_KEYS,
            None => &[],
        }
    }

    fn shows_start_menu(&self) -> bool {
        matches!(self.overlay, Some(Overlay::Start(_)))
    }

    fn has_charts(&self, height: u16) -> bool {
        let has_captions = self.history.captions.count(self.history.end()) > 0;
        let is_lesson = has_captions || self.run.is_some_and(|run| run.drains);
        let by_default = height >= 36
            && !is_lesson
            && self.attempt.is_none()
            && self.settings.view != View::Code
            && self.history.header.version > 0
            && self.history.has_queue();

        self.second.is_none() && self.settings.charts.unwrap_or(by_default)
    }

    /// The scene of the main run, followed by that of the compared run if there is one.
    pub(super) fn scenes(&self, width: u16, shown_jobs: &[JobId]) -> Vec<Scene<'a>> {
        let Playhead { moment, now, .. } = self.playhead;
        let name_width = name_width(&self.history.lanes, shown_jobs, width);
        let columns = width - scene::margin_width(name_width) - 1;
        let extent = match self.run {
            Some(run) if !run.drains && self.attempt.is_none() => Extent::Endless,
            Some(_) if !self.history.is_finished() => Extent::Growing,
            Some(_) => Extent::Ended,
            None => Extent::Recorded,
        };
        let lease = self.history.header.lease_ms;
        let axis = Axis::new(self.playhead, lease, extent, self.settings.zoom, columns);
        // At an incident, the scale changes only if the job's first claim would otherwise be off the left
        // edge.
        let axis = match self.incident_start() {
            Some(start) if start < axis.start => Axis::around(start, now, columns),
            _ => axis,
        };

        let main = Scene {
            history: self.history,
            moment,
            now,
            at_caption: self.playhead.at_caption,
            is_compared: self.second.is_some(),
            is_main: true,
            axis,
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
                is_main: false,
                ..main
            },
        ]
    }

    /// When the job was first claimed, if the playground has frozen at an incident and is not zoomed.
    fn incident_start(&self) -> Option<Millis> {
        let at = self
            .pinned
            .filter(|_| !self.playhead.in_past && self.settings.zoom == 0)?;
        let job = self.history.event(at)?.kind.job()?;
        let life = self.history.job_life(job, at);
        life.claims.first().map(|(_, t)| *t)
    }

    pub(super) fn theme(&self) -> &'a Theme {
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
            presentation: self.presentation,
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

    pub(super) fn inspector(&self, scene: &Scene<'a>) -> Inspector<'a> {
        let selection = self.selection;
        Inspector {
            history: scene.history,
            moment: scene.moment,
            is_challenge: self.attempt.is_some(),
            shows_sql: true,
            now: self.playhead.now,
            actor: selection.subject.as_ref().unwrap_or(&selection.worker),
            job: selection.focused_job(),
            theme: self.theme(),
        }
    }

    pub(super) fn caption(&self, layout: &FrameLayout) -> Caption<'a> {
        Caption {
            history: self.history,
            second: self.second,
            difference: layout.difference,
            playhead: self.playhead,
            run: self.run,
            failure: self.failure,
            notice: self.notice,
            prompt: self.prompt(),
            worker: &self.selection.worker,
            pinned: self.pinned,
            attempt: self.attempt,
            ask: self
                .presentation
                .and_then(|presentation| presentation.item().ask.as_deref()),
            chaos: self.faults.chaos,
            theme: self.theme(),
        }
    }
}

fn too_small(buffer: &mut Buffer, screen: Rect) {
    let words = format!(
        "Too small: leaselab needs {MIN_WIDTH}×{MIN_HEIGHT}. Enlarge the window, or press q."
    );
    Paragraph::new(words)
        .wrap(Wrap { trim: true })
        .render(screen, buffer);
}

/// Splits `height` rows off the top of `area`.
fn take_rows(area: &mut Rect, height: u16) -> Rect {
    let [taken, rest] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(*area);
    *area = rest;
    taken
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
