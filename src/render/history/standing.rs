//! How a guarantee stands at some moment of a run.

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
