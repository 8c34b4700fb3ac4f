//! The verdict for `load`, whose workers run freely, so that the order of their commits is not known.
//!
//! During the run, the workers report each claim and write to the `Audit`. Afterwards the rows are read
//! from the database into `see_job` and `see_effect`, and `verdict` gives the result.
//!
//! The guarantees that compare one commit with another are judged from PostgreSQL's replies, and only
//! where their order is certain: one reply had arrived before the other statement was sent. If the
//! verdict would depend on the order of two statements that overlapped, the guarantee is unknown.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU16;
use std::time::Duration;

use super::rules;
use crate::model::value::Timestamp;
use crate::model::{Epoch, Guarantee, Guarantees, JobState, Token};

/// An instant on this process's clock, in tens of microseconds. It is 32 bits to keep records
/// small.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u32);

impl From<Duration> for Tick {
    fn from(elapsed: Duration) -> Self {
        Self(u32::try_from(elapsed.as_micros() / 10).unwrap_or(u32::MAX))
    }
}

/// When a statement was sent and when its reply came. It took effect somewhere in between.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    pub sent: Tick,
    pub replied: Tick,
}

/// What a worker knows of a claim that returned a job.
pub struct Claim {
    pub span: Span,
    pub token: Option<i64>,
    /// The column `expires_at`, if the claim returns one.
    pub expires: Option<Timestamp>,
}

/// What the audit remembers of one job. It holds nothing on the heap, as there may be very many.
#[derive(Default)]
struct Record {
    /// The token, expiry and span of the latest claim.
    token: i64,
    expires: Timestamp,
    claim: Span,
    /// When the last commit of a `complete` was answered.
    written: Tick,
    epochs: u16,
    /// The `complete`s that were answered as committed.
    writes: u8,
    effects: u8,
    has_stale_write: bool,
    /// Two claims overlapped, and the one that was answered last may have been the earlier.
    may_be_out_of_order: bool,
    /// The earliest epoch that lost its connection while it was committing.
    unanswered: Option<NonZeroU16>,
    /// `None` if the job had left the table by the end.
    state: Option<JobState>,
}

/// What a reclaim (any claim of a job after its first) shows about one guarantee.
enum ReclaimResult {
    Held,
    Broken,
    /// The answer depends on the order of statements that overlapped.
    Uncertain,
}

#[derive(Default)]
pub struct Audit {
    /// The jobs' records. The key is a 64-bit hash of the job's id, to save memory. Two ids with the
    /// same hash would be taken for one job, which is very unlikely even among millions.
    records: HashMap<u64, Record>,
    /// The lease that claims are known to give, if the design takes it from the lab.
    lease: Option<Duration>,
    has_tokens: bool,
    broken: Guarantees,
    /// The guarantees that may have broken unseen. They are reported as unknown unless they are
    /// `broken`.
    doubted: Guarantees,
    /// The guarantees that something could have broken.
    tested: Guarantees,
    pub reclaims: u64,
}

#[derive(Default)]
pub struct Verdict {
    pub broken: Guarantees,
    pub unknown: Guarantees,
    pub untested: Guarantees,
    pub succeeded: u64,
    pub failed: u64,
}

impl Span {
    fn is_certainly_before(self, other: Self) -> bool {
        self.replied <= other.sent
    }
}

impl Record {
    fn epoch(&self) -> Epoch {
        Epoch(self.epochs.into())
    }

    fn rising_token(&self, claim: &Claim) -> ReclaimResult {
        let Some(token) = claim.token else {
            return ReclaimResult::Held;
        };

        // Equal tokens give the same answer in either order.
        if !self.claim.is_certainly_before(claim.span) && token != self.token {
            ReclaimResult::Uncertain
        } else if rules::breaks_rising_token(token, self.token) {
            ReclaimResult::Broken
        } else {
            ReclaimResult::Held
        }
    }

