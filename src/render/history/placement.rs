//! Decides where each mark of a timeline is drawn, and which marks are left out.
//!
//! The screen and the exports both call [`Placement::of`], with every mark in view. Their axes are
//! divided into columns as wide as one mark. Whatever the run, the width and the zoom:
//!
//! - A mark stands at its own time, or at most one column later. It is never drawn before it happened.
//! - A later mark is never to the left of an earlier one, in any row.
//! - No two marks of a row overlap.
//!
//! Where these cannot all hold, the marks that matter least are left out. Zooming in shows them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::lane::Mark;
use super::track::Moment;

/// A mark may move by only one column, so at most two of a column's marks can fit in a row. Only the two
/// most important are tried, which keeps a crowded timeline cheap to place.
const MAX_PER_COLUMN: u8 = 2;

/// One mark in one row. An event may have a mark in a worker's row and another in a job's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    pub at: Moment,
    /// Any number that tells its row from the others.
    pub row: usize,
    /// Where its time lies on the axis.
    pub place: u16,
    /// Where marks crowd, those of higher priority stay.
    pub priority: usize,
}

/// The marks that are drawn, in the order of their events, each with the place where it is drawn.
#[derive(Debug)]
pub struct Placement(Vec<(Slot, u16)>);

impl Placement {
    /// `width` is the width of a mark in the axis's own unit: 1 on the screen, and pixels in a picture.
    /// Nothing is placed beyond `last_place`.
    pub fn of(mut slots: Vec<Slot>, width: u16, last_place: u16) -> Self {
        slots.sort_by_key(|slot| (Reverse(slot.priority), slot.at, slot.row));

        let mut placement = Self(Vec::new());
        let mut tried = HashMap::new();
        for slot in slots {
            let count = tried.entry((slot.row, slot.place / width)).or_insert(0);
            if *count < MAX_PER_COLUMN {
                *count += 1;
                placement.add_if_it_fits(slot, width, last_place);
            }
        }
        placement.set_incidents_apart(width, last_place);
        placement
    }

    /// Puts `new` after the earlier marks, unless it or a later mark would end up more than a column
    /// from its time.
    fn add_if_it_fits(&mut self, new: Slot, width: u16, last_place: u16) {
        let key = |(slot, _): &(Slot, u16)| (slot.at, slot.row);
        let Err(index) = self.0.binary_search_by_key(&(new.at, new.row), key) else {
            return;
        };
        let earlier = self.0[..index].iter().rev();
        let place = earlier
            .take_while(|(_, place)| place + width > new.place)
            .map(|earlier| first_place_after(earlier, &new, width))
            .fold(new.place, u16::max);

        self.0.insert(index, (new, place));
        if !self.try_move(index, place, width, last_place) {
            self.0.remove(index);
        }
    }

    /// A blocked or a harmful write often comes in the same instant as the claim that made it stale.
    /// Where there is room it stands one column later, so that their order shows across the rows.
    fn set_incidents_apart(&mut self, width: u16, last_place: u16) {
        for index in 1..self.0.len() {
            let [(earlier, earlier_place), (slot, place)] = [self.0[index - 1], self.0[index]];
            if slot.priority >= Mark::Blocked.priority()
                && earlier.at != slot.at
                && earlier_place + width > place
            {
                self.try_move(index, earlier_place + width, width, last_place);
            }
        }
    }

    /// Moves the mark at `index` to `place`, and the later marks out of its way. If any would end up
    /// more than a column from its time, nothing moves and the result is false.
    fn try_move(&mut self, index: usize, place: u16, width: u16, last_place: u16) -> bool {
        let is_allowed = |slot: &Slot, place| place <= last_place.min(slot.place + width);
        if !is_allowed(&self.0[index].0, place) {
            return false;
        }

        let mut moved = vec![(index, (self.0[index].0, place))];
        for (later, (slot, old_place)) in self.0.iter().enumerate().skip(index + 1) {
            if moved.iter().all(|(_, (_, new))| new + width <= *old_place) {
                break;
            }
            let pushed = moved
                .iter()
                .map(|(_, earlier)| first_place_after(earlier, slot, width));
            match pushed.max().filter(|place| place > old_place) {
                Some(place) if !is_allowed(slot, place) => return false,
                place => moved.extend(place.map(|place| (later, (*slot, place)))),
            }
        }

        for (index, placed) in moved {
            self.0[index] = placed;
        }
        true
    }

