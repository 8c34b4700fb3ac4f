//! The jobs as the observer last read them. `Jobs::absorb` turns a new reading into an event for each
//! change.
//!
//! A job has two ids: its `QueueId` in the design's tables, and a small number (`JobId`) that scripts and
//! traces use. A job whose row has left the `jobs` query counts as succeeded.

use std::collections::{BTreeMap, BTreeSet};

use lean_string::LeanString;

use super::order::EnqueueRequest;
use crate::format::scenario::Outside;
use crate::format::trace::{Author, Effect, EventKind, JobChange};
use crate::model::value::{Timestamp, Value};
use crate::model::{Epoch, JobId, JobState, Millis, Op, Token};
use crate::postgres::{JobRow, Observation, QueueId};

/// Up to this many jobs, the observer reads the whole queue each time. Beyond that it reads the running
/// jobs and this many of the oldest open ones, so that a long run does not slow down. A change to another
/// job may then be seen late, or only in its final state.
const MAX_WATCHED: usize = 64;

#[derive(Debug, Clone, Hash)]
pub struct Job {
    pub id: JobId,
    pub queue_id: Value,
    /// `None` until the job is first seen, and again once it has left the table.
    pub row: Option<Row>,
    is_gone: bool,
    effects: u32,
    /// The latest epoch, and its token.
    pub epoch: Epoch,
    pub token: Option<Token>,
    /// How many more attempts at its work will fail.
    pub fails: u32,
    /// How many more workers it kills.
    pub kills: u32,
    pub poison: bool,
    /// A commit that landed without its worker hearing of it.
    pub unacknowledged: Option<(Epoch, Op)>,
    /// Expiries that a renewal or a claim has replaced, and that are not yet past.
    superseded: Vec<Millis>,
    /// What the outside service remembers: the highest token, and whether it has acted.
    outside: (Option<i64>, bool),
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Row {
    pub state: JobState,
    pub owner: Option<LeanString>,
    pub expires: Option<Millis>,
    due: Option<Millis>,
    pub token: Option<Token>,
}

impl Job {
    pub fn state(&self) -> JobState {
        self.row.as_ref().map_or(
            if self.is_gone {
                JobState::Succeeded
            } else {
                JobState::Queued
            },
            |row| row.state,
        )
    }

    pub fn expires(&self) -> Option<Millis> {
        self.row.as_ref()?.expires
    }

    pub fn effects(&self) -> u32 {
        self.effects
    }

    pub fn due(&self) -> Option<Millis> {
        self.row.as_ref()?.due
    }

    /// Whether the outside service acts on a call made with `token`.
    pub fn call_outside(&mut self, checks: Outside, token: Option<i64>) -> bool {
        let (highest, has_acted) = self.outside;
        let acts = match checks {
            Outside::Plain => true,
            Outside::Token => token.is_none() || token >= highest,
            Outside::Key => !has_acted,
        };
        self.outside = (highest.max(token), has_acted || acts);
        acts
    }

    fn change(&self) -> EventKind {
        let row = self.row.as_ref();

        EventKind::JobChanged(Box::new(JobChange {
            job_id: self.id.clone(),
            state: self.state(),
            owner: row.and_then(|row| row.owner.clone()),
            expires_ms: self.expires(),
            token: row.and_then(|row| row.token.clone()),
            due_ms: row.and_then(|row| row.due),
            gone: self.is_gone,
            by: Author::default(),
        }))
    }

