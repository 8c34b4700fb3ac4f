//! The times to which the search moves the clock. SQL compares times with deadlines, so all times
//! between two deadlines behave alike, and only those on or just past one are tried.

use super::budget::Budget;
use super::plan::Plan;
use super::situation::Situation;
use crate::format::scenario::Command;
use crate::model::Millis;

const PLAIN: &[Budget] = &[Budget::Expiry];
const RARE: &[Budget] = &[Budget::Expiry, Budget::RareTime];

/// Each move of the clock, with what it costs.
pub fn moves(plan: &Plan, situation: &Situation) -> Vec<(Command, &'static [Budget])> {
    let Situation {
        now, end_of_leases, ..
    } = *situation;
    let hidden_deadlines = plan.spans.iter().map(|span| now + *span);
    let deadlines = situation.deadlines.iter().copied().chain(hidden_deadlines);

    let just_past = deadlines
        .clone()
        .chain(situation.next_timeout)
        .map(|deadline| deadline + Millis::ONE);
    let reclaim = plan
        .reclaim
        .get()
        .and_then(|reclaim| Some(end_of_leases? + reclaim.stop()?));
    let far = plan
        .horizons
        .iter()
        .map(|horizon| end_of_leases.unwrap_or(now).max(now) + *horizon);

    // With no workers, the clock also stops half-way to a deadline, where a task can renew.
    let half_way = plan
        .spans
        .iter()
        .filter(|_| plan.workers.is_empty())
        .map(|span| now + *span / 2);

    // These are the deadlines of whatever began at time zero, before the clock first moved.
    let earlier = plan.spans.iter().map(|span| *span + Millis::ONE);

    let plain = just_past
        .chain(reclaim)
        .chain(half_way)
        .chain(earlier)
        .map(|time| (time, PLAIN));
    let rare = deadlines.chain(far).map(|time| (time, RARE));

    let mut times: Vec<(Millis, &[Budget])> = Vec::new();
    for (time, costs) in plain.chain(rare) {
        if time > now && times.iter().all(|(known, _)| *known != time) {
            times.push((time, costs));
        }
    }

    // `expire` is preferred to a fixed jump, because a saved scenario then still works after the
    // design's lease has been edited.
    let command = |time| match end_of_leases {
        Some(end) if time == end + Millis::ONE => Command::Expire,
        _ => Command::Jump(time - now),
    };
    times
        .into_iter()
        .map(|(time, costs)| (command(time), costs))
        .collect()
}

/// A jump half-way to the next deadline, if some lease is still valid.
pub fn mid_lease(situation: &Situation) -> Option<Command> {
    let now = situation.now;
    situation.end_of_leases.filter(|end| *end > now)?;

    let next = situation
        .deadlines
        .iter()
        .find(|deadline| **deadline > now + Millis::ONE)?;
    Some(Command::Jump((*next - now) / 2))
}
