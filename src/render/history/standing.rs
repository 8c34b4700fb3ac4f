//! The status of one guarantee at some moment of a run, with the sign and the words that show it.
//!
//! `History::standing` works it out. Not being broken is not enough for `Held`: the run must also have
//! given evidence about the guarantee, and put it to the test.

use crate::model::Guarantee;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Held,
    Broken,
    /// Broken, but the design does not promise it.
    Allowed,
    /// Not broken, but nothing has happened that could have broken it.
    Untested,
    /// Not broken, but the events give no evidence either way.
    Unknown,
}

impl Standing {
    /// The sign and the guarantee's name, or what went wrong if the guarantee broke.
    pub fn label(self, guarantee: Guarantee) -> String {
        let sign = self.sign();
        match self {
            Self::Broken => format!("{sign} {}", guarantee.breach()),
            Self::Allowed => format!("{sign} {} (allowed)", guarantee.breach()),
            Self::Held | Self::Untested | Self::Unknown => format!("{sign} {}", guarantee.words()),
        }
    }

    pub fn sign(self) -> char {
        match self {
            Self::Held => '✓',
            Self::Broken => '✗',
            Self::Allowed => '~',
            Self::Untested => '-',
            Self::Unknown => '?',
        }
    }
}
