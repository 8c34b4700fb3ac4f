//! The statements that matter: those of each transaction that changed `jobs` or `effects`.

use crate::engine::sim::Summary;
use crate::format::scenario::Point;
use crate::format::trace::{Event, LearntPoint};
use crate::model::Op;
use crate::postgres::Snapshot;
use crate::postgres::program::Statement;
use crate::util::text;

/// What one healthy worker did with one job.
#[derive(Default)]
pub struct HealthyRun {
    pub points: Points,
    /// The tables with one job in them, which saves later runs a `--submit`.
    pub(super) one_job: Option<Snapshot>,
    pub summary: Summary,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Default)]
pub struct Points(Vec<KnownStatement>);

#[derive(Debug, Clone)]
pub struct KnownStatement {
    pub op: Op,
    /// Its place in the operation, from 1.
    pub number: u32,
    shape: String,
    /// The statement before it in its transaction. A `COMMIT` is known only by that.
    after: Option<String>,
}

impl KnownStatement {
    pub fn point(&self) -> Point {
        Point::Step(self.op, Some(self.number.to_string().into()))
    }

    pub fn is_commit(&self) -> bool {
        ["commit", "end"].contains(&self.shape.split(' ').next().unwrap_or_default())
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
    /// Adds a transaction of the healthy run.
    pub fn learn(&mut self, op: Op, transaction: &[Statement]) {
        let mut after = None;

        for Statement { shape, .. } in transaction {
            let number = self.count(op) + 1;
            self.0.push(KnownStatement {
                op,
                number,
                shape: shape.clone(),
                after: after.replace(shape.clone()),
            });
        }
    }

    pub fn all(&self) -> &[KnownStatement] {
        &self.0
    }

    pub fn count(&self, op: Op) -> u32 {
        self.0.iter().filter(|known| known.op == op).count() as u32
    }

    /// Which it is, given what came before it in its transaction. Only who holds a job starts
    /// to complete one, but the `previous` statement may have ended the job ahead of its effect.
    pub fn find(
        &self,
        statement: &Statement,
        earlier: &[Statement],
        holds_job: bool,
        previous: Option<(Op, u32)>,
    ) -> Option<&KnownStatement> {
        let after = earlier.last().map(|earlier| &earlier.shape);

        self.0.iter().find(|known| {
            known.shape == statement.shape
                && known.after.as_ref() == after
                && (holds_job
                    || known.op != Op::Complete
                    || previous == Some((Op::Complete, known.number - 1)))
        })
    }

    /// The number of the statement that a label names. `commit` is the operation's last.
    pub fn number(&self, op: Op, label: Option<&str>) -> Option<u32> {
        let number = match label {
            None => 1,
            Some("commit") => self.count(op),
            Some(label) => label.parse().ok()?,
        };
        Some(number).filter(|number| (1..=self.count(op)).contains(number))
    }
}
