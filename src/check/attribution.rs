//! Assigns calls or effects to jobs, where the lab knows only a few candidate jobs for each.
//!
//! A worker that holds a batch does not say which job a call is for. But if there is no assignment in
//! which each job gets at most as many calls as in a run without faults, then some job got too many.
//! For example, with room for one call each, calls for "1 or 2" and "1" fit, and a third for "2" does
//! not. This is a bipartite matching, found by augmenting paths.

use crate::model::JobId;

/// Picks a job for each item from among its `candidates`, with at most `room` items for one job. An
/// item gets `None` if it does not fit beside the earlier ones, however they are reassigned.
pub fn assign_to_jobs<'a>(candidates: &[&'a [JobId]], room: usize) -> Vec<Option<&'a JobId>> {
    let mut jobs = vec![None; candidates.len()];
    for item in 0..candidates.len() {
        place(item, candidates, room, &mut jobs, &mut Vec::new());
    }
    jobs
}

/// Finds a job for `item`, moving other items to make room if needed, and returns whether it succeeded.
/// `full` holds the jobs where this attempt has already tried to make room, so that it cannot loop.
fn place<'a>(
    item: usize,
    candidates: &[&'a [JobId]],
    room: usize,
    jobs: &mut [Option<&'a JobId>],
    full: &mut Vec<&'a JobId>,
) -> bool {
    let items_of = |jobs: &[Option<&JobId>], job| {
        Vec::from_iter((0..jobs.len()).filter(|other| jobs[*other] == Some(job)))
    };
    let mut chosen = candidates[item]
        .iter()
        .find(|job| !full.contains(job) && items_of(jobs, job).len() < room);

    for job in candidates[item] {
        if chosen.is_none() && !full.contains(&job) {
            full.push(job);
            let mut others = items_of(jobs, job).into_iter();
            chosen = others
                .any(|other| place(other, candidates, room, jobs, full))
                .then_some(job);
        }
    }
    jobs[item] = chosen.or(jobs[item]);
    chosen.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(candidates: &[&[u32]], room: usize) -> String {
        let ids: Vec<Vec<JobId>> = candidates
            .iter()
            .map(|jobs| jobs.iter().map(|job| JobId::from(*job)).collect())
            .collect();
        let jobs = assign_to_jobs(&Vec::from_iter(ids.iter().map(Vec::as_slice)), room);
        jobs.iter().map(|job| job.map_or("-", |job| job)).collect()
    }

    #[test]
    fn an_earlier_guess_gives_way_to_a_later_certainty() {
        assert_eq!(shared(&[&[1, 2], &[1]], 1), "21");
        assert_eq!(shared(&[&[1, 2], &[2, 3], &[1]], 1), "231");
    }

    #[test]
    fn only_what_cannot_fit_is_left_over() {
        assert_eq!(shared(&[&[1, 2], &[1, 2], &[2]], 1), "12-");
        assert_eq!(shared(&[&[1], &[1], &[1], &[2]], 2), "11-2");
    }
}
