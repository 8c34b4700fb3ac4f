//! How workers call the outside service when nothing goes wrong. Every other run is compared with that.
//!
//! Two undisturbed runs show it: one with a single job, and one in which the worker first idles and is
//! then given two jobs together.

use std::collections::BTreeMap;

use super::service::Call;
use crate::model::Route;

/// How calls to one route depend on the number of jobs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Habit {
    /// Each job calls it this often.
    EachJob(usize),
    /// It is called this often for all the jobs that a worker holds together.
    EachBatch(usize),
    /// Only some jobs call it. It may be a login, or a delivery that depends on the job.
    SomeJobs,
    /// A worker with no job calls it too, so it is no job's delivery.
    Idle,
}

#[derive(Default)]
pub struct Habits {
    by_route: BTreeMap<Route, Habit>,
    /// The routes that a worker calls while it holds no job, as it may after it has ended one.
    outside_leases: Vec<Route>,
}

impl Habits {
    /// Whether the run with one job has made any call that the second run could explain.
    pub fn are_needed(one_job: &[Call]) -> bool {
        deliveries(one_job).next().is_some()
    }

    /// `jobs` is how many jobs the second run really had, since a queue may turn the second one away.
    pub fn learn(one_job: &[Call], second_run: &[Call], jobs: usize) -> Self {
        let mut habits = Self::default();

        for (route, call) in deliveries(one_job).chain(deliveries(second_run)) {
            let on_route = |calls| deliveries(calls).filter(move |(own, _)| *own == route);
            let (alone, together) = (on_route(one_job).count(), on_route(second_run).count());
            let any = |holds: fn(&Call) -> bool| on_route(second_run).any(|(_, call)| holds(call));

            let habit = match () {
                _ if any(|call| call.caller.among.is_empty()) => Habit::Idle,
                _ if together >= alone * jobs => Habit::EachJob(together.div_ceil(jobs.max(1))),
                _ if any(|call| call.caller.jobs_held > 1) && together == alone => {
                    Habit::EachBatch(alone)
                }
                _ => Habit::SomeJobs,
            };
            habits.by_route.insert(route, habit);
            habits
                .outside_leases
                .extend((call.caller.jobs_held == 0).then_some(route));
        }
        habits
    }

    /// `None` for a route that no undisturbed worker calls.
    pub fn of(&self, route: Route) -> Option<Habit> {
        self.by_route.get(&route).copied()
    }

    pub fn usual(&self, route: Route) -> usize {
        match self.of(route) {
            Some(Habit::EachJob(times) | Habit::EachBatch(times)) => times,
            _ => 1,
        }
    }

    pub fn is_called_outside_leases(&self, route: Route) -> bool {
        self.outside_leases.contains(&route)
    }
}

fn deliveries(calls: &[Call]) -> impl Iterator<Item = (Route, &Call)> {
    let by_workers = calls
        .iter()
        .filter(|call| call.has_acted && call.caller.is_worker);
    by_workers.filter_map(|call| Some((call.route?, call)))
}
