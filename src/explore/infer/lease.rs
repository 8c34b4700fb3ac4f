//! Finds how long a dead worker keeps its job, and the column that predicts the end of that time.
//!
//! If the claim wrote a future time, and the job was not taken over before it, that time is the end of the
//! lease. Otherwise the takeover run gives a window: the job was not yet free at one poll, and was free at
//! the next. Polls can be rare, so the window can be wide. The exact length is then taken from the SQL that
//! freed the job, such as `interval '30 seconds'` or a time passed as a parameter. Failing that, it is the
//! roundest length in the window.

use serde_json::Value as Json;

use super::evidence::is_named_like;
use super::history::{WatchedRun, as_moment, as_text, epoch_unit};
use super::holder::Holder;
use super::job_view::{JobView, Version};
use super::jobs_table::names;
use super::key::literal;
use super::lives::Lives;
use crate::engine::proxied::{Entry, Operation};
use crate::format::design::{intervals_in, lex};
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::{Column, ColumnKind};

/// Statements that are no further apart than this belong to one poll, or to one rescue.
const ONE_POLL: Millis = Millis(500);

/// A new worker is assumed to look for a job within this long of its start.
const LONGEST_START: Millis = Millis::secs(10);

pub struct Lease {
    pub end: LeaseEnd,
    /// The column that says when a waiting job may next be tried.
    pub due: Option<Time>,
}

/// When a dead worker's job becomes free. Each `Millis` is the length of the lease.
pub enum LeaseEnd {
    /// Another worker had the job as soon as it looked, as happens where a lock is all that a worker holds.
    WithConnection,
    Never,
    /// The job was taken over this soon, and no column was seen to predict when.
    Within(Millis),
    /// The column holds the end itself.
    At(Time, Millis),
    /// This long after the time in the column.
    Since(Time, Millis),
}

/// A column that holds a time.
#[derive(Clone)]
pub struct Time {
    pub name: String,
    /// An expression of a timestamp type.
    pub sql: String,
    column: String,
    value: Millis,
    is_heartbeat: bool,
}

impl Lease {
    pub fn find(
        view: &JobView,
        holder: &Holder,
        lives: &Lives,
        run: &WatchedRun,
        killed_at: usize,
        work: &Operation,
    ) -> Self {
        Self {
            end: LeaseEnd::find(view, holder, lives, run, killed_at, work),
            due: due(view, lives),
        }
    }

    pub fn length(&self) -> Option<Millis> {
        match self.end {
            LeaseEnd::WithConnection | LeaseEnd::Never => None,
            LeaseEnd::Within(length) | LeaseEnd::At(_, length) | LeaseEnd::Since(_, length) => {
                Some(length)
            }
        }
    }
}

