//! The kinds of fault that a search can be told to leave out.

use std::fmt;
use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::util::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum FaultKind {
    Kill,
    /// A graceful stop, as by `SIGTERM`.
    Stop,
    Fail,
    DropAck,
    Disconnect,
    CrashDb,
    /// Two workers with one name.
    Namesake,
    Skew,
    /// A job that kills every worker that takes it.
    Poison,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FaultKinds(u16);

impl FaultKinds {
    pub fn contains(self, kind: FaultKind) -> bool {
        self.0 >> kind as u16 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = FaultKind> {
        FaultKind::iter().filter(move |kind| self.contains(*kind))
    }
}

impl FromIterator<FaultKind> for FaultKinds {
    fn from_iter<I: IntoIterator<Item = FaultKind>>(kinds: I) -> Self {
        Self(
            kinds
                .into_iter()
                .fold(0, |bits, kind| bits | 1 << kind as u16),
        )
    }
}

impl FromStr for FaultKind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let plain = word.trim().to_lowercase().replace('_', "-");
        Self::iter()
            .find(|kind| <&str>::from(kind) == plain)
            .ok_or_else(|| text::unknown("kind of fault", word, Self::iter().map(<&str>::from)))
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        <&str>::from(self).fmt(f)
    }
}

impl serde::Serialize for FaultKinds {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(<&str>::from))
    }
}
