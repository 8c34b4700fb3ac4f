//! Which panel, worker and job the person is looking at, and what is filtered out.

use crate::history::{History, Lane, Moment};
use crate::model::{ActorName, JobId, Millis};
use crate::trace::{Condition, Event, EventKind, narrate};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Panel {
    Workers,
    Jobs,
    Events,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    Worker(ActorName),
    Job(JobId),
}

impl Filter {
    pub fn admits(&self, kind: &EventKind) -> bool {
        match self {
            Self::Worker(name) => kind.worker().is_some_and(|worker| worker.worker() == *name),
            Self::Job(id) => kind.job() == Some(id),
        }
    }
}
