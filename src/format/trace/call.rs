//! What a trace records of a real program's call to the outside service. It never holds a header
//! other than the key, a query or a body, since those may hold credentials.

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

/// A call that counts for `single_delivery`, with all that it takes to judge it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    #[serde(flatten)]
    pub request: Request,
    pub route: Route,
    /// How often the service acts on this route for one undisturbed job.
    pub usual: usize,
    /// The jobs that it may be for. There are several if its sender holds a batch.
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
