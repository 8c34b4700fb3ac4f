//! Lays out the rows of the step view as lines of text of a given width.
//!
//! From left to right, a line has the statement's number, its time if there is room, a column for each
//! actor, and what changed in PostgreSQL. A bracket (`╭`, `│`, `╰`) down an actor's column marks an open
//! transaction.
//!
//! The columns are computed from the rows that are passed in. Give `heading`, `lines` and `space_below`
//! the same rows and width, or they will not line up.

use unicode_width::UnicodeWidthStr;

use super::row::Row;
use super::table::StepTable;
use crate::format::trace::narrate::Tone;
use crate::model::ActorName;
use crate::render::history::Moment;
use crate::util::text;

const MIN_NUMBER_WIDTH: usize = 3;
const MIN_STAMP_WIDTH: usize = 8;
/// If each actor would get fewer columns than this, all actors share one column.
const MIN_COLUMN_WIDTH: usize = 15;
const WIDEST: usize = 52;
/// The last actor's text cannot overflow into a next column, so its column is at least this wide.
const MIN_LAST_WIDTH: usize = 22;
/// A step's name that is longer than this is taken to be SQL text. It is shortened to leave room for the
/// result, which matters more.
const MAX_NAME_WIDTH: usize = 20;
/// How far the lines below a row stand from the left of its column.
const DETAIL_INDENT: usize = 4;

pub struct StepLine {
    pub end: Moment,
    pub pieces: Vec<(String, Tone)>,
}

impl StepLine {
    pub fn text(&self) -> String {
        let text: String = self.pieces.iter().map(|(text, _)| text.as_str()).collect();
        text.trim_end().into()
    }
}

struct Columns<'a> {
    /// Empty if the actors share a column.
    actors: Vec<&'a ActorName>,
    number_width: usize,
    /// Absent if there is no room for times.
    stamp_width: Option<usize>,
    margin: usize,
    actor_width: usize,
    /// The width of all the actors' columns together.
    actors_width: usize,
    database_width: usize,
}

/// The names over the columns of `rows`.
pub fn heading(table: &StepTable, rows: &[Row], width: usize) -> String {
    let columns = Columns::of(rows, width);
    let mut line = " ".repeat(columns.margin);

    for actor in &columns.actors {
        line += &cell(&format!("  {actor}"), columns.actor_width);
    }
    line = text::pad(&line, width - columns.database_width) + "PostgreSQL";
    match &table.job {
        Some(job) => format!("{line}: job {}", text::printable(job)),
        None => line,
    }
}

/// One line for each of `rows`. `before` is the row just above them, if any, which says whose
/// transactions are already open.
pub fn lines<'a>(mut before: Option<&'a Row>, rows: &'a [Row], width: usize) -> Vec<StepLine> {
    let columns = Columns::of(rows, width);

    let line = |row: &'a Row| {
        let was_open = before.replace(row).map_or(&[][..], |row| &row.open);
        let mut pieces = vec![(columns.margin_of(row), Tone::Quiet)];

        if row.actor.is_none() && !row.words.is_empty() {
            pieces.push((full_width_text(row, width - columns.margin), row.tone));
        } else {
            pieces.extend(columns.cells(row, was_open));
            pieces.extend(database(row, columns.database_width));
        }
        StepLine {
            end: row.end,
            pieces,
        }
    };
    rows.iter().map(line).collect()
}

/// The space for extra lines below a row, such as its SQL. It runs from the actor's column to the next
/// column that has an open transaction, so that no bracket is interrupted.
pub struct SpaceBelow {
    /// What stands on each side of such a line: spaces, and the brackets of open transactions.
    pub left: String,
    pub right: String,
    pub width: usize,
}

