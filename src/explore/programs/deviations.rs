//! The schedules that follow from a run by one more deviation.
//!
//! `branches` gives a `Branch` for each place in the run, and `Branch::deviations` gives the stalls and
//! faults that can happen there. Each child repeats the run up to that place, deviates, and then goes on
//! with the parent's remaining steps. A stall looks like this:
//!
//! ```text
//! enqueue, spawn A, until A sends ...    as in the parent, up to the place
//! pause A, spawn B                       the deviation
//! (the others run freely)                a `Step::Settle`
//! resume A
//! ```
//!
//! A child deviates only after its parent's last deviation. That loses nothing, because the same two
//! deviations are reached by adding the earlier one first. Nothing here reads a statement's text, so the
//! search does not depend on how a library words its SQL.

use crate::explore::cell::{Cell, Deviation, StatementId};
use std::hash::Hash;

use super::locate;
use super::order::{self, Kind};
use super::places::{self, Place, Site};
use super::plan::{Plan, producer, task_run};
use super::schedule::{Held, LateStall, Purpose, Run, Schedule, Step, Used, lines};
use crate::engine::proxied::{Access, Sent, SettleUntil};
use crate::format::scenario::{ActorFault, Command, Fault, Point};
use crate::model::{ActorName, FaultKind, Op};
use crate::util::digest::Digest;

/// One place of a run, from which other schedules branch off.
pub struct Branch<'a> {
    pub plan: &'a Plan,
    pub run: &'a Run,
    pub place: Place,
    /// Who was stalled when the run passed this place.
    held: &'a Held,
    /// Whether a deviation here may be skipped when a neighbouring place gives the same result.
    prunes: bool,
}

/// A branch for each place of `run` that comes after its last deviation.
pub fn branches<'a>(plan: &'a Plan, run: &'a Run) -> Vec<Branch<'a>> {
    let Schedule {
        steps,
        used,
        purpose,
        ..
    } = &run.schedule;
    if used.deviations() >= plan.options.bound.deepest {
        return Vec::new();
    }
    let is_searched = |(step, _): &(usize, &Held)| {
        *step < steps.len() || !matches!(purpose, Purpose::SetupThatJoinsAnother)
    };

    let in_step = |(step, held)| {
        let places = places::in_step(run, step, plan.options.prunes).into_iter();
        places.map(move |place| Branch {
            plan,
            run,
            place,
            held,
            prunes: plan.prunes(used.deviations() + 1),
        })
    };
    run.free_steps()
        .filter(is_searched)
        .flat_map(in_step)
        .collect()
}

