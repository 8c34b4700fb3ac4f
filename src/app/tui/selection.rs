//! Which panel, worker and job the person has selected, and what is filtered out.
//!
//! Keys and clicks change the `Selection`, and keys such as pause act on its worker. The panels and the
//! arrow keys both take their lanes from `Selection::lanes`, so the cursor moves in the order drawn.

use super::keys::Direction;
use crate::format::scenario::{Line, newcomers};
use crate::format::trace::{Condition, Event, EventKind, narrate};
use crate::model::{ActorName, JobId, Millis};
use crate::render::history::{History, Lane, Moment};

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

impl Panel {
    /// The next panel in the order that Tab visits them.
    pub fn neighbour(self, direction: Direction) -> Self {
        match (self, direction) {
            (Self::Workers, Direction::Forward) | (Self::Events, Direction::Back) => Self::Jobs,
            (Self::Jobs, Direction::Forward) | (Self::Workers, Direction::Back) => Self::Events,
            (Self::Events, Direction::Forward) | (Self::Jobs, Direction::Back) => Self::Workers,
        }
    }
}

pub struct Selection {
    pub focus: Panel,
    pub worker: ActorName,
    pub job: Option<JobId>,
    /// The actor that the current event is about. It is cleared when the person selects another.
    pub subject: Option<ActorName>,
    pub filter: Option<Filter>,
    /// Whether lanes are sorted by `trouble_rank`.
    pub troubled_first: bool,
}

impl Selection {
    /// Starts on the first lane of `history`.
    pub fn new(history: &History) -> Self {
        let lanes = history.lanes_at(history.end());
        let worker = match lanes.first() {
            Some(lane) => lane.name.clone(),
            None => ActorName::nth(0),
        };

        Self {
            focus: Panel::Workers,
            worker,
            job: None,
            subject: None,
            filter: None,
            troubled_first: false,
        }
    }

    /// A job counts as selected only while its panel has the focus.
    pub fn focused_job(&self) -> Option<&JobId> {
        self.job.as_ref().filter(|_| self.focus == Panel::Jobs)
    }

    /// Selects the first actor that `script` starts, unless it starts the selected one. Keys can arrive
    /// before the run has any lanes, and must go to an actor that will exist.
    pub fn keep_within_script(&mut self, script: &[Line]) {
        if let Some(first) = newcomers(script).next()
            && !newcomers(script).any(|name| *name == self.worker)
        {
            self.worker = first.clone();
        }
    }

    /// Moves to the first worker if the selected one is not in this run.
    pub fn keep_within(&mut self, history: &History) {
        if history.lane(&self.worker).is_some() {
            return;
        }
        if let Some(first) = history.lanes.iter().find(|lane| !lane.name.is_reserved()) {
            self.worker = first.name.clone();
        }
    }

    /// Moves the focus. `shown_jobs` are those on screen, one of which must then be selected.
    pub fn move_focus(&mut self, direction: Direction, shown_jobs: &[JobId]) {
        self.focus = self.focus.neighbour(direction);

        let is_shown = self
            .job
            .as_ref()
            .is_some_and(|job| shown_jobs.contains(job));
        if self.focus == Panel::Jobs && !is_shown {
            self.job = shown_jobs.first().cloned();
        }
    }

    pub fn move_job(&mut self, direction: Direction, shown_jobs: &[JobId]) {
        let here = shown_jobs
            .iter()
            .position(|job| Some(job) == self.job.as_ref());
        if let Some(job) = shown_jobs.get(next_index(here, direction)) {
            self.job = Some(job.clone());
        }
        self.subject = None;
    }

    pub fn move_worker(&mut self, direction: Direction, lanes: &[&Lane]) {
        let here = lanes.iter().position(|lane| lane.name == self.worker);
        if let Some(lane) = lanes.get(next_index(here, direction)) {
            self.worker = lane.name.clone();
        }
        self.subject = None;
    }

    /// Shows only what is selected, or everything again.
    pub fn toggle_filter(&mut self) {
        self.filter = match (&self.filter, self.focused_job()) {
            (Some(_), _) => None,
            (None, Some(job)) => Some(Filter::Job(job.clone())),
            (None, None) => Some(Filter::Worker(self.worker.worker())),
        };
    }

    /// Whether the event passes the filter.
    pub fn admits(&self, event: &Event) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|filter| filter.admits(&event.kind))
    }

    /// Whether the event has a line in the log.
    pub fn shows(&self, event: &Event) -> bool {
        narrate::tone(&event.kind).is_some() && self.admits(event)
    }

    /// The worker lanes of `history` in the order drawn.
    pub fn lanes<'h>(&self, history: &'h History, moment: Moment, now: Millis) -> Vec<&'h Lane> {
        let mut lanes = history.lanes_at(moment);

        match &self.filter {
            Some(Filter::Worker(name)) => lanes.retain(|lane| lane.name.worker() == *name),
            Some(Filter::Job(job)) => {
                let involved = history.workers_of(job, moment);
                lanes.retain(|lane| involved.contains(&&lane.name));
            }
            None => {}
        }

        if self.troubled_first {
            lanes.sort_by_cached_key(|lane| trouble_rank(lane, moment, now));
        }
        lanes
    }
}

/// With nothing selected, either direction goes to the first.
fn next_index(here: Option<usize>, direction: Direction) -> usize {
    here.map_or(0, |index| index.saturating_add_signed(direction.sign()))
}

/// Lower for a lane that is more in need of attention.
fn trouble_rank(lane: &Lane, moment: Moment, now: Millis) -> u8 {
    let phase = lane.phase(moment).cloned().unwrap_or_default();
    let is_late = phase.expires().is_some_and(|expires| expires <= now);

    match phase.condition {
        Condition::Left => 4,
        _ if is_late => 0,
        Condition::Healthy => 3,
        Condition::Dead => 2,
        _ => 1,
    }
}
