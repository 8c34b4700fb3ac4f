//! How much of the bound one schedule has used.
//!
//! Each choice spends some `Budget`s, and each node carries the totals in a `Used`. `Used::plus` refuses a
//! choice that would exceed the bound, which is what makes the search finite.
//!
//! A schedule begins in the search of every order, where interruptions are free. It moves to the wide
//! search for good when it uses something that only the wide search has, such as producers or a second
//! fault (see `explore/bound.rs`). Its interruptions then count, the earlier ones included.
//!
//! The totals also give a schedule its *weight*: one for each deviation, and one more for each unusual
//! thing, such as a rare fault or a worker's second claim. Lighter schedules are searched first.

use crate::explore::bound::{Bound, MAX_TASKS, MAX_WORKERS};

const SINGLE_SLOTS: usize = 14;

/// One thing that the bound limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    /// A move of the clock to or past a deadline.
    Expiry,
    /// Spent in addition to `Expiry` when the clock lands exactly on a deadline, or far ahead.
    RareTime,
    /// A stop inside a statement. A graceful stop of a worker is a `Fault`.
    Stop,
    ReaperPass,
    Renewal,
    Fault,
    /// Spent in addition to `Fault` by a lost reply, a lost connection, a crash, skew or a shared name.
    RareFault,
    /// Marks a schedule as part of the wide search, where all its deviations share one limit.
    Wide,
    /// Spent at the start by a schedule whose jobs come from producers.
    Producers,
    /// Spent at the start by a schedule whose producers share one idempotency key.
    SharedKey,
    Submission,
    Interruption,
    /// Spent at the start by a schedule whose job kills every worker that takes it.
    PoisonJob,
    /// Spent at the start by the schedule in which many jobs wait for one worker.
    Backlog,
    /// A run of `start` by the worker with this index.
    Start(usize),
    /// A claim attempt by the worker with this index.
    Claim(usize),
    /// A run of the task with this index.
    Task(usize),
}

/// A counter for each [`Budget`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Used([u8; SINGLE_SLOTS + 2 * MAX_WORKERS + MAX_TASKS]);

impl Budget {
    fn slot(self) -> usize {
        match self {
            Self::Expiry => 0,
            Self::RareTime => 1,
            Self::Stop => 2,
            Self::ReaperPass => 3,
            Self::Renewal => 4,
            Self::Fault => 5,
            Self::Producers => 6,
            Self::SharedKey => 7,
            Self::Submission => 8,
            Self::Interruption => 9,
            Self::PoisonJob => 10,
            Self::Backlog => 11,
            Self::Wide => 12,
            Self::RareFault => 13,
            Self::Start(worker) => SINGLE_SLOTS + worker,
            Self::Claim(worker) => SINGLE_SLOTS + MAX_WORKERS + worker,
            Self::Task(task) => SINGLE_SLOTS + 2 * MAX_WORKERS + task,
        }
    }

    fn limit(self, bound: &Bound, used: &Used) -> u8 {
        let capped = |limit: u8| if used.is_wide() { limit.min(1) } else { limit };

        match self {
            Self::Expiry => capped(bound.expiries),
            Self::RareTime => u8::from(!used.is_wide()),
            Self::Stop => capped(bound.stops),
            Self::ReaperPass => bound.reaper_passes,
            Self::Renewal => capped(bound.renewals),
            Self::Fault if used.is_wide() => bound.faults,
            Self::Fault => bound.faults_in_every_order,
            Self::Wide => 1,
            Self::RareFault => u8::MAX,
            Self::Producers | Self::SharedKey => bound.producers.min(1),
            Self::Submission => bound.producers * used.of(Self::Producers),
            Self::Interruption => bound.interruptions,
            Self::PoisonJob => bound.faults.min(1),
            Self::Backlog => bound.has_backlog().into(),
            Self::Start(_) => bound.faults.saturating_add(1),
            Self::Claim(_) => bound.claims,
            Self::Task(_) => bound.task_runs,
        }
    }
}

