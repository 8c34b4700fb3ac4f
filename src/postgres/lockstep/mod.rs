//! Owns the sessions on a real PostgreSQL, run one statement at a time. Nothing here knows of jobs.
//!
//! [`Sessions::send`] follows a statement until it finishes, waits for a lock, or stops at a point
//! inside it, and returns that as a [`Turn`]. [`Sessions`] holds no connection, so it can be
//! copied. The [`Driver`] makes each call on PostgreSQL, or in a search answers it from the
//! [`Memo`].

mod call;
mod clock;
mod connections;
mod digests;
mod driver;
mod features;
mod footprint;
mod memo;
mod pending;
mod request;
mod session;
mod sessions;
mod state;
mod timeouts;
mod tracker;
mod waits;

pub use driver::Driver;
pub use memo::Memo;
pub use request::{Request, SessionId, StopAt};
pub use sessions::{Finished, Sessions, Turn};
pub use state::DatabaseState;
pub use timeouts::Timeout;