impl LeaseEnd {
    fn find(
        view: &JobView,
        holder: &Holder,
        lives: &Lives,
        run: &WatchedRun,
        killed_at: usize,
        work: &Operation,
    ) -> Self {
        let versions: Vec<_> = lives
            .takeover
            .iter()
            .map(|sample| &sample.version)
            .collect();
        let Some(&held) = versions.iter().rfind(|version| version.entry < killed_at) else {
            return Self::Never;
        };
        let killed = run.entries[killed_at - 1].time;

        let times = times_set_by_claim(view, holder, versions[0], held);
        let future = times
            .iter()
            .filter(|time| time.value > killed + ONE_POLL)
            .min_by_key(|time| time.value);

        let changes = versions
            .iter()
            .map(|version| version.entry)
            .chain(run.places_of(work));
        let taken = changes.filter(|entry| *entry >= killed_at).min();
        let now = taken.map(|taken| run.entries[taken].time);
        if let Some(end) = future.filter(|end| now.is_none_or(|now| end.value <= now + ONE_POLL)) {
            return Self::At(end.clone(), rounded(end.value - killed));
        }
        let Some((taken, now)) = taken.zip(now) else {
            return Self::Never;
        };

        // The statements of the poll that took the job, the last one first.
        let since_kill = &run.entries[killed_at..=taken];
        let (earlier, poll) =
            since_kill.split_at(since_kill.partition_point(|entry| entry.time < now - ONE_POLL));
        let poll: Vec<_> = poll
            .iter()
            .rev()
            .filter(|entry| entry.statement().is_some())
            .collect();
        let too_early = |entry: &Entry| {
            earlier
                .iter()
                .rfind(|other| other.operation() == entry.operation())
                .map(|other| other.time)
        };

        let heartbeats = times
            .iter()
            .filter(|time| time.is_heartbeat)
            .map(|time| time.value);
        let last_sign = heartbeats.max().unwrap_or(killed).min(killed);
        let window = |entry: &Entry| {
            too_early(entry).unwrap_or(killed) - killed - ONE_POLL..=now - last_sign + ONE_POLL
        };
        let stated = [Certainty::Typed, Certainty::PlainNumber]
            .into_iter()
            .find_map(|certainty| {
                poll.iter().find_map(|entry| {
                    let lengths =
                        stated_lengths(view, held, entry, run.origin, certainty).into_iter();
                    Some((
                        *entry,
                        lengths
                            .filter(|length| *length > ONE_POLL && window(entry).contains(length))
                            .max()?,
                    ))
                })
            });
        let earlier_poll = poll.first().filter(|entry| too_early(entry).is_some());
        let measured =
            earlier_poll.map(|entry| (*entry, roundest(*window(entry).start(), now - killed)));
        let Some((entry, length)) = stated.or(measured).filter(|_| now - killed > ONE_POLL) else {
            return match now - killed > LONGEST_START {
                true => Self::Within(roundest((now - killed) / 2, now - killed)),
                false => Self::WithConnection,
            };
        };

        let code = lex::code(entry.statement().map_or("", |statement| &statement.sql));
        let is_compared = |column: &str| {
            code.windows(2).any(|pair| {
                pair[0].identifier().as_deref() == Some(column)
                    && pair[1].text.starts_with(['<', '+'])
            })
        };
        let past = times.iter().filter(|time| time.value <= killed + ONE_POLL);
        let likeliest = past.rev().max_by_key(|time| {
            let is_bookkeeping = is_named_like(&time.column, &["update", "modif", "create"]);
            (
                time.value > killed - LONGEST_START || time.is_heartbeat,
                is_compared(&time.column),
                time.is_heartbeat,
                !is_bookkeeping,
            )
        });
        likeliest.map_or(Self::Within(length), |time| {
            Self::Since(time.clone(), length)
        })
    }
}

/// The times that a claim wrote to the job's row, and those in its owner's row of a table of heartbeats.
fn times_set_by_claim(
    view: &JobView,
    holder: &Holder,
    submitted: &Version,
    held: &Version,
) -> Vec<Time> {
    let changed = view
        .fields
        .iter()
        .filter(|field| field.of(submitted) != field.of(held));
    let mut times: Vec<_> = changed
        .filter_map(|field| {
            Time::new(
                &field.name,
                &field.sql,
                &field.column,
                field.of(held),
                held.origin,
            )
        })
        .collect();

    let Some(owner) = &holder.owner else {
        return times;
    };
    let name = as_text(owner.of(held));
    for id in view.tables.ids().filter(|table| !view.has_table(*table)) {
        let table = &view.tables[id];
        let is_key = |column: &&Column| table.key.contains(&column.name);
        for link in table.columns.iter().filter(is_key) {
            let Some(row) = held.contents[id]
                .iter()
                .find(|row| name.is_some() && as_text(link.of(row)) == name)
            else {
                continue;
            };
            times.extend(table.columns.iter().filter_map(|column| {
                let sql = format!(
                    "(SELECT max({}) FROM {} WHERE {}::text = {}::text)",
                    column.sql, table.sql, link.sql, owner.sql
                );
                let time = Time::new(
                    &format!("its owner's {}.{}", table.sql, column.name),
                    &sql,
                    column,
                    column.of(row),
                    held.origin,
                )?;
                Some(Time {
                    is_heartbeat: true,
                    ..time
                })
            }));
        }
    }
    times
}

