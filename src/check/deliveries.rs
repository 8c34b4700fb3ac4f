//! Judges real programs' calls to the outside service, which stands in for an API such as a payment
//! provider's. A *delivery* is a call that the service acted on, and a *route* is a method and a path.
//!
//! One job may rightly make several calls, so each route is counted by itself. `single_delivery` breaks
//! when the service has acted on a route more often than it does for the same jobs in a run without
//! faults. The `Checker` calls `add` for each delivery, and `may_hide_repeat` after the drain.

use std::collections::BTreeMap;

use super::attribution::assign_to_jobs;
use super::violation::Violation;
use crate::format::trace::Delivery;
use crate::model::{ActorName, JobId, Route};

/// The calls that the service has acted on.
#[derive(Debug, Clone, Default)]
pub struct Deliveries(BTreeMap<Route, Vec<Delivery>>);

impl Deliveries {
    /// Records a delivery. It is a violation if no job that it may be for has room for another.
    pub fn add(&mut self, worker: &ActorName, job: &JobId, new: &Delivery) -> Option<Violation> {
        let all = self.0.entry(new.route).or_default();
        all.push(new.clone());

        let candidates: Vec<&[JobId]> = all.iter().map(|call| &*call.among).collect();
        if assign_to_jobs(&candidates, new.usual).last()?.is_some() {
            return None;
        }
        let shares_job = |call: &&Delivery| call.among.iter().any(|job| new.among.contains(job));
        let related: Vec<_> = all.iter().filter(shares_job).collect();
        Some(Violation::repeated_call(job, worker, &related))
    }

    /// Whether a repeated call could have gone unnoticed. Suppose that a worker holds jobs 1 and 2 and
    /// makes two calls, and job 2 never succeeds. Both calls may have been for job 1, although they can
    /// be assigned to one job each.
    pub fn may_hide_repeat(&self, has_succeeded: impl Fn(&JobId) -> bool) -> bool {
        self.0.values().any(|all| {
            let is_certain =
                |call: &Delivery, job: &JobId| call.among.len() == 1 || has_succeeded(job);
            let certain: Vec<Vec<JobId>> = all
                .iter()
                .map(|call| {
                    call.among
                        .iter()
                        .filter(|job| is_certain(call, job))
                        .cloned()
                        .collect()
                })
                .collect();
            let candidates: Vec<&[JobId]> = certain.iter().map(Vec::as_slice).collect();
            let usual = all[0].usual;

            all.len() > usual && assign_to_jobs(&candidates, usual).contains(&None)
        })
    }
}
