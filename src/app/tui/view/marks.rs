//! Chooses a column for each mark, the symbol that stands for one event, such as a claim or a commit.
//!
//! Several events often fall in one column, so a later mark may be moved to the right, and in a crowd
//! those of low priority are dropped. The marks of all lanes are placed together, so that left to right
//! is the order of events even across lanes. `Timeline` calls `place` before it draws any lane.

use super::scene::Scene;
use super::strip;
use crate::model::JobId;
use crate::render::history::{JobLife, Lane, Mark, Placement, Slot};

/// The rows are numbered from the top: first the `lanes`, then the `jobs`.
pub fn place(scene: &Scene, lanes: &[&Lane], jobs: &[(&JobId, JobLife)]) -> Placement {
    let Scene { axis, moment, .. } = *scene;
    let mut slots = Vec::new();

    let lane_marks = lanes.iter().map(|lane| &lane.marks);
    let all_marks = lane_marks.chain(jobs.iter().map(|(_, life)| &life.marks));
    for (row, marks) in all_marks.enumerate() {
        let in_view = strip::in_view(marks, moment, axis).into_iter();
        slots.extend(in_view.map(|(place, entry)| Slot {
            at: entry.at,
            row,
            place,
            priority: entry.value.priority(),
        }));
    }

    // A claim has no symbol in its job's lane, but it reserves a column there, so that even a very short
    // lease is visible.
    for (row, (_, life)) in (lanes.len()..).zip(jobs) {
        slots.extend(life.claims.iter().filter_map(|&(at, t)| {
            Some(Slot {
                at,
                row,
                place: axis.column(t)?,
                priority: Mark::Claim.priority(),
            })
        }));
    }

    Placement::of(slots, 1, axis.columns - 1)
}