impl Branch<'_> {
    pub fn deviations(&self) -> Vec<Schedule> {
        let mut children = Vec::new();
        if !(self.prunes && self.place.has_equal_stall) {
            children.extend(self.stalls());
        }
        if !matches!(self.place.site, Site::Inside(_)) {
            children.extend(self.slow_statement());
            children.extend(self.faults());
        }
        children
    }

    pub fn sent(&self) -> &Sent {
        &self.run.log[self.place.index]
    }

    /// The row for a deviation here, in the table of what was tried. A deviation in a sleep is listed under
    /// the sender's next statement.
    fn statement_at_hand(&self) -> &Sent {
        let mut later = self.run.log[self.place.index + 1..].iter();
        let next = later.find(|next| next.actor == self.sent().actor && !next.is_continuation);
        next.filter(|_| self.place.site == Site::After)
            .unwrap_or(self.sent())
    }

    pub fn fault(&self, fault: ActorFault) -> Command {
        Command::fault(&self.sent().actor, fault)
    }

    /// The steps of the run that come after this place. They begin with the one that it is in.
    fn rest(&self) -> &[Step] {
        &self.run.schedule.steps[self.place.step..]
    }

    /// A schedule that repeats the run up to this place, and goes on with `steps` and then `rest`. `what`
    /// tells it from the other deviations of the same `kind` here. Returns `None` if the bound has no room
    /// for it.
    pub fn child(
        &self,
        kind: Kind,
        used: Used,
        steps: Vec<Step>,
        rest: &[Step],
        what: impl Hash,
    ) -> Option<Schedule> {
        let (bound, sent) = (&self.plan.options.bound, self.sent());
        let is_allowed = |step: &Step| !matches!(step, Step::Line(line) if !bound.allows(line));
        if used.faults > bound.faults
            || used.interruptions > bound.interruptions
            || used.stops > bound.stops
            || !steps.iter().all(is_allowed)
        {
            return None;
        }

        let Place {
            step, index, site, ..
        } = self.place;
        let mut all = lines(locate::script_to(self.run, step, index));
        let fixed = all.len();
        all.extend(lines(self.approach()));

        // A worker that the set-up would have started later may have joined already.
        let joins_again = |later: &&Step| {
            matches!(later, Step::Line(Command::Spawn(later)) if steps.iter().any(|step| {
                matches!(step, Step::Line(Command::Spawn(spawn)) if spawn == later)
            }))
        };
        let rest = rest.iter().filter(|later| !joins_again(later));
        all.extend(steps.iter().chain(rest).cloned());

        let what = Digest::of((kind, site, what));
        let deviation = steps.iter().find_map(|step| match step {
            Step::Line(line) => Deviation::of(line),
            Step::Settle(..) => None,
        });
        Some(Schedule {
            cell: deviation.map(|deviation| Cell {
                statement: StatementId::Shape(self.statement_at_hand().shape),
                deviation,
            }),
            steps: all,
            fixed,
            expected: Some((fixed, sent.before.jobs)),
            used,
            id: Digest::of((self.run.schedule.id, index, what)),
            id_without_stall: None,
            priority: order::priority(kind, what, self.run, self.place, used),
            purpose: Purpose::Other,
        })
    }

    /// The line that takes the sender from just before its operation to this place.
    fn approach(&self) -> Option<Command> {
        let sent = self.sent();
        let actor = sent.actor.clone();

        match (self.place.site, &sent.point) {
            (Site::Inside(stop), Point::Step(op, label)) => {
                let point = Point::Inside(*op, label.clone(), stop);
                Some(Command::Advance(actor, Some(point)))
            }
            (Site::After, _) if begins_work(sent) => Some(Command::Until(actor, Point::Work)),
            (Site::After, _) => Some(Command::Step(actor, 1)),
            _ => None,
        }
    }

    /// The stalls at this place, which differ in who runs meanwhile: other workers, an actor that was
    /// itself stalled until now, or newly arrived producers or a task.
    fn stalls(&self) -> Vec<Schedule> {
        let (bound, sent) = (&self.plan.options.bound, self.sent());
        let workers = self.new_workers(match sent.is_by_worker() {
            true => bound.workers.into(),
            false => 1,
        });

        let mut stalls = Vec::from_iter(self.stall(Kind::Stall, workers, self.rest()));
        if let Held::Actor(stalled) = self.held {
            let resume = vec![Command::fault(stalled, ActorFault::Resume)];
            stalls.extend(self.stall(Kind::StallInStall, resume, &self.rest()[2..]));
        }
        for helpers in self.helpers() {
            stalls.extend(self.stall(Kind::Arrival, helpers, self.rest()));
        }
        stalls
    }

    /// Pauses the sender, and plays the lines in `others`. The stall outlasts the lease if the bound has an
    /// expiry left, unless it is for the arrival of a producer or a task.
    fn stall(&self, kind: Kind, others: Vec<Command>, rest: &[Step]) -> Option<Schedule> {
        let (plan, place, mut used) = (self.plan, self.place, self.run.schedule.used);
        let is_long = kind != Kind::Arrival && used.expiries < plan.options.bound.expiries;
        used.interruptions += 1;
        used.expiries += u8::from(is_long);
        used.stops += u8::from(matches!(place.site, Site::Inside(_)));

        let (length, until) = match kind {
            _ if is_long => (plan.long_stall(), SettleUntil::QueueIsDone),
            _ => (plan.short_stall(), SettleUntil::NobodyCanMove),
        };
        // Workers are interchangeable, so only the producers or the task that arrive become part of the id.
        let helpers = others.iter().filter(|_| kind == Kind::Arrival);
        let what: Vec<_> = helpers.map(Command::to_string).collect();

        let mut steps = lines([self.fault(ActorFault::Pause)].into_iter().chain(others));
        steps.push(Step::Settle(
            length,
            until,
            Held::Actor(self.sent().actor.clone()),
        ));
        steps.push(Step::Line(self.fault(ActorFault::Resume)));

        let late = LateStall::before(self.run, place.step, place.index);
        let late = late.filter(|_| kind == Kind::Stall && is_long && place.site != Site::After);
        Some(Schedule {
            purpose: late.map_or(Purpose::Other, Purpose::Stall),
            id_without_stall: (self.prunes && *self.held == Held::Nobody)
                .then(|| Digest::of((self.run.schedule.id, self.awake_since(), kind, &what))),
            ..self.child(kind, used, steps, rest, &what)?
        })
    }

    /// The log index at which the sender's current burst of operations began. A burst has no sleep in it,
    /// and no operation of another actor.
    fn awake_since(&self) -> usize {
        let log = &self.run.log;
        let goes_on = |index: &usize| {
            let (earlier, sent) = (&log[index - 1], &log[*index]);
            earlier.actor == sent.actor && !sent.follows_sleep_since(earlier)
        };
        let later = self.run.sent_in(self.place.step).start + 1..=self.place.index;
        self.place.index - later.rev().take_while(goes_on).count()
    }

    /// One statement is held back, while its sender's other threads go on.
    fn slow_statement(&self) -> Option<Schedule> {
        let sent = self.sent();
        if self.place.site != Site::Before || !sent.can_be_overtaken || sent.is_call() {
            return None;
        }
        let mut used = self.run.schedule.used;
        used.interruptions += 1;

        let held = Held::StatementOf(sent.actor.clone());
        let steps = vec![
            Step::Line(self.fault(ActorFault::Hold)),
            Step::Settle(self.plan.short_stall(), SettleUntil::QueueIsDone, held),
            Step::Line(self.fault(ActorFault::Resume)),
        ];
        self.child(Kind::SlowStatement, used, steps, self.rest(), ())
    }

    fn faults(&self) -> Vec<Schedule> {
        use ActorFault::*;

        let (plan, place, sent) = (self.plan, self.place, self.sent());
        let is_before = place.site == Site::Before;
        let has_started = !is_before
            || self.run.log[..place.index]
                .iter()
                .any(|earlier| earlier.actor == sent.actor);
        let can_be_killed = has_started && !(self.prunes && place.has_equal_kill);
        let is_worker = sent.is_by_worker();
        let replacement = || Command::spawn(&self.unused_name(0));
        let a_while = Command::Wait(plan.scenario.lease() * 2, None);
        let rival = self.new_workers(plan.options.bound.workers.into());

        let all = [
            // A worker that dies gets one replacement: at once, once its lease has ended, or under
            // its own name.
            (
                can_be_killed && is_worker,
                vec![self.fault(Kill), replacement()],
            ),
            (
                can_be_killed && is_worker,
                vec![self.fault(Kill), a_while, replacement()],
            ),
            (can_be_killed && is_worker, vec![self.fault(Restart)]),
            (can_be_killed && !is_worker, vec![self.fault(Kill)]),
            // With no handler for the signal, a graceful stop is a kill.
            (
                is_worker && plan.can_stop_gracefully(),
                vec![self.fault(Stop), replacement()],
            ),
            (is_before && self.is_work(), vec![self.fault(Fail)]),
            (
                is_before && (sent.is_call() || sent.commits_write()),
                vec![self.fault(DropAck)],
            ),
            (is_before, vec![self.fault(Disconnect)]),
            // A sleeping worker does not notice that its connection and its locks have gone, so another
            // worker is started to take them.
            (!is_before, [vec![self.fault(Disconnect)], rival].concat()),
            // A crash loses every connection too, so whoever rules those out has ruled out a crash.
            (
                place.follows_commit && plan.options.bound.tries(FaultKind::Disconnect),
                vec![Command::Fault(Fault::CrashDb)],
            ),
        ];

        let mut used = self.run.schedule.used;
        used.faults += 1;
        let possible = all
            .into_iter()
            .enumerate()
            .filter(|(_, (is_possible, _))| *is_possible);
        let child = |(number, (_, commands))| {
            self.child(Kind::Fault, used, lines(commands), self.rest(), number)
        };
        possible.filter_map(child).collect()
    }

    /// Whether the operation is part of a job's own work, where an error means that the job fails.
    /// That is an outside call, the transaction that writes the effect, or a use of a table that the
    /// claim did not write. An error in the queue's own statements is a lost connection.
    pub fn is_work(&self) -> bool {
        let sent = self.sent();
        let is_commit = sent.is_in_transaction && sent.ends_transaction;
        let is_claim = matches!(sent.point, Point::Step(Op::Claim, _));
        let can_fail = sent.before.jobs_held > 0 || sent.is_in_transaction;

        let mut earlier = self.run.log[..self.place.index].iter().rev();
        let claim = earlier.find(|earlier| earlier.actor == sent.actor && begins_work(earlier));
        let uses_own_table = sent.before.jobs_held > 0
            && !sent.is_routine
            && sent.footprint.has(Access::Read)
            && sent.transaction.op.is_none()
            && !claim.is_some_and(|claim| claim.footprint.conflicts_with(&sent.footprint));

        sent.is_call()
            || sent.is_by_worker()
                && can_fail
                && !is_commit
                && !is_claim
                && (sent.transaction.adds_effect || uses_own_table)
    }

    /// The name of a worker that is yet to start: the first for 0, the second for 1.
    pub fn unused_name(&self, more: usize) -> ActorName {
        let spawned = self.count_lines(|line| matches!(line, Command::Spawn(_)));
        ActorName::nth(usize::from(spawned) + more)
    }

    /// The lines that bring the number of living workers up to `wanted`.
    fn new_workers(&self, wanted: usize) -> Vec<Command> {
        let missing = wanted.saturating_sub(self.sent().before.workers);
        (0..missing)
            .map(|more| Command::spawn(&self.unused_name(more)))
            .collect()
    }

    /// The ways in which producers or a task could arrive here, each as script lines. Normally one arrives.
    /// If the stalled actor is itself a producer, or runs that task, then all that the bound has left
    /// arrive together.
    fn helpers(&self) -> Vec<Vec<Command>> {
        let (bound, sent) = (&self.plan.options.bound, self.sent());
        let numbers = |op, used: u8, limit: u8| match sent.runs == Some(op) {
            true => used..limit,
            false => used..limit.min(used + 1),
        };

        let submitted = self.count_lines(|line| matches!(line, Command::Submit(..)));
        let key = self.run.script.iter().find_map(|line| match line {
            Command::Submit(_, key) => key.clone(),
            _ => None,
        });
        let producers = numbers(Op::Enqueue, submitted, bound.producers);
        let mut choices =
            vec![Vec::from_iter(producers.map(|number| {
                Command::Submit(producer(number), key.clone())
            }))];

        for &(op, needs_job) in &self.plan.tasks {
            let runs = self.count_lines(|line| matches!(line, Command::Do(run) if run.op == op));
            for job in 1..=if needs_job { sent.before.job_count } else { 1 } {
                let run = |number| task_run(op, number, Some(job).filter(|_| needs_job));
                choices.push(numbers(op, runs, bound.task_runs).map(run).collect());
            }
        }
        choices.retain(|choice| !choice.is_empty());
        choices
    }

    /// How many of the script lines before this place are of the given sort.
    fn count_lines(&self, is_counted: impl Fn(&Command) -> bool) -> u8 {
        let script = self.run.script[..self.place.step].iter();
        script.filter(|line| is_counted(line)).count() as u8
    }
}

/// Whether the operation commits a claim.
fn begins_work(sent: &Sent) -> bool {
    sent.ends_transaction && sent.transaction.op == Some(Op::Claim)
}
