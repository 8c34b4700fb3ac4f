//! Has PostgreSQL parse every step of a design before the run, so that an error in the SQL is reported
//! at once, with its line.
//!
//! A step's parameters, such as `:token`, are the columns that earlier steps returned. So `check`
//! prepares the operations in the order in which a worker runs them, and carries the columns' types
//! forward in a `Scope`. The resulting `Catalog` binds the values of each step during a run.
//!
//! `mistake` and `internal_error`, which turn a `Failure` into an error for the user, are also here.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::conn::Conn;
use super::reply::Failure;
use crate::format::design::{Design, Guard, Mode, Step};
use crate::model::value::Value;
use crate::model::{BuiltinParams, Op, Scope};
use crate::util::error::{Error, Result};
use crate::util::text;

pub async fn check(
    conn: &Conn,
    design: &Design,
    params: &BuiltinParams,
    mode: Mode,
) -> Result<Catalog> {
    let checker = StepParser {
        conn,
        design,
        params,
        mode,
    };
    let started = checker.operation(Op::Start, Scope::default()).await?;
    let with_job = |mut scope: Scope, ty: Type| {
        scope.set(&"job".into(), Value::null(ty));
        scope
    };
    let enqueued = checker
        .operation(Op::Enqueue, with_job(Scope::default(), Type::INT8))
        .await?;
    checker.operation(Op::Reap, Scope::default()).await?;
    for op in [Op::Beat, Op::OnStop] {
        checker.operation(op, started.clone()).await?;
    }

    let claimed = checker.operation(Op::Claim, started.clone()).await?;
    let job = match (claimed.get("job"), design.steps(Op::Claim)) {
        (None, steps @ [first, ..]) => {
            let last = steps.iter().rfind(|step| step.does_work()).unwrap_or(first);
            return Err(last
                .place
                .error("`claim` must return a column named `job`, as in `RETURNING id AS job`"));
        }
        (job, _) => job.or(enqueued.get("job")),
    };
    let job_type = job.map_or(Type::INT8, |job| job.ty.clone());

    for task in design.tasks() {
        checker
            .operation(task, with_job(Scope::default(), job_type.clone()))
            .await?;
    }
    let by_id = checker
        .operation(Op::ClaimById, with_job(started, job_type.clone()))
        .await?;
    let mut returned = checker.operation(Op::Renew, claimed).await?;
    for op in [Op::Complete, Op::Fail] {
        checker.operation(op, returned.clone()).await?;
    }
    returned.absorb(&by_id);
    Ok(Catalog { returned, job_type })
}

/// The types that PostgreSQL found for a design's parameters.
#[derive(Clone)]
pub struct Catalog {
    /// A null of the right type for every parameter that some step returns.
    returned: Scope,
    /// The type of the queue's own ids, as its claim returns them.
    pub job_type: Type,
}

impl Catalog {
    /// The values for a step's parameters. A parameter that no step has returned yet, such as a column
    /// of `renew` before the first renewal, is a null of the right type.
    pub fn bind(&self, step: &Step, scope: &Scope, params: &BuiltinParams) -> Vec<Value> {
        let value = |name: &str| {
            scope
                .get(name)
                .cloned()
                .or_else(|| params.get(name))
                .or_else(|| self.returned.get(name).cloned())
        };
        step.params
            .iter()
            .map(|name| value(name).unwrap_or(Value::null(Type::TEXT)))
            .collect()
    }
}

struct StepParser<'a> {
    conn: &'a Conn,
    design: &'a Design,
    params: &'a BuiltinParams,
    mode: Mode,
}

impl StepParser<'_> {
    /// Returns the scope that the operation ends with.
    async fn operation(&self, op: Op, mut scope: Scope) -> Result<Scope> {
        for step in self.design.steps(op) {
            let types: Vec<Type> = values(step, &scope, self.params)?
                .into_iter()
                .map(|value| value.ty)
                .collect();
            let prepared = self
                .conn
                .prepare(&step.sql(self.mode), &types)
                .await
                .map_err(|failure| mistake(step, &failure, self.mode))?;
            let names = || prepared.columns.iter().map(|(name, _)| name);
            if let Guard::Column(column) = &step.guard
                && !names().any(|name| name == column)
            {
                return Err(step
                    .place
                    .error(text::unknown("guard column", column, names())));
            }
            prepared
                .columns
                .iter()
                .for_each(|(name, ty)| scope.set(name, Value::null(ty.clone())));
        }
        Ok(scope)
    }
}

/// The values for a step, or an error at the first parameter that nothing supplies.
pub fn values(step: &Step, scope: &Scope, params: &BuiltinParams) -> Result<Vec<Value>> {
    let value = |(index, name): (usize, &lean_string::LeanString)| {
        scope
            .get(name)
            .cloned()
            .or_else(|| params.get(name))
            .ok_or_else(|| {
                let known = scope
                    .names()
                    .map(|name| name.as_str())
                    .chain(BuiltinParams::NAMES)
                    .map(|name| format!(":{name}"));
                step.place_of(index)
                    .error(text::unknown("parameter", &format!(":{name}"), known))
            })
    };
    step.params.iter().enumerate().map(value).collect()
}

/// Turns a step's failure into an error that points at its line in the design.
pub fn mistake(step: &Step, failure: &Failure, mode: Mode) -> Error {
    match failure {
        Failure::Raised { code, .. } if *code == SqlState::CONNECTION_FAILURE => Error::no_answer(),
        Failure::Raised { message, .. } if failure.is_exhaustion() => {
            Error::Environment(format!("PostgreSQL says: {message}"))
        }
        Failure::Raised {
            message, position, ..
        } => step.error_at(*position, mode, format!("PostgreSQL says: {message}")),
        Failure::LinkLost => Error::server_gone(),
    }
}

/// The error for a failure of one of the lab's own statements, which is never the design's fault.
pub(super) fn internal_error(failure: Failure) -> Error {
    match failure {
        Failure::LinkLost => Error::server_gone(),
        Failure::Raised { code, .. } if code == SqlState::CONNECTION_FAILURE => Error::no_answer(),
        failure => Error::Environment(format!(
            "PostgreSQL refused one of the lab's own statements: {failure}"
        )),
    }
}
