//! Everything that touches PostgreSQL: finding it, starting it, and watching what it commits.

mod backend;
mod catalog;
mod clock;
mod conn;
mod connect;
mod connector;
mod gate;
mod host;
mod lab;
mod observer;
mod params;
mod reach;
mod reply;
mod rules;
mod schema;
mod server;
mod snapshot;
mod tables;
mod target;

pub use backend::BackendId;
pub use catalog::Catalog;
pub use conn::{Conn, Timeouts};
pub use connect::clean as clean_schemas;
pub use connector::{Connector, SessionKind};
pub use gate::{Sent, explain_gate};
pub use host::{CRASH_REFUSAL, Host};
pub use lab::Lab;
pub use observer::{JobRow, Observation, QueueId};
pub use params::{BuiltinParams, Scope};
pub use reach::refusal as reach_refusal;
pub use reply::{Failure, Reply, Rows, assignments};
pub use rules::RuleRows;
pub use server::{Suspended, clean_folders, lack_of_room};
pub use snapshot::Snapshot;
pub use tables::{TableRows, read_tables};
pub use target::Target;
