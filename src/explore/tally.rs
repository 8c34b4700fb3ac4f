//! Counts of what the schedules have exercised. A pass means little without them: a search in which no job
//! was ever taken over has not tested the leases.
//!
//! Each expansion fills a `Tally` of its own, and the main loop adds those up. `report.rs` uses the total
//! to tell a guarantee that held from one that was untested or could not be judged.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::check::Checker;
use crate::format::design::Design;
use crate::format::trace::{Event, EventKind};
use crate::model::{Epoch, Guarantee, Guarantees, Op};
use crate::util::digest::Digest;

/// How often each of these happened in a step of the search. Events of the drain are not counted.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Reached {
    pub claims: u64,
    pub reclaims: u64,
    /// Writes that a superseded worker began.
    pub stale_attempts: u64,
    pub renewals: u64,
    pub lock_waits: u64,
    pub stops: u64,
}

/// The races among real programs' operations that the search set out to reverse.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Races {
    pub seen: u64,
    pub reversed: u64,
    /// The programs did not get to the race again, so its other order is not covered.
    pub not_reproduced: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// The schedules that ran to their end, or to a state that was already covered.
    pub schedules: u64,
    pub schedules_with_lock_waits: u64,
    /// The schedules that could not be played, because real programs did not act as in the run that the
    /// schedule was derived from.
    pub unrepeated: u64,
    /// Why the last of those could not be played.
    pub why_unrepeated: Option<String>,
    /// The schedules whose queue was still changing, with a job left, when the lab gave up.
    pub abandoned: u64,
    /// The schedules of real programs that had more deviations than the bound's depth.
    pub deeper_schedules: u64,
    pub races: Races,
    pub reached: Reached,
    /// The digests of the tables in the states where every actor was idle.
    pub end_states: BTreeSet<Digest>,
    /// The operations that committed a change to the tables.
    pub writers: BTreeSet<Op>,
    /// Some job was completed by a worker that had reclaimed it, in a step or in the drain.
    pub completes_reclaimed: bool,
    has_seen_takeover: bool,
    /// The guarantees for which some schedule had the events needed to judge them.
    evidenced: Guarantees,
    /// The guarantees that some schedule could have broken.
    tested: Guarantees,
    /// The guarantees that some schedule could not judge, because part of it went unseen.
    doubted: Guarantees,
}

impl Tally {
    pub fn count_schedule(&mut self, has_waited: bool) {
        self.schedules += 1;
        self.schedules_with_lock_waits += u64::from(has_waited);
    }

    pub fn count_events(&mut self, events: &[Event]) {
        for event in events {
            match &event.kind {
                EventKind::LeaseAcquired(lease) => {
                    self.reached.claims += 1;
                    self.reached.reclaims += u64::from(lease.epoch > Epoch(1));
                }
                EventKind::LeaseRenewed(_) => self.reached.renewals += 1,
                EventKind::LockWait { .. } => self.reached.lock_waits += 1,
                EventKind::StatementStopped { .. } => self.reached.stops += 1,
                _ => {}
            }
        }
    }

    pub fn note_completions(&mut self, events: &[Event]) {
        let is_late = |event: &Event| matches!(event.kind, EventKind::JobCompleted { epoch, .. } if epoch > Epoch(1));
        self.completes_reclaimed |= events.iter().any(is_late);
    }

    pub fn note_verdict(&mut self, checker: &Checker) {
        self.has_seen_takeover |= checker.has_seen_takeover();
        self.evidenced.extend(checker.evidenced());
        self.tested.extend(checker.tested());
        self.doubted.extend(checker.doubted());
    }

    pub fn add(&mut self, other: Self) {
        self.schedules += other.schedules;
        self.schedules_with_lock_waits += other.schedules_with_lock_waits;
        self.unrepeated += other.unrepeated;
        self.why_unrepeated = other.why_unrepeated.or(self.why_unrepeated.take());
        self.abandoned += other.abandoned;
        self.deeper_schedules += other.deeper_schedules;
        self.races.seen += other.races.seen;
        self.races.reversed += other.races.reversed;
        self.races.not_reproduced += other.races.not_reproduced;
        self.end_states.extend(other.end_states);
        self.writers.extend(other.writers);
        self.completes_reclaimed |= other.completes_reclaimed;
        self.has_seen_takeover |= other.has_seen_takeover;
        self.evidenced.extend(other.evidenced);
        self.tested.extend(other.tested);
        self.doubted.extend(other.doubted);

        self.reached.claims += other.reached.claims;
        self.reached.reclaims += other.reached.reclaims;
        self.reached.stale_attempts += other.reached.stale_attempts;
        self.reached.renewals += other.reached.renewals;
        self.reached.lock_waits += other.reached.lock_waits;
        self.reached.stops += other.reached.stops;
    }

    /// The unbroken guarantees that had no evidence in any schedule, or that some schedule could
    /// not judge.
    pub fn unknown(&self, design: &Design, broken: &Guarantees) -> Guarantees {
        let is_known = |guarantee: &Guarantee| {
            self.evidenced.contains(guarantee) && !self.doubted.contains(guarantee)
        };
        let unknown = design
            .guarantees()
            .into_iter()
            .filter(|guarantee| !is_known(guarantee));

        unknown
            .filter(|guarantee| !broken.contains(guarantee))
            .collect()
    }

    /// Whether jobs are held under leases, and yet none was ever taken from its holder.
    pub fn lacks_takeover(&self, design: &Design) -> bool {
        let claims_with_lease = design
            .steps(Op::Claim)
            .iter()
            .any(|step| step.params.iter().any(|param| param.starts_with("lease")));
        (claims_with_lease || self.evidenced.contains(&Guarantee::ExclusiveLease))
            && !self.has_seen_takeover
    }

    /// The unbroken guarantees that some schedule could not judge, because part of it went unseen.
    pub fn with_lost_evidence(&self, broken: &Guarantees) -> Guarantees {
        &self.doubted - broken
    }

    /// The design's own rules that no schedule could have broken.
    pub fn untested_rules(&self, design: &Design) -> Guarantees {
        let is_rule = |guarantee: &Guarantee| matches!(guarantee, Guarantee::Rule(_));
        let rules = design.guarantees().into_iter().filter(is_rule);
        rules.filter(|rule| !self.tested.contains(rule)).collect()
    }

    /// The unbroken guarantees that could be judged, but that no schedule put to the test.
    pub fn untested(&self, broken: &Guarantees) -> Guarantees {
        &(&(&self.evidenced - &self.doubted) - &self.tested) - broken
    }
}
