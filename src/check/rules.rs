//! The condition that breaks each guarantee, as one small function of plain values.
//!
//! Both the `Checker` and the `Audit` of `load` call these, so that a guarantee means the same in every
//! kind of run. The functions keep no state: the caller must supply the facts as they were at the
//! moment of the commit that it judges.

use crate::model::{Epoch, Guarantee, JobState, Op};

/// The guarantees that compare two commits, and so need to know which came first.
pub const NEED_ORDER: [Guarantee; 4] = [
    Guarantee::StaysEnded,
    Guarantee::NoStaleWrite,
    Guarantee::ExclusiveLease,
    Guarantee::RisingToken,
];

pub fn breaks_single_effect(effects: usize) -> bool {
    effects > 1
}

/// `latest` is the job's epoch at the moment of the write.
pub fn breaks_no_stale_write(writer: Epoch, latest: Epoch) -> bool {
    writer < latest
}

/// `valid_until` is the end of an earlier lease that was not given up. Both times must be on the same
/// clock.
pub fn breaks_exclusive_lease<Time: Ord>(claimed_at: Time, valid_until: Time) -> bool {
    claimed_at < valid_until
}

pub fn breaks_rising_token(token: i64, earlier_token: i64) -> bool {
    token <= earlier_token
}

/// A script's own SQL (`Op::Sql`) and the design's tasks are exempt, since they may reopen a job on
/// purpose.
pub fn breaks_stays_ended(before: JobState, after: JobState, by: Option<Op>) -> bool {
    before.has_ended() && after != before && !matches!(by, Some(Op::Sql | Op::Task(_)))
}

pub fn breaks_rule(rows: u64) -> bool {
    rows > 0
}

pub fn breaks_single_delivery(deliveries: u32) -> bool {
    deliveries > 1
}

/// Applies only once the queue has drained.
pub fn breaks_no_lost_job(state: JobState, effects: usize) -> bool {
    state == JobState::Succeeded && effects == 0
}

/// Applies only once the queue has drained.
pub fn breaks_progress(state: JobState) -> bool {
    !state.has_ended()
}