    /// Records the job's new number of effects, with an event for each one added or removed.
    fn count_effects(&mut self, effects: u32, changes: &mut Vec<EventKind>) {
        let effect = || {
            Box::new(Effect {
                job_id: self.id.clone(),
                by: Author::default(),
            })
        };

        changes.extend((self.effects..effects).map(|_| EventKind::EffectCommitted(effect())));
        changes.extend((effects..self.effects).map(|_| EventKind::EffectRemoved(effect())));
        self.effects = effects;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Jobs {
    by_number: BTreeMap<u32, Job>,
    numbers: BTreeMap<QueueId, u32>,
    open: BTreeSet<u32>,
    running: BTreeSet<u32>,
    /// Every number up to this one is taken.
    enqueued: u32,
    /// The numbers of the jobs that producers are enqueueing.
    reserved: BTreeSet<u32>,
    max_fails: u32,
}

impl Jobs {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Job> {
        self.by_number.values()
    }

    pub fn get(&self, id: &QueueId) -> Option<&Job> {
        self.by_number.get(self.numbers.get(id)?)
    }

    pub fn get_mut(&mut self, id: &QueueId) -> Option<&mut Job> {
        self.by_number.get_mut(self.numbers.get(id)?)
    }

    pub fn numbered(&self, number: u32) -> Option<&Job> {
        self.by_number.get(&number)
    }

    pub fn by_id(&self, id: &JobId) -> Option<&Job> {
        self.numbered(id.parse().ok()?)
    }

    fn is_free(&self, number: u32) -> bool {
        !self.by_number.contains_key(&number) && !self.reserved.contains(&number)
    }

    fn next_number(&mut self) -> u32 {
        while self.by_number.contains_key(&(self.enqueued + 1)) {
            self.enqueued += 1;
        }
        (self.enqueued + 1..)
            .find(|number| self.is_free(*number))
            .unwrap_or_default()
    }

    /// Keeps a number for a job that is being enqueued.
    pub fn reserve(&mut self) -> u32 {
        let number = self.next_number();
        self.reserved.insert(number);
        number
    }

    /// Frees a reserved number. Returns whether it was still reserved.
    pub fn release(&mut self, number: u32) -> bool {
        self.reserved.remove(&number)
    }

    /// The most failures that any job was told to have.
    pub fn max_fails(&self) -> u32 {
        self.max_fails
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.running.iter().map(|number| &self.by_number[number])
    }

    fn watched(&self) -> impl Iterator<Item = &Job> {
        self.running().chain(
            self.open
                .iter()
                .take(MAX_WATCHED)
                .map(|number| &self.by_number[number]),
        )
    }

    /// The jobs that the observer should read, or `None` for all of them.
    pub fn watch_list(&self) -> Option<BTreeSet<QueueId>> {
        (self.by_number.len() > MAX_WATCHED).then(|| {
            self.watched()
                .map(|job| QueueId::of(&job.queue_id))
                .collect()
        })
    }

    /// The first expiry or due time that is not yet past.
    pub fn next_deadline(&self, now: Millis) -> Option<Millis> {
        let times = self
            .watched()
            .filter_map(|job| job.row.as_ref())
            .flat_map(|row| [row.expires, row.due]);
        times
            .flatten()
            .filter(|time| (now..Millis::NEVER).contains(time))
            .min()
    }

    /// Every expiry and due time of the jobs that have not ended, superseded expiries too.
    pub fn deadlines(&self) -> impl Iterator<Item = Millis> {
        self.watched().flat_map(|job| {
            let current = job
                .row
                .iter()
                .flat_map(|row| [row.expires, row.due])
                .flatten();
            current.chain(job.superseded.iter().copied())
        })
    }

    /// Forgets the superseded expiries before `now`.
    pub fn pass_time(&mut self, now: Millis) {
        for number in &self.running {
            self.by_number
                .entry(*number)
                .and_modify(|job| job.superseded.retain(|expires| *expires >= now));
        }
    }

    /// Adds a job. Its number is the one that `order` reserved, or else the queue's own id if that
    /// is a free positive integer, or else the next free number.
    pub fn register(&mut self, queue_id: &Value, order: Option<&EnqueueRequest>) -> EventKind {
        let own = queue_id.as_integer().and_then(|id| u32::try_from(id).ok());
        let own = own.filter(|id| order.is_none() && *id > 0 && self.is_free(*id));
        let kept = order
            .and_then(|order| order.number)
            .filter(|number| self.release(*number));
        let number = kept.or(own).unwrap_or_else(|| self.next_number());

        let id = JobId::from(number);
        let key = QueueId::of(queue_id);
        let job = Job {
            id: id.clone(),
            queue_id: queue_id.clone(),
            row: None,
            is_gone: false,
            effects: 0,
            epoch: Epoch::default(),
            token: None,
            fails: order.map_or(0, |order| order.jobs.fails),
            kills: order.map_or(0, |order| order.jobs.kills),
            poison: order.is_some_and(|order| order.jobs.poison),
            unacknowledged: None,
            superseded: Vec::new(),
            outside: (None, false),
        };

        self.max_fails = self.max_fails.max(job.fails);
        self.by_number.insert(number, job);
        self.numbers.insert(key.clone(), number);
        self.open.insert(number);
        EventKind::JobEnqueued {
            queue_id: (key.0 != *id).then_some(key.0),
            job_id: id,
        }
    }

    /// Merges an observation of the jobs in `scope`, or of all jobs, and returns an event for each
    /// difference. The caller fills in the authors.
    pub fn absorb(
        &mut self,
        seen: &Observation,
        scope: Option<&BTreeSet<QueueId>>,
        origin: Timestamp,
        now: Millis,
        order: Option<&EnqueueRequest>,
    ) -> Vec<EventKind> {
        let mut changes = self.register_new(seen, order);
        let Observation {
            jobs: rows,
            effects,
        } = seen;

        let in_scope: BTreeMap<u32, QueueId> = match scope {
            Some(scope) => {
                let ids = scope.iter().chain(rows.iter().flat_map(BTreeMap::keys));
                ids.filter_map(|id| Some((*self.numbers.get(id)?, id.clone())))
                    .collect()
            }
            None => self
                .numbers
                .iter()
                .map(|(id, number)| (*number, id.clone()))
                .collect(),
        };

        for (number, id) in in_scope {
            if let Some(rows) = rows {
                let row = rows.get(&id).cloned().map(|row| Row::of(row, origin));
                changes.extend(self.update(number, row, now));
            }
            if let Some((effects, job)) = effects.as_ref().zip(self.by_number.get_mut(&number)) {
                job.count_effects(effects.get(&id).copied().unwrap_or(0), &mut changes);
            }
        }

        changes
    }

    /// Registers the jobs that appear for the first time, including those that have an effect but no row.
    fn register_new(
        &mut self,
        seen: &Observation,
        order: Option<&EnqueueRequest>,
    ) -> Vec<EventKind> {
        let Some(rows) = &seen.jobs else {
            return Vec::new();
        };
        let is_new = |id: &QueueId| !self.numbers.contains_key(id);

        let listed = rows.iter().filter(|(id, _)| is_new(id));
        let mut new: Vec<Value> = listed.map(|(_, row)| row.id.clone()).collect();
        new.sort_by_key(Value::as_integer);

        let with_effects = seen.effects.iter().flat_map(BTreeMap::keys);
        let unlisted = with_effects.filter(|id| is_new(id) && !rows.contains_key(id));
        new.extend(unlisted.map(|id| Value::text(&id.0)));

        new.iter().map(|id| self.register(id, order)).collect()
    }

    /// Stores a job's row, or its absence. Returns an event if that is a change.
    fn update(&mut self, number: u32, row: Option<Row>, now: Millis) -> Option<EventKind> {
        let job = self.by_number.get_mut(&number)?;
        if row == job.row && job.is_gone == row.is_none() {
            return None;
        }
        let replaced = job.expires();
        job.is_gone = row.is_none();
        job.row = row;

        if job.state() != JobState::Running {
            job.superseded.clear();
        } else if replaced != job.expires() {
            job.superseded
                .extend(replaced.filter(|expires| *expires >= now));
        }

        self.open.remove(&number);
        self.running.remove(&number);
        if !job.state().has_ended() {
            self.open.insert(number);
        }
        if job.state() == JobState::Running {
            self.running.insert(number);
        }

        Some(job.change())
    }
}

impl Row {
    fn of(row: JobRow, origin: Timestamp) -> Self {
        let relative = |time: Option<Timestamp>| time.map(|time| time.since(origin));
        Self {
            state: row.state,
            owner: row.owner,
            expires: relative(row.expires_at),
            due: relative(row.due_at),
            token: row.token,
        }
    }
}
