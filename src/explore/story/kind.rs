//! Sorts a finding into a kind of race, and says how that kind is usually fixed.
//!
//! `Story::tell` calls [`Kind::of`] with the run and the race that `race.rs` found in it. The kind follows
//! from what happened in the run, never from the name of a design or a table. Wrong advice is worse than
//! none, so whatever fits no pattern well is [`Kind::Other`], which has no advice.
//!
//! # Adding a kind
//!
//! 1. Add a variant to `Kind`. Its name in snake case becomes the `kind` in the JSON report, so it cannot
//!    be changed later.
//! 2. Give it a row in `docs/search.md`, and a name, a lesson and advice in `Kind::teaching`. The report
//!    and the screen take their words from there. The lesson must be a built-in one, from `scenarios/`.
//! 3. Recognise it. If it follows from the broken guarantee or from a fault, add an arm to `Kind::of`, with
//!    a predicate such as `is_passed_over`. If it is a case of "A reads, B writes, A writes", add the arm
//!    to `Kind::of_gap`. In both, the first arm that matches wins.
//! 4. If the statement to change is the read and not the write, list it in `Kind::blames_check`.
//! 5. In `tests/it/explore/advice.rs`, call `is_mended` with a flawed design and the edit that the advice
//!    asks for. That checks the kind, the lesson, and that the advice works.

use super::operations::Operation;
use super::race::{BrokenRun, Race};
use crate::check;
use crate::format::design::lex;
use crate::format::scenario::{ActorFault, Fault};
use crate::format::trace::{Author, EventKind, ExitReason};
use crate::model::{Guarantee, JobState, Op};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A worker's write was accepted after another worker had taken over its job.
    UnfencedWrite,
    /// An actor read something, another changed it, and the first then wrote as if it had not changed.
    CheckThenAct,
    /// Two workers both saw a job as free, and both claimed it.
    UnlockedClaim,
    /// An actor wrote back a number computed from an old read, overwriting another's change.
    LostUpdate,
    /// Two writes that belong together were committed separately, and a fault or a stall came between them.
    SplitTransaction,
    /// The outside service acted twice for one job.
    UnstableKey,
    /// A job stayed running for ever after it lost its worker.
    NeverRescued,
    /// A job arrived just after a worker had looked for one, and nobody looked again.
    LostWakeup,
    /// A job committed after a later one, and was never claimed.
    SkippedRow,
    Other,
}

/// What a user is told of one kind.
#[derive(Clone, Copy)]
pub struct Teaching {
    /// The kind in a few words.
    pub name: &'static str,
    pub advice: &'static str,
    /// A built-in lesson that shows it.
    pub lesson: &'static str,
}

impl Kind {
    pub fn teaching(self) -> Option<Teaching> {
        let (name, lesson, advice) = match self {
            Self::UnfencedWrite => (
                "a write with no fence",
                "paid-twice",
                "Have each claim raise a token, and make this write test the token that its claim returned. If no row matches, give up and roll back.",
            ),
            Self::CheckThenAct => (
                "a check that was out of date when it was acted on",
                "gap-after-check",
                "Put the check into the WHERE of the write, or make it in the write's transaction with FOR UPDATE. If there is no row to lock, take an advisory lock first, or add a unique index.",
            ),
            Self::UnlockedClaim => (
                "two workers picked the same job",
                "claimed-twice",
                "Pick the job with FOR UPDATE SKIP LOCKED, in the same statement or transaction that takes it.",
            ),
            Self::LostUpdate => (
                "a lost update",
                "lost-update",
                "Let the database work out the new value, as in SET n = n + 1, or read the row with FOR UPDATE in the transaction that writes it.",
            ),
            Self::SplitTransaction => (
                "writes that belong together were committed apart",
                "enqueue-after-commit",
                "Commit these writes in one transaction, so that a stall or a crash leaves all of them or none. If that cannot be done, make the first one safe to repeat, as with a unique key.",
            ),
            Self::UnstableKey => (
                "a repeated call did not carry the same key",
                "outside-key",
                "Send an idempotency key that belongs to the job, such as its order's id, and that is the same in every attempt.",
            ),
            Self::NeverRescued => (
                "nothing frees a job that has lost its worker",
                "nobody-reclaims",
                "Have every worker, or a reaper, look again and again for running jobs whose lease has ended. It must free each one, or fail it if it has no attempt left.",
            ),
            Self::LostWakeup => (
                "a lost wake-up",
                "lost-wakeup",
                "Start listening, or clear the signal, before the last look for work and not after it. Poll now and then as well.",
            ),
            Self::SkippedRow => (
                "a row that committed late was passed over",
                "outbox-gap",
                "Mark each row as done, and do not only remember the last id or time: rows do not commit in that order.",
            ),
            Self::Other => return None,
        };
        Some(Teaching {
            name,
            advice,
            lesson,
        })
    }

