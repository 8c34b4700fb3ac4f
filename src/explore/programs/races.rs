//! Finds the races in a log: the pairs of operations whose order could have been different, and matters.
//!
//! `reversals.rs` plays the other order of each race, and of nothing else. So a pair that is wrongly left
//! out here can hide a flaw, while one too many only costs a run. Footprints err on the safe side: they
//! name whole tables and not rows, and one that could not be measured conflicts with any that touches
//! something.

use crate::engine::proxied::Sent;

/// The log indexes of two conflicting operations.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Race {
    pub first: usize,
    pub second: usize,
}

/// Every pair of operations on different connections whose footprints conflict.
/// The connections may be one actor's, since its threads can race each other too.
pub fn races(log: &[&Sent]) -> Vec<Race> {
    let pairs = (0..log.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let is_race = |&(first, second): &(usize, usize)| {
        let (one, other) = (log[first], log[second]);
        (&one.actor, one.connection) != (&other.actor, other.connection)
            && one.footprint.conflicts_with(&other.footprint)
    };

    pairs
        .filter(is_race)
        .map(|(first, second)| Race { first, second })
        .collect()
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::engine::proxied::Access::{self, *};
    use crate::engine::proxied::{Footprint, Resource};
    use crate::format::scenario::Point;
    use crate::model::{Millis, Op};

    /// An operation that uses these tables in these ways, and is named after the first of them.
    pub fn operation(actor: &str, accesses: &[(&str, Access)]) -> Sent {
        let access = |&(table, access): &(&str, Access)| (Resource::Relation(table.into()), access);
        let point = Point::Step(Op::Sql, Some(format!("{:?}", accesses.first()).into()));
        Sent {
            footprint: accesses.iter().map(access).collect(),
            ..Sent::new(actor.into(), point, Millis::ZERO)
        }
    }

    fn pairs(log: &[Sent]) -> Vec<(usize, usize)> {
        let races = races(&log.iter().collect::<Vec<_>>()).into_iter();
        races.map(|race| (race.first, race.second)).collect()
    }

    #[test]
    fn two_uses_of_a_table_race_as_they_do_in_postgresql() {
        let kinds = [Read, TryLock, Lock, Write];
        let expected = [
            // A plain read notices only a commit.
            [false, false, false, true],
            // `SKIP LOCKED` notices a row lock too, but not another search that found nothing.
            [false, false, true, true],
            [false, true, true, true],
            [true, true, true, true],
        ];

        for (one, row) in kinds.into_iter().zip(expected) {
            for (other, is_race) in kinds.into_iter().zip(row) {
                let log = [
                    operation("A", &[("t", one)]),
                    operation("B", &[("t", other)]),
                ];
                assert_eq!(!pairs(&log).is_empty(), is_race, "{one:?} and {other:?}");
            }
        }
    }

    #[test]
    fn a_check_races_with_the_other_actors_act_whatever_comes_in_between() {
        let log = [
            operation("A", &[("slots", Read)]),
            operation("A", &[("settings", Read)]),
            operation("B", &[("slots", Read)]),
            operation("B", &[("slots", Write)]),
            operation("A", &[("slots", Write)]),
        ];
        assert_eq!(pairs(&log), [(0, 3), (2, 4), (3, 4)]);
    }

    #[test]
    fn neither_other_tables_nor_one_connections_own_operations_race() {
        let log = [
            operation("A", &[("jobs", Write)]),
            operation("A", &[("jobs", Write)]),
            operation("B", &[("slots", Write), ("settings", Read)]),
        ];
        assert_eq!(pairs(&log), []);
    }

    #[test]
    fn what_could_not_be_measured_races_with_all_that_touches_anything() {
        let unknown = Sent {
            footprint: Footprint::UNKNOWN,
            ..operation("A", &[])
        };
        let log = [unknown, operation("B", &[("t", Read)]), operation("B", &[])];
        assert_eq!(pairs(&log), [(0, 1)]);
    }
}
