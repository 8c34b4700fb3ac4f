//! Builds the rows of the step view from a run's events.
//!
//! One statement produces several events: its `Step`, then the changes that it committed, what the worker
//! learnt, and any guarantee that it broke. `Builder` starts a row at the `Step`, and merges the later
//! events into it if they have the same actor and time. Any other event worth showing gets its own row.

use super::repeats;
use super::row::Row;
use crate::format::scenario::Fault;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind, JobChange, StepRecord};
use crate::model::{ActorName, Guarantee, JobId, JobState, Millis, Op, Stop};
use crate::render::history::{History, Moment};
use crate::util::text;

pub struct StepTable {
    pub rows: Vec<Row>,
    /// The only job that the rows are about, if there is just one.
    pub job: Option<JobId>,
}

impl Row {
    fn is_empty_poll(&self) -> bool {
        self.number.is_some() && self.tone == Tone::Quiet && self.database.is_empty()
    }
}

impl StepTable {
    /// Builds the table of `events`, which must be in order. They may be only some of the run's events,
    /// such as those of one job.
    pub fn of<'a>(
        history: &'a History,
        events: impl Iterator<Item = (Moment, &'a Event)> + Clone,
    ) -> Self {
        let mut jobs = events.clone().filter_map(|(_, event)| event.kind.job());
        let job = jobs.next().filter(|first| jobs.all(|job| job == *first));

        let mut builder = Builder {
            history,
            rows: Vec::new(),
            names_jobs: job.is_none(),
            statements: 0,
            open: Vec::new(),
            stopped: Vec::new(),
        };
        events.for_each(|(at, event)| builder.take(at, event));

        Self {
            rows: repeats::fold(builder.rows),
            job: job.cloned(),
        }
    }

    pub fn whole(history: &History) -> Self {
        Self::of(history, history.events_until(history.end()))
    }

    /// The first row that broke a guarantee.
    pub fn first_violation(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.tone == Tone::Harm)
    }
}

struct Builder<'a> {
    history: &'a History,
    rows: Vec<Row>,
    /// Whether a row must say which job it is about. If there is only one job, the heading names it.
    names_jobs: bool,
    statements: u32,
    /// The actors that have a transaction open.
    open: Vec<ActorName>,
    /// The actors whose current statement began in an earlier row.
    stopped: Vec<ActorName>,
}

