//! Jobs that a producer has been told to enqueue.

use crate::format::scenario::Enqueue;

#[derive(Debug, Clone, Hash)]
pub struct Order {
    /// Those that are left, the one in hand included.
    pub jobs: Enqueue,
    /// The number that is kept for the one in hand, from its first statement on.
    pub number: Option<u32>,
}
