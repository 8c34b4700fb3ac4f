//! The private server, as a program's connections reach it.

use std::path::PathBuf;

#[derive(Debug, Clone)]
pub struct Upstream {
    pub socket: PathBuf,
    pub search_path: String,
    pub has_lab_clock: bool,
}

impl Upstream {
    pub const USER: &str = "leaselab";
    pub const DATABASE: &str = "postgres";
}