impl Builder<'_> {
    fn take(&mut self, at: Moment, event: &Event) {
        match &event.kind {
            EventKind::Step(step) => self.statement(at, event.t, step),
            EventKind::StatementStopped { .. } | EventKind::LockWait { .. } => {
                self.begin_statement(at, event)
            }
            EventKind::LeaseExpired { job_id, .. } => self.expiry(at, event.t, job_id),
            EventKind::Command { .. } | EventKind::FaultFired { .. } => self.fault(at),
            EventKind::JobChanged(change) => self.job_changed(at, event, change),
            EventKind::EffectCommitted(effect) | EventKind::EffectRemoved(effect) => {
                self.effect(at, event, &effect.job_id)
            }
            _ => self.outcome(at, event),
        }
        self.violations(at, event);
    }

    fn push(
        &mut self,
        at: Moment,
        t: Millis,
        actor: Option<&ActorName>,
        words: String,
    ) -> &mut Row {
        self.rows.push_mut(Row {
            end: at,
            t,
            number: None,
            statement: None,
            actor: actor.cloned(),
            words,
            tone: Tone::Plain,
            holder: None,
            database: Vec::new(),
            open: self.open.clone(),
            times: 1,
        })
    }

    /// The last row, if `event` is a consequence of its statement. That row is then extended to end at
    /// `at`.
    fn cause(&mut self, at: Moment, event: &Event) -> Option<&mut Row> {
        let actor = event.kind.worker();
        let row = self.rows.last_mut()?;
        if row.number.is_none() || row.t != event.t || row.actor.as_ref() != actor {
            return None;
        }

        row.end = at;
        Some(row)
    }

    fn set_open(&mut self, actor: &ActorName, is_open: bool) {
        self.open.retain(|known| known != actor);
        self.open.extend(is_open.then(|| actor.clone()));
    }

    fn statement(&mut self, at: Moment, t: Millis, step: &StepRecord) {
        let actor = &step.worker;
        let name = if step.is_operators() {
            step.values.clone()
        } else if step.of > 1 && step.sql.is_none() {
            step.step.to_string()
        } else {
            step.in_words()
        };
        let resumes = self.stopped.extract_if(.., |known| known == actor).count() > 0;
        let lead = if resumes { "…" } else { "" };
        let words = match step.result.as_str() {
            "ok" => format!("{lead}{name}"),
            result => format!("{lead}{name} → {result}"),
        };

        let is_poll = (step.op.is_claim() || step.op == Op::Reap) && step.result == "0 rows";
        if let Some(last) = self.rows.last_mut()
            && (is_poll && last.is_empty_poll() && last.actor.as_ref() == Some(actor))
        {
            last.times += 1;
            last.end = at;
            return;
        }

        self.set_open(actor, self.history.leaves_transaction_open(step));
        self.statements += 1;
        let number = self.statements;

        let row = self.push(at, t, Some(actor), words);
        row.number = Some(number);
        row.statement = Some(at);
        row.tone = match step.refused {
            _ if is_poll => Tone::Quiet,
            true => Tone::Warning,
            false => Tone::Plain,
        };
    }

    /// Adds a row for a statement that is stopped part of the way through, or waits for a lock. The
    /// statement gets a second row, which begins with "…", when it finishes.
    fn begin_statement(&mut self, at: Moment, event: &Event) {
        let (step, words, holder) = match &event.kind {
            EventKind::StatementStopped { at, before, .. } => match before {
                Stop::Write(1) => (at, "has read…".into(), None),
                Stop::Write(number) => (at, format!("before write {number}…"), None),
                Stop::Commit => (at, "not committed…".into(), None),
            },
            EventKind::LockWait { at, blocked_by, .. } => match blocked_by {
                Some(holder) => (at, format!("waits for {holder}"), blocked_by.clone()),
                None => (at, "waits for a lock".into(), None),
            },
            _ => return,
        };
        let actor = event.kind.worker();
        self.stopped.extend(actor.cloned());

        let step = match self.history.header.real_workers {
            true => "a statement",
            false => step.rsplit('.').next().unwrap_or_default(),
        };
        let row = self.push(at, event.t, actor, format!("{step} {words}"));
        row.tone = Tone::Warning;
        row.holder = holder;
    }

    fn expiry(&mut self, at: Moment, t: Millis, job: &JobId) {
        let life = self.history.job_life(job, at);
        let lease = life.phases.all().last().and_then(|phase| phase.value.lease);
        let whose = lease.map_or_else(|| "the".into(), |lease| format!("{}'s", lease.worker));
        let ends = match self.names_jobs {
            true => format!("{whose} lease on job {job} ends"),
            false => format!("{whose} lease ends"),
        };

        let passed = t - self.rows.last().map_or(Millis::ZERO, |row| row.t);
        let words = match passed > Millis::ZERO {
            true => format!("{passed} passes: {ends}"),
            false => ends,
        };
        self.push(at, t, None, words).tone = Tone::Warning;
    }

    fn fault(&mut self, at: Moment) {
        let history = self.history;

        if let Some(entry) = history.faults.latest(at).filter(|entry| entry.at == at)
            && let Fault::On(actor, fault) = &entry.value
        {
            if fault.ends_session() {
                self.set_open(actor, false);
            }
            let words = format!("» {}", fault.as_ref());
            self.push(at, entry.t, Some(actor), words).tone = Tone::Warning;
        }
    }

    fn job_changed(&mut self, at: Moment, event: &Event, change: &JobChange) {
        let mut facts = vec![match change.gone {
            true => "deleted".into(),
            false => change.state.to_string(),
        }];
        if change.state == JobState::Running {
            facts.extend(change.owner.iter().map(ToString::to_string));
            facts.extend(change.token.iter().map(|token| format!("token {token}")));
        }

        self.database(at, event, facts.join(" · "));
    }

    fn effect(&mut self, at: Moment, event: &Event, job: &JobId) {
        let life = self.history.job_life(job, at);
        let words = life
            .outcome()
            .unwrap_or_else(|| "its effect is gone".into());

        self.database(at, event, words);
    }

    /// Adds `words` to the database's column, in the row of the statement that caused `event` or in a new
    /// row.
    fn database(&mut self, at: Moment, event: &Event, words: String) {
        let job = event.kind.job().filter(|_| self.names_jobs);
        let prefix = job.map(|job| format!("job {job} ")).unwrap_or_default();
        if self.cause(at, event).is_none() {
            self.push(at, event.t, None, String::new());
        }

        let Some(row) = self.rows.last_mut() else {
            return;
        };
        let is_named = row
            .database
            .iter()
            .any(|(said, _)| said.starts_with(&prefix));
        let prefix = if is_named { "" } else { &prefix };
        row.database.push((format!("{prefix}{words}"), Tone::Plain));
    }

    /// Shows what an actor learnt, such as the token of its claim, in the row of the statement that told
    /// it. Without such a row the event gets its own, as in another program's log, which has no
    /// statements.
    fn outcome(&mut self, at: Moment, event: &Event) {
        let Some(tone) = narrate::tone(&event.kind) else {
            return;
        };
        let row = self.cause(at, event);

        match (&event.kind, row) {
            (EventKind::LeaseAcquired(lease), Some(row)) => {
                let name = row.words.split(" → ").next().unwrap_or_default();
                let job = format!("job {}", lease.job_id);
                let token = lease.token.as_ref().map(|token| format!("token {token}"));
                row.words = format!("{name} → {}", token.unwrap_or(job));
            }
            (EventKind::StaleWriteBlocked(_), Some(row)) => row.tone = row.tone.max(tone),
            (
                EventKind::JobCompleted { .. }
                | EventKind::AttemptFailed { .. }
                | EventKind::LeaseRenewed(_),
                Some(_),
            ) => {}
            (
                EventKind::Caption { .. }
                | EventKind::JobEnqueued { .. }
                | EventKind::ExecutionStarted { .. }
                | EventKind::GuaranteeBroken { .. }
                | EventKind::WorkerExit { .. }
                | EventKind::RunFinished { .. },
                _,
            ) => {}
            (kind, _) => {
                match (kind, kind.worker()) {
                    (EventKind::DatabaseCrashed, _) => self.open.clear(),
                    (EventKind::TimedOut { .. } | EventKind::Retry { .. }, Some(actor)) => {
                        self.set_open(actor, false)
                    }
                    _ => {}
                }
                self.push(at, event.t, kind.worker(), narrate::phrase(event))
                    .tone = tone;
            }
        }
    }

    fn violations(&mut self, at: Moment, event: &Event) {
        let history = self.history;
        let so_far = history.violations.until(at);
        let found = &so_far[so_far.partition_point(|entry| entry.at < at)..];
        if found.is_empty() {
            return;
        }

        let is_told = self.rows.last().is_some_and(|row| row.end == at);
        if !is_told && self.cause(at, event).is_none() {
            for entry in found {
                self.push(at, event.t, None, entry.value.summary()).tone = Tone::Harm;
            }
            return;
        }

        for violation in found.iter().rev().map(|entry| &entry.value) {
            let Some(row) = self.rows.last_mut() else {
                return;
            };
            row.tone = Tone::Harm;
            // "commit ✗" would look like a commit that failed, when the trouble is that it succeeded.
            if row.words == "commit" {
                row.words = "commit → harm done".into();
            }
            let summary = match violation.guarantee {
                Guarantee::NoStaleWrite if row.actor.is_some() => "stale".into(),
                _ => violation.summary(),
            };
            match row
                .database
                .iter_mut()
                .find(|(said, _)| summary.ends_with(said.as_str()))
            {
                Some((_, tone)) => *tone = Tone::Harm,
                _ if row.actor.is_none() && row.words.is_empty() => row.words = summary,
                _ => row
                    .database
                    .push((text::clip(&summary, 200).into(), Tone::Harm)),
            }
        }
    }
}
