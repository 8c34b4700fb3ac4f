//! The server's side of a connection.

/// Its process id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackendId(pub i32);
