//! How promising a schedule is. `order.rs` works that out, and plays schedules by it.

use crate::util::digest::Digest;

/// How likely a schedule is to show a flaw, going by where it deviates. The likeliest come first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// The lease race itself: a worker stalls in its work, and another takes the job over.
    #[default]
    StallInWork,
    /// "A reads, B writes, A goes on". See [`Priority::take_plainest_race`].
    PlainestRace,
    /// A deviation in or around a transaction that changes a job, or in a producer or a task.
    NearJob,
    /// A deviation at another write, as to a table of locks.
    NearWrite,
    /// A slow statement, or a producer or a task that arrives, at one of those two.
    Arrival,
    OtherRaceNearJob,
    /// A deviation at an idle poll, or in the start-up.
    Idle,
    OtherRace,
}

/// For a schedule beyond the bound's depth: what it tries for the first time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    /// A statement that only a deviation brings out, as in a rescue or in a job's last attempt.
    #[default]
    Statement,
    /// Two workers that believe that they hold a job, each stalled while the other runs.
    TwoHolders,
    /// Another order in one of those two.
    Reversal,
    /// A known statement, after another kind of deviation than before.
    Pair,
    None,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Priority {
    pub promise: Promise,
    pub novelty: Novelty,
    /// Its last deviation and the statement that it is at, whatever came before.
    pub deviation: Digest,
    /// The same, with the deviation before it.
    pub pair: Digest,
    pub has_two_holders: bool,
    /// The same deviation has been tried at the same statement, in another set-up or for another job.
    pub is_second_try: bool,
    pub is_reversal: bool,
    pub is_played: bool,
}

impl Priority {
    /// Its place among the schedules with as many deviations. A second try waits for the first tries
    /// that are nearly as promising.
    pub fn turn(self) -> u32 {
        let first_try = match self.promise {
            Promise::StallInWork | Promise::PlainestRace => return 0,
            Promise::NearJob => 1,
            Promise::NearWrite => 2,
            Promise::Arrival => 4,
            Promise::OtherRaceNearJob => 9,
            Promise::Idle => 10,
            Promise::OtherRace => 11,
        };
        first_try + 4 * u32::from(self.is_second_try)
    }

    /// Whether this is a stall's plainest race, which is not queued but played at once. The run of the
    /// whole stall has only shown where the other actor writes. It is reported after this one, since
    /// a long stall can hide the race, or make a longer story of it.
    pub fn take_plainest_race(&mut self) -> bool {
        self.is_played = self.promise == Promise::PlainestRace;
        self.is_played
    }

    /// For a schedule that ends this one's stall sooner.
    pub fn of_reversal(self, is_plainest: bool) -> Self {
        Self {
            promise: match self.promise {
                Promise::NearJob | Promise::NearWrite if is_plainest => Promise::PlainestRace,
                Promise::Idle | Promise::NearWrite | Promise::Arrival => Promise::OtherRace,
                _ => Promise::OtherRaceNearJob,
            },
            novelty: self.novelty.max(Novelty::Reversal),
            is_reversal: true,
            is_played: false,
            ..self
        }
    }
}
