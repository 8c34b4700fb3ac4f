//! The one error type, with a variant for each exit code.
//!
//! Choose the variant by who can fix the problem. Use `Error::input` for a mistake in the user's flags or
//! files, and `.context("cannot …")` for a failure of the machine. A broken guarantee is a result and not
//! an error, so it has no variant here.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Bad usage or a bad input file.
    #[error("{0}")]
    Input(Box<InputError>),
    /// The machine failed: for example, there is no PostgreSQL, no connection, or no room for the trace.
    #[error("{0}")]
    Environment(String),
    /// Stopped by the signal with this number.
    #[error("interrupted")]
    Interrupted(i32),
    /// A thread of a search was still busy after the search's time limit.
    #[error("the time limit was reached")]
    OutOfTime,
}

#[derive(Debug, Clone)]
pub struct InputError {
    /// `None` when the error is in no file, as with a flag.
    pub location: Option<Location>,
    pub message: String,
}

/// A line of a file.
#[derive(Debug, Clone)]
pub struct Location {
    pub file: String,
    pub line: usize,
    /// The line itself, cut to a length that suits a message.
    pub excerpt: String,
}

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = &self.message;
        match &self.location {
            None => f.write_str(message),
            Some(Location {
                file,
                line,
                excerpt,
            }) => write!(f, "{file}:{line}: {message}\n{line:>5} | {excerpt}"),
        }
    }
}

impl Error {
    pub fn input(message: impl Display) -> Self {
        Self::Input(Box::new(InputError {
            location: None,
            message: message.to_string(),
        }))
    }

    pub fn input_at(location: Location, message: impl Display) -> Self {
        Self::Input(Box::new(InputError {
            location: Some(location),
            message: message.to_string(),
        }))
    }

    pub fn server_gone() -> Self {
        Self::Environment(
            "the PostgreSQL server has gone away: the connection to it was lost".into(),
        )
    }

    pub fn no_answer() -> Self {
        Self::Environment("the PostgreSQL server has stopped answering".into())
    }

    /// The message alone, without the file and line.
    pub fn message(&self) -> String {
        match self {
            Self::Input(error) => error.message.clone(),
            other => other.to_string(),
        }
    }

    /// The message with its file and line, but without the quoted text of that line.
    pub fn headline(&self) -> String {
        match self {
            Self::Input(error) if let Some(Location { file, line, .. }) = &error.location => {
                format!("{file}:{line}: {}", error.message)
            }
            other => other.message(),
        }
    }
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Environment(_) => 3,
            Self::OutOfTime => 4,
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

/// An error's message followed by those of its causes. Libraries often keep the useful detail in a cause.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    // `tokio_postgres` puts only "db error" before the server's message, so that part is left out.
    if let Some(cause) = error.source()
        && cause.is::<tokio_postgres::error::DbError>()
    {
        return cause.to_string();
    }

    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }

    message
}
