//! Sessions on a real PostgreSQL, one statement at a time. Nothing here knows of jobs.
//!
//! A statement is sent and followed until it has finished or waits for a lock. [`Sessions`] is the
//! state of that, and can be copied; the [`Driver`] holds the connections.

mod clock;
mod driver;
mod request;
mod sessions;
mod waits;

pub use driver::Driver;
pub use request::{Request, SessionId};
pub use sessions::{Finished, Sessions, Timeout, Turn};
