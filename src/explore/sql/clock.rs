//! The times to which the search moves the clock.
//!
//! Time stands still unless a choice moves it. Queue SQL mostly compares the time with a deadline, such as
//! the end of a lease, so all times between two deadlines behave alike and one of them is enough. The
//! search tries:
//!
//! - 1 ms past each deadline, and past the next server timeout;
//! - the measured time at which a silent worker's job is reclaimed, if that is not the end of its lease;
//! - exactly on each deadline, which tells `<` from `<=`;
//! - far ahead, past the long intervals that the SQL names.
//!
//! The last two are *rare* moves, of which a schedule may have one. Deadlines that the `jobs` query does
//! not show are guessed from `Plan::spans`. A race that needs the clock to be between two thresholds that
//! the search does not know of is missed.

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

    // A hidden deadline may also have been set at time zero, before the clock first moved.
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
