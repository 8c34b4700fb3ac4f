//! Everything that talks to PostgreSQL: servers, connections, sessions and the proxy.
//!
//! Start a [`Host`] (a private server, or a scratch schema on the user's), then install a design on
//! it to get a [`Lab`]. The lab opens connections for actors, and has an observer connection that
//! reads what was committed. `lockstep` sends a design's statements one at a time and follows their
//! lock waits; `program` runs the user's own programs and carries their connections, and `supervisor`
//! controls their processes. None of them knows what a job is.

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
pub use relations::Relation;
pub use reply::{Failure, Reply, Rows, assignments};
pub use rules::RuleRows;
pub use server::{Suspended, clean_folders, disk_full_hint};
pub use snapshot::Snapshot;
pub use tables::{TableRows, read_tables};
pub use target::Target;
pub use watcher::Watcher;
