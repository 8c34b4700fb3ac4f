//! The server's side of a connection.

/// The process id of a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackendId(pub i32);