    /// A write that was answered after this claim was sent may have committed after it.
    fn no_stale_write(&self, claim: &Claim) -> ReclaimResult {
        if self.written <= claim.span.sent {
            ReclaimResult::Held
        } else {
            ReclaimResult::Uncertain
        }
    }

    fn exclusive_lease(&self, claim: &Claim, lease: Option<Duration>) -> ReclaimResult {
        let Some(lease) = lease else {
            return ReclaimResult::Uncertain;
        };

        let was_live = match claim.expires {
            // The expiry minus the lease is the time of the claim, on the database's own clock.
            Some(expires) if self.claim.is_certainly_before(claim.span) => {
                let claimed_at = expires.0.saturating_sub(lease.as_micros() as i64);
                if !rules::breaks_exclusive_lease(claimed_at, self.expires.0) {
                    return ReclaimResult::Held;
                }
                true
            }
            // Otherwise all that is known is how far apart the two claims can have been.
            _ => {
                let longest_gap = Tick(claim.span.replied.0.saturating_sub(self.claim.sent.0));
                rules::breaks_exclusive_lease(longest_gap, lease.into())
            }
        };
        let may_be_released = self.written > self.claim.replied || self.unanswered.is_some();

        if was_live && !may_be_released {
            ReclaimResult::Broken
        } else {
            ReclaimResult::Uncertain
        }
    }

    /// Whether the job has more effects than confirmed commits, and the `complete` that lost its
    /// connection was not from the latest epoch. That `complete` may then have been a stale write.
    fn has_unexplained_effect(&self) -> bool {
        let Some(unanswered) = self.unanswered else {
            return false;
        };
        let writer = Epoch(unanswered.get().into());

        self.effects > self.writes && rules::breaks_no_stale_write(writer, self.epoch())
    }
}

fn key(job: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    job.hash(&mut hasher);
    hasher.finish()
}

impl Audit {
    pub fn new(jobs: u32, lease: Option<Duration>) -> Self {
        Self {
            records: HashMap::with_capacity(jobs as usize),
            lease,
            ..Self::default()
        }
    }

    /// Records a claim, judges it against the job's previous one, and returns its epoch.
    pub fn claimed(&mut self, job: &str, claim: &Claim) -> Epoch {
        let record = self.records.entry(key(job)).or_default();
        self.has_tokens |= claim.token.is_some();

        if record.epochs > 0 {
            self.reclaims += 1;
            record.may_be_out_of_order |= !record.claim.is_certainly_before(claim.span)
                && claim.token.is_none_or(|token| token <= record.token);
            self.tested.extend([
                Guarantee::ExclusiveLease,
                Guarantee::RisingToken,
                Guarantee::SingleEffect,
            ]);

            let findings = [
                (Guarantee::RisingToken, record.rising_token(claim)),
                (Guarantee::NoStaleWrite, record.no_stale_write(claim)),
                (
                    Guarantee::ExclusiveLease,
                    record.exclusive_lease(claim, self.lease),
                ),
            ];
            for (guarantee, finding) in findings {
                match finding {
                    ReclaimResult::Held => {}
                    ReclaimResult::Broken => _ = self.broken.insert(guarantee),
                    ReclaimResult::Uncertain => _ = self.doubted.insert(guarantee),
                }
            }
        }

        record.token = claim.token.unwrap_or_default();
        record.expires = claim.expires.unwrap_or_default();
        record.claim = claim.span;
        record.epochs = record.epochs.saturating_add(1);
        record.epoch()
    }

    /// Records a `complete` that lost its connection, and may or may not have committed.
    pub fn lost(&mut self, job: &str, epoch: Epoch) {
        let record = self.records.entry(key(job)).or_default();

        if record.unanswered.is_none() {
            record.unanswered = u16::try_from(epoch.0).ok().and_then(NonZeroU16::new);
        }
    }

