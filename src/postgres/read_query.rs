//! One of a design's queries that only read: a rule, a real program's `effects` query or a `reply`.
//!
//! With real programs such a query may select from `outside_calls`, the calls that the programs have
//! made to the outside service. That is not a real table: the query is wrapped in a `WITH` clause that
//! reads the calls from a JSON parameter. So they survive a crash of the server, and recording one
//! commits nothing.

use std::cell::RefCell;
use std::rc::Rc;

use tokio_postgres::types::Type;

use super::catalog::{self, internal_error, mistake};
use super::conn::{Conn, Prepared};
use super::reply::Failure;
use crate::format::design::{Mode, Step, lex};
use crate::model::value::Value;
use crate::model::{BuiltinParams, Scope};
use crate::util::error::{Error, Result};

/// The rows of `outside_calls`, as the text of a JSON array. All the queries of one observer share it.
pub type OutsideCalls = Rc<RefCell<String>>;

/// What all the queries of one observer are prepared with.
#[derive(Clone)]
pub struct Reader {
    pub conn: Conn,
    pub mode: Mode,
    pub params: BuiltinParams,
    /// The type of the `job` column in the `jobs` query.
    pub job_type: Type,
    pub calls: OutsideCalls,
}

pub struct ReadQuery {
    reader: Reader,
    pub step: Step,
    prepared: Prepared,
    /// What stands before the design's own text, to define `outside_calls`. It is empty if that is not read.
    prefix: String,
}

impl Reader {
    /// `scope` has a value of the right type for each parameter that is not built in.
    pub async fn prepare(&self, step: &Step, scope: &Scope) -> Result<ReadQuery> {
        let values = catalog::values(step, scope, &self.params)?;
        let mut types: Vec<_> = values.into_iter().map(|value| value.ty).collect();
        let (mut sql, mut prefix) = (step.sql(self.mode), String::new());

        if self.reads_outside_calls(step).await? {
            types.push(Type::TEXT);
            prefix = format!(
                "WITH outside_calls AS (SELECT * FROM jsonb_to_recordset(${}::jsonb) AS call (job {}, worker text, \
                 method text, path text, key text, body jsonb, at timestamptz, acted boolean)) SELECT * FROM (",
                types.len(),
                self.job_type
            );
            sql = format!("{prefix}{sql}\n) AS query");
        }
        let prepared = self.conn.prepare(&sql, &types).await;

        Ok(ReadQuery {
            prepared: prepared.map_err(|failure| error_in(step, &prefix, failure, self.mode))?,
            reader: self.clone(),
            step: step.clone(),
            prefix,
        })
    }

    /// Whether the step needs the lab's `outside_calls`. If the application has a table of that name,
    /// the step reads that table instead.
    async fn reads_outside_calls(&self, step: &Step) -> Result<bool> {
        if self.mode != Mode::Programs
            || !lex::words(&step.text).any(|word| word == "outside_calls")
        {
            return Ok(false);
        }
        let sql = "SELECT 1 WHERE to_regclass('outside_calls') IS NULL";
        let is_free = self.conn.first_value(sql, &[]).await;
        Ok(is_free.map_err(internal_error)?.is_some())
    }
}

impl ReadQuery {
    pub fn columns(&self) -> impl Iterator<Item = &str> + Clone {
        self.prepared.columns.iter().map(|(name, _)| name.as_str())
    }

    pub fn reads_outside_calls(&self) -> bool {
        !self.prefix.is_empty()
    }

    /// Returns the number of rows, or `None` if a table lock blocked the query.
    pub async fn run(&self, scope: &Scope, take: impl FnMut(Vec<Value>)) -> Result<Option<u64>> {
        let reader = &self.reader;
        let mut values = catalog::values(&self.step, scope, &reader.params)?;
        if self.reads_outside_calls() {
            values.push(Value::text(&reader.calls.borrow()));
        }

        match reader
            .conn
            .for_each_row(&self.prepared, &values, take)
            .await
        {
            Ok(count) => Ok(Some(count)),
            Err(failure) if failure.is_lock_timeout() => Ok(None),
            Err(failure) => Err(error_in(&self.step, &self.prefix, failure, reader.mode)),
        }
    }
}

/// The error for a failed query. PostgreSQL's position includes the prefix, which the user did not
/// write, so its length is subtracted.
fn error_in(step: &Step, prefix: &str, mut failure: Failure, mode: Mode) -> Error {
    if let Failure::Raised {
        position: Some(position),
        ..
    } = &mut failure
    {
        *position = position.saturating_sub(prefix.chars().count() as u32);
    }
    mistake(step, &failure, mode)
}
