//! The schedules that follow from one that has been played: each is the same up to some statement,
//! and there has one more deviation, or ends a stall sooner.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use super::plan::{Plan, producer, task_run};
use super::runner::Played;
use super::schedule::{Focus, Held, LateStall, Origin, Schedule, Step, Turn, Used, lines};
use super::sites::{Site, Statement};
use super::{late_stall, locate};
use crate::format::scenario::{ActorFault, Command, Point};
use crate::model::{ActorName, Op};
use crate::util::digest::Digest;

#[derive(Clone, Copy, Hash)]
enum Kind {
    Stall,
    Fault,
    /// A short stall, during which a producer or a task arrives.
    Arrival,
    SlowStatement,
}

/// One statement of the played schedule, in a step in which its actors ran freely.
struct Branch<'a> {
    plan: &'a Plan,
    parent: &'a Schedule,
    played: &'a Played,
    /// The index of that step. The drain comes after the last.
    step: usize,
    index: usize,
    statement: Statement<'a>,
}

/// `plays` counts the runs of `parent` so far.
pub fn children(plan: &Plan, parent: &Schedule, played: &Played, plays: u8) -> Vec<Schedule> {
    let mut children = Vec::from_iter(late_stall::instead_of(parent, played));
    let is_scripted = |name: &ActorName| {
        name.is_reserved()
            || played
                .script
                .iter()
                .any(|line| line.newcomer() == Some(name))
    };

    for step in parent.fixed..=parent.steps.len() {
        let held = match parent.steps.get(step) {
            Some(Step::Line(_)) => continue,
            Some(Step::Settle(_, held)) => held,
            None => &Held::Nobody,
        };
        let mut has_news = false;

        // A worker that the drain brings in by itself is in no script, so no script can follow it.
        for index in played
            .sent_in(step)
            .take_while(|index| is_scripted(&played.log[*index].actor))
        {
            let statement = Statement::at(&played.log, index);
            let branch = Branch {
                plan,
                parent,
                played,
                step,
                index,
                statement,
            };

            if statement.matters() {
                // Before anything has happened, the end of a stall is as good as no stall.
                has_news |= statement.sent.last_deadline > played.began(step);
                children.extend(
                    branch
                        .earlier_release(held)
                        .filter(|_| has_news && statement.can_be_raced()),
                );
                has_news = true;
            }
            children.extend(branch.deviations());
        }
    }

    let origin = Arc::new(Origin {
        parent: parent.clone(),
        plays,
        next_children: OnceLock::new(),
    });
    for child in &mut children {
        child.origin = Some(origin.clone());
    }
    children
}

