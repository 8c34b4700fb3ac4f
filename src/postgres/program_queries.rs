//! The queries that only a design for real programs has.
//!
//! Its `effects` section may hold several queries, since an application may write its results to
//! several tables. It may also have `reply` sections, each of which computes the JSON that the lab's
//! outside service answers on one route. All of them are prepared with the `Observer`, and run on its
//! connection.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use tokio_postgres::types::Type;

use super::queue_id::QueueId;
use super::read_query::{ReadQuery, Reader};
use crate::format::design::{Design, Section};
use crate::model::value::Value;
use crate::model::{Route, Scope};
use crate::util::error::Result;

/// What one query of the `effects` section returned.
pub enum EffectRows {
    ByJob(BTreeMap<QueueId, u32>),
    /// The number of rows of a query that returns no column. The lab must work out their jobs from who
    /// committed them.
    Unnamed(usize),
}

#[derive(Default)]
pub struct ProgramQueries {
    effects: Vec<ReadQuery>,
    replies: Vec<(Route, ReadQuery)>,
}

impl ProgramQueries {
    pub(super) async fn prepare(reader: &Reader, design: &Design) -> Result<Self> {
        let mut queries = Self::default();

        for step in design.steps(Section::Effects) {
            let query = reader.prepare(step, &Scope::default()).await?;
            if query.columns().count() > 0 && !query.columns().any(|name| name == "job") {
                return Err(step
                    .place
                    .error("this query must return a column named `job`; name it with `AS job`"));
            }
            queries.effects.push(query);
        }

        let mut scope = Scope::default();
        for name in ["method", "path", "key", "id"] {
            scope.set(&name.into(), Value::null(Type::TEXT));
        }
        scope.set(&"body".into(), Value::null(Type::JSONB));
        scope.set(&"job".into(), Value::null(reader.job_type.clone()));
        for route in design.replies() {
            let step = &design.steps(Section::Reply(route))[0];
            queries
                .replies
                .push((route, reader.prepare(step, &scope).await?));
        }
        Ok(queries)
    }

    pub(super) fn read_outside_calls(&self) -> bool {
        let replies = self.replies.iter().map(|(_, query)| query);
        self.effects
            .iter()
            .chain(replies)
            .any(ReadQuery::reads_outside_calls)
    }

    /// `None` if a table lock blocked one of the queries.
    pub async fn effects(&self) -> Result<Option<Vec<EffectRows>>> {
        let all = try_join_all(self.effects.iter().map(effect_rows)).await?;
        Ok(all.into_iter().collect())
    }

    /// The body that the design wants a request to be answered with, if it has a `reply` that gives one.
    pub async fn reply(&self, method: &str, path: &str, scope: &Scope) -> Result<Option<String>> {
        let mut replies = self.replies.iter();
        let Some((_, query)) = replies.find(|(route, _)| route.matches(method, path)) else {
            return Ok(None);
        };

        let mut values = Vec::new();
        query.run(scope, |row| values.extend(row)).await?;
        match values.iter().map(Value::as_text).collect::<Vec<_>>().as_slice() {
            [] | [None] => Ok(None),
            [Some(text)] if serde_json::from_str::<serde_json::Value>(text).is_ok() => Ok(Some(text.to_string())),
            _ => Err(query.step.place.error(
                "a `reply` must return one JSON value, as `SELECT json_build_object('id', :id)` does",
            )),
        }
    }
}

async fn effect_rows(query: &ReadQuery) -> Result<Option<EffectRows>> {
    let column = query.columns().position(|name| name == "job");
    let mut by_job = BTreeMap::new();
    let take = |row: Vec<Value>| {
        if let Some(job) = column
            .map(|column| &row[column])
            .filter(|job| !job.is_null())
        {
            *by_job.entry(QueueId::of(job)).or_default() += 1;
        }
    };

    let count = query.run(&Scope::default(), take).await?;
    Ok(count.map(|count| match column {
        Some(_) => EffectRows::ByJob(by_job),
        None => EffectRows::Unnamed(count as usize),
    }))
}
