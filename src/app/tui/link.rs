//! The screen's end of the link to the engine: what was asked, and how far the engine has got.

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
    pub scenario: Arc<Scenario>,
    /// Whether the queue is drained when the script ends. A lesson drains; the playground runs on.
    pub drains: bool,
    pub compared: Option<Arc<Design>>,
    /// Its workers are the program that `--worker` names.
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
    /// Absent in a replay, until it is forked.
    pub run: Option<Run>,
    pub status: Status,
    pub failure: Option<Error>,
    /// A new run has been asked for, and has not begun.
    pub is_launching: bool,
    outbox: Vec<Request>,
    requests: u64,
    /// The number of the last request to go on from a caption.
    proceeded: u64,
    pace: f64,
}

impl EngineLink {
    /// With no run yet, and the clock at `now`.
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

    /// The engine has requests that it has not dealt with yet.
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

    /// Runs the same commands under `design` too, or with none stops doing so.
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

    /// Goes on, if the run stands at a caption.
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
