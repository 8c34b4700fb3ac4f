//! One lane's row of cells: stretches first, then marks, then words wherever there is room.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;
use unicode_width::UnicodeWidthStr;

use super::axis::Axis;
use super::canvas::{Canvas, Piece, piece, skip};
use crate::history::{Entry, LaneStyle, Mark, Moment, Track};
use crate::model::Millis;
use crate::text;
use crate::trace::Lease;
use crate::tui::theme::Theme;

/// How far a mark may be pushed from its time to make room for those of the same instant.
const MOST_SHIFT: u16 = 8;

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

pub const MARKS: [(Mark, &str); 12] = [
    (Mark::Claim, "claim, with its token"),
    (Mark::Renewal, "renewal"),
    (Mark::Commit, "commit"),
    (Mark::Blocked, "stale write blocked"),
    (Mark::Harm, "a guarantee broke"),
    (Mark::OutcomeUnknown, "outcome unknown"),
    (Mark::AlreadyDone, "already done"),
    (Mark::Failure, "failed, or gave up"),
    (Mark::Death, "died"),
    (Mark::Delivery, "outside service acted"),
    (Mark::Deduplicated, "it did not act"),
    (Mark::Step, "reaper or operator step"),
];

pub fn sign(mark: Mark, theme: &Theme) -> Piece {
    let style = match mark {
        Mark::Harm => theme.harm().reversed(),
        Mark::Blocked => theme.good().bold().reversed(),
        Mark::Claim => Style::new().bold().reversed(),
        Mark::Commit | Mark::AlreadyDone | Mark::Deduplicated => theme.good().bold(),
        Mark::Failure | Mark::Death | Mark::OutcomeUnknown => theme.warning().bold(),
        Mark::Renewal | Mark::Delivery | Mark::Step => Style::new().bold(),
    };
    piece(mark.sign(), style)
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

pub struct Strip<'a> {
    theme: &'a Theme,
    axis: Axis,
    area: Rect,
    cells: Vec<Cell<'a>>,
    /// The columns that a mark or a word has taken.
    taken: Vec<bool>,
    /// In a job's lane a valid lease is a solid block.
    solid: bool,
}

