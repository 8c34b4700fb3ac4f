//! Whether what the observer sees can be put down to the commit that came just before.
//!
//! While someone holds a lock on a whole table, the observer cannot read it. What is committed
//! meanwhile shows up later, and must not be blamed on whoever happens to commit then.

#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Coverage {
    pub jobs: Half,
    pub effects: Half,
}

#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Half {
    pub is_blind: bool,
    has_missed_commit: bool,
    /// The last look took in commits that were missed.
    pub is_catching_up: bool,
}

impl Coverage {
    pub fn note_look(&mut self, saw_jobs: bool, saw_effects: bool) {
        for (half, saw) in [(&mut self.jobs, saw_jobs), (&mut self.effects, saw_effects)] {
            half.is_blind = !saw;
            half.is_catching_up = saw && std::mem::take(&mut half.has_missed_commit);
        }
    }

    /// Call after the look that follows a commit. Returns whether that look missed anything.
    pub fn note_commit(&mut self) -> bool {
        for half in [&mut self.jobs, &mut self.effects] {
            half.has_missed_commit |= half.is_blind;
        }
        self.jobs.is_blind || self.effects.is_blind
    }
}
