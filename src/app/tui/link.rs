//! The screen's record of what it has asked of the engine thread, and of how far that thread has got.
//!
//! `App` adds requests to an outbox, which the main loop empties with `take_requests`. The engine handles
//! them in order, and reports in each `Status` how many it has handled. Comparing the two counts tells
//! whether the screen's state is up to date, so requests must go through `EngineLink::request`.

use std::sync::Arc;

use super::protocol::{Launch, Request, Status};
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::model::Millis;
use crate::util::error::Error;

/// What is being played live.
#[derive(Clone)]
pub struct Run {
    /// The scenario as it was opened, under its own design.
    pub home: Arc<Scenario>,
    /// The scenario that is played: `home`, possibly under another design.
    pub scenario: Arc<Scenario>,
    /// Whether the queue is drained when the script ends. A lesson drains; the playground runs on.
    pub drains: bool,
    pub compared: Option<Arc<Design>>,
    /// Whether the workers are processes of the program that `--worker` names.
    pub real_workers: bool,
}

impl Run {
    /// A scenario under its own design.
    pub fn new(scenario: Scenario, drains: bool) -> Self {
        let scenario = Arc::new(scenario);
        Self {
            home: scenario.clone(),
            scenario,
            drains,
            compared: None,
            real_workers: false,
        }
    }
}

#[derive(Default)]
pub struct EngineLink {
    /// The live run. It is `None` while a trace is replayed, until the person forks that trace.
    pub run: Option<Run>,
    pub status: Status,
    pub failure: Option<Error>,
    /// Whether a new run has been requested but has not begun, so that the old run is still on screen.
    pub is_launching: bool,
    outbox: Vec<Request>,
    /// How many requests have been made, including those still in the outbox.
    requests: u64,
    /// The value of `requests` just after the latest `Request::Proceed`.
    proceeded: u64,
    pace: f64,
}

impl EngineLink {
    /// A link that has no run yet, and whose clock shows `now`.
    pub fn new(now: Millis) -> Self {
        let status = Status {
            now,
            ..Status::default()
        };
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn has_working_run(&self) -> bool {
        self.run.is_some() && self.failure.is_none()
    }

    /// Whether the engine has requests that it has not handled yet.
    pub fn is_waiting(&self) -> bool {
        self.status.handled < self.requests && self.failure.is_none()
    }

    pub fn request(&mut self, request: Request) {
        self.requests += 1;
        self.outbox.push(request);
    }

    /// The requests that have not been sent yet.
    pub fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.outbox)
    }

    pub fn set_pace(&mut self, pace: f64) {
        if self.pace != pace {
            self.pace = pace;
            self.request(Request::Pace(pace));
        }
    }

    pub fn launch(&mut self, run: Run, launch: Launch) {
        self.failure = None;
        self.is_launching = true;
        self.request(Request::Launch(launch));
        if run.compared.is_some() {
            self.request(Request::Compare(run.compared.clone()));
        }
        self.run = Some(run);
    }

    /// Runs the same commands under `design` too. `None` ends the comparison.
    pub fn compare(&mut self, design: Option<Arc<Design>>) {
        if let Some(run) = &mut self.run {
            run.compared = design.clone();
        }
        self.request(Request::Compare(design));
    }

    /// Ends the live run, and leaves the clock at `now`.
    pub fn close(&mut self, now: Millis) {
        if self.run.take().is_some() {
            self.request(Request::Close);
        }
        self.failure = None;
        self.is_launching = false;
        self.status.now = now;
        self.status.at_caption = false;
    }

    /// Lets the run continue, if it is waiting at a caption.
    pub fn leave_caption(&mut self) {
        if self.status.at_caption {
            self.status.at_caption = false;
            self.request(Request::Proceed);
            self.proceeded = self.requests;
        }
    }

    pub fn set_status(&mut self, status: Status) {
        if self.run.is_none() {
            self.status.handled = status.handled;
            return;
        }

        // A status from before the request to go on would bring back the caption just left.
        let at_caption = status.at_caption && status.handled >= self.proceeded;
        self.status = Status {
            at_caption,
            ..status
        };
    }
}
