//! Draws a run's timeline as one SVG picture, for the `svg` export and for the HTML page.
//!
//! Time runs from left to right. The upper half has a row for each worker, and shows what the worker
//! believes. The lower half has a row for each job, and shows what PostgreSQL holds. The verdict follows.
//!
//! Each mark carries its moment in a `data-at` attribute, which the page's script reads. Lengths are in
//! pixels. No font is at hand to measure, so the width of text is estimated from `LETTER`.

use std::cmp::Reverse;
use std::fmt::Write;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::escape::xml;
use super::rows::{self, Row, Span};
use super::steps;
use crate::format::trace::{EventKind, narrate};
use crate::model::{JobId, Millis};
use crate::render::history::{self, History, LaneStyle, Mark, Moment, Placement, Slot, Standing};
use crate::render::steps::StepTable;
use crate::util::text;

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 140.0;
const RIGHT: f64 = 150.0;
const ROW: f64 = 44.0;
const MARK: f64 = 20.0;
const LETTER: f64 = 7.0;
/// The most workers, and the most jobs, that are drawn. The rest are only counted.
const MAX_ROWS: usize = 200;
const HUES: [&str; 5] = ["#1f63b5", "#a8327f", "#0b7a80", "#8a6414", "#6641b8"];
const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1c2128}.title{font-size:20px;font-weight:700}\
    .head,.name{font-weight:700}.quiet{fill:#5f6873}.on{fill:#fff;font-weight:600}.sign{fill:#fff;font-weight:700;text-anchor:middle}\
    .halo{paint-order:stroke;stroke:#fff;stroke-width:4px}.warning{fill:#b45309}.step{font:13px ui-monospace,monospace;white-space:pre}.good,.blocked{fill:#157f3b;font-weight:700}.harm{fill:#cf1322;font-weight:700}";

pub struct Picture {
    pub document: String,
    /// The x coordinate of time zero.
    pub left: f64,
    /// Pixels for each millisecond.
    pub scale: f64,
}

struct SvgWriter<'a> {
    history: &'a History,
    out: String,
    y: f64,
    scale: f64,
    /// Where each mark is drawn, after crowded ones have been moved or left out.
    placement: Placement,
    /// How many rows have been drawn.
    rows: usize,
    /// The ranges of the current row that already have a label above them.
    worded: Vec<Range<f64>>,
}

pub fn render(history: &History, with_steps: bool) -> Picture {
    let end = rows::end(history);
    let scale = (WIDTH - LEFT - RIGHT) / end.0 as f64;
    let (workers, mut jobs) = (rows::workers(history), rows::jobs(history));
    for (row, job) in jobs.iter_mut().zip(history.job_ids()).take(MAX_ROWS) {
        show_short_epochs(history, row, job, scale);
    }
    let mut writer = SvgWriter {
        history,
        out: String::new(),
        y: 92.0,
        scale,
        placement: place_marks([&workers, &jobs], scale),
        rows: 0,
        worded: Vec::new(),
    };
    if history.has_queue() {
        writer.section("Workers: what each believes", &workers, false);
    } else {
        writer.section("Tasks: what each does", &workers, false);
    }
    if history.has_queue() || history.job_count() > 0 {
        writer.section("Jobs: what PostgreSQL holds", &jobs, true);
    }

    // The grid lines must come first in the document, to lie behind the lanes. Their length is known only
    // once the lanes have been drawn.
    let lanes = std::mem::take(&mut writer.out);
    let bottom = writer.y;
    writer.axis(end, bottom);
    writer.out += &lanes;
    writer.verdict();
    if with_steps {
        writer.y += 36.0;
        writer.text(
            20.0,
            writer.y,
            "head",
            "Steps, in the order that PostgreSQL saw them",
        );
        let (lines, bottom) = steps::svg(&StepTable::whole(history), writer.y + 6.0);
        writer.out += &lines;
        writer.y = bottom;
    }

    let header = &history.header;
    let facts = if header.design_name.is_empty() {
        String::new()
    } else {
        format!("design {}, lease {}", header.design_name, header.lease_ms)
    };
    let facts = xml(&facts);
    let title = xml(&text::clip(&header.title, 90));
    let height = writer.y + 16.0;

    let document = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" height=\"{height}\" role=\"img\">\n\
         <title>{title}</title><style>{STYLE}</style><rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <text x=\"20\" y=\"32\" class=\"title\">{title}</text><text x=\"20\" y=\"52\" class=\"quiet\">{facts}</text>\n{}</svg>\n",
        writer.out
    );
    Picture {
        document,
        left: LEFT,
        scale: writer.scale,
    }
}

