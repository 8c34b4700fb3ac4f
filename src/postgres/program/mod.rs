//! The user's own programs: their processes, and their links to the private server.
//!
//! Open a [`Proxy`], and start an [`Instance`] of a command line that connects to it.
//! [`Instance::settle`] lets it run until it waits. Each [`Link`] then holds the batch that the
//! program sent on it, until the caller sends that on and releases the [`Reply`].
//!
//! Nothing here knows of jobs. Programs are named on the command line or in `leaselab.toml`, and
//! never by a design, a scenario or a trace.

mod batch;
mod command_line;
mod handshake;
mod instance;
mod launcher;
mod link;
mod locks;
mod network;
mod once;
mod output;
mod outside;

mod programs;
mod project;
mod proxy;
mod reply;
mod secrets;
mod session;
mod stale_dates;
mod turn;
mod typed;
mod upstream;
mod values;
mod wire;

pub use batch::Statement;
pub use instance::{Instance, Launch, NEVER_CONNECTED};
pub use launcher::Launcher;
pub use link::Link;
pub use locks::{LockMode, Locks};
pub use once::{Until, run_alone};
pub use outside::{Answer, Call, Request};
pub use programs::Programs;
pub use project::{PROJECT_FILE, Project};
pub use proxy::{LinkId, Proxy};
pub use reply::Reply;
pub use secrets::Secrets;
pub use session::{Spares, seeding};
pub use upstream::Upstream;
