//! `History`: takes in a run's events one by one, and answers questions about any moment of the run.
//!
//! `push` stores each event and adds it to the indexes: a `Lane` for each actor, a list of moments for
//! each job, and a `Track` for each thing that is counted. Events must come in order of time, because
//! every lookup is a binary search. Each event also goes through the history's own `Checker`, so the
//! verdict never rests on what a trace says about itself.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::lane::{Lane, Mark};
use super::script::{Script, ScriptError, ScriptEvent};
use super::standing::Standing;
use super::track::{Moment, Track};
use crate::check::{Checker, Violation};
use crate::format::design::Design;
use crate::format::scenario::{Command, Fault, Line};
use crate::model::{ActorName, Guarantee, Guarantees, JobId, Millis, Op, TimeScale};
use crate::util::error::Result;

use crate::format::source::Source;
use crate::format::trace::{
    self, Event, EventKind, Header, Reading, RuleResult, StepRecord, narrate,
};

#[derive(Debug, Default)]
pub struct History {
    /// The trace's first line. Another program's log has none, and gets an empty header with version 0.
    pub header: Header,
    events: Vec<Event>,
    /// How many events `trim` has dropped from the front. Moments still count them.
    forgotten: u32,
    /// How many of the dropped events count towards `story_length`.
    forgotten_story: u64,
    /// A lane for each actor, in the order of first appearance.
    pub lanes: Vec<Lane>,
    lane_index: HashMap<ActorName, usize>,
    /// Calls to the outside service.
    pub outside: Lane,
    pub(super) jobs: HashMap<JobId, JobIndex>,
    checker: Checker,
    /// The violations that this history's own checker found. Those stored in the trace are not used.
    pub violations: Track<Violation>,
    first_broken: HashMap<Guarantee, Moment>,
    first_evidence: HashMap<Guarantee, Moment>,
    first_tested: HashMap<Guarantee, Moment>,
    rule_results: HashMap<Guarantee, Track<RuleResult>>,
    /// The stale writes that were refused.
    pub blocked: Track<()>,
    pub enqueued: Track<()>,
    /// The faults that the script applied to an actor or to the server.
    pub faults: Track<Fault>,
    pub effects: Track<()>,
    pub completions: Track<()>,
    /// How many jobs have not ended.
    pub depth: Track<u32>,
    pub captions: Track<()>,
    pub crashes: Track<()>,
    pub(super) script_events: Track<ScriptEvent>,
    design: OnceLock<Option<Arc<Design>>>,
}

#[derive(Debug, Default)]
pub(super) struct JobIndex {
    pub moments: Vec<Moment>,
    /// Whether the job has yet to end, and so counts towards `depth`.
    is_open: bool,
}

impl History {
    pub fn open(path: &Path) -> Result<(Self, Reading)> {
        let mut history = Self::default();
        let reading = trace::read(path, |event| history.push(event))?;
        if history.header.title.is_empty() {
            history.header.title = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into();
        }
        Ok((history, reading))
    }

    pub fn push(&mut self, event: Event) {
        let violations = self.checker.observe(&event);
        self.index(event, violations);
    }

    /// Like `push`, for the second of two compared runs. It scales the event's times as if this run's
    /// lease were `lease`, so that both runs fit one axis. The event is judged first, because scaling
    /// rounds its times and could change the verdict.
    pub fn push_beside(&mut self, mut event: Event, lease: Millis) {
        let violations = self.checker.observe(&event);
        event.rescale(TimeScale::between(self.header.lease_ms, lease));
        self.index(event, violations);
    }

    fn index(&mut self, event: Event, violations: Vec<Violation>) {
        let at = self.end().next();
        let t = event.t;

        match &event.kind {
            EventKind::RunStarted(header) => self.header = Header::clone(header),
            kind if kind.is_stale_write_blocked() => self.blocked.push(at, t, ()),
            EventKind::JobEnqueued { .. } => self.enqueued.push(at, t, ()),
            EventKind::EffectCommitted(_) => self.effects.push(at, t, ()),
            EventKind::JobCompleted { .. } => self.completions.push(at, t, ()),
            EventKind::Caption { .. } => self.captions.push(at, t, ()),
            EventKind::DatabaseCrashed => self.crashes.push(at, t, ()),
            EventKind::RuleChecked(result) => {
                let results = self.rule_results.entry(result.rule).or_default();
                results.push(at, t, RuleResult::clone(result));
            }
            kind => {
                if let Some(script_event) = ScriptEvent::of(kind) {
                    self.script_events.push(at, t, script_event);
                }
            }
        }

        if let Some(fault) = fault(&event.kind) {
            self.faults.push(at, t, fault);
        }
        self.index_job(at, &event);
        self.index_actor(at, &event);
        self.index_alias(&event.kind);
        self.index_verdicts(at, &event, violations);
        self.events.push(event);
    }

