//! Runs a design's rules on the observer's connection.
//!
//! A rule is a query that must return no row. An `invariant` is checked after commits throughout the
//! run, and a `finally` rule only at its end. Call `validate` before a run, and `ask` for each check.
//! This file only returns the rows; `check` turns them into a verdict.

use super::catalog::internal_error;
use super::conn::Conn;
use super::read_query::{ReadQuery, Reader};
use super::reply::assignments;
use crate::format::design::{Design, Rule, RuleKind};
use crate::model::Scope;
use crate::model::value::Value;
use crate::util::error::Result;
use crate::util::text;

/// How many of a rule's rows are kept to be shown.
const ROWS_SHOWN: usize = 5;

/// What one rule's query returned.
#[derive(Debug, Clone, PartialEq)]
pub struct RuleRows {
    pub rule: Rule,
    /// The number of rows, or `None` if a table lock blocked the query.
    pub count: Option<u64>,
    /// The first few rows, as text.
    pub first: Vec<String>,
    /// The query sets rows against each other, so a run with a single job may not test it.
    pub compares_rows: bool,
}

pub struct RuleQueries {
    conn: Conn,
    queries: Vec<Query>,
}

struct Query {
    rule: Rule,
    sql: ReadQuery,
    compares_rows: bool,
}

impl RuleQueries {
    pub(super) async fn prepare(reader: &Reader, design: &Design) -> Result<Self> {
        let mut queries = Vec::new();
        for rule in design.rules() {
            let step = &design.steps(rule)[0];
            queries.push(Query {
                rule,
                compares_rows: step.compares_rows(),
                sql: reader.prepare(step, &Scope::default()).await?,
            });
        }

        Ok(Self {
            conn: reader.conn.clone(),
            queries,
        })
    }

    pub(super) fn read_outside_calls(&self) -> bool {
        self.queries
            .iter()
            .any(|query| query.sql.reads_outside_calls())
    }

    /// Runs the invariants, and with `is_end` the `finally` rules too.
    pub async fn ask(&self, is_end: bool) -> Result<Vec<RuleRows>> {
        futures_util::future::try_join_all(self.due(is_end).map(|query| self.run(query))).await
    }

    /// What [`Self::ask`] gives while a table lock hides every rule's rows.
    pub fn hidden(&self, is_end: bool) -> Vec<RuleRows> {
        let hidden = |query: &Query| RuleRows {
            rule: query.rule,
            count: None,
            first: Vec::new(),
            compares_rows: query.compares_rows,
        };
        self.due(is_end).map(hidden).collect()
    }

    fn due(&self, is_end: bool) -> impl Iterator<Item = &Query> {
        let queries = self.queries.iter();
        queries.filter(move |query| is_end || query.rule.kind == RuleKind::Invariant)
    }

    /// Refuses an invariant that is false before anything has happened, or a rule that writes
    /// through a function. Returns the results of the invariants.
    pub async fn validate(&self) -> Result<Vec<RuleRows>> {
        if self.queries.is_empty() {
            return Ok(Vec::new());
        }

        self.conn
            .batch("BEGIN READ ONLY")
            .await
            .map_err(internal_error)?;
        let results = self.ask(true).await;
        self.conn.batch("ROLLBACK").await.map_err(internal_error)?;

        // A `finally` rule may well be false until the work is done.
        let mut results = results?;
        results.retain(|result| !result.rule.is_final());
        self.refuse_false(&results, "from the start")?;
        Ok(results)
    }

    /// Fails with an error at the first rule that returned rows. `when` goes into the message.
    pub fn refuse_false(&self, results: &[RuleRows], when: &str) -> Result<()> {
        for query in &self.queries {
            if let Some(result) = results.iter().find(|result| result.rule == query.rule)
                && let Some(count @ 1..) = result.count
            {
                return Err(query.sql.step.place.error(format!(
                    "the rule `{}` is false {when}: it returns {} ({}). Each row is a violation, so the query must select only rows that should never exist",
                    query.rule.name,
                    text::count(count, "row"),
                    result.first.join("; ")
                )));
            }
        }
        Ok(())
    }

    async fn run(&self, query: &Query) -> Result<RuleRows> {
        let mut first = Vec::new();
        let keep = |row: Vec<Value>| {
            if first.len() < ROWS_SHOWN {
                first.push(assignments(query.sql.columns(), &row));
            }
        };

        let count = query.sql.run(&Scope::default(), keep).await?;
        Ok(RuleRows {
            rule: query.rule,
            count,
            first,
            compares_rows: query.compares_rows,
        })
    }
}
