//! Finds the few operations whose order, or whose fault, made a guarantee break.
//!
//! Most races have one shape, and this folder names its parts as follows:
//!
//! ```text
//! A: SELECT ...    the check   A reads something
//!                  the gap     A is held up
//! B: UPDATE ...    the rival   another actor commits a write during the gap
//! A: UPDATE ...    the act     A writes as if nothing had changed
//! ```
//!
//! `Race::find` lists every gap in the run, looks for the other three parts around each, and keeps the best
//! match. The last writer is often the least to blame, so the story quotes all three statements. If there
//! was a fault, the victim's last write before it is added, and so are the operations in which the harm
//! shows.

use std::collections::BTreeSet;

use super::operations::Operation;
use crate::check;
use crate::format::scenario::{ActorFault, Command, Fault, Line};
use crate::format::trace::{Condition, Event, EventKind};
use crate::model::{ActorName, Guarantee, JobId, Op};

/// How far back from a gap a program's check is looked for, in statements.
const MAX_LOOK_BACK: usize = 12;
/// The same limit for a read of a table that the program later writes. It is larger, because other threads'
/// statements may come between the two.
const MAX_LOOK_AROUND: usize = 60;
const MAX_CHECKS: usize = 2;

/// A run up to one break.
#[derive(Clone, Copy)]
pub struct BrokenRun<'a> {
    pub events: &'a [Event],
    pub operations: &'a [Operation<'a>],
    /// The index of the event that reports the break.
    pub place: usize,
    pub guarantee: Guarantee,
    /// Empty for a rule.
    pub job: &'a JobId,
}

#[derive(Default)]
pub struct Race<'a> {
    /// The reads that may be the check, the likeliest first. A statement that was stopped half-way can be
    /// its own check, since it read before the stop and wrote after it.
    pub checks: Vec<&'a Operation<'a>>,
    pub rivals: Vec<&'a Operation<'a>>,
    pub act: Option<&'a Operation<'a>>,
    /// After its check the actor sent a claim, and a rival had sent the same statement in the gap.
    pub has_twin_claims: bool,
    /// The step that [`check::blame`] names.
    pub blamed: Option<&'a Operation<'a>>,
    /// The last fault before the break, and its victim. A crash of the database has neither.
    pub fault: Option<(&'a ActorName, ActorFault)>,
    /// Whatever else a reader needs: the write before a fault, each of two effects, an error.
    others: Vec<&'a Operation<'a>>,
}

/// The events between which an actor was held up.
struct Gap<'a> {
    actor: &'a ActorName,
    from: usize,
    to: usize,
    is_inside_statement: bool,
}

impl<'a> Race<'a> {
    pub fn find(run: BrokenRun<'a>) -> Self {
        let blamed = check::blame(run.events, run.place).and_then(|blamed| {
            run.operations.iter().find(|operation| {
                operation
                    .step
                    .is_some_and(|step| std::ptr::eq(step, blamed))
            })
        });

        // Of several gaps, the one that matters has a rival, and is the blamed actor's or else the last.
        let races = run.gaps().into_iter().map(|gap| {
            (
                blamed.is_some_and(|blamed| blamed.actor == gap.actor && blamed.place >= gap.to),
                run.across(&gap, blamed),
            )
        });
        let best = races
            .filter(|(_, race)| !race.rivals.is_empty())
            .max_by_key(|(is_blamed, race)| (*is_blamed, !race.checks.is_empty()));

        let mut race = best.map(|(_, race)| race).unwrap_or_default();
        // A program's transaction is blamed on its first query, which may be a harmless `COUNT`. Unless
        // that query is the check of the race, its first write says more.
        let blamed = blamed.map(|blamed| {
            let is_bystander = blamed.details.is_some()
                && blamed.only_reads()
                && race.checks.iter().all(|check| check.place != blamed.place);
            let mut own = run
                .by(blamed.actor)
                .filter(|own| is_bystander && own.committed_at == blamed.committed_at);
            own.find(|own| own.has_changed()).unwrap_or(blamed)
        });
        race.blamed = blamed.filter(|blamed| {
            blamed.committed_at.is_some()
                || blamed.has_failed()
                || blamed.only_reads()
                    && blamed
                        .details
                        .is_none_or(|details| !details.used.is_empty())
        });
        race.others.extend(run.consequences(race.blamed));
        if let Some((place, victim, fault)) = run.last_fault() {
            race.fault = Some((victim, fault));
            let mut own = run
                .operations
                .iter()
                .filter(|operation| operation.actor == victim);
            race.others.extend(match fault {
                ActorFault::Fail => own.find(|operation| operation.place > place),
                _ => own.rfind(|operation| operation.place < place && operation.has_changed()),
            });
        }
        race
    }