    /// Records the name that a worker sends as `:worker`, from `spawn A name=web-7`. Only the command
    /// holds that name, and it is the event just before the worker's `WorkerSpawned`.
    fn index_alias(&mut self, kind: &EventKind) {
        if let EventKind::WorkerSpawned { worker, .. } = kind
            && let Some(EventKind::Command { text }) = self.events.last().map(|event| &event.kind)
            && let Ok(Line {
                command: Command::Spawn(spawn),
                ..
            }) = text.parse()
            && let Some(lane) = self.lanes.iter_mut().rfind(|lane| lane.name == *worker)
        {
            lane.alias = spawn.name.map(|name| name.to_string());
        }
    }

    fn index_job(&mut self, at: Moment, event: &Event) {
        let Some(id) = event.kind.job() else { return };
        let job = self.jobs.entry(id.clone()).or_default();
        job.moments.push(at);

        let is_open = match &event.kind {
            EventKind::JobChanged(change) => !change.state.has_ended(),
            _ => return,
        };
        if job.is_open != is_open {
            job.is_open = is_open;
            let depth = self.depth.all().last().map_or(0, |entry| entry.value);
            self.depth
                .push(at, event.t, if is_open { depth + 1 } else { depth - 1 });
        }
    }

    fn index_actor(&mut self, at: Moment, event: &Event) {
        let Some(name) = event
            .kind
            .worker()
            .filter(|name| **name != ActorName::PRODUCER)
        else {
            return;
        };
        // An event with an author is a change that the lab saw in the tables, and not something that the
        // actor was told. It affects a lane only if it is a heartbeat's extension of a lease.
        if let Some(author) = event.kind.author() {
            if author.op == Some(Op::Beat)
                && let EventKind::JobChanged(change) = &event.kind
            {
                self.lane_mut(&name.worker(), at, event.t)
                    .extend_lease(at, event.t, change);
            }
            return;
        }

        let exclusive = self.header.version == 0;
        let mark = Mark::of(&event.kind);
        if matches!(event.kind, EventKind::LeaseRenewed(_)) && name.is_heartbeat() {
            self.lane_mut(&name.worker(), at, event.t)
                .apply(at, event, exclusive);
        }
        let lane = self.lane_mut(name, at, event.t);
        lane.apply(at, event, exclusive);
        if matches!(event.kind, EventKind::WorkerOutput { .. }) {
            lane.output.push(at, event.t, ());
        }

        match mark {
            Some(mark @ (Mark::Delivery | Mark::Deduplicated)) => {
                if self.outside.name.is_empty() {
                    self.outside = Lane::new("outside".into(), Moment(0), Millis::ZERO);
                }
                self.outside.mark(at, event.t, mark);
            }
            Some(mark) => lane.mark(at, event.t, mark),
            None => {}
        }
    }

    fn index_verdicts(&mut self, at: Moment, event: &Event, violations: Vec<Violation>) {
        for violation in violations {
            self.first_broken.entry(violation.guarantee).or_insert(at);
            let lane = match &violation.worker {
                Some(_) if violation.guarantee == Guarantee::SingleDelivery => {
                    Some(&mut self.outside)
                }
                Some(worker) => self
                    .lane_index
                    .get(worker)
                    .map(|index| &mut self.lanes[*index]),
                None => None,
            };
            if let Some(lane) = lane {
                lane.mark(at, event.t, Mark::Harm);
            }

            if let Some(job) = self
                .jobs
                .get_mut(&violation.job)
                .filter(|job| job.moments.last() != Some(&at))
            {
                job.moments.push(at);
            }
            self.violations.push(at, event.t, violation);
        }

        note_firsts(&mut self.first_evidence, self.checker.evidenced(), at);
        note_firsts(&mut self.first_tested, self.checker.tested(), at);
    }

    fn lane_mut(&mut self, name: &ActorName, at: Moment, t: Millis) -> &mut Lane {
        let index = *self.lane_index.entry(name.clone()).or_insert_with(|| {
            self.lanes.push(Lane::new(name.clone(), at, t));
            self.lanes.len() - 1
        });
        &mut self.lanes[index]
    }

    pub fn lane(&self, name: &ActorName) -> Option<&Lane> {
        self.lane_index.get(name).map(|index| &self.lanes[*index])
    }

