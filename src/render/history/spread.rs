//! Moves marks apart along an axis, so that the order of one instant can be seen.

use super::index::History;
use super::track::Moment;

/// A mark, and the place on the axis where its time would put it.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub at: Moment,
    pub place: u16,
    pub width: u16,
    /// Any number that tells its row from the others.
    pub row: usize,
}

/// Each mark's moment and place, in order. No later one is left of an earlier.
pub struct Spread(Vec<(Moment, u16)>);

impl Spread {
    /// Moves each mark right until it is past the earlier marks of its own row and of other actors. If
    /// any would have to move by more than `max_shift`, all keep their original places.
    pub fn of(history: &History, mut slots: Vec<Slot>, max_shift: u16, last_place: u16) -> Self {
        slots.sort_by_key(|slot| slot.at);
        let actor = |slot: &Slot| history.event(slot.at).and_then(|event| event.kind.worker());

        let mut placed: Vec<Slot> = Vec::new();
        // One event may have a mark in two rows, and those stand together.
        for together in slots.chunk_by(|one, other| one.at == other.at) {
            let first = &together[0];
            let clear_of = |earlier: &Slot| {
                let is_in_the_way = actor(earlier) != actor(first)
                    || together.iter().any(|slot| slot.row == earlier.row);
                earlier.place + if is_in_the_way { earlier.width } else { 0 }
            };
            let place = placed
                .iter()
                .rev()
                .take(8)
                .map(clear_of)
                .fold(first.place, u16::max);

            if place > first.place + max_shift {
                placed.clone_from(&slots);
                break;
            }
            placed.extend(together.iter().map(|slot| Slot { place, ..*slot }));
        }

        let fitted = |slot: &Slot| (slot.at, slot.place.min(last_place));
        Self(placed.iter().map(fitted).collect())
    }

    pub fn place(&self, at: Moment) -> Option<u16> {
        let index = self.0.binary_search_by_key(&at, |(at, _)| *at).ok()?;
        Some(self.0[index].1)
    }

    pub fn at(&self, place: u16) -> impl DoubleEndedIterator<Item = Moment> {
        let start = self.0.partition_point(|(_, own)| *own < place);
        let end = self.0.partition_point(|(_, own)| *own <= place);
        self.0[start..end].iter().map(|(at, _)| *at)
    }

    /// The first mark to the right of `place`.
    pub fn next_after(&self, place: u16) -> Option<Moment> {
        let index = self.0.partition_point(|(_, own)| *own <= place);
        self.0.get(index).map(|(at, _)| *at)
    }

    /// The place of the last mark that had happened by `moment`.
    pub fn reached(&self, moment: Moment) -> u16 {
        let happened = &self.0[..self.0.partition_point(|(at, _)| *at <= moment)];
        happened.last().map_or(0, |(_, place)| *place)
    }
}
