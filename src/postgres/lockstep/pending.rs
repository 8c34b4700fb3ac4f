//! A statement that has not finished, and the SQL that the lab sends around it.
//!
//! A statement that would commit by itself may be *wrapped*: the lab sends `BEGIN` before it, and
//! `COMMIT` as a separate call. The lab can then choose the moment of the commit, even if the statement
//! was waiting for a lock. `first_action` also sets the time that `now()` returns, and turns on the
//! triggers that stop a statement before a write.

use super::call::{Action, Peer};
use super::features::SqlFeatures;
use super::request::{Request, StopAt};
use crate::format::design::StepKind;
use crate::model::Stop;
use crate::postgres::Rows;

#[derive(Debug, Clone, Hash)]
pub struct PendingStatement<T> {
    pub request: Request,
    /// The caller's context, which is returned with the reply.
    pub sender: T,
    /// The statement runs in a transaction that the lab opened and has not yet committed.
    pub is_wrapped: bool,
    /// The statement's result, kept while only that commit is left.
    pub rows: Option<Rows>,
    pub stop_at: StopAt,
    pub stopped: Option<Stop>,
}

impl<T> PendingStatement<T> {
    /// The call that sends the statement. `is_inside` says that its sender has a transaction open.
    pub fn first_action(
        &self,
        features: &SqlFeatures,
        reads_clock: bool,
        is_inside: bool,
        peers: Vec<Peer>,
    ) -> Action {
        let request = &self.request;
        let step = request.step();
        let pin = |time: &str| match reads_clock {
            true => format!("SET LOCAL leaselab.{time}_ms = {};", request.sent.0),
            false => String::new(),
        };

        if step.kind == StepKind::Begin && !is_inside {
            return Action::Begin(format!("{}; {}", step.text, pin("transaction")));
        }
        if !step.does_work() {
            return Action::SendText(step.text.clone());
        }

        let stop = self.stop_at.write(0);
        let mut before = String::new();
        if self.is_wrapped {
            before = format!("BEGIN; {}", pin("transaction"));
        }
        if features.reads_statement_time && (is_inside || self.is_wrapped) {
            before += &pin("statement");
        }
        if stop.is_some() {
            before += "SET LOCAL leaselab.stops = 0;";
        }

        Action::Send {
            request: request.clone(),
            before,
            in_transaction: is_inside || self.is_wrapped,
            stop,
            peers,
        }
    }

    /// The call that commits the lab's transaction. It too can wait, for a deferred constraint.
    pub fn commit(&mut self) -> Action {
        self.is_wrapped = false;
        Action::SendText("COMMIT".into())
    }
}
