//! Draws one lane of the timeline cell by cell, for `workers` and `jobs`.
//!
//! A lane is drawn in three layers, in this order:
//!
//! 1. `Strip::paint` draws the *stretches*, which are runs of columns in one state, such as working or
//!    paused.
//! 2. `lease_ends` and `marks` draw the symbols for single events, such as a claim or a commit.
//! 3. `annotate`, `label` and `append` write words where there is room. Each takes several wordings,
//!    longest first, and uses the first that fits.
//!
//! Words never cover a symbol or earlier words, so the caller writes the most important ones first.

use std::ops::Range;

use ratatui::prelude::*;

use super::axis::Axis;
use super::scene::Scene;
use super::widgets::{overwrite, span};
use crate::app::tui::theme::Theme;
use crate::format::trace::Lease;
use crate::model::Millis;
use crate::render::history::{Entry, LaneStyle, Mark, Moment, Placement, Track};

pub const LEASE_END: char = '┥';
/// Stands for a claim whose token is not a small number, or has no room.
pub const CLAIM_WITHOUT_TOKEN: &str = "+";

/// The character that fills a stretch in each state, and its description in the help.
pub const GLYPHS: [(LaneStyle, char, &str); 10] = [
    (LaneStyle::Working, '━', "working, lease valid"),
    (LaneStyle::Overrun, '╍', "working, lease gone"),
    (LaneStyle::Promised, '─', "lease still to come"),
    (LaneStyle::Idle, '·', "idle"),
    (LaneStyle::Paused, '▒', "paused"),
    (LaneStyle::PausedOverrun, '░', "paused, lease gone"),
    (LaneStyle::Delayed, '~', "delayed"),
    (LaneStyle::CutOff, '/', "cut off"),
    (LaneStyle::Waiting, 'w', "waiting for a lock"),
    (LaneStyle::Hung, '▓', "hung"),
];

/// Each mark's description in the help.
pub const MARKS: [(Mark, &str); 13] = [
    (Mark::Claim, "claim, with its token"),
    (Mark::Renewal, "renewal"),
    (Mark::Commit, "commit"),
    (Mark::Blocked, "stale write blocked"),
    (Mark::Refused, "the owner was refused"),
    (Mark::Harm, "a guarantee broke"),
    (Mark::OutcomeUnknown, "outcome unknown"),
    (Mark::AlreadyDone, "already done"),
    (Mark::Failure, "failed, or gave up"),
    (Mark::Death, "died"),
    (Mark::Delivery, "outside service acted"),
    (Mark::Deduplicated, "it did not act"),
    (Mark::Step, "any other step"),
];

pub fn sign(mark: Mark, theme: &Theme) -> Span<'static> {
    let style = match mark {
        Mark::Harm => theme.harm().reversed(),
        Mark::Blocked => theme.good().bold().reversed(),
        Mark::Refused => theme.warning().bold().reversed(),
        Mark::Claim => Style::new().bold().reversed(),
        Mark::Commit | Mark::AlreadyDone | Mark::Deduplicated => theme.good().bold(),
        Mark::Failure | Mark::Death | Mark::OutcomeUnknown => theme.warning().bold(),
        Mark::Renewal | Mark::Delivery | Mark::Step => Style::new().bold(),
    };
    span(mark.sign(), style)
}

/// What one column shows. Neighbours that are equal form a stretch.
#[derive(Clone, Copy, PartialEq)]
pub struct Cell<'a> {
    pub lane_style: LaneStyle,
    pub lease: Option<&'a Lease>,
}

impl Cell<'_> {
    pub const EMPTY: Self = Self {
        lane_style: LaneStyle::Absent,
        lease: None,
    };

    fn joins(&self, other: &Self) -> bool {
        let epoch = |cell: &Self| cell.lease.map(|lease| (&lease.job_id, lease.epoch));
        self.lane_style == other.lane_style && epoch(self) == epoch(other)
    }
}

/// The placement of the marks of all lanes on screen, and this lane's row number in it.
#[derive(Clone, Copy)]
pub struct MarkRow<'a> {
    pub placement: &'a Placement,
    pub row: usize,
}

pub struct Strip<'a> {
    theme: &'a Theme,
    axis: Axis,
    area: Rect,
    marks: MarkRow<'a>,
    cells: Vec<Cell<'a>>,
    /// The moment and the time that each cell shows.
    instants: Vec<(Moment, Millis)>,
    /// The columns that a mark or a word has taken.
    taken: Vec<bool>,
    /// Whether a valid lease is drawn as a solid block, as it is in a job's lane.
    solid: bool,
}