    /// Whether the statement to change is the read, and not the write that follows it.
    pub(super) fn blames_check(self) -> bool {
        matches!(
            self,
            Self::CheckThenAct | Self::UnlockedClaim | Self::LostUpdate
        )
    }

    /// Picks the kind. The arms go from the most specific evidence to the least, so their order matters.
    pub(super) fn of(run: BrokenRun, race: &Race) -> Self {
        use Guarantee::*;
        // After a crash, a skewed clock or a token that did not rise, even correct SQL can look like one of
        // these kinds, so the advice could be wrong.
        let has_other_cause = run
            .faults()
            .any(|(_, fault)| matches!(fault, Fault::CrashDb | Fault::On(_, ActorFault::Skew(_))))
            || run.of_job().any(|(_, kind)| {
                matches!(
                    kind,
                    EventKind::GuaranteeBroken {
                        guarantee: RisingToken,
                        ..
                    }
                )
            });
        // A poison job kills its worker with no fault in the script.
        let has_death = run.before().any(|(_, kind)| {
            matches!(
                kind,
                EventKind::WorkerExit {
                    reason: ExitReason::Killed,
                    ..
                }
            )
        });
        let has_lost_worker = race
            .fault
            .is_some_and(|(_, fault)| fault != ActorFault::Fail)
            || matches!(
                run.of_job().map(|(_, kind)| kind).rfind(|kind| matches!(
                    kind,
                    EventKind::LeaseAcquired(_) | EventKind::LeaseExpired { .. }
                )),
                Some(EventKind::LeaseExpired { .. })
            ) && (race.fault.is_some() || has_death);
        let was_claimed = run
            .of_job()
            .any(|(_, kind)| matches!(kind, EventKind::LeaseAcquired(_)));

        match run.guarantee {
            SingleDelivery => Self::UnstableKey,
            _ if has_other_cause => Self::Other,
            RisingToken => Self::Other,
            Progress | NoLostJob if !was_claimed && is_passed_over(run) => Self::SkippedRow,
            Progress => match last_state(run) {
                Some(JobState::Running) if has_lost_worker => Self::NeverRescued,
                Some(JobState::Queued) if !was_claimed && missed_its_job(race) => Self::LostWakeup,
                _ => Self::Other,
            },
            _ if race.has_twin_claims => Self::UnlockedClaim,
            SingleEffect if effect_came_first(run) => Self::SplitTransaction,
            NoLostJob if race.fault.is_some() && ended_by_own_worker(run, race) => {
                Self::SplitTransaction
            }
            Rule(_) if race.rivals.is_empty() && stopped_half_way(run, race) => {
                Self::SplitTransaction
            }
            _ => match Self::of_gap(run, race) {
                Self::Other
                    if race
                        .blamed
                        .is_some_and(|blamed| is_stale_write(run, blamed)) =>
                {
                    Self::UnfencedWrite
                }
                kind => kind,
            },
        }
    }

    /// The kinds in which another actor wrote while this one was held up. `race.rs` explains the terms
    /// check, gap, rival and act.
    fn of_gap(run: BrokenRun, race: &Race) -> Self {
        let Some(act) = race
            .act
            .filter(|act| act.has_changed() && act.place < run.place)
        else {
            return Self::Other;
        };
        let claims = || {
            run.before().filter_map(|(place, kind)| match kind {
                EventKind::LeaseAcquired(lease) => Some((place, lease)),
                _ => None,
            })
        };
        let gap = race
            .rivals
            .iter()
            .map(|rival| rival.place)
            .min()
            .unwrap_or(0);
        let own = claims().rfind(|(_, lease)| lease.worker == act.actor.worker());
        let is_rivalled = own.is_some_and(|(_, own)| {
            claims().any(|(place, other)| {
                place > gap && other.job_id == own.job_id && other.worker != own.worker
            })
        });
        let had_job = own.is_some_and(|(place, _)| place < gap);
        let is_superseded = own.is_some_and(|(_, own)| {
            claims().any(|(_, other)| other.job_id == own.job_id && other.epoch > own.epoch)
        });

        match race.checks.first() {
            Some(_) if is_rivalled && !had_job => Self::UnlockedClaim,
            Some(check) if overwrites(act, check) => Self::LostUpdate,
            Some(check) if check.place != act.place && !check.locks_rows() => Self::CheckThenAct,
            _ if had_job && is_superseded => Self::UnfencedWrite,
            Some(check) if check.place == act.place => Self::CheckThenAct,
            _ => Self::Other,
        }
    }
}

/// Whether the checker found the commit of `write` to be stale.
fn is_stale_write(run: BrokenRun, write: &Operation) -> bool {
    let after_commit = &run.events[write
        .committed_at
        .map_or(run.events.len(), |commit| commit + 1)..];
    let mut consequences = after_commit
        .iter()
        .take_while(|event| !matches!(event.kind, EventKind::Step(_)));
    consequences.any(|event| check::broken_by(event) == Some(Guarantee::NoStaleWrite))
}