/// The space below `row`, which must be one of `rows`.
pub fn space_below(row: &Row, rows: &[Row], width: usize) -> SpaceBelow {
    let columns = Columns::of(rows, width);
    let bracket = |actor: &&ActorName| if row.open.contains(actor) { "│" } else { "" };
    let own = columns
        .actors
        .iter()
        .position(|actor| Some(*actor) == row.actor.as_ref());
    let (before, after) = columns.actors.split_at(own.map_or(0, |own| own + 1));
    let cells = |actors: &[&ActorName]| -> String {
        let cell = |actor| text::pad(bracket(actor), columns.actor_width);
        actors.iter().map(cell).collect()
    };

    let start = columns.margin + own.unwrap_or(0) * columns.actor_width + DETAIL_INDENT;
    let left = " ".repeat(columns.margin) + cells(before).trim_end();
    let next_open = after.iter().position(|actor| !bracket(actor).is_empty());
    let end = next_open.map_or(width, |next| {
        columns.margin + (before.len() + next) * columns.actor_width - 1
    });

    SpaceBelow {
        left: text::pad(&left, start),
        right: next_open.map_or_else(String::new, |next| {
            format!(" {}", cells(&after[next..]).trim_end())
        }),
        width: end.saturating_sub(start),
    }
}

impl<'a> Columns<'a> {
    fn of(rows: &'a [Row], width: usize) -> Self {
        let mut actors: Vec<_> = rows.iter().filter_map(|row| row.actor.as_ref()).collect();
        actors.sort_by_key(|actor| (actor.is_reserved(), *actor));
        actors.dedup();

        let last = rows.iter().rev().find_map(|row| Some((row.number?, row.t)));
        let (number, t) = last.unwrap_or_default();
        let number_width = number.to_string().len().max(MIN_NUMBER_WIDTH);
        let stamp_width = (width >= 100).then(|| t.stamp().len().max(MIN_STAMP_WIDTH));

        let margin = number_width + 1 + stamp_width.map_or(0, |stamp| stamp + 1);
        let room = (width - margin) * 2 / 3;
        if actors.len() * MIN_COLUMN_WIDTH > room {
            actors.clear();
        }

        let count = actors.len().max(1);
        let widest = if actors.is_empty() {
            WIDEST * 2
        } else {
            WIDEST
        };
        let even = (room / count).min(widest);
        let last = even.max(MIN_LAST_WIDTH).min(room);
        let actor_width = ((room - last) / (count - 1).max(1)).min(even);
        let actors_width = actor_width * (count - 1) + last;
        Self {
            actors,
            number_width,
            stamp_width,
            margin,
            actor_width,
            actors_width,
            database_width: width - margin - actors_width,
        }
    }

    fn margin_of(&self, row: &Row) -> String {
        let digits = self.number_width;
        let margin = match (row.number, self.stamp_width) {
            (Some(number), Some(width)) => format!("{number:>digits$} {:>width$}", row.t.stamp()),
            (Some(number), None) => format!("{number:>digits$}"),
            (None, _) => String::new(),
        };
        text::pad(&margin, self.margin)
    }

    fn cells(&self, row: &Row, was_open: &[ActorName]) -> Vec<(String, Tone)> {
        let Some(actor) = &row.actor else {
            let blank = " ".repeat(self.actors_width);
            return vec![(blank, Tone::Plain)];
        };
        if self.actors.is_empty() {
            let words = signed(row, &format!("{actor}: {}", row.words), self.actors_width);
            return vec![(words, row.tone)];
        }

        let bracket =
            |column: &ActorName| match (was_open.contains(column), row.open.contains(column)) {
                (false, true) => "╭ ",
                (true, true) => "│ ",
                (true, false) => "╰ ",
                (false, false) => "  ",
            };
        let start_of = |index: usize| match index < self.actors.len() {
            true => index * self.actor_width,
            false => self.actors_width,
        };

        let mut pieces = Vec::new();
        let mut index = 0;
        while let Some(&column) = self.actors.get(index) {
            // The actor's text may overflow into the columns to its right, up to the next one with a
            // bracket. It may also use the database's column, if that is empty.
            let is_blank = |other: &&&ActorName| column == actor && bracket(other) == "  ";
            let next = index + 1 + self.actors[index + 1..].iter().take_while(is_blank).count();
            let mut room = start_of(next) - start_of(index) - 2;
            if next == self.actors.len() && row.database.is_empty() {
                room += self.database_width;
            }

            let words = match column == actor {
                true => signed(row, &self.with_wait_arrow(row), room),
                false => " ".repeat(room),
            };
            pieces.extend([(bracket(column).into(), Tone::Plain), (words, row.tone)]);
            index = next;
        }
        pieces
    }

