//! One row of the step view, before it is laid out for a width.
//!
//! Most rows are one statement with its result. The others show a fault, a wait for a lock, or something
//! that belongs to no actor, such as the end of a lease.

use crate::format::trace::narrate::Tone;
use crate::model::{ActorName, Millis};
use crate::render::history::Moment;

pub struct Row {
    /// The moment of the last event that the row covers.
    pub end: Moment,
    pub t: Millis,
    /// The statement's number in the table, counted from 1. `None` if the row is not a statement.
    pub number: Option<u32>,
    /// The moment of the statement's `step` event, which has its SQL and values.
    pub statement: Option<Moment>,
    /// Absent for a row that runs across every column.
    pub actor: Option<ActorName>,
    pub words: String,
    pub tone: Tone,
    /// Whose lock it waits for.
    pub holder: Option<ActorName>,
    /// What its commit changed.
    pub database: Vec<(String, Tone)>,
    /// The actors that have a transaction open after this row.
    pub open: Vec<ActorName>,
    /// How many identical, consecutive rows this one stands for.
    pub times: usize,
}
