//! The verdict on free-running workers.
//!
//! Effects and final states are read from the database. The guarantees that compare one commit with
//! another are judged from PostgreSQL's replies, and only where their order is certain: one reply
//! had arrived before the other statement was sent. Any other case makes the guarantee unknown.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU16;
use std::time::Duration;

use crate::model::{Epoch, Guarantee, Guarantees, JobState, Token};
use crate::postgres::{JobRow, QueueId};
use crate::value::Timestamp;

/// An instant on this process's clock, in tens of microseconds: small, as there is one for each job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u32);

impl From<Duration> for Tick {
    fn from(elapsed: Duration) -> Self {
        Self(u32::try_from(elapsed.as_micros() / 10).unwrap_or(u32::MAX))
    }
}

/// A statement took effect somewhere between these two.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    pub sent: Tick,
    pub replied: Tick,
}

pub struct Claim {
    pub span: Span,
    pub token: Option<i64>,
    /// The column `expires_at`, if the claim returns one.
    pub expires: Option<Timestamp>,
}

#[derive(Default)]
struct Record {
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
    /// The earliest epoch that lost its connection while it was committing.
    unanswered: Option<NonZeroU16>,
    is_listed: bool,
    has_failed: bool,
    is_open: bool,
}

pub struct Audit {
    records: HashMap<u64, Record>,
    /// The lease that claims are known to give, if the design takes it from the lab.
    lease: Option<Duration>,
    has_tokens: bool,
    pub broken: Guarantees,
    doubted: Guarantees,
    pub reclaims: u64,
}

#[derive(Default)]
pub struct Verdict {
    pub broken: Guarantees,
    pub unknown: Guarantees,
    pub succeeded: u64,
    pub failed: u64,
}

fn key(job: &QueueId) -> u64 {
    let mut hasher = DefaultHasher::new();
    job.hash(&mut hasher);
    hasher.finish()
}

impl Audit {
    pub fn new(jobs: u32, lease: Option<Duration>) -> Self {
        let (has_tokens, broken, doubted, reclaims) = Default::default();
        Self {
            records: HashMap::with_capacity(jobs as usize),
            lease,
            has_tokens,
            broken,
            doubted,
            reclaims,
        }
    }

    pub fn claimed(&mut self, job: &QueueId, claim: &Claim) -> Epoch {
        let record = self.records.entry(key(job)).or_default();
        self.has_tokens |= claim.token.is_some();
        if record.epochs > 0 {
            self.reclaims += 1;
            let mut judge = |guarantee, holds: Option<bool>| match holds {
                Some(true) => {}
                Some(false) => _ = self.broken.insert(guarantee),
                None => _ = self.doubted.insert(guarantee),
            };
            let is_after = record.claim.replied <= claim.span.sent;
            if let Some(token) = claim.token {
                judge(
                    Guarantee::RisingToken,
                    (is_after || token == record.token).then_some(token > record.token),
                );
            }
            judge(
                Guarantee::NoStaleWrite,
                (record.written <= claim.span.sent).then_some(true),
            );
            let was_released = record.written > record.claim.replied || record.unanswered.is_some();
            let exclusive = self
                .lease
                .and_then(|lease| match claim.expires.filter(|_| is_after) {
                    Some(expires)
                        if expires.0.saturating_sub(lease.as_micros() as i64)
                            >= record.expires.0 =>
                    {
                        Some(true)
                    }
                    _ if was_released => None,
                    Some(_) => Some(false),
                    None => (claim.span.replied.0.saturating_sub(record.claim.sent.0)
                        < Tick::from(lease).0)
                        .then_some(false),
                });
            judge(Guarantee::ExclusiveLease, exclusive);
        }
        (record.token, record.expires) = (
            claim.token.unwrap_or_default(),
            claim.expires.unwrap_or_default(),
        );
        (record.claim, record.epochs) = (claim.span, record.epochs.saturating_add(1));
        Epoch(record.epochs.into())
    }

    /// A `complete` lost its connection, and may or may not have committed.
    pub fn lost(&mut self, job: &QueueId, epoch: Epoch) {
        let record = self.records.entry(key(job)).or_default();
        record.unanswered = record
            .unanswered
            .or(u16::try_from(epoch.0).ok().and_then(NonZeroU16::new));
    }

