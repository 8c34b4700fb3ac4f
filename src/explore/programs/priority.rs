//! The ratings by which `order.rs` sorts schedules.
//!
//! `FlawLikelihood` says how likely a schedule is to show a flaw, and orders those with the same number of
//! deviations. `Novelty` says what it tries for the first time, and chooses among those beyond the bound's
//! depth. Both are heuristics. A poor rating delays a schedule within the depth, but never drops it.

use crate::util::digest::Digest;

/// How likely a schedule is to show a flaw, going by where it deviates. The likeliest come first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlawLikelihood {
    /// The lease race itself: a worker stalls in its work, and another takes the job over.
    #[default]
    StallInWork,
    /// "A reads, B writes, A goes on". See [`Priority::mark_played_if_simplest_race`].
    PlainestRace,
    /// A deviation in or around a transaction that changes a job, or in a producer or a task.
    NearJob,
    /// A deviation at another write, as to a table of locks.
    NearWrite,
    /// A slow statement, or the arrival of a producer or a task, at a `NearJob` or `NearWrite` place.
    Arrival,
    /// Any other reversal of a stall near a job.
    OtherRaceNearJob,
    /// A deviation at an idle poll, or in the start-up.
    Idle,
    /// A reversal of one of the less promising stalls.
    OtherRace,
}

/// For a schedule beyond the bound's depth: what it tries for the first time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    /// This deviation has not been tried at this statement. Usually the statement is one that only an
    /// earlier deviation brings out, as in a rescue or in a job's last attempt.
    #[default]
    Statement,
    /// Two workers that believe that they hold a job, each stalled while the other runs.
    TwoHolders,
    /// A reversal of a `Statement` or `TwoHolders` schedule.
    Reversal,
    /// This deviation has been tried at this statement, but not after the same earlier deviation.
    Pair,
    None,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Priority {
    pub promise: FlawLikelihood,
    pub novelty: Novelty,
    /// A digest of the schedule's last deviation and of the statement at which it happens.
    pub deviation: Digest,
    /// A digest of `deviation` together with the deviation before it.
    pub pair: Digest,
    pub has_two_holders: bool,
    /// The same deviation has been tried at the same statement, in another set-up or for another job.
    pub is_second_try: bool,
    pub is_reversal: bool,
    /// It was played straight after its parent, and so must not be queued.
    pub is_played: bool,
}

impl Priority {
    /// The schedule's position among those with as many deviations; lower goes first. A second try is put
    /// back, behind first tries that are somewhat less promising.
    pub fn turn(self) -> u32 {
        let first_try = match self.promise {
            FlawLikelihood::StallInWork | FlawLikelihood::PlainestRace => return 0,
            FlawLikelihood::NearJob => 1,
            FlawLikelihood::NearWrite => 2,
            FlawLikelihood::Arrival => 4,
            FlawLikelihood::OtherRaceNearJob => 9,
            FlawLikelihood::Idle => 10,
            FlawLikelihood::OtherRace => 11,
        };
        first_try + 4 * u32::from(self.is_second_try)
    }

    /// If this is the simplest reversal of a stall, marks it as played and returns true. The caller must
    /// then play it at once.
    ///
    /// That reversal is "A reads, B writes, A goes on". The full stall had to be played first, to learn
    /// where B writes. But a long stall can hide the race, or make a longer story of it, so the reversal's
    /// breaks are reported ahead of the stall's.
    pub fn mark_played_if_simplest_race(&mut self) -> bool {
        self.is_played = self.promise == FlawLikelihood::PlainestRace;
        self.is_played
    }

    /// The priority of a reversal of this schedule's stall.
    pub fn of_reversal(self, is_plainest: bool) -> Self {
        Self {
            promise: match self.promise {
                FlawLikelihood::NearJob | FlawLikelihood::NearWrite if is_plainest => {
                    FlawLikelihood::PlainestRace
                }
                FlawLikelihood::Idle | FlawLikelihood::NearWrite | FlawLikelihood::Arrival => {
                    FlawLikelihood::OtherRace
                }
                _ => FlawLikelihood::OtherRaceNearJob,
            },
            novelty: self.novelty.max(Novelty::Reversal),
            is_reversal: true,
            is_played: false,
            ..self
        }
    }
}
