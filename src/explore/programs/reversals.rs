//! Turns races round, by ending a stall sooner.
//!
//! A stall is first played at its full length, so all that the others do comes before the stalled
//! actor's next operations. Ending it just before one of their operations reverses the races of that
//! operation. If the operation has none, the schedule equals the one that ends the stall just after
//! it, and is left out. Woken sooner, the actor may do other things than before. So the run of each
//! reversal is looked at again, for races with the operations that are still inside the stall.
//!
//! Time counts as one more operation: where a lease ends during a stall, the stall is also ended before that.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::plan::Plan;
use super::races::races;
use super::schedule::{Held, Purpose, Reversal, Run, Schedule, lines};
use super::{locate, repeats};
use crate::engine::proxied::{Access, Sent};
use crate::format::scenario::Command;
use crate::model::Millis;
use crate::util::digest::Digest;

/// One stall of a run, at its full length.
struct Stall<'a> {
    run: &'a Arc<Run>,
    step: usize,
    held: &'a Held,
    /// The places in the log of the operations in it, but for repeats.
    operations: Vec<usize>,
}

pub fn of(plan: &Plan, run: &Arc<Run>) -> Vec<Schedule> {
    let prunes = plan.prunes(run.schedule.used.deviations());
    let mut reversals = Vec::new();

    for (step, held) in run.free_steps().filter(|(_, held)| **held != Held::Nobody) {
        let stall = Stall::new(plan, run, step, held);
        let end = run.sent_in(step).end;
        reversals.extend(match prunes {
            true => stall.reverse_races(end, &run.log[end..]),
            false => stall.end_before(&stall.operations),
        });
        reversals.extend(stall.end_before_deadlines());
    }

    if let Purpose::Reversal(Reversal {
        run: full,
        step,
        end,
    }) = &run.schedule.purpose
        && let Some((_, held)) = full.free_steps().find(|(own, _)| own == step)
        && prunes
    {
        let woken = run.sent_in(run.schedule.fixed).start;
        reversals
            .extend(Stall::new(plan, full, *step, held).reverse_races(*end, &run.log[woken..]));
    }
    reversals
}

impl<'a> Stall<'a> {
    fn new(plan: &Plan, run: &'a Arc<Run>, step: usize, held: &'a Held) -> Self {
        let range = run.reachable_in(step);
        let are_new = repeats::are_new(&run.log[range.clone()]);
        let operations = range.zip(are_new).filter(|(index, is_new)| {
            !run.log[*index].is_continuation && (*is_new || !plan.options.prunes)
        });

        Self {
            run,
            step,
            held,
            operations: operations.map(|(index, _)| index).collect(),
        }
    }

    /// `later` is all that was sent after the stall, in a run that ended it before the entry `end`.
    fn reverse_races(&self, end: usize, later: &[Sent]) -> Vec<Schedule> {
        let inside = &self.operations[..self.operations.partition_point(|index| *index < end)];
        let mut log: Vec<&Sent> = inside.iter().map(|index| &self.run.log[*index]).collect();

        // A later operation adds nothing if one just like it is there already.
        let mut known = HashSet::new();
        let is_first = |sent: &&'_ Sent| {
            known.insert(Digest::of((&sent.actor, sent.connection, &sent.footprint)))
        };
        log.extend(later.iter().filter(is_first));

        // The end of a stall moves the held operations, and whatever those set off in a third actor.
        let is_moved = |first: &Sent, second: &Sent| {
            first.actor != second.actor || *self.held == Held::StatementOf(first.actor.clone())
        };
        let raced: BTreeSet<usize> = races(&log)
            .into_iter()
            .filter(|race| race.first < inside.len() && race.second >= inside.len())
            .filter(|race| is_moved(log[race.first], log[race.second]))
            .map(|race| inside[race.first])
            .collect();
        self.end_before(&Vec::from_iter(raced))
    }

    fn end_before(&self, operations: &[usize]) -> Vec<Schedule> {
        // "A reads, B writes, A goes on": the stall ends as soon as another actor has changed a job,
        // or else as soon as it has written anything.
        let log = &self.run.log;
        let first = |is_wanted: &dyn Fn(&Sent) -> bool| {
            self.operations
                .iter()
                .find(|index| is_wanted(&log[**index]))
        };
        let first_write = first(&|sent| sent.ends_transaction && sent.transaction.op.is_some())
            .or_else(|| first(&|sent| sent.footprint.has(Access::Write)));
        let plainest = first_write.and_then(|write| operations.iter().find(|end| *end > write));

        let reversal = |end: usize| {
            let script = locate::script_to(self.run, self.step, end);
            let expected = Some((script.len(), log[end].before.jobs));
            let reversal = self.reversal(script, end, Some(&end) == plainest);

            let is_at_once = end == self.run.sent_in(self.step).start
                && log[end].time == self.run.began(self.step);
            let shared_id = self.run.schedule.id_without_stall.filter(|_| is_at_once);
            Schedule {
                expected,
                id: shared_id.unwrap_or(reversal.id),
                ..reversal
            }
        };
        operations.iter().copied().map(reversal).collect()
    }

    /// Ends the stall just after the last operation before each end of a lease.
    fn end_before_deadlines(&self) -> Vec<Schedule> {
        let (run, log) = (self.run, &self.run.log);
        let (range, began, ended) = (
            run.sent_in(self.step),
            run.began(self.step),
            run.began(self.step + 1),
        );
        let own_lease_end = match self.held {
            Held::Actor(actor) => log[range.end..].iter().find(|sent| sent.actor == *actor),
            _ => None,
        };
        let own_lease_end = own_lease_end.and_then(|next| next.before.lease_end);
        let last_deadlines = log[range.start..]
            .iter()
            .map(|sent| sent.before.last_deadline);
        let deadlines: BTreeSet<Millis> = last_deadlines.chain(own_lease_end).collect();

        let reversal = |deadline: Millis| {
            let last = *self
                .operations
                .iter()
                .rfind(|index| log[**index].time < deadline)?;
            let mut script = locate::script_to(run, self.step, last);
            script.push(Command::Step(log[last].actor.clone(), 1));
            Some(Schedule {
                id: Digest::of((run.schedule.id, "just after", last)),
                ..self.reversal(script, last + 1, false)
            })
        };
        let within = deadlines
            .into_iter()
            .filter(|deadline| began < *deadline && *deadline <= ended);
        within.filter_map(reversal).collect()
    }

    /// The stalled run's schedule, with `script` in place of all its steps up to the end of the stall.
    fn reversal(&self, script: Vec<Command>, end: usize, is_plainest: bool) -> Schedule {
        let full = &self.run.schedule;
        let fixed = script.len();
        let mut steps = lines(script);
        steps.extend_from_slice(&full.steps[self.step + 1..]);

        Schedule {
            steps,
            fixed,
            expected: None,
            used: full.used,
            cell: full.cell,
            id: Digest::of((full.id, "just before", end)),
            id_without_stall: None,
            priority: full.priority.of_reversal(is_plainest),
            purpose: Purpose::Reversal(Reversal {
                run: self.run.clone(),
                step: self.step,
                end,
            }),
        }
    }
}
