//! Plays the other order of each race, by ending a stall sooner.
//!
//! A stall is first played at its full length, so all that the others do comes before the stalled actor's
//! next operation. Ending it just before one of their operations lets the stalled actor go first:
//!
//! ```text
//! full stall    A pauses   B1  B2  B3   A resumes: A1
//! reversal      A pauses   B1           A resumes: A1   B2  B3
//! ```
//!
//! The reversal before B2 is played only if B2 conflicts with something that is sent after the stall. If it
//! does not, swapping them changes nothing, and the schedule equals the one that ends the stall just after
//! B2.
//!
//! An actor that wakes sooner may take another branch, and send operations that the full run never showed.
//! So the run of each reversal is checked again for races with the operations still inside the stall.
//!
//! Time counts as one more operation: if a lease ends during a stall, the stall is also ended before that.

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
    /// The log indexes of the operations sent during the stall, without the repeats of idle loops.
    operations: Vec<usize>,
}

/// The reversals of the stalls in `run`. If `run` is itself a reversal, also those that its log newly calls
/// for.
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

    /// A reversal for each operation in the stall, before the log index `end`, that races with one in
    /// `later`. `later` is all that was sent after the stall, in a run that ended it at `end`.
    fn reverse_races(&self, end: usize, later: &[Sent]) -> Vec<Schedule> {
        let inside = &self.operations[..self.operations.partition_point(|index| *index < end)];
        let mut log: Vec<&Sent> = inside.iter().map(|index| &self.run.log[*index]).collect();

        // Races depend only on the connection and the footprint, so one later operation of each sort is
        // enough.
        let mut known = HashSet::new();
        let is_first = |sent: &&'_ Sent| {
            known.insert(Digest::of((&sent.actor, sent.connection, &sent.footprint)))
        };
        log.extend(later.iter().filter(is_first));

        // Ending the stall sooner moves the held operations forward, and with them whatever they set off in
        // a third actor. It cannot swap two operations of one actor, unless just one of its statements was
        // held.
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

    /// For each of these log indexes, a schedule that ends the stall just before that operation.
    fn end_before(&self, operations: &[usize]) -> Vec<Schedule> {
        // The simplest race is "A reads, B writes, A goes on". It is the first of these reversals after
        // another actor has changed a job or, if none does, has written anything.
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