    /// The lanes that exist at `moment`: each heartbeat under its worker, the reaper and operator last.
    pub fn lanes_at(&self, moment: Moment) -> Vec<&Lane> {
        let mut lanes: Vec<&Lane> = self
            .lanes
            .iter()
            .filter(|lane| lane.born <= moment && !lane.is_idle_reaper(moment))
            .collect();
        lanes.sort_by_cached_key(|lane| {
            (
                lane.name.is_reserved() || lane.runs() == Some(Op::Reap),
                self.lane_index.get(&lane.name.worker()),
                lane.name.is_heartbeat(),
            )
        });
        lanes
    }

    pub fn start(&self) -> Moment {
        Moment(self.forgotten + 1).min(self.end())
    }

    pub fn end(&self) -> Moment {
        Moment(self.forgotten + self.events.len() as u32)
    }

    /// The event that ends at `moment`. Returns `None` for moment 0, and for an event that `trim` has
    /// dropped.
    pub fn event(&self, moment: Moment) -> Option<&Event> {
        self.events
            .get(moment.0.checked_sub(self.forgotten + 1)? as usize)
    }

    pub fn time(&self, moment: Moment) -> Millis {
        self.event(moment).map_or(Millis::ZERO, |event| event.t)
    }

    /// The last moment at or before `t`.
    pub fn moment_at(&self, t: Millis) -> Moment {
        Moment(self.forgotten + self.events.partition_point(|event| event.t <= t) as u32)
    }

    pub fn events_until(
        &self,
        moment: Moment,
    ) -> impl DoubleEndedIterator<Item = (Moment, &Event)> + ExactSizeIterator + Clone {
        let length = (moment.0.saturating_sub(self.forgotten) as usize).min(self.events.len());
        self.events[..length]
            .iter()
            .enumerate()
            .map(|(index, event)| (Moment(self.forgotten + 1 + index as u32), event))
    }

    pub fn events_after(&self, moment: Moment) -> impl Iterator<Item = (Moment, &Event)> {
        (moment.0.max(self.forgotten) + 1..=self.end().0)
            .filter_map(|at| Some((Moment(at), self.event(Moment(at))?)))
    }

    /// Advances `moment` past the bookkeeping events that follow its event in the same instant, such as
    /// row changes. A view of the result shows the event together with its consequences.
    pub fn settled(&self, moment: Moment) -> Moment {
        let t = self.time(moment);
        let belongs = |(_, event): &(Moment, &Event)| {
            let starts_anew = matches!(event.kind, EventKind::Step(_) | EventKind::Command { .. });
            event.t == t && !starts_anew && narrate::tone(&event.kind).is_none()
        };
        self.events_after(moment)
            .take(1000)
            .take_while(belongs)
            .last()
            .map_or(moment, |(at, _)| at)
    }

    pub fn standing(&self, guarantee: Guarantee, moment: Moment) -> Standing {
        let by = |firsts: &HashMap<Guarantee, Moment>| {
            firsts.get(&guarantee).is_some_and(|at| *at <= moment)
        };
        match (
            by(&self.first_broken),
            self.header.allows.contains(&guarantee),
        ) {
            (true, true) => Standing::Allowed,
            (true, false) => Standing::Broken,
            _ if !by(&self.first_evidence) => Standing::Unknown,
            _ if !by(&self.first_tested) => Standing::Untested,
            _ => Standing::Held,
        }
    }

    /// What a rule's query returned when it was last run.
    pub fn rule_result(&self, rule: Guarantee, moment: Moment) -> Option<&RuleResult> {
        Some(&self.rule_results.get(&rule)?.latest(moment)?.value)
    }

    /// The design's own rules, among all that the run is judged by.
    pub fn rules(&self) -> impl Iterator<Item = Guarantee> {
        let all = self.header.guarantees().iter().copied();
        all.filter(|guarantee| matches!(guarantee, Guarantee::Rule(_)))
    }

    /// Whether the run has workers that claim jobs. It is false for a design that has only tasks and
    /// rules.
    pub fn has_queue(&self) -> bool {
        self.header.real_workers || self.design().is_none_or(|design| design.has_queue())
    }

    /// Chooses the name for a new actor that is to run `op`. The name of one that has finished `op` is
    /// used again, so that the timeline does not gain a lane for each run of a task.
    pub fn name_for(&self, op: Op, moment: Moment) -> ActorName {
        let first = ActorName::from(match op {
            Op::Enqueue => "P",
            _ => op.as_str(),
        });
        let is_free = |name: &ActorName| {
            self.lane(name).is_none_or(|lane| {
                lane.born > moment || (lane.is_done(moment) && lane.runs() == Some(op))
            })
        };

        let mut names = (0..u8::MAX).map(|copy| first.copy(copy));
        names.find(is_free).unwrap_or_else(|| first.clone())
    }

