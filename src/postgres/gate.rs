//! Shows why a write was accepted or refused, by evaluating each condition of its `WHERE` clause.
//!
//! The lab calls that clause the write's *gate*. For `WHERE id = :job AND token = :token`, the result
//! might say that the first condition holds, and that the second fails as `2 = 1`. `engine/sim` records
//! this with the step. The conditions run on the observer's connection and are rolled back, so
//! explaining a write does not change the run.

use super::catalog::internal_error;
use super::lab::Lab;
use crate::format::design::{self, GateSql, Step};
use crate::format::trace::{Gate, GateCondition};
use crate::model::Millis;
use crate::model::value::{Timestamp, Value};
use crate::util::error::Result;

/// A statement as it was sent.
pub struct Sent<'a> {
    pub step: &'a Step,
    pub values: &'a [Value],
    /// What `now()` is in its transaction.
    pub transaction_began: Millis,
}

/// Evaluates the conditions against the committed row, in a read-only transaction. Returns `None`
/// if the statement is too complex to take apart.
pub async fn explain_gate(lab: &Lab, sent: Sent<'_>, origin: Timestamp) -> Result<Option<Gate>> {
    // A condition that takes an advisory lock cannot be evaluated without taking the lock.
    let gate = GateSql::of(sent.step).filter(|_| !design::mentions(sent.step, &["advisory"]));
    let Some(gate) = gate else { return Ok(None) };
    let Ok(query) = Step::with_params(&gate.query(), sent.step.place.clone()) else {
        return Ok(None);
    };

    let bound = || sent.step.params.iter().zip(sent.values);
    let value = |name| {
        bound()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value.clone())
    };
    let values: Vec<Value> = query.params.iter().filter_map(value).collect();

    let conn = &lab.observer.conn;
    let begin = format!(
        "BEGIN READ ONLY; SET LOCAL leaselab.transaction_ms = {}",
        sent.transaction_began.0
    );
    conn.batch(&begin).await.map_err(internal_error)?;
    let reply = conn.run(None, &query, &values).await;
    conn.batch("ROLLBACK").await.map_err(internal_error)?;

    let conditions = match reply.as_ref().map(|reply| &reply.rows[..]) {
        Ok([row]) => conditions(&gate, row, origin),
        Ok([]) => vec![GateCondition {
            sql: gate.finder().text.clone(),
            values: "no such row".into(),
            holds: false,
        }],
        _ => return Ok(None),
    };
    Ok(Some(Gate {
        head: gate.head,
        conditions,
    }))
}

fn conditions(gate: &GateSql, row: &[Value], origin: Timestamp) -> Vec<GateCondition> {
    let mut cells = row.iter();
    let mut conditions = Vec::new();

    for condition in &gate.conditions {
        let holds = cells.next().is_some_and(|truth| !truth.fails_guard());
        let values = condition.comparison.as_ref().and_then(|[_, operator, _]| {
            let (left, right) = (cells.next()?.in_run(origin), cells.next()?.in_run(origin));
            Some(format!("{left} {operator} {right}"))
        });

        conditions.push(GateCondition {
            sql: condition.text.clone(),
            values: values.unwrap_or_default(),
            holds,
        });
    }
    conditions
}
