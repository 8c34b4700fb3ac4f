//! What can go wrong, sorted by the exit code that it earns.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Bad usage or a bad input file.
    #[error("{0}")]
    Input(String),
    /// No PostgreSQL, no connection, no room for the trace.
    #[error("{0}")]
    Environment(String),
    /// Stopped by the signal with this number.
    #[error("interrupted")]
    Interrupted(i32),
}

impl Error {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Environment(_) => 3,
            Self::Interrupted(signal) => 128 + *signal as u8,
        }
    }
}

/// Turns a failure of the machine into an [`Error`] that says what was being tried.
pub trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::Environment(format!("{doing}: {}", with_causes(&error))))
    }
}

/// Drivers keep the useful part of a message in its causes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if message == "db error" {
            message = cause;
        } else if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}
