//! Everything that talks to PostgreSQL: servers, connections, sessions and the proxy.
//!
//! Start a [`Host`] from a `Target`: either a private server that the lab starts itself, or a scratch
//! schema on the user's server. Install a design on it to get a [`Lab`], which serves one run after
//! another. The lab opens connections for the *actors* (workers, heartbeats, producers, reapers and
//! tasks). It also has an *observer*, a connection of its own that reads what has been committed. This
//! module returns rows, and leaves it to `engine` to say what they mean for a job.
//!
//! # Files
//!
//! - Servers: `target.rs` and `host.rs` choose one. `server/` runs the private one, and `connect/`
//!   reaches the user's, where `escape.rs` keeps a design inside its schema.
//! - Installing: `lab.rs` gives the order. `schema.rs` creates the tables, `clock.rs` replaces `now()`
//!   and `random()`, and `catalog.rs` has every statement parsed. `snapshot.rs` saves and restores the
//!   rows.
//! - Connections: `conn.rs`, `connector.rs`, `backend.rs`, and `reply.rs` for what comes back.
//! - Observing: `observer.rs`, `rules.rs`, `read_query.rs` and `queue_id.rs`. `gate.rs` and `tables.rs`
//!   read details that are only shown to a person.
//! - Simulated workers: `lockstep/` sends a design's statements one at a time and follows their lock
//!   waits.
//! - Real programs: `program/` runs them behind a proxy, and `supervisor/` controls their processes.
//!   `watcher.rs`, `program_queries.rs`, `queue_names.rs`, `relations.rs` and `contents.rs` hold the
//!   queries that only such runs need.
//! - `sql/`: the lab's longer SQL. Placeholders such as `@schema` are replaced before it is sent.
//!
//! # Adding a query
//!
//! A new question about committed data is a method of `Observer`, or of `Watcher` if only real programs
//! need it. Send it with `Conn::first_value`, and map its failure with `internal_error`. In a search of
//! a SQL design the server may lag behind the run, so there the question must go through
//! `lockstep::Driver`, as `Driver::ask_rules` does.

mod backend;
mod catalog;
mod clock;
mod conn;
mod connect;
mod connector;
mod contents;
mod escape;
mod gate;
mod host;
mod lab;
pub mod lockstep;
mod observer;
pub mod program;
mod program_queries;
mod queue_id;
mod queue_names;
mod read_query;
mod relations;
mod reply;
mod rules;
mod schema;
mod server;
mod snapshot;
pub mod supervisor;
mod tables;
mod target;
mod watcher;

pub use backend::BackendId;
pub use catalog::Catalog;
pub use conn::{Conn, Timeouts};
pub use connect::clean as clean_schemas;
pub use connector::{Connector, SessionKind};
pub use contents::{Column, ColumnKind, Contents, Row, RowChange, Table, TableId, Tables};
pub use escape::refusal as escape_refusal;
pub use gate::{Sent, explain_gate};
pub use host::{CRASH_REFUSAL, Host};
pub use lab::Lab;
pub use observer::{JobRow, Observation};
pub use program_queries::EffectRows;
pub use queue_id::QueueId;
pub use relations::{Relation, Relations};
pub use reply::{Failure, Reply, Rows, assignments};
pub use rules::RuleRows;
pub use server::{Suspended, clean_folders, disk_full_hint};
pub use snapshot::Snapshot;
pub use tables::{TableRows, read_tables};
pub use target::Target;
pub use watcher::Watcher;
