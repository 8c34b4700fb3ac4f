//! Names a real program's statements, so that a script can stop a worker at one. Such a name is a *point*.
//!
//! The statements with which the healthy worker claims and completes a job are numbered: `claim.1`,
//! `complete.2`. They are recognized later by their *shape* (the text without its values) and by the
//! statement before them. Any other statement is named after its text: `sql.update_jobs_3fa2`.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::outside::{Habits, Service};
use crate::engine::script::Summary;
use crate::format::scenario::Point;
use crate::format::trace::{Event, LearntPoint};
use crate::model::{Millis, Op};
use crate::postgres::Snapshot;
use crate::postgres::program::Statement;
use crate::util::text;

/// A cache of the state just after a run's first jobs were enqueued, by their number: the tables, the
/// outside service and the time. Later runs restore it instead of running `--submit` again.
pub type FirstJobs = Arc<Mutex<HashMap<u32, (Snapshot, Service, Millis)>>>;

/// What one healthy worker did with one job.
#[derive(Default)]
pub struct HealthyRun {
    pub points: Points,
    pub(super) habits: Habits,
    pub(super) first_jobs: FirstJobs,
    /// The worker has a handler for `SIGTERM`. Without one, a stop is a kill.
    pub can_stop_gracefully: bool,
    pub summary: Summary,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Default)]
pub struct Points {
    known: Vec<KnownStatement>,
    /// The shapes that a worker has sent before it ever had a job: its polls, and its rescue.
    pub(super) routine: HashSet<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KnownStatement {
    pub op: Op,
    /// Its place in the operation, from 1.
    pub number: u32,
    shape: String,
    /// The statement before it in its transaction. A `COMMIT` is known only by that.
    after: Option<String>,
    /// Only a worker that holds a job sends this. False for a claim, and for a completion that takes the
    /// job in the same transaction.
    needs_job: bool,
}

impl KnownStatement {
    pub fn point(&self) -> Point {
        Point::Step(self.op, Some(self.number.to_string().into()))
    }
}

impl From<&KnownStatement> for LearntPoint {
    fn from(known: &KnownStatement) -> Self {
        Self {
            op: known.op,
            number: known.number,
            sql: text::clip(&known.shape, 80).to_string(),
        }
    }
}

impl Points {
    /// Adds a transaction of the healthy run, unless it repeats one: a job may be tried twice.
    pub(super) fn learn(&mut self, op: Op, transaction: &[Statement], needs_job: bool) {
        let mut after = None;

        for Statement { shape, .. } in transaction {
            let is_same = |known: &KnownStatement| {
                known.op == op && known.shape == *shape && known.after == after
            };
            if !self.known.iter().any(is_same) {
                self.known.push(KnownStatement {
                    op,
                    number: self.count(op) + 1,
                    shape: shape.clone(),
                    after: after.clone(),
                    needs_job,
                });
            }
            after = Some(shape.clone());
        }
    }

    pub fn all(&self) -> &[KnownStatement] {
        &self.known
    }

    pub fn count(&self, op: Op) -> u32 {
        self.known.iter().filter(|known| known.op == op).count() as u32
    }

    /// Finds the numbered statement that `statement` is, given the `earlier` ones of its transaction.
    ///
    /// A completion's statement matches only if the worker holds a job, or if it directly follows
    /// `previous`. The second case is a worker that marks the job done first, and then writes the effect.
    pub(super) fn find(
        &self,
        statement: &Statement,
        earlier: &[Statement],
        holds_job: bool,
        previous: Option<&KnownStatement>,
    ) -> Option<&KnownStatement> {
        let after = earlier.last().map(|earlier| &earlier.shape);
        let follows = |known: &KnownStatement| {
            previous.is_some_and(|previous| {
                (previous.op, previous.number + 1) == (known.op, known.number)
            })
        };
        let mut alike = self.known.iter().filter(|known| {
            known.shape == statement.shape
                && known.after.as_ref() == after
                && (holds_job || !known.needs_job || follows(known))
        });

        // An ORM may send the same statement to claim and to complete. Completions are later in the list.
        if holds_job {
            alike.next_back()
        } else {
            alike.next()
        }
    }

