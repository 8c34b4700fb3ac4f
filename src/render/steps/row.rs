//! One row of the step view.

use crate::format::trace::narrate::Tone;
use crate::model::{ActorName, Millis};
use crate::render::history::Moment;

pub struct Row {
    /// The moment at which all of it has happened.
    pub end: Moment,
    pub t: Millis,
    /// Only a statement has one.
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
    /// Who is in a transaction once it has happened.
    pub open: Vec<ActorName>,
    /// How many times in a row it happened.
    pub times: usize,
}