fn last_state(run: BrokenRun) -> Option<JobState> {
    run.of_job().rev().find_map(|(_, kind)| match kind {
        EventKind::JobChanged(change) => Some(change.state),
        _ => None,
    })
}

/// Whether another job was enqueued while this job's producer was still under way, and some job was
/// completed while this one was not. A reader that remembers only the last id leaves that trace.
fn is_passed_over(run: BrokenRun) -> bool {
    let Some((appeared, _)) = run.of_job().next() else {
        return false;
    };
    let commit = run
        .operations
        .iter()
        .rfind(|operation| operation.place <= appeared);
    let began =
        commit.and_then(|commit| run.operations.iter().find(|own| own.actor == commit.actor));
    began.is_some_and(|began| {
        let in_between = || {
            run.events[began.place..appeared]
                .iter()
                .map(|event| &event.kind)
        };
        began
            .step
            .is_some_and(|step| step.op == Op::Enqueue || step.sql.is_some())
            && in_between().any(|kind| matches!(kind, EventKind::JobEnqueued { .. }))
            && run
                .before()
                .any(|(_, kind)| matches!(kind, EventKind::JobCompleted { .. }))
    })
}

/// Whether a worker looked and found nothing, just before the job came.
fn missed_its_job(race: &Race) -> bool {
    let enqueues = race.rivals.iter().any(|rival| {
        rival
            .step
            .is_some_and(|step| step.op == Op::Enqueue || step.sql.is_some())
    });
    enqueues
        && race
            .act
            .is_some_and(|act| act.step.is_none_or(|step| step.op != Op::Enqueue))
}

/// Whether the job's holder committed its effect and left the job open, so that the next holder did it again.
fn effect_came_first(run: BrokenRun) -> bool {
    let mut effects = run.of_job().filter_map(|(place, kind)| match kind {
        EventKind::EffectCommitted(effect) => Some((place, &effect.by)),
        _ => None,
    });
    let (Some((first, by)), Some((second, again_by))) = (effects.next(), effects.next()) else {
        return false;
    };

    let is_stale = |place: usize, by: &Author| {
        run.of_job().any(|(claimed, kind)| matches!(kind, EventKind::LeaseAcquired(lease) if claimed < place && by.epoch.is_some_and(|own| lease.epoch > own)))
    };
    let commit = run
        .operations
        .iter()
        .rfind(|operation| operation.place < second)
        .map_or(0, |operation| operation.place);
    let has_ended = run.of_job().any(|(place, kind)| {
        place < commit && matches!(kind, EventKind::JobChanged(change) if change.state.has_ended())
    });
    !has_ended && !is_stale(first, by) && !is_stale(second, again_by)
}

/// Whether the victim of the fault had ended the job before it had written the effect.
fn ended_by_own_worker(run: BrokenRun, race: &Race) -> bool {
    run.of_job().any(|(_, kind)| {
        matches!(kind, EventKind::JobChanged(change) if change.state == JobState::Succeeded && change.by.worker.as_ref() == race.fault.map(|(victim, _)| victim))
    })
}

/// Whether a producer or a task was cut off after one of its commits, and so never made the next.
fn stopped_half_way(run: BrokenRun, race: &Race) -> bool {
    race.fault.is_some_and(|(victim, fault)| {
        let is_helper = run.before().any(|(_, kind)| matches!(kind, EventKind::WorkerSpawned { worker, runs: Some(_) } if worker == victim));
        let commits = run.operations.iter().filter(|own| own.actor == victim && own.has_changed());
        is_helper && fault != ActorFault::Fail && commits.count() == 1
    })
}

/// Whether `check` read a number from a column, and `act` then set that column without referring to it:
/// `SET n = 5`, and not `SET n = n + 1`.
fn overwrites(act: &Operation, check: &Operation) -> bool {
    let code = lex::code(&act.text);
    let assignments = code
        .split(|token| token.is("set"))
        .nth(1)
        .unwrap_or_default();
    let assignments = assignments
        .split(|token| token.is("where"))
        .next()
        .unwrap_or_default();
    let is_read_number = |name: &str| {
        let mut rows = check.step.iter().flat_map(|step| &step.rows);
        rows.any(|row| {
            row.get(name).is_some_and(|value| {
                value.is_number()
                    || value
                        .as_str()
                        .is_some_and(|text| text.parse::<f64>().is_ok())
            })
        })
    };

    check.place != act.place
        && assignments.split(|token| token.is(",")).any(|assignment| {
            let Some((name, value)) = assignment
                .split_first()
                .and_then(|(name, value)| Some((name.identifier()?, value)))
            else {
                return false;
            };
            let uses_column = value
                .windows(2)
                .any(|pair| pair[1].names(&name) && !pair[0].is(":"));
            is_read_number(&name) && !uses_column
        })
}
