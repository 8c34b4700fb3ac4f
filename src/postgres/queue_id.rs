//! A job's id in the queue's own tables, such as a serial number or a UUID.
//!
//! It is the `job` column of the design's queries, and the key of the observer's results. It may differ
//! from the `JobId` by which scripts and traces name the job.

use lean_string::LeanString;

use crate::model::value::Value;

/// The id as text, so that ids of any type can be compared.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub LeanString);

impl QueueId {
    pub fn of(value: &Value) -> Self {
        Self(value.as_text().unwrap_or_default())
    }
}