    pub fn broken(&self) -> &Guarantees {
        self.checker.broken()
    }

    pub fn has_commit_after(&self, moment: Moment) -> bool {
        self.events_after(moment)
            .any(|(_, event)| event.kind.author().is_some())
    }

    pub fn is_finished(&self) -> bool {
        self.events
            .last()
            .is_some_and(|event| matches!(event.kind, EventKind::RunFinished { .. }))
    }

    /// The design that the trace carries. Parsing it runs no SQL and reads no file.
    pub fn design(&self) -> Option<&Arc<Design>> {
        if self.header.design.is_empty() {
            return None;
        }
        let parse = || {
            Design::parse(&Source::embedded(
                &self.header.design_name,
                &self.header.design,
            ))
            .ok()
        };
        self.design.get_or_init(parse).as_ref()
    }

    /// The statement that a step ran.
    pub fn sql<'a>(&'a self, step: &'a StepRecord) -> &'a str {
        if let Some(sent) = &step.sql {
            return sent.trim_matches('\n');
        }

        let written = || {
            Some(
                self.design()?
                    .steps(step.op)
                    .get(step.number.checked_sub(1)? as usize)?
                    .text
                    .as_str(),
            )
        };
        if step.is_operators() {
            &step.values
        } else {
            written().unwrap_or_default()
        }
    }

    /// Whether the actor is inside a transaction after `step`. That is read from the design, so it is
    /// always false for a real program's statement.
    pub fn leaves_transaction_open(&self, step: &StepRecord) -> bool {
        let is_open =
            |design: &Arc<Design>| design.is_in_transaction_after(step.op, step.number as usize);

        !step.refused && step.sql.is_none() && self.design().is_some_and(is_open)
    }

    /// Keeps memory bounded in a long live run. With more than `most` events, it keeps only the latest
    /// three quarters of `most`, and drops the jobs that ended before those.
    ///
    /// Earlier moments can then not be shown, and a job's life lacks its dropped events. The counts, the
    /// verdict and the script are kept, and the trace file still has every event.
    pub fn trim(&mut self, most: usize) {
        if self.events.len() <= most {
            return;
        }

        let old = self.events.len() - most * 3 / 4;
        self.forgotten_story += self
            .events
            .drain(..old)
            .filter(|event| event.kind.is_story())
            .count() as u64;
        self.forgotten += old as u32;

        let horizon = Moment(self.forgotten);
        self.jobs
            .retain(|_, job| job.is_open || job.moments.last().is_some_and(|last| *last > horizon));
        for lane in &mut self.lanes {
            lane.forget(horizon);
        }
        self.outside.forget(horizon);
        for track in [
            &mut self.blocked,
            &mut self.enqueued,
            &mut self.effects,
            &mut self.completions,
            &mut self.captions,
            &mut self.crashes,
        ] {
            track.forget(horizon);
        }
        for results in self.rule_results.values_mut() {
            results.forget(horizon);
        }
        self.depth.forget(horizon);
        self.faults.forget(horizon);
        self.violations.forget(horizon);
    }

    /// The script that would replay the run up to `moment`.
    pub fn script(&self, moment: Moment) -> Result<Script, ScriptError> {
        let entries = self.script_events.until(moment);
        Script::from_events(entries.iter().map(|entry| &entry.value))
    }

    /// How many events had happened to the queue and its workers by `moment`, not counting those about
    /// the script; see [`EventKind::is_story`].
    pub fn story_length(&self, moment: Moment) -> u64 {
        self.forgotten_story
            + self
                .events_until(moment)
                .filter(|(_, event)| event.kind.is_story())
                .count() as u64
    }
}

fn fault(kind: &EventKind) -> Option<Fault> {
    let (EventKind::Command { text } | EventKind::FaultFired { text, .. }) = kind else {
        return None;
    };

    match text.parse::<Line>().ok()?.command {
        Command::Fault(fault) => Some(fault),
        _ => None,
    }
}

/// Records `at` for each guarantee that is new in `current`, and forgets any that has left it. The
/// checker removes a guarantee from its sets when it loses evidence about it.
fn note_firsts(firsts: &mut HashMap<Guarantee, Moment>, current: &Guarantees, at: Moment) {
    if current.len() == firsts.len() {
        return;
    }

    firsts.retain(|guarantee, _| current.contains(guarantee));
    for guarantee in current {
        firsts.entry(*guarantee).or_insert(at);
    }
}
