//! A job's id in the queue's own tables.

use lean_string::LeanString;

use crate::model::value::Value;

/// It is kept as text, so that ids of any type can be compared.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub LeanString);

impl QueueId {
    pub fn of(value: &Value) -> Self {
        Self(value.as_text().unwrap_or_default())
    }
}
