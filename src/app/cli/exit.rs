//! The exit codes of commands that ran to their end.
//!
//! A command that could not do its work returns an `Error` instead, which has its own codes. Scripts rely
//! on these numbers, so they must not change; `docs/commands.md` lists them.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    AsExpected = 0,
    /// A guarantee broke, an expected break did not happen, or an answer did not win its challenge.
    Unexpected = 1,
    /// One of the answers in a folder could not be read.
    BadInput = 2,
    /// Nothing broke, but the result is not a pass. For example, a search did not cover its bound, or a
    /// run under `--strict` did not follow its script.
    CutShort = 4,
}

impl Exit {
    /// `Unexpected`, unless `as_expected` is true.
    pub fn unless(as_expected: bool) -> Self {
        if as_expected {
            Self::AsExpected
        } else {
            Self::Unexpected
        }
    }
}
