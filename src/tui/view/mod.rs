//! Lays the screen out. Each panel is a file; none of them changes anything.

mod axis;
mod bars;
mod canvas;
mod caption;
mod charts;
mod events;
mod inspector;
mod jobs;
mod overlay;
mod strip;
mod workers;

use axis::Axis;
use canvas::{Canvas, Piece, piece, row, skip};
use ratatui_core::buffer::Buffer;
use ratatui_core::layout::{Margin, Position, Rect};
use ratatui_core::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::history::{History, Lane, Moment};
use crate::model::{ActorName, JobId, Millis};
use crate::text;
use crate::tui::app::App;
use crate::tui::overlay::Overlay;
use crate::tui::selection::Filter;
use crate::tui::selection::Panel;

const SMALLEST: (u16, u16) = (60, 18);
const STATUS_WIDTH: u16 = 9;
const CAPTION_ROWS: u16 = 2;

/// What the last frame put where.
#[derive(Default)]
pub struct Layout {
    pub targets: Vec<(Rect, ClickTarget)>,
    pub jobs: Vec<JobId>,
    pub has_charts: bool,
    first_lane: usize,
    /// Where the two compared runs part, once they have.
    difference: Option<(Moment, Moment)>,
}

#[derive(Clone)]
pub enum ClickTarget {
    Worker(ActorName),
    Job(JobId),
    Event(Moment),
    Axis(Axis),
    Item(usize),
}

/// One run at one moment, on the shared axis.
struct Scene<'a> {
    app: &'a App,
    history: &'a History,
    moment: Moment,
    now: Millis,
    axis: Axis,
    name_width: u16,
}

/// Hands out the rows of an area from the top.
struct Rows(Rect);

impl Rows {
    fn take(&mut self, height: u16) -> Rect {
        let height = height.min(self.0.height);
        let taken = Rect { height, ..self.0 };
        self.0 = Rect {
            y: self.0.y + height,
            height: self.0.height - height,
            ..self.0
        };
        taken
    }

    /// The same, without the side borders.
    fn inside(&mut self, height: u16) -> Rect {
        self.take(height).inner(Margin::new(1, 0))
    }
}

/// Returns where the text cursor goes, if it is shown.
pub fn draw(app: &mut App, buffer: &mut Buffer) -> Option<Position> {
    let (screen, mut canvas) = (buffer.area, Canvas(buffer));
    let mut cursor = None;
    if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
        let words = format!(
            "Too small: leaselab needs {}×{}. Enlarge the window, or press q.",
            SMALLEST.0, SMALLEST.1
        );
        (0..)
            .zip(text::wrap(&words, screen.width.into()))
            .for_each(|(index, line)| _ = canvas.put(row(screen, index), &line, Style::new()));
    } else {
        app.layout.difference = app.second.as_ref().and_then(|second| {
            app.layout
                .difference
                .or_else(|| app.history.first_difference(second))
        });
        let mut layout = body(app, &mut canvas, screen);
        let (targets, most) = overlay::draw(app, &mut canvas, screen);
        cursor = bars::footer(app, &mut canvas, row(screen, screen.height - 1));
        layout.targets.extend(targets);
        app.layout = layout;
        if let Some(Overlay::Help(top) | Overlay::Inspector(top)) = &mut app.overlay {
            *top = most.min(*top);
        }
    }
    if app.theme.ascii {
        for cell in buffer
            .content
            .iter_mut()
            .filter(|cell| !cell.symbol().is_ascii())
        {
            let plain: String = cell.symbol().chars().map(text::to_ascii).collect();
            cell.set_symbol(&plain);
        }
    }
    cursor
}

