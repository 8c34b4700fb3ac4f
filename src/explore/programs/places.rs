//! The places in a run at which an actor can be stalled or meet a fault: before each operation,
//! inside it, and in the sleep that follows it.
//!
//! Two places next to each other can be equal for a stall, or for a kill. Each field that says so
//! also says why nothing is lost by trying only the first of them.

use super::repeats;
use super::schedule::Run;
use crate::engine::proxied::{Access, Sent};
use crate::explore::bound::MAX_STOP_POINTS;
use crate::model::Stop;

/// Where the sender of an operation stands.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum Site {
    Before,
    Inside(Stop),
    /// Asleep after it.
    After,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// The step of the schedule, and the operation's place in the log.
    pub step: usize,
    pub index: usize,
    pub site: Site,
    /// What its sender did between a neighbouring place and this one conflicts with nothing, as it
    /// touches nothing. So it can be swapped with all that others do during a stall, and a stall here
    /// equals a stall there.
    pub has_equal_stall: bool,
    /// Since the last place, its sender has only done things that die with it, and nobody else has
    /// done anything. So a kill here equals a kill there.
    pub has_equal_kill: bool,
    /// It is the first place after its sender committed a write.
    pub follows_commit: bool,
}

/// The places of one step. With `folds_repeats`, an idle loop has places in its first round only.
pub fn in_step(run: &Run, step: usize, folds_repeats: bool) -> Vec<Place> {
    let (log, range) = (&run.log, run.reachable_in(step));
    let are_new = repeats::are_new(&log[range.clone()]);
    let is_searched = |index: usize| {
        range.contains(&index)
            && !log[index].is_continuation
            && (are_new[index - range.start] || !folds_repeats)
    };

    let mut places = Vec::new();
    for index in range.clone().filter(|index| is_searched(*index)) {
        let sent = &log[index];
        let is_own = |other: &usize| log[*other].actor == sent.actor;
        let previous = (0..index).rfind(is_own);
        let next = (index + 1..log.len()).find(is_own).map(|next| &log[next]);
        let place = |site| Place {
            step,
            index,
            site,
            has_equal_stall: false,
            has_equal_kill: false,
            follows_commit: false,
        };

        let adjacent = previous.filter(|previous| previous + 1 == index && is_searched(*previous));
        let adjacent = adjacent.map(|previous| &log[previous]);
        let awake_since = previous.map(|previous| &log[previous]);
        let awake_since = awake_since.filter(|previous| !sent.follows_sleep_since(previous));
        places.push(Place {
            // A `BEGIN` in between fixes the time that `now()` gives.
            has_equal_stall: adjacent.is_some_and(|previous| {
                previous.footprint.is_empty()
                    && awake_since.is_some()
                    && previous.is_in_transaction == sent.is_in_transaction
            }),
            // After a sleep, the place in that sleep is the last one.
            has_equal_kill: adjacent.is_some_and(|previous| {
                (awake_since.is_none() || !previous.footprint.has(Access::Write))
                    && previous.before.last_deadline == sent.before.last_deadline
            }),
            follows_commit: awake_since.is_some_and(Sent::commits_write),
            ..place(Site::Before)
        });

        for &stop in sent.stops.iter().take(MAX_STOP_POINTS) {
            places.push(Place {
                has_equal_stall: match stop {
                    Stop::Write(1) => sent.reads_before_write.is_empty(),
                    Stop::Write(_) => false,
                    // A commit with nothing to commit and no lock to free: this is the place after it.
                    Stop::Commit => {
                        !sent.footprint.has(Access::Lock) && has_place_after(sent, next)
                    }
                },
                ..place(Site::Inside(stop))
            });
        }

        if sleeps_after(sent, next) {
            places.push(Place {
                has_equal_kill: !sent.footprint.has(Access::Write) && previous.is_some(),
                follows_commit: sent.commits_write(),
                ..place(Site::After)
            });
        }
    }
    places
}

/// `next` is its sender's next operation.
fn sleeps_after(sent: &Sent, next: Option<&Sent>) -> bool {
    next.map_or(lives_on_after(sent), |next| {
        next.follows_sleep_since(sent) && !next.is_continuation
    })
}

fn has_place_after(sent: &Sent, next: Option<&Sent>) -> bool {
    next.is_some() || lives_on_after(sent)
}

/// For the last operation of its sender. A producer or a task has then ended, and so may a worker that was told to stop.
fn lives_on_after(sent: &Sent) -> bool {
    sent.is_by_worker() && !sent.is_followed_by_exit
}
