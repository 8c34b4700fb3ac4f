//! The exit codes of commands that ran to their end. An `Error` has codes of its own.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    AsExpected = 0,
    Unexpected = 1,
    /// One of several files could not be read.
    BadInput = 2,
    /// A search found nothing, but did not cover its bound; or a strict run strayed from its script.
    CutShort = 4,
}

impl Exit {
    pub fn unless(as_expected: bool) -> Self {
        if as_expected {
            Self::AsExpected
        } else {
            Self::Unexpected
        }
    }
}