fn body(app: &App, canvas: &mut Canvas, screen: Rect) -> Layout {
    let mut layout = Layout {
        first_lane: app.layout.first_lane,
        difference: app.layout.difference,
        ..Layout::default()
    };
    bars::header(app, canvas, row(screen, 0));
    let (frame, border) = (
        Rect {
            y: screen.y + 1,
            height: screen.height - 2,
            ..screen
        },
        app.theme.quiet(),
    );
    let [_, _, bottom] = canvas.frame(frame, border);
    let mut rows = Rows(Rect {
        height: frame.height - 1,
        ..frame
    });

    let scenes = scenes(app, frame.width - 2);
    let is_lesson = app.history.captions.count(app.history.end()) > 0
        || app.run.as_ref().is_some_and(|run| run.drains);
    layout.has_charts = scenes.len() == 1
        && app
            .charts
            .unwrap_or(screen.height >= 36 && !is_lesson && app.history.header.version > 0);
    let chart_rows = if !layout.has_charts {
        0
    } else if screen.height >= 32 {
        4
    } else {
        2
    };
    // What is left for lanes and the log, after the axis, the caption, the charts and the borders.
    let room = rows.0.height - 1 - (CAPTION_ROWS + 1) - chart_rows - 2 * scenes.len() as u16;
    let log_rows = if scenes.len() > 1 {
        if room >= 20 { 6 } else { 0 }
    } else {
        (room * 3 / 10).clamp(4, 12) + 1
    };
    let share = room.saturating_sub(log_rows) / scenes.len() as u16;
    for (index, scene) in scenes.iter().enumerate() {
        scene.lanes(canvas, &mut rows, share, index == 0, &mut layout);
    }
    if layout.has_charts {
        canvas.rule(rows.take(1), ['├', '┤'], border);
        scenes[0].charts(canvas, rows.inside(chart_rows - 1));
    }

    let log_rows = rows.0.height.saturating_sub(CAPTION_ROWS + 1);
    let divider = frame.x + (frame.width * 11 / 20).min(frame.width.saturating_sub(34));
    let has_log = log_rows >= 2;
    if has_log {
        let titles = canvas.rule(rows.take(1), ['├', '┤'], border);
        let area = rows.inside(log_rows - 1);
        let left = |area: Rect| Rect {
            width: divider - area.x,
            ..area
        };
        let right = |area: Rect| skip(area, divider + 1 - area.x);
        canvas.fill(
            Rect {
                x: divider,
                width: 1,
                ..titles
            },
            '┬',
            border,
        );
        canvas.fill(
            Rect {
                x: divider,
                width: 1,
                ..area
            },
            '│',
            border,
        );
        canvas.line(
            left(titles),
            &[scenes[0].design_tag(), title(app, "Events", Panel::Events)],
        );
        canvas.put(
            right(titles),
            &format!(" {} ", inspector::title(app)),
            Style::new().bold(),
        );
        layout.targets.extend(events::draw(app, canvas, left(area)));
        inspector::draw(app, canvas, right(area));
    } else {
        rows.take(log_rows);
    }
    let above = canvas.rule(rows.take(1), ['├', '┤'], border);
    canvas.fill(
        Rect {
            x: divider,
            width: has_log.into(),
            ..above
        },
        '┴',
        border,
    );
    canvas.right(above, &[caption::next_key_hint(app)]);
    caption::draw(
        app,
        canvas,
        rows.inside(CAPTION_ROWS).inner(Margin::new(1, 0)),
    );
    let width = bottom.width / scenes.len() as u16;
    (0..).zip(&scenes).for_each(|(index, scene)| {
        scene.guarantees(
            canvas,
            Rect {
                width,
                ..skip(bottom, width * index)
            },
        )
    });
    layout
}

fn title(app: &App, words: &str, panel: Panel) -> Piece {
    piece(
        format!(" {words} "),
        if app.focus == panel {
            Style::new().bold().underlined()
        } else {
            Style::new().bold()
        },
    )
}

fn scenes(app: &App, width: u16) -> Vec<Scene<'_>> {
    let name = |lane: &Lane| {
        if lane.name.is_heartbeat() {
            10
        } else {
            lane.name.width()
        }
    };
    let job = app.layout.jobs.iter().map(|job| job.width() + 4);
    let name_width = app
        .history
        .lanes
        .iter()
        .map(name)
        .chain(job)
        .max()
        .unwrap_or(0)
        .clamp(7, usize::from(width / 6)) as u16;
    let axis = Axis::of(app, width - name_width - STATUS_WIDTH - 4);
    let main = Scene {
        app,
        history: &app.history,
        moment: app.moment(),
        now: app.now(),
        axis,
        name_width,
    };
    let second = app.second.as_ref().map(|history| {
        let moment = app.cursor.map_or(history.end(), |_| {
            history.alongside(&app.history, app.moment(), app.now())
        });
        Scene {
            history,
            moment,
            ..main
        }
    });
    [main].into_iter().chain(second).collect()
}

