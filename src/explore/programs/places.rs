//! The places in a run at which an actor can be stalled or meet a fault: before each operation, inside it,
//! and in the sleep that follows it. `deviations.rs` builds its schedules on these.
//!
//! Two neighbouring places can be equivalent. If A sends a statement that touches no table, then stalling A
//! before it or after it looks the same to everyone else. One of the two is marked with `has_equal_stall`
//! or `has_equal_kill`, and is skipped when the search prunes. The comments on those fields say why that
//! loses nothing. A place must be marked only if its neighbour is itself searched, or is marked in turn.

use super::repeats;
use super::schedule::Run;
use crate::engine::proxied::{Access, Sent};
use crate::explore::bound::MAX_STOP_POINTS;
use crate::model::Stop;

/// Where an actor stands, relative to one of its operations.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum Site {
    Before,
    Inside(Stop),
    /// Asleep after it.
    After,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// The index of the schedule's step in which the operation was sent.
    pub step: usize,
    /// The operation's index in the log.
    pub index: usize,
    pub site: Site,
    /// A stall here has the same result as a stall at a neighbouring place. What the sender does between
    /// the two places conflicts with nothing, so it makes no difference whether the others run before or
    /// after it.
    pub has_equal_stall: bool,
    /// A kill here has the same result as a kill at the previous place. In between, the sender has
    /// committed no write, so all that it did is undone by its death, and nobody else has done anything.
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
            // The previous operation touched nothing, and no sleep followed it. A `BEGIN` does not qualify,
            // because it fixes the time that `now()` gives.
            has_equal_stall: adjacent.is_some_and(|previous| {
                previous.footprint.is_empty()
                    && awake_since.is_some()
                    && previous.is_in_transaction == sent.is_in_transaction
            }),
            // If the sender has slept since its previous operation, the previous place is in that sleep,
            // and so already comes after any write. No lease may have ended in between.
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
                    // With nothing to commit and no lock to free, a stall before the commit equals a stall
                    // at the next place.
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

/// Whether the sender sleeps after `sent`. `next` is its next operation, if it has one.
fn sleeps_after(sent: &Sent, next: Option<&Sent>) -> bool {
    next.map_or(lives_on_after(sent), |next| {
        next.follows_sleep_since(sent) && !next.is_continuation
    })
}

fn has_place_after(sent: &Sent, next: Option<&Sent>) -> bool {
    next.is_some() || lives_on_after(sent)
}

/// Whether the sender is still running after `sent`, its last operation in the log. A producer or a task
/// has ended by then, and a worker that was told to stop may have too.
fn lives_on_after(sent: &Sent) -> bool {
    sent.is_by_worker() && !sent.is_followed_by_exit
}
