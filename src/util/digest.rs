//! A 64-bit hash by which equal states are recognised without being stored.
//!
//! The search treats two states with the same digest as the same state. A collision could therefore make
//! it skip a state, but among a million states the chance of any collision is about 1 in 37 million.
//!
//! The hash function may change with the Rust release, so do not store a digest for later use.

use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    pub fn of(value: impl Hash) -> Self {
        Self::build(|state| value.hash(state))
    }

    pub fn build(feed: impl FnOnce(&mut DefaultHasher)) -> Self {
        let mut state = DefaultHasher::new();
        feed(&mut state);
        Self(state.finish())
    }

    /// Mixes `more` into the digest.
    pub fn add(&mut self, more: impl Hash) {
        *self = Self::of((*self, more));
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