impl<'a> Strip<'a> {
    /// Draws the stretches. `cell` gives the state at a moment and a time. To the right of the present,
    /// only the remaining time of a lease is drawn.
    pub fn paint(
        buffer: &mut Buffer,
        scene: &Scene<'a>,
        marks: MarkRow<'a>,
        area: Rect,
        solid: bool,
        cell: impl Fn(Moment, Millis) -> (Cell<'a>, Option<Millis>),
    ) -> Self {
        let Scene {
            history,
            theme,
            axis,
            moment,
            now,
            ..
        } = *scene;
        let mut strip = Self {
            marks,
            instants: Vec::new(),
            theme,
            axis,
            area,
            cells: Vec::new(),
            taken: vec![false; axis.columns.into()],
            solid,
        };

        let MarkRow { placement, row } = marks;
        for column in 0..axis.columns {
            let from = axis.time(column);
            let to = axis.time(column + 1);
            // If a mark was moved to the next column, the change of state that it caused moves with it.
            let t = (to - Millis::ONE).min(now);
            let mut instant = match placement.next_after(column) {
                Some(next) => (next.previous(), t.min(history.time(next))),
                None => (moment, t),
            };

            // A lease may begin and end within one column. The column of its claim shows it all the same.
            let begins_epoch = |at: &Moment| {
                let lease = |at| cell(at, history.time(at)).0.lease;
                lease(*at).is_some() && lease(*at) != lease(at.previous())
            };
            if solid && let Some(claim) = placement.at(column, row).find(begins_epoch) {
                instant = (claim, history.time(claim));
            }
            strip.instants.push(instant);

            let (mut cell, expires) = cell(instant.0, instant.1);
            if from > now && column > placement.last_place() {
                let is_promised = cell.lane_style != LaneStyle::Absent
                    && expires.is_some_and(|expires| from <= expires);
                cell = if is_promised {
                    Cell {
                        lane_style: LaneStyle::Promised,
                        ..cell
                    }
                } else {
                    Cell::EMPTY
                };
            }

            let is_first = strip.cells.last().is_none_or(|last| !last.joins(&cell));
            let glyph = match cell.lane_style {
                LaneStyle::Working if solid && is_first => '▏',
                LaneStyle::Working if solid => ' ',
                LaneStyle::Idle if (from.0 / axis.step.0) % 2 == 1 => ' ',
                lane_style => GLYPHS
                    .iter()
                    .find(|(known, ..)| *known == lane_style)
                    .map_or(' ', |(_, glyph, _)| *glyph),
            };

            if let Some(target) = buffer.cell_mut((area.x + column, area.y)) {
                target.set_char(glyph).set_style(strip.style(&cell));
            }
            strip.cells.push(cell);
        }
        strip
    }

    fn style(&self, cell: &Cell) -> Style {
        match (cell.lane_style, cell.lease) {
            (LaneStyle::Absent, _) => Style::new(),
            (LaneStyle::Idle, _) => self.theme.quiet(),
            (LaneStyle::Working, lease) if self.solid => lease
                .map_or(Style::new(), |lease| self.theme.epoch(lease))
                .reversed(),
            (_, Some(lease)) => self.theme.epoch(lease),
            (_, None) => self.theme.warning(),
        }
    }

    /// Draws the end of each lease that `ending` finds between two times.
    pub fn lease_ends(
        &mut self,
        buffer: &mut Buffer,
        ending: impl Fn(Millis, Millis) -> Option<&'a Lease>,
    ) {
        for column in 0..self.axis.columns {
            if let Some(lease) = ending(self.axis.time(column), self.axis.time(column + 1)) {
                let sign = span(LEASE_END, self.theme.epoch(lease));
                overwrite(&sign, column, self.area, buffer);
                self.taken[usize::from(column)] = true;
            }
        }
    }

    /// Draws the marks that have a place, and returns the column of each, highest priority first.
    pub fn marks<'m>(
        &mut self,
        buffer: &mut Buffer,
        marks: &'m [Track<Mark>],
        moment: Moment,
        sign: impl Fn(&Entry<Mark>) -> Span<'static>,
    ) -> Vec<Placed<'m>> {
        let MarkRow { placement, row } = self.marks;
        let mut is_marked = vec![false; self.axis.columns.into()];
        let mut placed: Vec<Placed> = Vec::new();
        for (_, entry) in in_view(marks, moment, self.axis) {
            // One event may leave two marks in a lane, and only the first is drawn.
            if let Some(column) = placement.place(entry.at, row)
                && !std::mem::replace(&mut is_marked[usize::from(column)], true)
            {
                placed.push((column, entry));
            }
        }

