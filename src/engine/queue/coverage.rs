//! Tracks whether a change that the observer sees can be attributed to the commit just before.
//!
//! While someone holds a lock on a whole table, the observer cannot read it. What is committed
//! meanwhile shows up later, and must not be blamed on whoever happens to commit then.

#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Coverage {
    pub jobs: QueryCoverage,
    pub effects: QueryCoverage,
}

#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct QueryCoverage {
    /// A table lock kept the observer's last query from running.
    pub is_blind: bool,
    has_missed_commit: bool,
    /// The last observation includes commits that were missed earlier.
    pub is_catching_up: bool,
}

impl Coverage {
    pub fn note_observation(&mut self, saw_jobs: bool, saw_effects: bool) {
        for (query, saw) in [(&mut self.jobs, saw_jobs), (&mut self.effects, saw_effects)] {
            query.is_blind = !saw;
            query.is_catching_up = saw && std::mem::take(&mut query.has_missed_commit);
        }
    }

    /// Call after the look that follows a commit. Returns whether that look missed anything.
    pub fn note_commit(&mut self) -> bool {
        for query in [&mut self.jobs, &mut self.effects] {
            query.has_missed_commit |= query.is_blind;
        }
        self.jobs.is_blind || self.effects.is_blind
    }
}
