//! Decides the order in which schedules are played, and which of the deeper ones are played at all.
//!
//! `priority` rates a schedule when it is created, and `Queued::admit` turns that into a place in the
//! frontier. Within the bound's depth every schedule is played, so the order decides only how soon a flaw
//! is found. Beyond that depth only `Bound::deeper_schedules` are played, and the rest are dropped.
//!
//! The order follows from the logs alone, so what a pass covers does not depend on the machine's speed.

use std::collections::{BTreeMap, HashSet};

use super::places::{Place, Site};
use super::priority::{FlawLikelihood, Novelty, Priority};
use super::schedule::{Purpose, Run, Schedule, Used};
use crate::explore::backend::Rank;
use crate::explore::bound::Bound;
use crate::model::Op;
use crate::util::digest::Digest;

/// Up to this many deeper schedules of each of the two best `Novelty` values are played early, among those
/// within the depth. `EARLY_TURN` is the [`Priority::turn`] that they get.
const EARLY_PER_NOVELTY: u32 = 16;
const EARLY_TURN: u32 = 3;

/// A kind of deviation.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum Kind {
    /// A stall in which the workers run.
    Stall,
    /// A stall that begins as an earlier one ends: the two actors change places.
    StallInStall,
    /// A stall in which a producer or a task arrives.
    Arrival,
    SlowStatement,
    Fault,
    EveryAttempt,
}

/// Rates a deviation at `place` in `run`. `what` tells it from the other deviations that can happen there.
pub fn priority(kind: Kind, what: Digest, run: &Run, place: Place, used: Used) -> Priority {
    let sent = &run.log[place.index];
    let (before, op) = (sent.before, sent.transaction.op);
    let is_near_job = op.is_some() || sent.is_call();
    let promise = match (kind, place.site) {
        (Kind::Stall, Site::After) if op == Some(Op::Claim) => FlawLikelihood::StallInWork,
        _ if !sent.is_by_worker() => FlawLikelihood::NearJob,
        _ if !is_near_job && !sent.transaction.has_written && before.jobs_held == 0 => {
            FlawLikelihood::Idle
        }
        (Kind::Arrival | Kind::SlowStatement, _) => FlawLikelihood::Arrival,
        _ if is_near_job => FlawLikelihood::NearJob,
        _ => FlawLikelihood::NearWrite,
    };

    let is_takeover = before.has_expired_lease && before.jobs_held == 0 && op.is_some();
    let is_last_attempt = matches!(run.schedule.purpose, Purpose::LastAttempt) && op.is_some();
    let deviation = Digest::of((
        sent.runs,
        &sent.point,
        sent.shape,
        op,
        is_takeover,
        is_last_attempt,
        what,
    ));
    let earlier = (used.deviations() > 1).then_some(run.schedule.priority.deviation);

    let mut after_stall = run.log[run.sent_in(place.step).end..].iter();
    let holds_job = before.jobs_held > 0 || op == Some(Op::Claim) && place.site == Site::After;
    Priority {
        promise,
        deviation,
        pair: Digest::of((deviation, earlier)),
        has_two_holders: kind == Kind::StallInStall
            && holds_job
            && after_stall.any(|next| next.actor != sent.actor && next.before.jobs_held > 0),
        ..Priority::default()
    }
}

/// What has been queued and played so far.
#[derive(Default)]
pub struct Queued {
    /// The id of every schedule seen, so that one reached in two ways is played once.
    ids: HashSet<Digest>,
    /// Every `Priority::deviation` and `Priority::pair` seen, from which a schedule's novelty follows.
    tried: HashSet<Digest>,
    /// The best schedules beyond the bound's depth, and no more than can still be played.
    deeper: BTreeMap<(Novelty, u8, u32, usize), Schedule>,
    deeper_played: u32,
    /// How many of the two best novelties were played early.
    early: [u32; 2],
}

impl Queued {
    /// Returns `None` for a schedule that is queued already, or that is kept for [`Self::next_deeper`].
    pub fn admit(&mut self, schedule: &mut Schedule, bound: &Bound) -> Option<Rank> {
        if !self.ids.insert(schedule.id) || schedule.priority.is_played {
            return None;
        }
        let (priority, deviations) = (&mut schedule.priority, schedule.used.deviations());

        if !priority.is_reversal && deviations > 0 {
            priority.is_second_try = !self.tried.insert(priority.deviation);
            priority.novelty = match priority.is_second_try {
                false => Novelty::Statement,
                true if !self.tried.insert(priority.pair) => Novelty::None,
                true if priority.has_two_holders => Novelty::TwoHolders,
                true => Novelty::Pair,
            };
        }
        let turn = priority.turn();
        let rank = |level: u8, tiebreak| Rank {
            level: level.into(),
            tiebreak,
            deviations: deviations.into(),
        };
        if deviations <= bound.depth {
            return Some(rank(deviations, turn));
        }

        // The best deeper schedules will be played in any case, and they find more flaws than the least
        // promising ones within the depth. So a few of them go ahead of those.
        let is_among_best = deviations == bound.depth + 1
            && priority.novelty <= Novelty::TwoHolders
            && priority.promise <= FlawLikelihood::NearJob;
        if is_among_best
            && self.deeper_played < bound.deeper_schedules
            && let Some(count @ ..EARLY_PER_NOVELTY) = self.early.get_mut(priority.novelty as usize)
        {
            *count += 1;
            self.deeper_played += 1;
            self.make_room(bound);
            return Some(rank(bound.depth, EARLY_TURN));
        }

        let key = (priority.novelty, deviations, turn, self.ids.len());
        self.deeper.insert(key, schedule.clone());
        self.make_room(bound);
        None
    }

    /// Drops the worst waiting schedule if more are waiting than can still be played.
    fn make_room(&mut self, bound: &Bound) {
        if self.deeper.len() as u32 + self.deeper_played > bound.deeper_schedules {
            self.deeper.pop_last();
        }
    }

    /// The next few schedules beyond the bound's depth. Their runs may bring better ones than those
    /// that wait.
    pub fn next_deeper(&mut self, count: usize, bound: &Bound) -> Vec<(Rank, Schedule)> {
        let depth = u32::from(bound.depth) + 1;
        let rank = Rank {
            level: depth,
            tiebreak: 0,
            deviations: depth,
        };
        let best = std::iter::from_fn(|| self.deeper.pop_first()).take(count);
        let best: Vec<_> = best.map(|(_, schedule)| (rank, schedule)).collect();

        self.deeper_played += best.len() as u32;
        best
    }
}
