//! The values that a design's `:name` parameters are bound to.
//!
//! They have two sources. `BuiltinParams` are supplied by the run, such as `:worker` and `:lease`. A
//! `Scope` holds the columns that earlier steps returned: after a claim that ends in
//! `RETURNING id AS job, fencing_token AS token`, the later steps can use `:job` and `:token`.

use lean_string::LeanString;
use tokio_postgres::types::Type;

use crate::model::Millis;

use crate::model::value::{Timestamp, Value};

/// The columns that earlier steps have returned, by name. A later value replaces an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope(Vec<(LeanString, Value)>);

impl Scope {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &LeanString, value: Value) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.clone(), value)),
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other
            .0
            .iter()
            .for_each(|(name, value)| self.set(name, value.clone()));
    }

    pub fn names(&self) -> impl Iterator<Item = &LeanString> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn job(&self) -> Option<&Value> {
        self.get("job").filter(|job| !job.is_null())
    }
}

/// The parameters that every statement can use.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BuiltinParams {
    pub worker: LeanString,
    /// The worker's own clock, which a `skew` fault moves away from the database's.
    pub worker_now: Timestamp,
    pub lease: Millis,
    /// The job to enqueue, or to claim by id.
    pub job: Option<Value>,
    pub key: Option<LeanString>,
    pub backoff: Millis,
    pub max_runtime: Millis,
    pub max_attempts: u32,
}

impl BuiltinParams {
    pub const NAMES: [&str; 9] = [
        "worker",
        "error",
        "key",
        "lease",
        "backoff",
        "max_runtime",
        "lease_secs",
        "max_attempts",
        "worker_now",
    ];

    /// A copy in which `:worker` is `name`.
    pub fn for_worker(&self, name: &str) -> Self {
        Self {
            worker: name.into(),
            ..self.clone()
        }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        Some(match name {
            "job" => self.job.clone()?,
            "worker" => Value::text(&self.worker),
            "error" => Value::text("the work failed"),
            "key" => self
                .key
                .as_deref()
                .map_or(Value::null(Type::TEXT), Value::text),
            "lease" => Value::interval(self.lease),
            "backoff" => Value::interval(self.backoff),
            "max_runtime" => Value::interval(self.max_runtime),
            "lease_secs" => Value::integer(((self.lease + Millis(999)) / 1000).0 as i32),
            "max_attempts" => Value::integer(self.max_attempts as i32),
            "worker_now" => Value::timestamp(self.worker_now),
            _ => return None,
        })
    }
}
