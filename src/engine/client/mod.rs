//! The client side of a simulated run: the workers and their helpers, with their timers and faults.
//!
//! The scheduler in `sim` reads from [`Actors`] who wants to send which step, and hands each reply to
//! [`Client::deliver`]. Nothing here sends a statement, so all of this state can be copied.
//!
//! | File | Holds |
//! | --- | --- |
//! | `actor`, `actors` | The state of one actor, and the list of all of them |
//! | `replies` | How an actor reacts to a reply |
//! | `once` | The operation of a named producer or a task |
//!
//! To add a lasting fault, add a field to `Faults` (`actor.rs`), show it in `Actors::condition`, and set it
//! in `sim/fault.rs`. If a heartbeat shares it with its worker, add it to `Actors::faults`.

mod actor;
mod actors;
mod once;
mod replies;

pub use actor::{Actor, ActorId, Faults, HelperKind, Life, QueuedOperation, Role, Shown};
pub use actors::Actors;
pub use replies::Client;