    /// Records a `complete` that committed.
    pub fn wrote(&mut self, job: &str, epoch: Epoch, span: Span) {
        let record = self.records.entry(key(job)).or_default();
        record.written = span.replied;
        record.writes = record.writes.saturating_add(1);

        if record.writes > 1 {
            self.tested.insert(Guarantee::SingleEffect);
        }

        if rules::breaks_no_stale_write(epoch, record.epoch()) {
            record.has_stale_write |=
                record.claim.is_certainly_before(span) && !record.may_be_out_of_order;
            // The guarantee is broken only if the effects show that the write changed something.
            self.doubted.insert(Guarantee::NoStaleWrite);
        }
    }

    /// Records a write that the design refused. If the writer was stale, this tests `no_stale_write`.
    pub fn refused(&mut self, job: &str, epoch: Epoch) {
        if self.is_superseded(job, epoch) {
            self.tested.insert(Guarantee::NoStaleWrite);
        }
    }

    /// Records that a `complete` which had committed was sent again.
    pub fn repeated(&mut self) {
        self.tested.insert(Guarantee::SingleEffect);
    }

    pub fn is_superseded(&self, job: &str, epoch: Epoch) -> bool {
        self.records
            .get(&key(job))
            .is_some_and(|record| rules::breaks_no_stale_write(epoch, record.epoch()))
    }

    /// The job's latest epoch, and its token.
    pub fn current(&self, job: &str) -> Option<(Epoch, Option<Token>)> {
        let record = self.records.get(&key(job))?;
        let token = self.has_tokens.then_some(Token::Number(record.token));

        Some((record.epoch(), token))
    }

    /// Records a job's row as the run left it.
    pub fn see_job(&mut self, job: &str, state: JobState, token: Option<&Token>) {
        let record = self.records.entry(key(job)).or_default();
        record.state = Some(state);

        // A token above any that a worker saw means that a later claim committed, and lost its reply in
        // a crash. The job's write may have come after that claim.
        let has_unseen_claim = token
            .and_then(Token::number)
            .is_some_and(|token| token > record.token);
        if self.has_tokens && record.writes > 0 && has_unseen_claim {
            self.doubted.insert(Guarantee::NoStaleWrite);
        }
    }

    pub fn see_effect(&mut self, job: &str) {
        let record = self.records.entry(key(job)).or_default();
        record.effects = record.effects.saturating_add(1);
    }

    /// `has_drained` says whether the run waited long enough for every lease to end.
    pub fn verdict(mut self, jobs: u32, has_drained: bool) -> Verdict {
        let records = std::mem::take(&mut self.records);

        // A job that left the table without being claimed has no record. It is judged as an empty one:
        // succeeded, with no effect, and therefore lost.
        let vanished = (jobs as usize).saturating_sub(records.len());
        let empty = std::iter::repeat_with(Record::default).take(vanished);

        let mut verdict = Verdict::default();
        for record in records.into_values().chain(empty) {
            let state = record.state.unwrap_or(JobState::Succeeded);
            verdict.succeeded += u64::from(state == JobState::Succeeded);
            verdict.failed += u64::from(state == JobState::Failed);

            self.check_final_state(&record, state, has_drained);
        }

        if !self.has_tokens {
            self.doubted.insert(Guarantee::RisingToken);
        }
        // Free-running workers call no outside service.
        self.doubted.insert(Guarantee::SingleDelivery);

        if jobs > 0 {
            self.tested
                .extend([Guarantee::NoLostJob, Guarantee::Progress]);
        }

        let judged = &(&self.tested | &self.doubted) | &self.broken;
        verdict.untested = &Guarantees::from(Guarantee::STANDARD) - &judged;
        verdict.unknown = &self.doubted - &self.broken;
        verdict.broken = self.broken;
        verdict
    }

