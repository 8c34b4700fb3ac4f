//! What a trace records of a real program's HTTP call to the outside service.
//!
//! The outside service is the lab's stand-in for something like a payment API. Only the method, the
//! path and the idempotency key are recorded. The other headers, the query string and the body are left
//! out, because they may hold credentials and traces get shared.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{JobId, Route};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Its idempotency key.
    pub key: Option<String>,
}

/// A call that counts towards `single_delivery`, with everything that the checker needs to judge it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    #[serde(flatten)]
    pub request: Request,
    pub route: Route,
    /// How many times the service acts on this route for one job in a run without faults.
    pub usual: usize,
    /// The jobs that the call may be for. There are several if its sender has claimed a batch.
    pub among: Vec<JobId>,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)?;
        self.key
            .iter()
            .try_for_each(|key| write!(f, " with key {key}"))
    }
}

impl Delivery {
    /// "job 1", or "job 1 or 2".
    pub fn jobs_in_words(&self) -> String {
        let jobs: Vec<&str> = self.among.iter().map(|job| &**job).collect();
        format!("job {}", jobs.join(" or "))
    }
}
