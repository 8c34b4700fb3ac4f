//! The private server, as a program's connections reach it.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::programs::Programs;
use super::secrets::Secrets;
use super::session::Spares;
use crate::postgres::supervisor::SupervisedServer;

#[derive(Clone)]
pub struct Upstream {
    pub socket: PathBuf,
    /// The server's folder, which is removed when the lab ends.
    pub folder: PathBuf,
    /// Present if the server itself runs on the lab's clock.
    pub server: Option<Rc<SupervisedServer>>,
    /// The clock is made of SQL functions, so SQL that would escape them must be respelled.
    pub has_clock_functions: bool,
    /// How long the server may take over a new connection, or over one statement.
    pub timeout: Duration,
    pub programs: Rc<Programs>,
    pub spares: Rc<Spares>,
    pub secrets: Rc<Secrets>,
    /// The program is `--setup`, whose migrations may ask for extensions that cannot be installed.
    pub is_setup: bool,
}

impl Upstream {
    pub const USER: &str = "leaselab";
    pub const DATABASE: &str = "postgres";
}