/// Adds a mark to a job's row for each claim whose span is too narrow to be seen.
fn show_short_epochs(history: &History, row: &mut Row, job: &JobId, scale: f64) {
    for (at, t) in history.job_life(job, history.end()).claims {
        let is_wide = |span: &Span| {
            span.from == t && span.lease.is_some() && (span.to - t).0 as f64 * scale >= MARK
        };
        if !row.spans.iter().any(is_wide) {
            row.marks.push((at, t, Mark::Claim));
        }
    }
    row.marks.sort_by_key(|(at, ..)| *at);
}

fn place_marks(halves: [&[Row]; 2], scale: f64) -> Placement {
    let rows = halves
        .into_iter()
        .flat_map(|rows| rows.iter().take(MAX_ROWS));
    let slots = rows.enumerate().flat_map(|(row, Row { marks, .. })| {
        marks.iter().map(move |&(at, t, mark)| Slot {
            at,
            row,
            place: (LEFT + t.0 as f64 * scale).round() as u16,
            priority: mark.priority(),
        })
    });

    Placement::of(slots.collect(), MARK as u16, (WIDTH - MARK) as u16)
}

impl SvgWriter<'_> {
    fn x(&self, t: Millis) -> f64 {
        LEFT + t.0 as f64 * self.scale
    }

    fn text(&mut self, x: f64, y: f64, class: &str, words: &str) {
        let x = x
            .min(WIDTH - words.width() as f64 * (LETTER + 1.0) - 4.0)
            .max(0.0);
        _ = writeln!(
            self.out,
            "<text x=\"{x:.1}\" y=\"{y:.1}\" class=\"{class}\">{}</text>",
            xml(words)
        );
    }

    fn axis(&mut self, end: Millis, bottom: f64) {
        let every = (end / 10).round_up();
        for tick in (0..).map(|n| every * n).take_while(|tick| *tick <= end) {
            _ = writeln!(
                self.out,
                "<path d=\"M{:.1} 78V{bottom}\" stroke=\"#e1e4e8\"/>",
                self.x(tick)
            );
            self.text(
                self.x(tick) + 4.0,
                80.0,
                "quiet",
                &format!("{}s", tick.as_secs_f64()),
            );
        }

        for crash in self.history.crashes.all() {
            _ = writeln!(
                self.out,
                "<g data-at=\"{}\"><path d=\"M{:.1} 84V{bottom}\" stroke=\"#b45309\" stroke-dasharray=\"3 3\"/>",
                crash.at.0,
                self.x(crash.t)
            );
            self.text(
                self.x(crash.t) + 4.0,
                bottom - 2.0,
                "head",
                "the database crashed",
            );
            self.out += "</g>";
        }
    }

    fn section(&mut self, title: &str, rows: &[Row], is_database: bool) {
        self.y += 16.0;
        self.text(20.0, self.y, "head halo", title);
        self.y += 6.0;

        for row in rows.iter().take(MAX_ROWS) {
            let middle = self.y + ROW / 2.0;
            let (name, runs) = row
                .name
                .split_at(row.name.find(" (").unwrap_or(row.name.len()));
            self.text(32.0, middle + 4.0, "name", &text::clip(name, 13));
            if !runs.is_empty() {
                self.text(32.0, middle + 19.0, "quiet", &text::clip(runs.trim(), 16));
            }
            let marks = self.placed_marks(row);
            self.rows += 1;
            self.out += "<g class=\"spans\">";
            for span in &row.spans {
                self.span(span, middle, is_database, &marks);
            }
            self.out += "</g>";

            self.worded.clear();
            for &(x, at, mark) in &marks {
                self.mark(at, mark, x, middle, !is_database);
            }
            let free = marks.iter().map(|(x, ..)| x + MARK).fold(0.0, f64::max);

            if let Some((outcome, (at, ..))) = row.outcome.as_ref().zip(row.marks.last()) {
                _ = write!(self.out, "<g data-at=\"{}\">", at.0);
                let is_harmed = row.marks.iter().any(|(.., mark)| *mark == Mark::Harm);
                self.text(
                    free.max(WIDTH - RIGHT + 6.0),
                    middle + 4.0,
                    if is_harmed { "harm" } else { "quiet" },
                    outcome,
                );
                self.out += "</g>";
            }
            self.y += ROW;
        }

        if rows.len() > MAX_ROWS {
            self.y += 20.0;
            self.text(
                32.0,
                self.y,
                "quiet",
                &format!("and {} more", rows.len() - MAX_ROWS),
            );
        }
    }

    /// The marks of the next row that have a place, highest priority first.
    fn placed_marks(&self, row: &Row) -> Vec<(f64, Moment, Mark)> {
        let place = |&(at, _, mark): &(Moment, Millis, Mark)| {
            Some((f64::from(self.placement.place(at, self.rows)?), at, mark))
        };
        let mut marks: Vec<_> = row.marks.iter().filter_map(place).collect();

        // One event may leave two marks in a row, and only the more important is drawn.
        marks.sort_by_key(|(_, at, mark)| (*at, Reverse(mark.priority())));
        marks.dedup_by_key(|(_, at, _)| *at);
        marks.sort_by_key(|(.., mark)| Reverse(mark.priority()));
        marks
    }

    /// Writes `words` above a mark, unless they would overlap an earlier label. The mark's tooltip still
    /// describes the event.
    fn words_above(&mut self, x: f64, y: f64, class: &str, words: &str) {
        let width = words.width() as f64 * (LETTER + 1.0);
        let x = x.min(WIDTH - width - 4.0);

        if self
            .worded
            .iter()
            .all(|other| other.end <= x || x + width <= other.start)
        {
            self.worded.push(x..x + width);
            self.text(x, y, class, words);
        }
    }

    fn span(&mut self, span: &Span, middle: f64, is_database: bool, marks: &[(f64, Moment, Mark)]) {
        let x = self.x(span.from);
        let width = self.x(span.to) - x;
        if span.lane_style == LaneStyle::Idle {
            _ = writeln!(
                self.out,
                "<path d=\"M{x:.1} {middle}h{width:.1}\" stroke=\"#9aa2ad\" stroke-dasharray=\"1 5\" stroke-linecap=\"round\" stroke-width=\"1.5\"/>"
            );
            return;
        }

        let colour = span
            .lease
            .as_ref()
            .map_or("#5f6873", |lease| HUES[history::hue(lease, HUES.len())]);
        let (opacity, dashes) = match span.lane_style {
            LaneStyle::Working => (1.0, "none"),
            LaneStyle::Overrun | LaneStyle::PausedOverrun => (0.06, "5 4"),
            _ => (0.25, "none"),
        };
        let half = if is_database { 13.0 } else { 10.0 };
        _ = writeln!(
            self.out,
            "<rect x=\"{x:.1}\" y=\"{}\" width=\"{width:.1}\" height=\"{}\" rx=\"3\" fill=\"{colour}\" fill-opacity=\"{opacity}\" stroke=\"{colour}\" stroke-dasharray=\"{dashes}\"/>",
            middle - half,
            half * 2.0
        );

        // A label starts after the marks at the span's start, and must end before the next.
        let places = || marks.iter().map(|(place, ..)| *place);
        let mut start = x + 16.0;
        while let Some(place) = places()
            .find(|place| (start - MARK * 0.75..start + MARK / 2.0).contains(&(place - 0.1)))
        {
            start = place + MARK * 0.8;
        }
        let end = places()
            .filter(|place| *place > start)
            .fold(x + width, f64::min);

        if let Some(label) = span
            .labels
            .iter()
            .find(|label| start + label.width() as f64 * LETTER + 12.0 < end)
        {
            self.text(
                start,
                middle + 4.5,
                if span.lane_style == LaneStyle::Working {
                    "on"
                } else {
                    ""
                },
                label,
            );
        }
    }

    fn mark(&mut self, at: Moment, mark: Mark, x: f64, y: f64, with_words: bool) {
        let Some(event) = self.history.event(at) else {
            return;
        };
        let harm = self
            .history
            .violations
            .latest(at)
            .filter(|_| mark == Mark::Harm)
            .map(|entry| &entry.value);
        let (colour, sign) = match (mark, &event.kind) {
            (Mark::Claim, EventKind::LeaseAcquired(lease)) => {
                let token = lease
                    .token
                    .as_ref()
                    .and_then(|token| token.number())
                    .filter(|token| (0..100).contains(token));
                (
                    HUES[history::hue(lease, HUES.len())],
                    token.map_or_else(|| "+".into(), |token| token.to_string()),
                )
            }
            (Mark::Harm, _) => ("#cf1322", "✗".into()),
            (Mark::Blocked, _) => ("#157f3b", "⊘".into()),
            (Mark::Commit | Mark::AlreadyDone, _) => ("#1c2128", "✓".into()),
            (Mark::Death | Mark::Refused | Mark::Failure | Mark::OutcomeUnknown, _) => {
                ("#b45309", mark.sign().into())
            }
            _ => ("#5f6873", mark.sign().into()),
        };

        let tip = harm.map_or_else(|| narrate::sentence(event), |harm| harm.detail.clone());
        let radius = match mark {
            Mark::Harm => 13,
            Mark::Blocked | Mark::Refused | Mark::Death | Mark::OutcomeUnknown => 11,
            _ => 9,
        };
        _ = write!(
            self.out,
            "<g data-at=\"{}\"><title>{} {}</title>",
            at.0,
            event.t.stamp(),
            xml(&tip)
        );
        _ = write!(
            self.out,
            "<circle cx=\"{x:.1}\" cy=\"{y}\" r=\"{radius}\" fill=\"{colour}\" stroke=\"#fff\" stroke-width=\"1.5\"/>"
        );
        self.text(x, y + 4.5, "sign", &sign);

        match (&event.kind, harm) {
            (_, Some(harm)) if with_words => {
                self.words_above(x - 8.0, y - 16.0, "harm halo", &harm.summary())
            }
            (EventKind::StaleWriteBlocked(blocked), _) if with_words => self.words_above(
                x - 8.0,
                y - 15.0,
                if blocked.rightful {
                    "warning halo"
                } else {
                    "good halo"
                },
                &format!("{}: {}", blocked.fate(), narrate::why_blocked(blocked)),
            ),
            _ => {}
        }
        self.out += "</g>\n";
    }

    fn verdict(&mut self) {
        self.y += 28.0;
        self.out += "<g class=\"verdict\">";
        let mut x = 20.0;
        for &guarantee in self.history.header.guarantees() {
            let standing = self.history.standing(guarantee, self.history.end());
            let class = match standing {
                Standing::Held => "good",
                Standing::Broken => "harm",
                Standing::Allowed | Standing::Untested | Standing::Unknown => "quiet",
            };
            let words = standing.label(guarantee);
            let width = words.width() as f64 * 8.0;
            if x + width > WIDTH {
                x = 20.0;
                self.y += 22.0;
            }

            self.text(x, self.y, class, &words);
            x += width + 20.0;
        }

        // A broken rule belongs to no job, so no job's row can show how it broke.
        for rule in self.history.rules() {
            let mut violations = self.history.violations.all().iter();
            if let Some(first) = violations.find(|entry| entry.value.guarantee == rule) {
                self.y += 22.0;
                self.text(20.0, self.y, "harm", &text::clip(&first.value.detail, 130));
            }
        }
        self.out += "</g>";
    }
}
