//! Places the marks of all the lanes on screen together, so that their order shows across lanes.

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

    // A claim has no sign in its job's lane, but it keeps a column free so that its epoch shows.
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
