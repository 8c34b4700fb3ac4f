//! Jobs that a producer has been told to enqueue.

use crate::format::scenario::Enqueue;

#[derive(Debug, Clone, Hash)]
pub struct EnqueueRequest {
    /// The jobs still to enqueue, including the current one.
    pub jobs: Enqueue,
    /// The number reserved for the current job, from its first statement on.
    pub number: Option<u32>,
}
