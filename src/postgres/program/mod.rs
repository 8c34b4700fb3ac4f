//! The user's own programs, and the proxy through which they reach the private PostgreSQL server.
//!
//! The proxy speaks PostgreSQL's wire protocol. It holds each batch of statements until the lab sends it
//! on, which is how the lab chooses the order of a run. Open a [`Proxy`], and start an [`Instance`] of a
//! command line that connects to it. [`Instance::settle`] lets the program run until it waits. Each
//! [`Link`] then holds the batch that the program sent on it, until the caller sends that on and releases
//! the [`Reply`]. The main caller is `engine/proxied`.
//!
//! Nothing here knows of jobs. Programs are named on the command line or in `leaselab.toml`, and never by a
//! design, a scenario or a trace, so opening one of those files cannot run a command.
//!
//! # What a program can notice
//!
//! A program must get the replies that a plain server would give, and `tests/it/postgres/proxy.rs` compares
//! the two. `docs/proxy.md` lists the exceptions. These files cause or handle them:
//!
//! - `handshake.rs`: there is one role and one database, no TLS, and only protocol 3.0.
//! - `reply.rs`: extra triggers and wrapped advisory-lock functions mark points inside a statement.
//! - `locks.rs`: in a search, each query is followed by a call that reports its locks.
//! - `session.rs`: `random()` is seeded for each session, and random UUIDs are drawn from it.
//! - `batch.rs`: some SQL of a `--setup` program is rewritten.
//!
//! # Files
//!
//! - What to run: `programs` (the flags), `project` (`leaselab.toml`) and `command_line`.
//! - Running it: `instance`, `launcher` and `stale_dates` (copies of a loaded program), `once` (a program
//!   that runs alone), `output`, and `network` (where it may connect).
//! - Connections: `proxy`, `handshake`, `link`, `session` and `upstream`.
//! - The protocol: `wire` (messages), `batch`, `turn` (when a reply is complete), `reply` and `locks`.
//! - Values for the trace: `typed`, `values`, and `secrets` (what must be hidden).
//! - `outside`: the HTTP port that stands in for an outside service.
//!
//! # Adding a flag that names a program
//!
//! 1. In `programs.rs`, add a field to `Programs`, and name it in `commands`. Name it also in
//!    `for_operation` if it runs an operation, and in `flag_that_needs_worker` if it needs `--worker`.
//! 2. In `project.rs`, add its key to `File`, `Project::parse` and `Project::fill_in`.
//! 3. Describe it in `docs/real-workers.md`.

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
mod reply_tracker;
mod secrets;
mod session;
mod stale_dates;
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
pub use session::{SessionPool, seeding};
pub use upstream::Upstream;