#[derive(Clone, Copy, PartialEq)]
enum Certainty {
    /// An interval, or a time in the past.
    Typed,
    /// A number that may count seconds or milliseconds, or something else altogether.
    PlainNumber,
}

/// The lengths of time that a statement states, in its text, its parameters, or the columns that it names.
fn stated_lengths(
    view: &JobView,
    held: &Version,
    entry: &Entry,
    origin: Timestamp,
    certainty: Certainty,
) -> Vec<Millis> {
    let Some(statement) = entry.statement() else {
        return Vec::new();
    };
    let quoted = statement.sql.split('\'').skip(1).step_by(2).map(Json::from);
    let named = view.fields.iter().filter(|field| {
        matches!(field.kind(), ColumnKind::Interval | ColumnKind::Number)
            && names(&statement.sql, &field.column.name)
    });
    let values = statement
        .params
        .values()
        .chain(named.map(|field| field.of(held)))
        .cloned()
        .chain(quoted);

    let mut lengths = Vec::new();
    for value in values {
        let text = as_text(&value).unwrap_or_default();
        match (as_moment(&value, origin), text.parse::<f64>(), certainty) {
            (Some(moment), _, Certainty::Typed) => lengths.push(rounded(entry.time - moment)),
            (None, Err(_), Certainty::Typed) => lengths.extend(intervals_in(&literal(&text))),
            (None, Ok(number), Certainty::PlainNumber) if number % 1000.0 == 0.0 => {
                lengths.extend([Millis(number as i64), Millis::secs(number as i64)])
            }
            (None, Ok(number), Certainty::PlainNumber) if number % 5.0 == 0.0 => {
                lengths.push(Millis::secs(number as i64))
            }
            _ => {}
        }
    }
    if certainty == Certainty::Typed {
        lengths.extend(intervals_in(&statement.sql));
    }
    // `$1 * interval '1 second'` states a unit, and not a length.
    lengths.retain(|length| *length != Millis::secs(1));
    lengths
}

/// A time that a failure sets in the future, and that the next attempt waits for.
fn due(view: &JobView, lives: &Lives) -> Option<Time> {
    lives
        .failing
        .windows(3)
        .filter(|three| three[0].has_work && !three[1].has_work)
        .find_map(|three| {
            let [attempt, waiting, next] = [0, 1, 2].map(|index| &three[index].version);
            let changed = view
                .fields
                .iter()
                .filter(|field| field.of(attempt) != field.of(waiting));
            let mut times = changed.filter_map(|field| {
                Time::new(
                    &field.name,
                    &field.sql,
                    &field.column,
                    field.of(waiting),
                    waiting.origin,
                )
            });
            times.find(|time| {
                waiting.time + ONE_POLL < time.value && time.value <= next.time + Millis::ONE
            })
        })
}

impl Time {
    fn new(
        name: &str,
        sql: &str,
        column: &Column,
        value: &Json,
        origin: Timestamp,
    ) -> Option<Self> {
        let sql = match column.kind {
            ColumnKind::Timestamp => sql.into(),
            _ => format!("to_timestamp({sql} / {}.0)", epoch_unit(value, origin)?),
        };
        Some(Self {
            name: name.into(),
            sql,
            column: column.name.clone(),
            value: as_moment(value, origin)?,
            is_heartbeat: false,
        })
    }
}

/// Rounds away the few milliseconds that commits add to a measured length.
fn rounded(length: Millis) -> Millis {
    let unit = if length > Millis::secs(3) { 1000 } else { 100 };
    Millis((length.0 + unit / 2) / unit * unit)
}

/// The length in this window that a person would most likely have chosen.
fn roundest(above: Millis, up_to: Millis) -> Millis {
    let units = [3600, 900, 300, 60, 30, 10, 5, 1].map(Millis::secs);
    let mut multiples = units.into_iter().map(|unit| unit * (up_to.0 / unit.0));
    multiples
        .find(|length| *length > above.max(Millis::ZERO))
        .unwrap_or(rounded(up_to))
}
