//! Places the marks of all the lanes on screen together, so that their order shows across lanes.

use super::scene::Scene;
use super::{strip, workers};
use crate::model::JobId;
use crate::render::history::{JobLife, Lane, Slot, Spread};

/// How far a mark may be pushed from its time to make room for those that came before it.
const MAX_SHIFT: u16 = 16;

pub fn spread(scene: &Scene, lanes: &[&Lane], jobs: &[(&JobId, JobLife)]) -> Spread {
    let Scene { axis, moment, .. } = *scene;
    let mut slots = Vec::new();

    for (row, lane) in lanes.iter().enumerate() {
        let marks = strip::in_view(&lane.marks, moment, axis).into_iter();
        slots.extend(marks.map(|(place, entry)| Slot {
            at: entry.at,
            place,
            width: workers::sign(scene, entry).width() as u16,
            row,
        }));
    }

    for (row, (_, life)) in (lanes.len()..).zip(jobs) {
        let marks = strip::in_view(&life.marks, moment, axis).into_iter();
        // A claim keeps a column of its job's lane free, so that its epoch shows.
        let claims = life
            .claims
            .iter()
            .filter_map(|(at, t)| Some((axis.column(*t)?, *at)));

        let all = marks.map(|(place, entry)| (place, entry.at)).chain(claims);
        slots.extend(all.map(|(place, at)| Slot {
            at,
            place,
            width: 1,
            row,
        }));
    }

    Spread::of(scene.history, slots, MAX_SHIFT, axis.columns - 1)
}