impl Default for Used {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Used {
    pub fn of(&self, budget: Budget) -> u8 {
        self.0[budget.slot()]
    }

    /// How unusual the schedule is. A worker's `start` and first claim, the reaper's first pass and a
    /// task's first two runs weigh nothing. `Node::weight` adds the interruptions that are not counted
    /// here.
    pub fn weight(&self) -> u32 {
        let beyond = |free: u8| move |budget| self.of(budget).saturating_sub(free);
        let each = [
            Budget::RareTime,
            Budget::RareFault,
            Budget::Renewal,
            Budget::Producers,
        ]
        .map(beyond(0));
        let repeats = (0..MAX_WORKERS)
            .map(Budget::Claim)
            .chain([Budget::ReaperPass])
            .map(beyond(1));
        let task_runs = (0..MAX_TASKS).map(Budget::Task).map(beyond(2));

        self.deviations()
            + each
                .into_iter()
                .chain(repeats)
                .chain(task_runs)
                .map(u32::from)
                .sum::<u32>()
    }

    /// The sum of the counters. Of two schedules that weigh the same, the one with fewer actors goes first.
    pub fn total(&self) -> u32 {
        self.0.iter().copied().map(u32::from).sum()
    }

    /// Moves the schedule to the wide search, and charges it for the `interruptions` that were free until
    /// now.
    pub fn widened(mut self, interruptions: u32) -> Self {
        self.0[Budget::Wide.slot()] = 1;
        self.0[Budget::Interruption.slot()] += interruptions.min(100) as u8;
        self
    }

    pub fn is_wide(&self) -> bool {
        self.of(Budget::Wide) > 0
    }

    /// Adds one to each of `budgets`. Returns `None` if that exceeds the bound.
    pub fn plus(mut self, budgets: &[Budget], bound: &Bound) -> Option<Self> {
        for &budget in budgets {
            if self.of(budget) >= budget.limit(bound, &self) {
                return None;
            }
            self.0[budget.slot()] += 1;
        }

        let is_rare = self.of(Budget::Stop) > 0 || self.of(Budget::RareTime) > 0;
        let is_too_deep = (is_rare && self.depth() > bound.depth.into())
            || (self.is_wide()
                && self.deviations() + u32::from(self.of(Budget::Renewal)) > bound.wide_depth());
        (!is_too_deep).then_some(self)
    }

    /// The number of deviations. A third submitted job counts as one too, since each job multiplies the
    /// number of possible orders.
    pub fn deviations(&self) -> u32 {
        let counted = [
            Budget::Expiry,
            Budget::Fault,
            Budget::Stop,
            Budget::Interruption,
        ];
        counted
            .into_iter()
            .map(|budget| u32::from(self.of(budget)))
            .sum::<u32>()
            + u32::from(self.of(Budget::Submission) > 2)
    }

    /// The total that `--depth` limits, in a schedule that has a stop or a rare move of the clock.
    fn depth(&self) -> u32 {
        let counted = [
            Budget::Expiry,
            Budget::RareTime,
            Budget::Renewal,
            Budget::Fault,
            Budget::Stop,
        ];
        counted
            .into_iter()
            .map(|budget| u32::from(self.of(budget)))
            .sum()
    }

    /// Adds an interruption without checking the bound.
    pub fn interrupted(mut self) -> Self {
        let slot = Budget::Interruption.slot();
        self.0[slot] = self.0[slot].saturating_add(1);
        self
    }

    /// Whether a schedule that has used `self` can still do everything that one which has used
    /// `other` can do from the same state.
    pub fn leaves_as_much_as(&self, other: &Self) -> bool {
        let is_same = |budget| self.of(budget) == other.of(budget);

        is_same(Budget::Producers)
            && is_same(Budget::SharedKey)
            && self
                .0
                .iter()
                .zip(other.0)
                .all(|(ours, theirs)| *ours <= theirs)
    }
}