impl Branch<'_> {
    fn actor(&self) -> &ActorName {
        &self.statement.sent.actor
    }

    fn fault(&self, fault: ActorFault) -> Command {
        Command::fault(self.actor(), fault)
    }

    /// A schedule that gets as far as this statement, and goes on with `steps`.
    fn child(&self, steps: Vec<Step>, rest: &[Step], what: impl Hash) -> Schedule {
        let sent = self.statement.sent;
        let since = &self.played.log[self.played.sent_in(self.step).start..=self.index];
        let mut all = lines(self.played.script[..self.step].iter().cloned());
        all.extend(lines(locate::lines_to(since, self.played.began(self.step))));
        let fixed = all.len();
        all.extend(steps.into_iter().chain(rest.iter().cloned()));

        // Workers differ only in name, and a statement that repeats on unchanged jobs is no new choice.
        let place = (
            sent.runs,
            &sent.point,
            sent.jobs_held,
            sent.has_expired_lease,
            &what,
        );
        let repeat = (!self.plan.options.prunes).then_some(self.index);
        let is_takeover = sent.has_expired_lease && sent.jobs_held == 0;

        Schedule {
            steps: all,
            fixed,
            expected: Some((fixed, sent.jobs)),
            history: Digest::of((self.parent.history, place, sent.jobs, repeat)),
            last_deviation: Digest::of((
                sent.runs,
                &sent.point,
                sent.transaction.op,
                is_takeover,
                what,
            )),
            must_be_new: false,
            turn: Turn::Last,
            late_stall: None,
            origin: None,
            ..*self.parent
        }
    }

    /// The parent, with whoever is held let go just before this statement. That is the same deviation.
    fn earlier_release(&self, held: &Held) -> Option<Schedule> {
        let sent = self.statement.sent;
        let can_race = match held {
            Held::Nobody => false,
            Held::Actor => true,
            // The same stall with no newcomer races the workers' other statements.
            Held::ActorForNewcomer => {
                sent.runs.is_some() || sent.transaction.op == Some(Op::Claim) && sent.jobs_held == 0
            }
            // The statements of other actors are raced by a stall of the whole worker.
            Held::StatementOf(owner) => owner == self.actor(),
        };
        can_race.then(|| self.child(Vec::new(), &self.parent.steps[self.step + 1..], "release"))
    }

    fn deviations(&self) -> Vec<Schedule> {
        let statement = self.statement;
        if !statement.matters() {
            let fails = statement
                .is_last_of_work()
                .then(|| self.with_fault(ActorFault::Fail, Site::Before));
            return fails.into_iter().flatten().collect();
        }

        let mut children = Vec::new();
        for site in statement.stalls() {
            children.extend(self.with_stall(site, None));
            for newcomer in self
                .arrivals()
                .into_iter()
                .filter(|_| statement.suits_arrival(site))
            {
                children.extend(self.with_stall(site, Some(newcomer)));
            }
        }
        for (fault, site) in statement.faults() {
            children.extend(self.with_fault(fault, site));
        }
        children.extend(
            statement
                .can_be_overtaken()
                .then(|| self.with_slow_statement())
                .flatten(),
        );
        children
    }

    /// Returns `None` if the bound has no room for it.
    fn deviate(
        &self,
        kind: Kind,
        site: Site,
        used: Used,
        steps: Vec<Step>,
        what: impl Hash,
    ) -> Option<Schedule> {
        let bound = &self.plan.options.bound;
        let is_deep = used.deviations() > bound.depth;
        // While someone is held, the others take the paths that they also take after its death.
        let is_in_stall = self.step < self.parent.steps.len();
        let must_be_new = is_deep || !self.is_in_focus();
        if used.deviations() > bound.depth_on_new_paths
            || must_be_new && !self.statement.acts()
            || is_deep && is_in_stall
            || used.faults > bound.faults
            || used.interruptions > bound.interruptions
            || used.stops > bound.stops
        {
            return None;
        }

        let approach = match (site, &self.statement.sent.point) {
            (Site::Inside(stop), Point::Step(op, label)) => Some(Command::Advance(
                self.actor().clone(),
                Some(Point::Inside(*op, label.clone(), stop)),
            )),
            (Site::AtWork, _) => Some(Command::Until(self.actor().clone(), Point::Work)),
            (Site::After, _) => Some(Command::Step(self.actor().clone(), 1)),
            _ => None,
        };
        let steps = [lines(approach), steps].concat();

        Some(Schedule {
            used,
            turn: match (kind, site) {
                (Kind::Stall, Site::AtWork) => Turn::First,
                _ => Turn::Usual,
            },
            must_be_new,
            ..self.child(steps, &self.parent.steps[self.step..], (kind, site, what))
        })
    }

    fn is_in_focus(&self) -> bool {
        let sent = self.statement.sent;
        match self.parent.focus {
            Focus::All => true,
            Focus::Claims => sent.transaction.op == Some(Op::Claim) || sent.jobs_held > 1,
            Focus::Helpers => sent.runs.is_some(),
            Focus::None => false,
        }
    }

    fn with_stall(&self, site: Site, newcomer: Option<Command>) -> Option<Schedule> {
        let (plan, mut used) = (self.plan, self.parent.used);
        let is_long = newcomer.is_none() && used.expiries < plan.options.bound.expiries;
        used.interruptions += 1;
        used.expiries += u8::from(is_long);
        used.stops += u8::from(matches!(site, Site::Inside(_)));

        let what = newcomer.as_ref().map(Command::to_string);
        let (kind, held) = match newcomer {
            Some(_) => (Kind::Arrival, Held::ActorForNewcomer),
            None => (Kind::Stall, Held::Actor),
        };
        let workers = match self.statement.sent.runs {
            None => plan.options.bound.workers.into(),
            Some(_) => 1,
        };

        let mut steps = lines([self.fault(ActorFault::Pause)].into_iter().chain(newcomer));
        steps.extend(self.new_workers(workers));
        steps.push(Step::Settle(
            if is_long {
                plan.long_stall()
            } else {
                plan.short_stall()
            },
            held,
        ));
        steps.push(Step::Line(self.fault(ActorFault::Resume)));
        Some(Schedule {
            late_stall: LateStall::before(self.played, self.step, self.index)
                .filter(|_| is_long && site != Site::AtWork),
            ..self.deviate(kind, site, used, steps, what)?
        })
    }

    fn with_slow_statement(&self) -> Option<Schedule> {
        let mut used = self.parent.used;
        used.interruptions += 1;

        let steps = vec![
            Step::Line(self.fault(ActorFault::Hold)),
            Step::Settle(
                self.plan.short_stall(),
                Held::StatementOf(self.actor().clone()),
            ),
            Step::Line(self.fault(ActorFault::Resume)),
        ];
        self.deviate(Kind::SlowStatement, Site::Before, used, steps, ())
    }

    fn with_fault(&self, fault: ActorFault, site: Site) -> Option<Schedule> {
        let line = self.fault(fault);
        // With no handler for the signal, a graceful stop is a kill.
        let is_kill_again = fault == ActorFault::Stop && !self.plan.can_stop_gracefully();
        if !self.plan.options.bound.allows(&line) || is_kill_again {
            return None;
        }
        let mut used = self.parent.used;
        used.faults += 1;

        let mut steps = lines([line]);
        // Another worker takes the place of one that is gone, or the lock that it has lost.
        if (matches!(fault, ActorFault::Kill | ActorFault::Stop) || site == Site::After)
            && self.statement.sent.runs.is_none()
        {
            steps.extend(self.new_workers(2));
        }
        self.deviate(Kind::Fault, site, used, steps, fault)
    }

    /// The lines that bring the number of workers up to `wanted`. This statement's sender counts.
    fn new_workers(&self, wanted: usize) -> Vec<Step> {
        let spawned = self.count_lines(|line| matches!(line, Command::Spawn(_)));
        let missing = wanted.saturating_sub(self.statement.sent.workers);

        lines((0..missing).map(|more| Command::spawn(&ActorName::nth(usize::from(spawned) + more))))
    }

    /// The producer and the tasks that could arrive while a worker stands here.
    fn arrivals(&self) -> Vec<Command> {
        let (bound, sent) = (&self.plan.options.bound, self.statement.sent);
        if self.parent.focus != Focus::All
            || sent.runs.is_some()
            || self.parent.used.deviations() >= bound.depth
        {
            return Vec::new();
        }

        let submitted = self.count_lines(|line| matches!(line, Command::Submit(..)));
        let mut arrivals = Vec::from_iter(
            (submitted < bound.producers).then(|| Command::Submit(producer(submitted), None)),
        );
        for &(op, needs_job) in &self.plan.tasks {
            let runs = self.count_lines(|line| matches!(line, Command::Do(run) if run.op == op));
            let jobs =
                (1..=if needs_job { sent.job_count } else { 1 }).filter(|_| runs < bound.task_runs);
            arrivals.extend(jobs.map(|job| task_run(op, runs, Some(job).filter(|_| needs_job))));
        }
        arrivals
    }

    fn count_lines(&self, is_counted: impl Fn(&Command) -> bool) -> u8 {
        self.played
            .script
            .iter()
            .filter(|line| is_counted(line))
            .count() as u8
    }
}