impl<'a> Strip<'a> {
    /// `cell` says what holds at a time. Past `now`, only leases are drawn, as promises.
    pub fn paint(
        canvas: &mut Canvas,
        theme: &'a Theme,
        axis: Axis,
        area: Rect,
        now: Millis,
        solid: bool,
        cell: impl Fn(Millis) -> (Cell<'a>, Option<Millis>),
    ) -> Self {
        let mut strip = Self {
            theme,
            axis,
            area,
            cells: Vec::new(),
            taken: vec![false; axis.columns.into()],
            solid,
        };
        for column in 0..axis.columns {
            let (from, to) = (axis.time(column), axis.time(column + 1));
            let (mut cell, expires) = cell((to - Millis::ONE).min(now));
            if from > now {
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
            let ends_here = !solid
                && cell.lane_style != LaneStyle::Absent
                && expires.is_some_and(|expires| from <= expires && expires < to);
            let is_first = strip.cells.last().is_none_or(|last| !last.joins(&cell));
            let glyph = match cell.lane_style {
                _ if ends_here => '┥',
                LaneStyle::Working if solid => {
                    if is_first {
                        '▏'
                    } else {
                        ' '
                    }
                }
                LaneStyle::Idle if (from.0 / axis.step.0) % 2 == 1 => ' ',
                lane_style => GLYPHS
                    .iter()
                    .find(|(known, ..)| *known == lane_style)
                    .map_or(' ', |(_, glyph, _)| *glyph),
            };
            canvas.fill(
                Rect {
                    width: 1,
                    ..skip(area, column)
                },
                glyph,
                strip.style(&cell),
            );
            strip.taken[usize::from(column)] = ends_here;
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

    /// Draws the marks and returns the column of each. Marks of one instant stand side by side in
    /// their order. Where even that leaves no room, those of higher priority go first.
    pub fn marks<'m>(
        &mut self,
        canvas: &mut Canvas,
        marks: &'m [Track<Mark>],
        moment: Moment,
        sign: impl Fn(&Entry<Mark>) -> Piece,
    ) -> Vec<(u16, &'m Entry<Mark>)> {
        let axis = self.axis;
        let mut wanted = Vec::new();
        for track in marks.iter().rev() {
            let mut rest = track.between(moment, axis.start, axis.time(axis.columns));
            while let Some(column) = rest.first().and_then(|entry| axis.column(entry.t)) {
                let (here, later) =
                    rest.split_at(rest.partition_point(|entry| entry.t < axis.time(column + 1)));
                wanted.extend(here.iter().take(4).map(|entry| (column, entry)));
                rest = later;
            }
        }
        let mut in_order = wanted.clone();
        in_order.sort_by_key(|(_, entry)| entry.at);
        let mut free = 0;
        let spread = in_order.iter().map(|&(column, entry)| {
            let placed = column.max(free);
            free = placed + sign(entry).0.width() as u16;
            (placed <= column + MOST_SHIFT && free <= axis.columns).then_some((placed, entry))
        });
        let (spread, mut used) = (
            spread.collect::<Option<Vec<_>>>(),
            vec![false; axis.columns.into()],
        );
        let mut placed = Vec::new();
        for (column, entry) in spread.unwrap_or(wanted) {
            let (text, style) = sign(entry);
            let span = |start: u16| usize::from(start)..usize::from(start) + text.width();
            let is_free = |start: &u16| {
                used.get(span(*start))
                    .is_some_and(|columns| !columns.contains(&true))
            };
            let nearby = [column, column + 1, column.saturating_sub(1)];
            let Some(column) = nearby
                .into_iter()
                .take(if entry.value.priority() > 0 { 3 } else { 1 })
                .find(is_free)
            else {
                continue;
            };
            used[span(column)].fill(true);
            self.taken[span(column)].fill(true);
            canvas.put(skip(self.area, column), &text, style);
            placed.push((column, entry));
        }
        placed
    }

    /// Writes `text` from `start` if no mark is there and every cell is one that `may_cover` allows.
    fn write(
        &mut self,
        canvas: &mut Canvas,
        start: usize,
        (text, style): &Piece,
        may_cover: impl Fn(LaneStyle) -> bool,
    ) -> bool {
        let span = start..start + text::printable(text).width();
        let fits = self
            .taken
            .get(span.clone())
            .is_some_and(|taken| !taken.contains(&true))
            && self.cells[span.clone()]
                .iter()
                .all(|cell| may_cover(cell.lane_style));
        if fits {
            self.taken[span].fill(true);
            canvas.put(skip(self.area, start as u16), text, *style);
        }
        fits
    }

    /// Words for the mark at `column`: after it if the lane is quiet there, or else before it.
    pub fn annotate(&mut self, canvas: &mut Canvas, column: u16, texts: &[String], style: Style) {
        let after = (usize::from(column)..self.taken.len())
            .find(|column| !self.taken[*column])
            .unwrap_or(usize::MAX / 2);
        let is_quiet = |lane_style| matches!(lane_style, LaneStyle::Absent | LaneStyle::Idle);
        _ = texts.iter().any(|text| {
            let words = piece(format!(" {text} "), style);
            self.write(canvas, after, &words, is_quiet)
                || usize::from(column)
                    .checked_sub(words.0.width())
                    .is_some_and(|start| {
                        self.write(canvas, start, &words, |lane_style| {
                            lane_style != LaneStyle::Working
                        })
                    })
        });
    }

    /// Words after everything else in the lane.
    pub fn append(&mut self, canvas: &mut Canvas, texts: &[String], style: Style) {
        let is_used = |column: &usize| {
            self.taken[*column] || self.cells[*column].lane_style != LaneStyle::Absent
        };
        let start = (0..self.cells.len())
            .rfind(is_used)
            .map_or(0, |last| last + 1);
        _ = texts
            .iter()
            .any(|text| self.write(canvas, start, &piece(format!(" {text}"), style), |_| true));
    }

    /// Writes on each stretch the longest of its `labels` that fits.
    pub fn label(
        &mut self,
        canvas: &mut Canvas,
        labels: impl Fn(Millis, LaneStyle) -> Vec<String>,
    ) {
        let (cells, mut start) = (self.cells.clone(), 0);
        for stretch in cells.chunk_by(Cell::joins) {
            let (end, style) = (start + stretch.len(), self.style(&stretch[0]));
            let is_block = self.solid && stretch[0].lane_style == LaneStyle::Working;
            if stretch.len() > 1 {
                _ = labels(
                    self.axis.time(start as u16 + 1) - Millis::ONE,
                    stretch[0].lane_style,
                )
                .iter()
                .any(|label| {
                    let words = piece(
                        if is_block {
                            label.clone()
                        } else {
                            format!(" {label} ")
                        },
                        style,
                    );
                    // The same offset in every frame, so that words do not crawl as a stretch grows.
                    let (first, margin) = if is_block {
                        (start + 1, 0)
                    } else {
                        (start + 2, 1)
                    };
                    (first..(end + 1).saturating_sub(words.0.width() + margin))
                        .any(|at| self.write(canvas, at, &words, |_| true))
                });
            }
            start = end;
        }
    }
}