    /// Turns a script's point into the name of an actual statement. No label means the operation's first
    /// statement. A label that the program lacks, such as `commit`, means its last.
    pub(super) fn resolve(&self, point: &Point) -> Point {
        let label = |op: Op, label: Option<&str>| match (self.count(op), label) {
            (0, _) => label.map(Into::into),
            (_, None) => Some("1".into()),
            (count, Some(label)) => Some(
                label
                    .parse()
                    .unwrap_or(count)
                    .clamp(1, count)
                    .to_string()
                    .into(),
            ),
        };

        match point {
            Point::Step(op, name) => Point::Step(*op, label(*op, name.as_deref())),
            Point::Inside(op, name, stop) => Point::Inside(*op, label(*op, name.as_deref()), *stop),
            Point::Work | Point::Send => point.clone(),
        }
    }
}

/// The name of a statement that is not numbered: its verb, its table, and a digest of its text.
///
/// The digest ends at the first `WHERE`. That is where most races are mended, and so a saved
/// scenario still finds its statement afterwards.
pub fn label(statement: &Statement, earlier: &[Statement]) -> Point {
    // One `COMMIT` is told from another by the statement before it.
    if let ("commit" | "end", Some(last)) = (statement.shape.as_str(), earlier.last()) {
        return Point::Step(Op::Sql, Some(format!("commit_{}", name(last)).into()));
    }
    Point::Step(Op::Sql, Some(name(statement).into()))
}

/// The point of a `BEGIN` that is sent in a batch of its own. It is not recorded as a step, and only `until
/// A sends` can stop at it.
pub fn begin() -> Point {
    Point::Step(Op::Sql, Some("begin".into()))
}

/// The first table that a statement names. A query with no table gives the function that it calls.
pub fn table(shape: &str) -> &str {
    let words: Vec<&str> = head(shape).collect();
    let is_name = |word: &&&str| word.starts_with(|c: char| c.is_alphabetic() || c == '"');

    let start = words
        .iter()
        .position(|word| ["update", "into", "from"].contains(word));
    let mut object = words[start.unwrap_or(0)..]
        .iter()
        .skip(1)
        .skip_while(|word| !is_name(word));
    let name = object.next();
    let name = if object.next() == Some(&".") {
        object.next()
    } else {
        name
    };
    name.copied().unwrap_or_default()
}

fn head(shape: &str) -> impl Iterator<Item = &str> {
    shape.split(' ').take_while(|word| *word != "where")
}

fn name(statement: &Statement) -> String {
    let words: Vec<&str> = head(&statement.shape).collect();
    let plain = |word: &str| {
        word.chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
            .take(24)
            .collect()
    };
    let digest = format!(
        "{:04x}",
        crc32fast::hash(words.join(" ").as_bytes()) & 0xffff
    );
    let parts: [String; 3] = [
        plain(words.first().unwrap_or(&"")),
        plain(table(&statement.shape)),
        digest,
    ];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();

    parts.join("_")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::design::shape;

    fn name(sql: &str) -> String {
        label(
            &Statement {
                shape: shape(sql),
                ..Statement::default()
            },
            &[],
        )
        .to_string()
    }

    #[test]
    fn a_statement_keeps_its_name_when_its_condition_is_mended() {
        let flawed = name("UPDATE app.jobs SET state = 'queued' WHERE id = 1");

        assert!(flawed.starts_with("sql.update_jobs_"), "{flawed}");
        assert_eq!(
            flawed,
            name("UPDATE app.jobs SET state = 'queued' WHERE id = 1 AND token = 2")
        );
        assert_ne!(
            flawed,
            name("UPDATE app.jobs SET expires_at = now() WHERE id = 1")
        );
        assert!(name("SELECT queue.add_job('x')").starts_with("sql.select_add_job_"));
    }
}
