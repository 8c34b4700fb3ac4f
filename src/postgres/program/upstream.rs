//! What a proxy needs to know about the private server that it forwards to.
//!
//! `postgres/host.rs` makes an `Upstream`, and each `Proxy` has a clone. Every program connects as the same
//! role to the same database. That role is no superuser, so that a program cannot reach the machine through
//! the server.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::programs::Programs;
use super::secrets::Secrets;
use super::session::SessionPool;
use crate::postgres::supervisor::SupervisedServer;

#[derive(Clone)]
pub struct Upstream {
    pub socket: PathBuf,
    /// The server's folder, which is removed when the lab ends.
    pub folder: PathBuf,
    /// Present if the server itself runs on the lab's clock.
    pub server: Option<Rc<SupervisedServer>>,
    /// Whether the lab's clock is made of SQL functions, as it is without `--worker`. Keywords such as
    /// `CURRENT_TIMESTAMP` would bypass those functions, so the proxy must rewrite them.
    pub has_clock_functions: bool,
    /// How long the server may take over a new connection, or over one statement.
    pub timeout: Duration,
    pub programs: Rc<Programs>,
    pub spares: Rc<SessionPool>,
    pub secrets: Rc<Secrets>,
    /// Whether the program is run to make the tables. Its migrations may ask for extensions that cannot be
    /// installed.
    pub is_setup: bool,
}

impl Upstream {
    pub const USER: &str = "leaselab";
    pub const DATABASE: &str = "postgres";
}
