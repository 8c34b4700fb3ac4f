//! The stand-in for the outside service.
//!
//! It acts on a request once for each idempotency key, and a repeat gets the same answer again. A request
//! with no key acts each time. If the user has given a mock, the mock supplies every answer. All calls are
//! kept, and a design's queries can read them as `outside_calls`.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};
use tokio_postgres::types::Type;

use crate::check::assign_to_jobs;
use crate::engine::queue::Jobs;
use crate::format::design::Design;
use crate::format::trace;
use crate::model::value::{Timestamp, Value};
use crate::model::{ActorName, JobId, Route, Scope};
use crate::postgres::Lab;
use crate::postgres::program::{Answer, Request};
use crate::util::digest::Digest;
use crate::util::error::Result;

#[derive(Clone, Default)]
pub struct Service {
    pub calls: Vec<Call>,
    /// What it answered when it acted, by method, path and key.
    answers: HashMap<(String, String, String), Answer>,
}

/// What the lab knows of the sender of a call.
#[derive(Clone, Default)]
pub struct Caller {
    pub name: ActorName,
    pub time: Timestamp,
    /// The jobs that the call may be for, and the first one's id in the queue's own tables.
    pub among: Vec<JobId>,
    pub queue_id: Option<Value>,
    pub is_worker: bool,
    pub jobs_held: usize,
    /// A `fail` fault has the service refuse it.
    pub is_refused: bool,
}

#[derive(Clone)]
pub struct Call {
    pub caller: Caller,
    pub request: trace::Request,
    pub body: Json,
    /// `None` for a request that is no delivery.
    pub route: Option<Route>,
    pub has_acted: bool,
}

impl Service {
    /// The route under which a request counts for `single_delivery`, if it does.
    pub fn route_of(request: &Request, design: &Design) -> Option<Route> {
        let (method, path) = (&request.method, request.path());

        match &design.deliveries {
            Some(routes) => routes
                .iter()
                .copied()
                .find(|route| route.matches(method, path)),
            None if request.is_read() || request.asks_for_token() => None,
            None => Some(Route::of_request(method, path)),
        }
    }

    /// Adds the request to [`Self::calls`], and returns what its sender is to be told.
    pub async fn serve(&mut self, lab: &Lab, request: &Request, caller: Caller) -> Result<Answer> {
        let key = request.idempotency_key(lab.design.idempotency_key.as_deref());
        let identity = key
            .clone()
            .map(|key| (request.method.clone(), request.path().into(), key));
        let earlier = identity
            .as_ref()
            .and_then(|identity| self.answers.get(identity))
            .cloned();

        let credentials = lab.host.credentials();
        let hidden = |mut text: String| {
            credentials.hide(&mut text);
            text
        };
        let route = Self::route_of(request, &lab.design);
        let mut call = Call {
            request: trace::Request {
                method: request.method.clone(),
                path: hidden(request.path().into()),
                key: key.map(hidden),
            },
            body: credentials.hide_in_json(request.body_without_credentials()),
            route: route.map(|route| hidden(route.to_string()).into()),
            has_acted: false,
            caller,
        };

        let answer = match (&lab.host.programs.outside_mock, &earlier) {
            _ if call.caller.is_refused => Answer::unavailable(),
            (Some(mock), _) => mock.ask(request, lab.host.step_timeout)?,
            (None, Some(answer)) => answer.clone(),
            (None, None) => self.own_answer(lab, request, &call).await?,
        };
        call.has_acted = answer.is_success() && earlier.is_none();
        if let Some(identity) = identity.filter(|_| call.has_acted) {
            self.answers.insert(identity, answer.clone());
        }
        self.calls.push(call);
        Ok(answer)
    }

    async fn own_answer(&self, lab: &Lab, request: &Request, call: &Call) -> Result<Answer> {
        let trace::Request { method, path, key } = &call.request;
        let digest = match key {
            Some(key) => Digest::of((path, key)),
            None => Digest::of(self.calls.len()),
        };
        let id = format!("id_{:.12}", digest.to_string());

        let mut scope = Scope::default();
        for (name, text) in [
            ("method", Some(method)),
            ("path", Some(path)),
            ("key", key.as_ref()),
            ("id", Some(&id)),
        ] {
            scope.set(
                &name.into(),
                text.map_or(Value::null(Type::TEXT), |text| Value::text(text)),
            );
        }
        scope.set(&"body".into(), Value::jsonb(&for_postgresql(&call.body)));
        let no_job = || Value::null(lab.observer.job_type.clone());
        scope.set(
            &"job".into(),
            call.caller.queue_id.clone().unwrap_or_else(no_job),
        );

        let body = lab
            .observer
            .for_programs
            .reply(method, request.path(), &scope)
            .await?;
        Ok(body.map_or_else(|| Answer::usual(request, &id), |body| Answer::json(&body)))
    }

    /// The rows of `outside_calls`, as JSON. `usual` says how often one job calls a route.
    pub fn rows(&self, jobs: &Jobs, usual: impl Fn(Route) -> usize) -> String {
        let row = |(call, job): (&Call, Option<&JobId>)| {
            json!({
                "job": job.and_then(|job| jobs.by_id(job)?.queue_id.as_text()),
                "worker": call.caller.name,
                "method": call.request.method,
                "path": call.request.path,
                "key": call.request.key,
                "body": call.body,
                "at": Value::timestamp(call.caller.time).as_text(),
                "acted": call.has_acted,
            })
        };
        for_postgresql(
            &self
                .calls
                .iter()
                .zip(self.likely_jobs(usual))
                .map(row)
                .collect(),
        )
    }

    /// The job that each call was most likely for. The calls of a worker that holds several jobs are spread
    /// evenly over them.
    pub fn likely_jobs(&self, usual: impl Fn(Route) -> usize) -> Vec<Option<&JobId>> {
        let mut jobs: Vec<_> = self
            .calls
            .iter()
            .map(|call| call.caller.among.first())
            .collect();
        let mut by_route: BTreeMap<Route, Vec<usize>> = BTreeMap::new();
        for (index, call) in self.calls.iter().enumerate() {
            if let Some(route) = call.route.filter(|_| call.has_acted) {
                by_route.entry(route).or_default().push(index);
            }
        }

        for (route, indexes) in by_route {
            let candidates: Vec<_> = indexes
                .iter()
                .map(|index| &*self.calls[*index].caller.among)
                .collect();
            for (index, job) in indexes
                .into_iter()
                .zip(assign_to_jobs(&candidates, usual(route)))
            {
                jobs[index] = job.or(jobs[index]);
            }
        }
        jobs
    }
}

/// PostgreSQL's `jsonb` cannot hold a zero byte.
fn for_postgresql(json: &Json) -> String {
    json.to_string().replace("\\u0000", "\\ufffd")
}