    /// The row's text. If the actor waits for a lock, an arrow points towards the holder's column.
    fn with_wait_arrow(&self, row: &Row) -> String {
        let place = |name: &Option<ActorName>| {
            let name = name.as_ref()?;
            self.actors.iter().position(|actor| *actor == name)
        };

        match place(&row.holder) {
            None => row.words.clone(),
            holder if holder < place(&row.actor) => format!("← {}", row.words),
            _ => format!("{} →", row.words),
        }
    }
}

/// Fits `words` into `width`, followed by the row's sign or its repeat count. If they are too long, a
/// long name and the returned values are cut first. The sign is always kept.
fn signed(row: &Row, words: &str, width: usize) -> String {
    let sign = match row.tone {
        Tone::Harm | Tone::Blocked => format!(" {}", row.tone.sign()),
        _ => times(row),
    };
    let room = width.saturating_sub(sign.width() + 1);

    let mut words = text::printable(words).into_owned();
    if let Some((name, result)) = words.rsplit_once(" → ")
        && name.width() > MAX_NAME_WIDTH
    {
        let result = result.strip_prefix("1 row: ").unwrap_or(result);
        let name_room = room
            .saturating_sub(result.width() + 3)
            .max(MAX_NAME_WIDTH / 2);
        words = format!("{} → {result}", text::clip(name, name_room));
    }

    let words = match words.rsplit_once("row: ").or(words.rsplit_once("rows: ")) {
        Some((_, values)) if words.width() > room => &words[..words.len() - values.len() - 2],
        _ => &words,
    };
    text::pad(&format!("{}{sign}", text::clip(words, room)), width)
}

fn times(row: &Row) -> String {
    match row.times {
        1 => String::new(),
        times => format!(" ×{times}"),
    }
}

fn cell(words: &str, width: usize) -> String {
    text::pad(&text::clip(&text::printable(words), width - 1), width)
}

fn full_width_text(row: &Row, width: usize) -> String {
    let sign = if row.tone == Tone::Harm { "✗ " } else { "" };
    let words = format!("{sign}{}", text::printable(&row.words));
    let times = times(row);
    let room = width.saturating_sub(4 + times.width());
    let words = format!(" {}{times} ", text::clip(&words, room));

    let rule = width.saturating_sub(words.width());
    format!(
        "{}{words}{}",
        "─".repeat(rule / 2),
        "─".repeat(rule - rule / 2)
    )
}

/// The database's column of a row. If its facts do not all fit, a broken guarantee is shown first, and
/// then the latest facts.
fn database(row: &Row, width: usize) -> Vec<(String, Tone)> {
    let mut facts: Vec<_> = row.database.iter().collect();
    if facts
        .iter()
        .map(|(words, _)| words.width() + 3)
        .sum::<usize>()
        > width + 3
    {
        facts.reverse();
        facts.sort_by_key(|(_, tone)| *tone != Tone::Harm);
    }

    let mut room = width;
    let mut pieces = Vec::new();
    for (words, tone) in facts {
        let separator = if pieces.is_empty() { "" } else { " · " };
        let words = format!("{separator}{}", text::printable(words));
        if words.width() > room && !pieces.is_empty() {
            break;
        }

        pieces.push((text::clip(&words, room).into(), *tone));
        room = room.saturating_sub(words.width());
    }
    pieces
}
