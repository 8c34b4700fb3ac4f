//! Finds the operations of a log that only repeat an idle loop. `places.rs` and `reversals.rs` skip those.
//!
//! A worker polls and sends heartbeats for ever, so a search must stop somewhere. A loop is searched in its
//! first round, and again after anything that could make the next round different: a change to a job, the
//! end of a lease, a different number of rows in the answer, or another actor's write to something that the
//! loop touches. A write that is itself a repeat does not count, or two heartbeats would keep each other
//! new.
//!
//! This is part of the bound, and not a lossless reduction. It misses a flaw that shows only in a later
//! round, as in a program that counts its polls, or at the fourth row of a loop over rows.

use std::collections::{HashMap, HashSet};

use crate::engine::proxied::{Access, Sent};

/// A statement that comes again with other values may be a loop over rows. This many rounds are searched.
const MAX_ROUNDS: usize = 3;

/// Whether each of these operations is new, and not a repeat of an earlier one among them.
pub fn are_new(log: &[Sent]) -> Vec<bool> {
    let mut rounds: HashMap<_, Vec<&Sent>> = HashMap::new();
    let mut writers = HashSet::new();
    let mut state = None;

    let mut are_new = Vec::new();

    for sent in log {
        let Sent {
            actor,
            point,
            before,
            answer,
            ..
        } = sent;
        let now = Some((before.jobs, before.last_deadline));
        if std::mem::replace(&mut state, now) != now {
            rounds.clear();
            writers.clear();
        }

        let statement = (actor, point, sent.shape, sent.is_continuation);
        if sent.footprint.has(Access::Write) && writers.insert(statement) {
            rounds.retain(|_, earlier| {
                earlier[0].actor == *actor || !earlier[0].footprint.conflicts_with(&sent.footprint)
            });
        }

        let earlier = rounds
            .entry((statement, answer.rows, answer.has_failed))
            .or_default();
        let is_same_round = |earlier: &&Sent| {
            let has_slept = sent.follows_sleep_since(earlier);
            let is_identical = earlier.answer == *answer;
            // A poll often has the current time among its values, so after a sleep it is a repeat even if
            // it is not identical. With no sleep in between, an identical statement may be a deliberate
            // second check, and so is a repeat only if it is a poll.
            has_slept && (sent.is_routine || is_identical) || sent.is_routine && is_identical
        };
        let is_new = earlier.len() < MAX_ROUNDS && !earlier.iter().any(is_same_round);
        earlier.extend(is_new.then_some(sent));
        are_new.push(is_new);
    }
    are_new
}

#[cfg(test)]
mod tests {
    use super::super::races::tests::operation;
    use super::*;
    use crate::model::Millis;
    use crate::util::digest::Digest;

    /// These routine operations, one second apart.
    fn polls(operations: &[(&str, &str, Access)]) -> Vec<Sent> {
        let poll = |(second, &(actor, table, access))| Sent {
            time: Millis::secs(second),
            is_routine: true,
            ..operation(actor, &[(table, access)])
        };
        (0..).zip(operations).map(poll).collect()
    }

    #[test]
    fn a_poll_is_new_again_after_a_job_changes_a_lease_ends_or_it_finds_a_row() {
        let mut log = polls(&[("A", "jobs", Access::Read); 8]);
        log[2..]
            .iter_mut()
            .for_each(|sent| sent.before.jobs = Digest::of(1));
        log[4..]
            .iter_mut()
            .for_each(|sent| sent.before.last_deadline = Millis::ONE);
        log[6].answer.rows = 1;

        assert_eq!(
            are_new(&log),
            [true, false, true, false, true, false, true, false]
        );
    }

    #[test]
    fn two_loops_that_write_for_ever_come_to_an_end() {
        let round = [("A", "beats", Access::Write), ("B", "beats", Access::Write)];
        let new = are_new(&polls(&round.repeat(50)));

        // A's second beat is its first after one of B's.
        assert_eq!(new[..3], [true; 3]);
        assert!(!new[3..].contains(&true));
    }

    #[test]
    fn a_write_to_another_table_does_not_renew_a_poll() {
        let poll = ("A", "jobs", Access::Read);
        let log = polls(&[
            poll,
            ("B", "beats", Access::Write),
            poll,
            ("B", "jobs", Access::Write),
            poll,
        ]);

        assert_eq!(are_new(&log), [true, true, false, true, true]);
    }
}