        for (column, entry) in &placed {
            let start = usize::from(*column);
            let mut sign = sign(entry);
            // A token of several digits must cover neither the next mark nor a lease's end.
            let is_free =
                |column: usize| is_marked.get(column) == Some(&false) && !self.taken[column];
            if !(start + 1..start + sign.width()).all(is_free) {
                sign.content = CLAIM_WITHOUT_TOKEN.into();
            }

            self.taken[start..start + sign.width()].fill(true);
            overwrite(&sign, *column, self.area, buffer);
        }
        placed
    }

    /// Writes `text` from `start` if no mark is there and every cell is one that `may_cover` allows.
    fn write(
        &mut self,
        buffer: &mut Buffer,
        start: usize,
        text: &Span,
        may_cover: impl Fn(LaneStyle) -> bool,
    ) -> bool {
        let range = start..start + text.width();
        let fits = self
            .taken
            .get(range.clone())
            .is_some_and(|taken| !taken.contains(&true))
            && self.cells[range.clone()]
                .iter()
                .all(|cell| may_cover(cell.lane_style));

        if fits {
            self.taken[range].fill(true);
            overwrite(text, start as u16, self.area, buffer);
        }
        fits
    }

    /// Writes the first of `texts` that fits beside the mark at `column`: after it if the lane is idle
    /// there, or else before it.
    pub fn annotate(&mut self, buffer: &mut Buffer, column: u16, texts: &[String], style: Style) {
        let after = (usize::from(column)..self.taken.len())
            .find(|column| !self.taken[*column])
            .unwrap_or(usize::MAX / 2);
        let is_quiet = |lane_style| matches!(lane_style, LaneStyle::Absent | LaneStyle::Idle);
        // Words may not cover a pause or another fault, since that is the cause of the event that they
        // describe.
        let is_no_cause = |lane_style| is_quiet(lane_style) || lane_style == LaneStyle::Overrun;

        for text in texts {
            let words = span(format!(" {text} "), style);
            if self.write(buffer, after, &words, is_quiet) {
                return;
            }
            if let Some(before) = usize::from(column).checked_sub(words.width())
                && self.write(buffer, before, &words, is_no_cause)
            {
                return;
            }
        }
    }

    /// Writes the first of `texts` that fits after everything else in the lane.
    pub fn append(&mut self, buffer: &mut Buffer, texts: &[String], style: Style) {
        let is_used = |column: &usize| {
            self.taken[*column] || self.cells[*column].lane_style != LaneStyle::Absent
        };
        let start = (0..self.cells.len())
            .rfind(is_used)
            .map_or(0, |last| last + 1);

        for text in texts {
            if self.write(buffer, start, &span(format!(" {text}"), style), |_| true) {
                return;
            }
        }
    }

    /// Writes on each stretch the longest of its `labels` that fits.
    pub fn label(
        &mut self,
        buffer: &mut Buffer,
        labels: impl Fn(Moment, Millis, LaneStyle) -> Vec<String>,
    ) {
        let cells = self.cells.clone();
        let mut start = 0;
        for stretch in cells.chunk_by(Cell::joins) {
            let end = start + stretch.len();
            if stretch.len() > 1 {
                let (moment, t) = self.instants[start];
                self.label_stretch(
                    buffer,
                    start..end,
                    &labels(moment, t, stretch[0].lane_style),
                );
            }
            start = end;
        }
    }

    fn label_stretch(&mut self, buffer: &mut Buffer, columns: Range<usize>, labels: &[String]) {
        let cell = self.cells[columns.start];
        let is_block = self.solid && cell.lane_style == LaneStyle::Working;
        let margin = usize::from(!is_block);
        let padding = " ".repeat(margin);

        for label in labels {
            let words = span(format!("{padding}{label}{padding}"), self.style(&cell));

            // The same offset in every frame, so that words do not crawl as a stretch grows.
            let first = columns.start + 1 + margin;
            let end = (columns.end + 1).saturating_sub(words.width() + margin);
            for start in first..end {
                if self.write(buffer, start, &words, |_| true) {
                    return;
                }
            }
        }
    }
}

/// A mark and its column.
type Placed<'m> = (u16, &'m Entry<Mark>);

/// The marks that fall on the axis, highest priority first. Only the first two of each priority in a
/// column are returned, which bounds the work when zoomed out. The others are not drawn.
pub fn in_view(marks: &[Track<Mark>], moment: Moment, axis: Axis) -> Vec<Placed<'_>> {
    let mut found = Vec::new();
    for track in marks.iter().rev() {
        let mut rest = track.between(moment, axis.start, axis.end());
        while let Some(column) = rest.first().and_then(|entry| axis.column(entry.t)) {
            let count = rest.partition_point(|entry| entry.t < axis.time(column + 1));
            let (here, later) = rest.split_at(count);
            found.extend(here.iter().take(2).map(|entry| (column, entry)));
            rest = later;
        }
    }
    found
}
