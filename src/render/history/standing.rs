//! How a guarantee stands at some moment of a run.

use crate::model::Guarantee;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Held,
    Broken,
    /// Broken, but the design does not promise it.
    Allowed,
    /// Not broken, but nothing has happened that could have broken it.
    Untested,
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