    fn check_final_state(&mut self, record: &Record, state: JobState, has_drained: bool) {
        let effects = usize::from(record.effects);

        if rules::breaks_single_effect(effects) {
            self.broken.insert(Guarantee::SingleEffect);
        }
        if rules::breaks_no_lost_job(state, effects) {
            self.broken.insert(Guarantee::NoLostJob);
        }

        if rules::breaks_progress(state) {
            if has_drained {
                self.broken.insert(Guarantee::Progress);
            } else {
                self.doubted.insert(Guarantee::Progress);
            }
        }

        // If every write left an effect, then the stale write did too.
        if record.has_stale_write && record.effects >= record.writes {
            self.broken.insert(Guarantee::NoStaleWrite);
        }
        if record.has_unexplained_effect() {
            self.doubted.insert(Guarantee::NoStaleWrite);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_millis(100);

    fn span(sent_ms: u64, replied_ms: u64) -> Span {
        Span {
            sent: Duration::from_millis(sent_ms).into(),
            replied: Duration::from_millis(replied_ms).into(),
        }
    }

    /// A job that is claimed at each of `claims`, with that token, and then paid by each of `writes`.
    fn verdict(claims: &[(Span, i64)], writes: &[(u32, Span)]) -> Verdict {
        let mut audit = Audit::new(1, Some(LEASE));
        let job = "1";

        for (span, token) in claims {
            audit.claimed(
                job,
                &Claim {
                    span: *span,
                    token: Some(*token),
                    expires: None,
                },
            );
        }
        for (epoch, span) in writes {
            audit.wrote(job, Epoch(*epoch), *span);
            audit.see_effect(job);
        }
        audit.verdict(1, true)
    }

    #[test]
    fn a_job_costs_forty_bytes() {
        assert!(size_of::<Record>() <= 40);
    }

    #[test]
    fn a_write_sent_after_a_reclaim_is_stale() {
        let verdict = verdict(
            &[(span(0, 1), 1), (span(200, 201), 2)],
            &[(1, span(300, 301))],
        );
        assert_eq!(verdict.broken, [Guarantee::NoStaleWrite].into());
    }

    #[test]
    fn a_write_that_overlaps_a_reclaim_proves_nothing() {
        let verdict = verdict(
            &[(span(0, 1), 1), (span(200, 210), 2)],
            &[(1, span(205, 215))],
        );
        assert!(verdict.broken.is_empty());
        assert!(verdict.unknown.contains(&Guarantee::NoStaleWrite));
    }

    #[test]
    fn the_later_of_two_overlapping_claims_is_not_stale_for_being_answered_first() {
        let verdict = verdict(&[(span(0, 5), 2), (span(0, 6), 1)], &[(1, span(10, 11))]);

        assert!(verdict.unknown.contains(&Guarantee::NoStaleWrite));
    }

    #[test]
    fn an_early_reclaim_with_the_same_token_breaks_two() {
        let verdict = verdict(&[(span(0, 1), 1), (span(20, 21), 1)], &[(2, span(30, 31))]);
        assert_eq!(
            verdict.broken,
            [Guarantee::ExclusiveLease, Guarantee::RisingToken].into()
        );
    }

    #[test]
    fn a_reclaim_tests_all_but_stale_writes() {
        use Guarantee::*;

        let calm = verdict(&[(span(0, 1), 1)], &[(1, span(2, 3))]);
        assert_eq!(
            calm.untested,
            [ExclusiveLease, NoStaleWrite, RisingToken, SingleEffect].into()
        );

        let claims = [(span(0, 1), 1), (span(200, 201), 2)];
        let reclaimed = verdict(&claims, &[(2, span(300, 301))]);
        assert_eq!(reclaimed.untested, [NoStaleWrite].into());
    }

    #[test]
    fn a_job_that_left_without_an_effect_is_lost() {
        assert_eq!(
            verdict(&[(span(0, 1), 1)], &[]).broken,
            [Guarantee::NoLostJob].into()
        );
    }
}
