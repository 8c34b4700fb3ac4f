//! Runs the statements of many sessions on a real PostgreSQL, one at a time, so that a run can be
//! repeated exactly. `engine/sim` decides whose statement goes next. Nothing here knows what it means
//! for a job.
//!
//! [`Sessions::send`] follows a statement until it finishes, waits for a lock, or stops at a point
//! inside it, and returns that as a [`StatementProgress`]. [`Sessions`] holds no connection, so it can be copied. It
//! turns each statement into one or more *calls*, which the [`Driver`] makes on PostgreSQL.
//!
//! ```text
//! Sessions ── Call ──▶ Driver ──▶ Connections ──▶ PostgreSQL
//!                        └──▶ Memo (in a search)
//! ```
//!
//! # How a search goes back
//!
//! A search saves a copy of the `Sessions` and a `DatabaseState`, and returns to them with
//! `Driver::rewind`, which sends nothing to PostgreSQL. The driver answers each call from the [`Memo`]
//! if it can. Only for a new call does it bring the server to that state: it restores the tables as
//! they were when no session last held anything, and makes the calls since then again.
//!
//! # Files
//!
//! - `sessions/`: all sessions, and the life of a statement. It uses `session.rs` (one session),
//!   `pending.rs` (an unfinished statement), `waits.rs` (lock waits) and `timeouts.rs`.
//! - `request.rs`, `call.rs`: what the engine asks of `Sessions`, and what `Sessions` asks of the
//!   `Driver`.
//! - `driver.rs`, `connections.rs`: make the calls. `clock.rs` serves runs on the real clock.
//! - `state.rs`, `digests.rs`, `tracker.rs`: identify a state of the database, and restore it.
//! - `memo.rs`, `footprint.rs`: remember answers, and share them between states.
//! - `features.rs`: finds the SQL for which a shortcut would be wrong.
//!
//! # Adding a kind of call
//!
//! Add an `Action` and, if needed, an `Answer` in `call.rs`. List it in `Action::only_reads` if it
//! changes nothing. Carry it out in `Connections::execute`, and send it from `sessions/`; `HoldsLocks`
//! is a small example. Its answer must depend only on what `Driver::key` hashes, or the memo will
//! return a wrong one.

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
pub use sessions::{Finished, Sessions, StatementProgress};
pub use state::DatabaseState;
pub use timeouts::Timeout;
