//! Where a statement can be stopped while it runs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// In the order in which a statement comes to them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Stop {
    /// It has its snapshot, and is about to write or lock for this time, counted from 1.
    Write(u8),
    /// It has done all but commit. Only a statement outside a transaction comes here.
    Commit,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Write(1) => f.write_str("write"),
            Self::Write(number) => write!(f, "write{number}"),
            Self::Commit => f.write_str("commit"),
        }
    }
}

impl FromStr for Stop {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .strip_prefix("write")
            .map(|number| (number, number.parse()))
        {
            Some(("", _)) => Ok(Self::Write(1)),
            Some((_, Ok(number @ 1..))) => Ok(Self::Write(number)),
            None if text == "commit" => Ok(Self::Commit),
            _ => Err(crate::util::text::unknown(
                "point inside a statement",
                text,
                ["write", "write2", "commit"],
            )),
        }
    }
}

impl From<Stop> for String {
    fn from(stop: Stop) -> Self {
        stop.to_string()
    }
}

impl TryFrom<String> for Stop {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
