//! The clients: workers and their helpers, what they believe, and what they want to do next.
//! Nothing here sends a statement.

mod actor;
mod actors;
mod once;
mod replies;

pub use actor::{Actor, ActorId, Duty, Faults, Life, QueuedOperation, Role, Shown};
pub use actors::Actors;
pub use replies::Client;
