//! Owns the client side of a simulated run: the workers and their helpers, with their beliefs,
//! timers and faults.
//!
//! The scheduler reads from [`Actors`] who wants to send which step, and hands each reply to
//! [`Client::deliver`]. Nothing here sends a statement.

mod actor;
mod actors;
mod once;
mod replies;

pub use actor::{Actor, ActorId, Faults, HelperKind, Life, QueuedOperation, Role, Shown};
pub use actors::Actors;
pub use replies::Client;