    /// In the order in which they happened.
    pub fn operations(&self) -> Vec<&'a Operation<'a>> {
        let parts = self
            .checks
            .iter()
            .chain(&self.rivals)
            .chain(&self.act)
            .chain(&self.blamed)
            .chain(&self.others);
        let mut all: Vec<_> = parts.copied().collect();
        all.sort_by_key(|operation| operation.place);
        all.dedup_by_key(|operation| operation.place);
        all
    }
}

impl<'a> BrokenRun<'a> {
    pub fn before(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a EventKind)> + Clone + use<'a> {
        self.events[..self.place]
            .iter()
            .map(|event| &event.kind)
            .enumerate()
    }

    pub fn of_job(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a EventKind)> + Clone + use<'a> {
        let job = self.job;
        self.before()
            .filter(move |(_, kind)| kind.job() == Some(job))
    }

    /// Whether the write at `write` was committed by the last statement before the event at `place`.
    pub fn is_committed_just_before(&self, write: usize, place: usize) -> bool {
        let last = self
            .operations
            .iter()
            .rfind(|operation| operation.place < place)
            .map(|operation| operation.place);
        self.operations
            .iter()
            .any(|own| own.place == write && own.has_changed() && own.committed_at == last)
    }

    fn by(
        &self,
        actor: &'a ActorName,
    ) -> impl DoubleEndedIterator<Item = &'a Operation<'a>> + Clone + use<'a> {
        self.operations
            .iter()
            .filter(move |operation| operation.actor == actor)
    }

    fn has_programs(&self) -> bool {
        self.operations
            .iter()
            .any(|operation| operation.step.is_some_and(|step| step.sql.is_some()))
    }

    fn gaps(&self) -> Vec<Gap<'a>> {
        let has_programs = self.has_programs();
        let next_of = |actor, after| {
            self.by(actor)
                .find(|operation| operation.place > after)
                .map_or(self.events.len(), |next| next.place)
        };
        let mut gaps: Vec<Gap> = Vec::new();

        for (from, kind) in self.before() {
            let (actor, to) = match kind {
                EventKind::StatementStopped { worker, .. } => (worker, next_of(worker, from)),
                EventKind::WorkerState {
                    worker,
                    state: Condition::Paused | Condition::Delayed,
                    ..
                } if has_programs => {
                    let wakes = |event: &Event| matches!(&event.kind, EventKind::WorkerState { worker: other, .. } if other == worker);
                    let woken = self.events[from + 1..]
                        .iter()
                        .position(wakes)
                        .map_or(from, |later| from + 1 + later);
                    (worker, next_of(worker, woken))
                }
                // Simulated actors are never paused. So any two consecutive steps in the middle of an
                // actor's work have a gap between them.
                EventKind::Step(step) if !has_programs => {
                    let next = self.operations.iter().find(|next| {
                        next.place > from && next.actor.worker() == step.worker.worker()
                    });
                    match next.filter(|next| {
                        next.step
                            .is_some_and(|next| next.number > 1 || next.op.is_write())
                    }) {
                        Some(next) => (next.actor, next.place),
                        None => continue,
                    }
                }
                _ => continue,
            };
            let is_inside_statement = matches!(kind, EventKind::StatementStopped { .. });
            match gaps
                .iter_mut()
                .find(|gap| (gap.actor, gap.to) == (actor, to))
            {
                Some(same) => same.is_inside_statement |= is_inside_statement,
                None => gaps.push(Gap {
                    actor,
                    from,
                    to,
                    is_inside_statement,
                }),
            }
        }
        gaps
    }

    /// The check, the rivals and the act around one gap. If it finds no rival, the gap played no part.
    fn across(&self, gap: &Gap<'a>, blamed: Option<&'a Operation<'a>>) -> Race<'a> {
        let in_gap = || {
            self.operations.iter().filter(|other| {
                other.actor != gap.actor
                    && (gap.from..gap.to.min(self.place)).contains(&other.place)
            })
        };
        let writes: Vec<_> = in_gap()
            .filter(|other| {
                other.has_changed() && other.step.is_some() && other.committed_at < Some(gap.to)
            })
            .collect();

        let later: Vec<_> = self
            .by(gap.actor)
            .filter(|own| own.place >= gap.to)
            .take(MAX_LOOK_BACK)
            .collect();
        let first_write = later
            .iter()
            .find(|own| own.has_changed() && own.place < self.place);
        let own_blamed = blamed.filter(|blamed| {
            later.iter().any(|own| own.place == blamed.place) && !blamed.only_reads()
        });
        let act = own_blamed.or(first_write.or(later.first()).copied());

        let is_overtaken = |read: &&Operation| {
            read.only_reads() && writes.iter().any(|write| read.depends_on(write))
        };
        let mut checks: Vec<_> = self.leading_up_to(gap).filter(is_overtaken).collect();
        // A read of what the actor then writes is the likelier check.
        checks.sort_by_key(|read| {
            (
                read.locks_rows(),
                !later
                    .iter()
                    .any(|own| own.has_changed() && read.depends_on(own)),
            )
        });
        let read_then_written = self.read_then_written(gap).find(is_overtaken);
        if let Some(read) =
            read_then_written.filter(|read| checks.iter().all(|known| known.place != read.place))
        {
            checks.insert(0, read);
        }
        checks.truncate(MAX_CHECKS);
        if gap.is_inside_statement {
            checks.splice(..0, later.first().copied().filter(|_| checks.is_empty()));
        }

        let rival_of = |own: &Operation| writes.iter().find(|write| own.depends_on(write)).copied();
        let mut rivals: Vec<_> = checks
            .first()
            .into_iter()
            .chain(&act)
            .filter_map(|own| rival_of(own))
            .collect();

        // If the actor's first write after its check is a statement that another actor also sent in the
        // gap, then both probably passed the same check. Show both writes.
        let check = checks.first();
        let mut own = self
            .by(gap.actor)
            .filter(|own| own.has_changed() && check.is_none_or(|check| own.place > check.place));
        let after_gap = own
            .clone()
            .find(|own| own.place >= gap.to && check.is_none_or(|check| check.depends_on(own)));
        let twins = after_gap.or(check.and(own.next())).and_then(|own| {
            let same = writes
                .iter()
                .find(|other| other.shape().is_some() && other.shape() == own.shape())?;
            Some([own, *same])
        });
        let has_twin_claims = checks
            .first()
            .zip(twins)
            .is_some_and(|(check, [own, other])| {
                own.place >= gap.to
                    && check.only_reads()
                    && !check.locks_rows()
                    && other.step.is_some_and(|step| step.op == Op::Claim)
            });

        // A lock that is held through the gap does its harm by making others fail.
        let refused = in_gap().find(|other| other.has_failed());
        let lock = self
            .leading_up_to(gap)
            .find(|own| own.locks_rows())
            .filter(|_| refused.is_some());
        if rivals.is_empty() && lock.is_some() {
            rivals.extend(writes.first());
        }
        Race {
            checks,
            rivals,
            act,
            has_twin_claims,
            others: refused
                .into_iter()
                .chain(lock)
                .chain(twins.into_iter().flatten())
                .collect(),
            ..Race::default()
        }
    }

    /// A program's reads before the gap that found rows, of which it writes at least one only after the gap,
    /// as a loop over those rows would. The latest comes first.
    fn read_then_written(&self, gap: &Gap<'a>) -> impl Iterator<Item = &'a Operation<'a>> {
        let earlier = self
            .by(gap.actor)
            .rev()
            .filter(|own| own.place <= gap.from)
            .take(MAX_LOOK_AROUND);
        let reads = earlier.filter(|own| {
            own.only_reads()
                && own.details.is_some()
                && own.step.is_some_and(|step| !step.rows.is_empty())
        });
        reads.filter(|read| {
            let later = self
                .by(gap.actor)
                .filter(|own| own.place > read.place)
                .take(MAX_LOOK_AROUND * 2);
            let rows = |own: &Operation| own.step.and_then(|step| step.row_count).unwrap_or(1);
            let (before, after): (Vec<_>, Vec<_>) = later
                .filter(|own| own.has_changed() && read.depends_on(own))
                .partition(|write| write.place < gap.to);
            !after.is_empty() && before.into_iter().map(rows).sum::<u64>() < rows(read)
        })
    }

    /// What the actor did before a gap as part of the same piece of work, the latest first.
    fn leading_up_to(&self, gap: &Gap<'a>) -> impl Iterator<Item = &'a Operation<'a>> + use<'a> {
        let (from, mut seen) = (gap.from, BTreeSet::new());
        let next = self
            .by(gap.actor)
            .find(|own| own.place >= gap.to)
            .and_then(|own| own.step);
        let mut has_begun = false;
        self.by(gap.actor)
            .rev()
            .filter(move |own| own.place <= from)
            .take(MAX_LOOK_BACK)
            .take_while(move |own| {
                let Some(step) = own.step else { return true };
                let belongs = match step.sql {
                    // Stop looking back at a statement that was seen already, which belongs to an earlier
                    // round of a loop. The claim of the current job is the last one included.
                    Some(_) => seen.insert(own.shape().unwrap_or(&own.text)) || step.result == "ok",
                    None => {
                        next.is_some_and(|next| next.op == step.op && step.number < next.number)
                    }
                };
                let ends = std::mem::replace(
                    &mut has_begun,
                    step.sql.is_some() && step.op == Op::Claim && own.has_changed(),
                );
                belongs && !ends
            })
    }

    /// The operations in which the harm shows.
    fn consequences(&self, blamed: Option<&'a Operation<'a>>) -> Vec<&'a Operation<'a>> {
        let earlier = || {
            self.operations
                .iter()
                .filter(|operation| operation.place < self.place)
        };
        match self.guarantee {
            Guarantee::SingleEffect => {
                let effects = self
                    .of_job()
                    .filter(|(_, kind)| matches!(kind, EventKind::EffectCommitted(_)));
                effects
                    .filter_map(|(place, _)| self.writer_of_effect(place))
                    .collect()
            }
            Guarantee::SingleDelivery => earlier()
                .filter(|call| call.step.is_none() && call.has_changed())
                .rev()
                .take(2)
                .collect(),
            // Show the first error after the blamed step, and the last statement that read what that step
            // wrote, which is usually a poll that failed to find the job.
            Guarantee::Progress if self.has_programs() => {
                let since = || {
                    earlier().filter(|later| blamed.is_none_or(|blamed| later.place > blamed.place))
                };
                let look = since().rfind(|look| {
                    look.details.is_some() && blamed.is_some_and(|blamed| look.depends_on(blamed))
                });
                since()
                    .find(|later| later.has_failed())
                    .into_iter()
                    .chain(look)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The last `INSERT` of the transaction that had just committed at this event, or else its last write.
    fn writer_of_effect(&self, place: usize) -> Option<&'a Operation<'a>> {
        let commit = self
            .operations
            .iter()
            .rfind(|operation| operation.place < place)?
            .place;
        let writes = self
            .operations
            .iter()
            .filter(|write| write.has_changed() && write.committed_at == Some(commit));
        writes.max_by_key(|write| write.text.to_lowercase().contains("insert"))
    }

    pub fn faults(&self) -> impl DoubleEndedIterator<Item = (usize, Fault)> + use<'a> {
        self.before().filter_map(|(place, kind)| match kind {
            EventKind::Command { text } | EventKind::FaultFired { text, .. } => {
                match text.parse::<Line>().ok()?.command {
                    Command::Fault(fault) => Some((place, fault)),
                    _ => None,
                }
            }
            _ => None,
        })
    }

    fn last_fault(&self) -> Option<(usize, &'a ActorName, ActorFault)> {
        use ActorFault::*;
        self.faults().rev().find_map(|(place, fault)| {
            let Fault::On(victim, fault @ (Kill | Restart | Stop | Disconnect | DropAck | Fail)) =
                fault
            else {
                return None;
            };
            let own = self
                .operations
                .iter()
                .find(|operation| *operation.actor == victim)?;
            // A reply is lost some time after the line that asks for it.
            let is_loss = |(later, kind): &(usize, &EventKind)| {
                *later > place
                    && matches!(
                        kind,
                        EventKind::ReplyLost { .. } | EventKind::FaultFired { .. }
                    )
            };
            let place = self
                .before()
                .find(is_loss)
                .filter(|_| fault == DropAck)
                .map_or(place, |(lost, _)| lost);
            Some((place, own.actor, fault))
        })
    }
}
