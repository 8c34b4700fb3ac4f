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
}
