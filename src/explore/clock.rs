//! Where the clock can go. SQL compares times, so only the places around a deadline differ.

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
    let unseen = plan.spans.iter().map(|span| now + *span);
    let deadlines = situation.deadlines.iter().copied().chain(unseen);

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

    // A task that renews does so at some time before its deadline.
    let half_way = plan
        .spans
        .iter()
        .filter(|_| plan.workers.is_empty())
        .map(|span| now + *span / 2);

    // What was begun before the clock first moved ends here.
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

    // `expire` still finds its place once the design's lease has been edited.
    let command = |time| match end_of_leases {
        Some(end) if time == end + Millis::ONE => Command::Expire,
        _ => Command::Jump(time - now),
    };
    times
        .into_iter()
        .map(|(time, costs)| (command(time), costs))
        .collect()
}

/// Half-way to the next deadline, while a lease is valid.
pub fn mid_lease(situation: &Situation) -> Option<Command> {
    let now = situation.now;
    situation.end_of_leases.filter(|end| *end > now)?;

    let next = situation
        .deadlines
        .iter()
        .find(|deadline| **deadline > now + Millis::ONE)?;
    Some(Command::Jump((*next - now) / 2))
}