    /// A `complete` committed.
    pub fn wrote(&mut self, job: &QueueId, epoch: Epoch, span: Span) {
        let record = self.records.entry(key(job)).or_default();
        (record.written, record.writes) = (span.replied, record.writes.saturating_add(1));
        if epoch.0 < record.epochs.into() {
            record.has_stale_write |= record.claim.replied <= span.sent;
            self.doubted.insert(Guarantee::NoStaleWrite);
        }
    }

    /// The job's latest epoch, and its token.
    pub fn current(&self, job: &QueueId) -> Option<(Epoch, Option<Token>)> {
        self.records.get(&key(job)).map(|record| {
            (
                Epoch(record.epochs.into()),
                self.has_tokens.then_some(Token::Number(record.token)),
            )
        })
    }

    pub fn see_job(&mut self, row: &JobRow) {
        let record = self.records.entry(key(&QueueId::of(&row.id))).or_default();
        (record.is_listed, record.has_failed, record.is_open) =
            (true, row.state == JobState::Failed, !row.state.has_ended());
        // A claim whose reply was lost in a crash came after the last one that anybody saw.
        if self.has_tokens
            && record.writes > 0
            && row
                .token
                .as_ref()
                .and_then(Token::number)
                .is_some_and(|token| token > record.token)
        {
            self.doubted.insert(Guarantee::NoStaleWrite);
        }
    }

    pub fn see_effect(&mut self, job: &QueueId) {
        let record = self.records.entry(key(job)).or_default();
        record.effects = record.effects.saturating_add(1);
    }

    /// `was_patient` says whether the run waited long enough for every lease to end.
    pub fn verdict(mut self, jobs: u32, was_patient: bool) -> Verdict {
        let mut verdict = Verdict::default();
        // A job that left the table unclaimed has no record, and no effect.
        let vanished = u64::from(jobs).saturating_sub(self.records.len() as u64);
        verdict.succeeded = vanished;
        self.broken
            .extend((vanished > 0).then_some(Guarantee::NoLostJob));
        for record in self.records.values() {
            let has_succeeded = !record.is_listed || !(record.has_failed || record.is_open);
            verdict.succeeded += u64::from(has_succeeded);
            verdict.failed += u64::from(record.has_failed);
            let findings = [
                (Guarantee::SingleEffect, record.effects > 1),
                (Guarantee::NoLostJob, has_succeeded && record.effects == 0),
                // Each write left an effect, so the stale one did.
                (
                    Guarantee::NoStaleWrite,
                    record.has_stale_write && record.effects >= record.writes,
                ),
                (Guarantee::Progress, record.is_open && was_patient),
            ];
            self.broken.extend(
                findings
                    .into_iter()
                    .filter_map(|(guarantee, is_broken)| is_broken.then_some(guarantee)),
            );
            self.doubted
                .extend(record.is_open.then_some(Guarantee::Progress));
            // An effect that no answered commit explains came from an epoch that may have been stale by then.
            let is_unexplained = record.effects > record.writes
                && record
                    .unanswered
                    .is_some_and(|epoch| epoch.get() < record.epochs);
            self.doubted
                .extend(is_unexplained.then_some(Guarantee::NoStaleWrite));
        }
        self.doubted.extend(
            (!self.has_tokens)
                .then_some(Guarantee::RisingToken)
                .into_iter()
                .chain([Guarantee::SingleDelivery]),
        );
        Verdict {
            unknown: &self.doubted - &self.broken,
            broken: self.broken,
            ..verdict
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
        let (mut audit, job) = (Audit::new(1, Some(LEASE)), QueueId("1".into()));
        for (span, token) in claims {
            audit.claimed(
                &job,
                &Claim {
                    span: *span,
                    token: Some(*token),
                    expires: None,
                },
            );
        }
        for (epoch, span) in writes {
            audit.wrote(&job, Epoch(*epoch), *span);
            audit.see_effect(&job);
        }
        audit.verdict(1, true)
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
    fn an_early_reclaim_with_the_same_token_breaks_two() {
        let verdict = verdict(&[(span(0, 1), 1), (span(20, 21), 1)], &[(2, span(30, 31))]);
        assert_eq!(
            verdict.broken,
            [Guarantee::ExclusiveLease, Guarantee::RisingToken].into()
        );
    }

    #[test]
    fn a_job_that_left_without_an_effect_is_lost() {
        assert_eq!(
            verdict(&[(span(0, 1), 1)], &[]).broken,
            [Guarantee::NoLostJob].into()
        );
    }
}
