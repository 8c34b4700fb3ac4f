//! Sessions on a real PostgreSQL, one statement at a time. Nothing here knows of jobs.
//!
//! A statement is sent and followed until it has finished, waits for a lock, or stands at a point
//! inside it. [`Sessions`] is the state of that, and can be copied. The [`Driver`] puts each question
//! to PostgreSQL, or in a search to the [`Memo`] of what PostgreSQL answered before.

mod call;
mod clock;
mod connections;
mod digests;
mod driver;
mod features;
mod memo;
mod pending;
mod request;
mod session;
mod sessions;
mod state;
mod timeouts;
mod waits;

pub use driver::Driver;
pub use memo::Memo;
pub use request::{Request, SessionId, StopAt};
pub use sessions::{Finished, Sessions, Turn};
pub use state::DatabaseState;
pub use timeouts::Timeout;
