//! Small helpers that know nothing of queues: errors, limits, folders, the log, signals and text.
//!
//! Every other module may use these. Something belongs here only if several modules need it.

pub mod digest;
pub mod dirs;
pub mod error;
pub mod limits;
pub mod log;
pub mod replace;
pub mod signals;
pub mod text;
pub mod waiting;

/// A proptest configuration with a fixed seed, so that a failure can be repeated.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases: 512,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
