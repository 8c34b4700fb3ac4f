//! Small helpers that know nothing of queues. Every other module may use them, and they use no other.
//!
//! - `error` has the error type, and `limits` the bounds on input.
//! - `dirs` says where files go, `replace` writes a file atomically, and `log` keeps the diagnostic log.
//! - `signals` turns Ctrl-C into an orderly stop, and `waiting` has timeouts that survive Ctrl-Z.
//! - `text` formats text for people, and `digest` hashes states.
//!
//! Add something here only if several modules need it.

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
