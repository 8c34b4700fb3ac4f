//! The points at which the lab can hold a statement while it runs.
//!
//! Some races happen inside one statement, for example between its snapshot and its write. A script
//! names such a point after an `@`, as in `claim@write` or `complete@commit`. `postgres/sql/stops.sql`
//! does the holding. This is unrelated to the `stop` fault, which shuts a worker down.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A point inside a statement. Points sort in the order in which a statement reaches them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Stop {
    /// The statement has its snapshot, and is about to make its nth write or row lock, from 1.
    Write(u8),
    /// Only the commit is left. A statement inside a transaction never reaches this point.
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