impl Scene<'_> {
    /// Both halves of one run, in at most `room` rows besides their titles and the axis.
    fn lanes(
        &self,
        canvas: &mut Canvas,
        rows: &mut Rows,
        room: u16,
        is_main: bool,
        layout: &mut Layout,
    ) {
        let (app, border, room) = (self.app, self.app.theme.quiet(), usize::from(room).max(2));
        let mut lanes = app.lanes(self.history, self.moment);
        lanes.extend(self.has_outside().then_some(&self.history.outside));
        // Counted over the whole run, so that the panels stay put while it is rewound.
        let all_lanes = self.history.lanes.len() + usize::from(self.has_outside());
        let all_jobs = self.history.job_count().max(1);
        let lane_rows = all_lanes.max(3).min(room - all_jobs.min(room / 3).max(1));
        let job_rows = all_jobs.min(room - lane_rows);
        let pitch = if (lane_rows + job_rows) * 2 <= room {
            2
        } else {
            1
        };

        let selected = lanes
            .iter()
            .position(|lane| lane.name == app.worker)
            .unwrap_or(0);
        let first = layout
            .first_lane
            .clamp((selected + 1).saturating_sub(lane_rows), selected)
            .min(lanes.len().saturating_sub(lane_rows));
        let shown = &lanes[first..lanes.len().min(first + lane_rows)];
        let titles = canvas.rule(
            rows.take(1),
            if is_main {
                ['╭', '╮']
            } else {
                ['├', '┤']
            },
            border,
        );
        let titles = canvas.line(
            titles,
            &[
                self.design_tag(),
                title(app, "Workers: what each believes", Panel::Workers),
            ],
        );
        canvas.right(
            titles,
            &[piece(
                self.lanes_note(first, shown.len(), lanes.len()),
                app.theme.warning(),
            )],
        );
        if is_main {
            let area = skip(rows.inside(1), self.margin_width());
            self.axis.draw(app, canvas, area);
            let parted = layout
                .difference
                .filter(|(at, _)| *at <= self.moment)
                .and_then(|(at, _)| self.axis.column(self.history.time(at)));
            parted.map(|column| {
                canvas.put(
                    skip(area, column),
                    "▼ first difference    ",
                    Style::new().bold(),
                )
            });
            layout.targets.push((area, ClickTarget::Axis(self.axis)));
            layout.first_lane = first;
        }
        let area = rows.inside((lane_rows * pitch) as u16);
        for (line, lane) in (0..)
            .step_by(pitch)
            .map(|index| row(area, index))
            .zip(shown)
        {
            layout.targets.push((line, self.worker(canvas, line, lane)));
        }

        let titles = canvas.rule(rows.take(1), ['├', '┤'], border);
        let titles = canvas.line(
            titles,
            &[title(app, "Jobs: what PostgreSQL holds", Panel::Jobs)],
        );
        canvas.right(titles, &[self.ledger()]);
        let (jobs, area) = (
            self.choose_jobs(shown, job_rows),
            rows.inside((job_rows * pitch) as u16),
        );
        for (line, job) in (pitch as u16 - 1..)
            .step_by(pitch)
            .map(|index| row(area, index))
            .zip(&jobs)
        {
            layout.targets.push((line, self.job(canvas, line, job)));
        }
        if is_main {
            layout.jobs = jobs.into_iter().cloned().collect();
        }
    }

    fn design_tag(&self) -> Piece {
        piece(
            if self.app.second.is_some() {
                format!(" {} ", self.history.header.design_name)
            } else {
                String::new()
            },
            Style::new().bold().reversed(),
        )
    }

    fn lanes_note(&self, first: usize, shown: usize, all: usize) -> String {
        let filter = self.app.filter.as_ref().map(|filter| match filter {
            Filter::Worker(name) => format!("only {name}"),
            Filter::Job(id) => format!("only job {id}"),
        });
        let range = (shown < all).then(|| format!("{}-{} of {all}", first + 1, first + shown));
        let armed = (!self.app.armed.is_empty() && self.app.cursor.is_none())
            .then(|| format!("armed: {}", text::list(&self.app.armed)));
        let notes = text::list(
            [
                armed,
                filter,
                self.app.troubled_first.then(|| "troubled first".into()),
                range,
            ]
            .into_iter()
            .flatten(),
        );
        if notes.is_empty() {
            notes
        } else {
            format!(" {notes} ")
        }
    }

    fn margin_width(&self) -> u16 {
        self.name_width + STATUS_WIDTH + 3
    }

    /// A lane's name and state. Returns the room for its timeline.
    fn margin(
        &self,
        canvas: &mut Canvas,
        area: Rect,
        selected: Option<Panel>,
        name: Piece,
        status: Piece,
    ) -> Rect {
        if let Some(panel) = selected {
            canvas.put(
                area,
                "▸",
                if panel == self.app.focus {
                    Style::new().bold()
                } else {
                    self.app.theme.quiet()
                },
            );
        }
        canvas.line(
            Rect {
                width: self.name_width,
                ..skip(area, 2)
            },
            &[name],
        );
        canvas.line(
            Rect {
                width: STATUS_WIDTH - 1,
                ..skip(area, self.name_width + 3)
            },
            &[status],
        );
        Rect {
            width: self.axis.columns,
            ..skip(area, self.margin_width())
        }
    }
}
