//! How a design's SQL is run.

/// Which clock a run uses, and so how much of a design's SQL is redirected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Lockstep on the simulated clock.
    Simulated,
    /// Lockstep on the real clock. The scheduler still applies the timeouts, since it must know of them.
    Real,
    /// Free-running workers: the SQL is sent as written.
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