    /// Where the mark of this event is drawn in this row, unless it is left out.
    pub fn place(&self, at: Moment, row: usize) -> Option<u16> {
        let key = |(slot, _): &(Slot, u16)| (slot.at, slot.row);
        let index = self.0.binary_search_by_key(&(at, row), key).ok()?;
        Some(self.0[index].1)
    }

    /// The events whose marks are drawn at this place in this row.
    pub fn at(&self, place: u16, row: usize) -> impl Iterator<Item = Moment> {
        let start = self.0.partition_point(|(_, own)| *own < place);
        let here = self.0[start..]
            .iter()
            .take_while(move |(_, own)| *own == place);
        here.filter(move |(slot, _)| slot.row == row)
            .map(|(slot, _)| slot.at)
    }

    /// The first event whose mark is drawn to the right of `place`.
    pub fn next_after(&self, place: u16) -> Option<Moment> {
        let index = self.0.partition_point(|(_, own)| *own <= place);
        self.0.get(index).map(|(slot, _)| slot.at)
    }

    /// The place of the last mark.
    pub fn last_place(&self) -> u16 {
        self.0.last().map_or(0, |(_, place)| *place)
    }
}

/// The first place at which `slot` can stand after an earlier mark.
fn first_place_after((earlier, place): &(Slot, u16), slot: &Slot, width: u16) -> u16 {
    match earlier.row == slot.row {
        true => place + width,
        false => *place,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::util::seeded;

    /// Marks whose times rise by the given gaps. Most gaps are zero, so that marks crowd.
    fn slots(width: u16) -> impl Strategy<Value = Vec<Slot>> {
        let gap = prop_oneof![3 => Just(0), 2 => 0..=width, 1 => 0..4 * width];
        let marks = proptest::collection::vec((gap, 0..4_usize, 0..Mark::PRIORITIES), 1..80);

        marks.prop_map(|marks| {
            let mut place = 0;
            let slot = |(at, (gap, row, priority))| {
                place += gap;
                Slot {
                    at: Moment(at),
                    row,
                    place,
                    priority,
                }
            };
            (1..).zip(marks).map(slot).collect()
        })
    }

    fn any_axis() -> impl Strategy<Value = (u16, Vec<Slot>)> {
        prop_oneof![Just(1_u16), Just(20)].prop_flat_map(|width| (Just(width), slots(width)))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn marks_keep_their_order_and_stay_within_a_column_of_their_time((width, slots) in any_axis()) {
            let last_place = slots[slots.len() - 1].place;
            let placement = Placement::of(slots.clone(), width, last_place);
            let drawn: Vec<_> = slots
                .iter()
                .filter_map(|slot| Some((slot, placement.place(slot.at, slot.row)?)))
                .collect();

            prop_assert!(drawn.is_sorted_by_key(|(_, place)| *place));
            for (index, (slot, place)) in drawn.iter().enumerate() {
                prop_assert!((slot.place..=slot.place + width).contains(place));
                prop_assert!(*place <= last_place);
                for (other, other_place) in &drawn[..index] {
                    prop_assert!(other.row != slot.row || other_place + width <= *place);
                }
            }
        }

        #[test]
        fn a_mark_gives_way_only_to_marks_nearby_that_matter_as_much((width, slots) in any_axis()) {
            let placement = Placement::of(slots.clone(), width, u16::MAX);

            for lost in slots.iter().filter(|slot| placement.place(slot.at, slot.row).is_none()) {
                let is_rival = |other: &Slot| {
                    other != lost
                        && other.row == lost.row
                        && other.priority >= lost.priority
                        && other.place.abs_diff(lost.place) < 2 * width
                };
                prop_assert!(slots.iter().any(is_rival), "{lost:?} was left out");
            }
        }
    }
}
