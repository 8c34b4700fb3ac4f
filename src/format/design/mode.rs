//! The ways in which a design's SQL can be run, which decide how `redirect.rs` rewrites it.
//!
//! In a *lockstep* run the lab's scheduler sends one statement at a time and chooses whose is next.
//! That is how scripts and searches of SQL designs are played.

/// Which clock a run uses, and so how much of a design's SQL is redirected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Lockstep on the simulated clock.
    Simulated,
    /// Lockstep on the real clock. The scheduler still applies the timeouts, because it must know when
    /// one fires.
    Real,
    /// The workers of `load`, which run concurrently with no scheduler. The SQL is sent as written.
    Free,
    /// Real programs. The server itself runs on the lab's clock, so the SQL is sent as written.
    Programs,
}

impl Mode {
    /// Whether the scheduler applies the server's timeouts, and not the server.
    pub fn has_lab_timeouts(self) -> bool {
        matches!(self, Self::Simulated | Self::Real)
    }
}
