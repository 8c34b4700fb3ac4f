//! The guarantees that a run is judged by: the built-in ones, and the rules that a design defines.
//!
//! This file has only their names and descriptions; `Guarantee::meaning` says what each promises. The
//! conditions that break them are in `check`. Traces, scenarios and `--json` hold the names that
//! `as_str` gives, so those must not change.
//!
//! To add a built-in guarantee, add a variant and list it in `STANDARD` or `ON_REQUEST`. Then follow
//! "Adding a guarantee" in `check/mod.rs`.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::util::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "LeanString")]
pub enum Guarantee {
    ExclusiveLease,
    NoLostJob,
    NoStaleWrite,
    Progress,
    RisingToken,
    SingleDelivery,
    SingleEffect,
    StaysEnded,
    /// An `invariant` or `finally` section of the design.
    Rule(Name),
}

pub type Guarantees = BTreeSet<Guarantee>;

impl Guarantee {
    /// Whether a violation shows only some time after its cause, often in a step that is itself
    /// correct.
    pub fn shows_later(self) -> bool {
        matches!(self, Self::Rule(_) | Self::NoLostJob | Self::Progress)
    }

    /// Whether it is only a means of preventing harm, so that it can break without any user noticing.
    pub fn is_only_a_precaution(self) -> bool {
        matches!(
            self,
            Self::NoStaleWrite | Self::ExclusiveLease | Self::RisingToken
        )
    }

    /// The guarantees that every queue is judged by, in the order in which they are shown.
    pub const STANDARD: [Self; 7] = [
        Self::SingleEffect,
        Self::NoStaleWrite,
        Self::ExclusiveLease,
        Self::RisingToken,
        Self::NoLostJob,
        Self::Progress,
        Self::SingleDelivery,
    ];

    /// The guarantees that are judged only for a design that promises them.
    pub const ON_REQUEST: [Self; 1] = [Self::StaysEnded];

    pub fn built_in() -> impl Iterator<Item = Self> + Clone {
        Self::STANDARD.into_iter().chain(Self::ON_REQUEST)
    }

    /// Finds `name` among `known`, ignoring case and accepting `-` or a space for `_`.
    pub fn parse(name: &str, known: impl Iterator<Item = Self> + Clone) -> Result<Self, String> {
        let plain = name.trim().to_lowercase().replace(['-', ' '], "_");
        let found = known.clone().find(|known| known.as_str() == plain);

        found.ok_or_else(|| {
            text::unknown(
                "guarantee",
                name,
                known.collect::<Guarantees>().into_iter().map(Self::as_str),
            )
        })
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ExclusiveLease => "exclusive_lease",
            Self::NoLostJob => "no_lost_job",
            Self::NoStaleWrite => "no_stale_write",
            Self::Progress => "progress",
            Self::RisingToken => "rising_token",
            Self::SingleDelivery => "single_delivery",
            Self::SingleEffect => "single_effect",
            Self::StaysEnded => "stays_ended",
            Self::Rule(name) => name.as_str(),
        }
    }

    pub fn words(self) -> String {
        self.as_str().replace('_', " ")
    }

    /// Says what went wrong when it broke. The name would mislead: "✗ no stale write" reads as good
    /// news.
    pub fn breach(self) -> String {
        let words = match self {
            Self::SingleEffect => "a job was paid twice",
            Self::NoStaleWrite => "a stale write got through",
            Self::ExclusiveLease => "two workers held one job",
            Self::RisingToken => "a token did not rise",
            Self::NoLostJob => "a job was lost",
            Self::Progress => "a job never ended",
            Self::SingleDelivery => "a service acted twice",
            Self::StaysEnded => "an ended job changed",
            Self::Rule(name) => return format!("the rule {} broke", name.as_str()),
        };
        words.into()
    }

    /// What it promises, for a newcomer.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::SingleEffect => "A job's effect, such as a payment, is committed at most once.",
            Self::NoStaleWrite => {
                "Once a job is claimed again, no earlier holder's write to it lands."
            }
            Self::ExclusiveLease => "Nobody claims a job while another's lease on it is valid.",
            Self::RisingToken => "Each claim of a job gets a higher token than all before it.",
            Self::NoLostJob => "No job vanishes, or succeeds without its effect.",
            Self::Progress => "Once the faults stop, every job comes to an end.",
            Self::SingleDelivery => "An outside service acts at most once for a job.",
            Self::StaysEnded => "A job that has succeeded or failed never changes its state again.",
            Self::Rule(_) => "A rule of this design's: a query that must return no row.",
        }
    }

    /// One letter for tables. All rules share theirs.
    pub fn letter(self) -> char {
        match self {
            Self::SingleEffect => 'E',
            Self::NoStaleWrite => 'S',
            Self::ExclusiveLease => 'X',
            Self::RisingToken => 'T',
            Self::NoLostJob => 'L',
            Self::Progress => 'P',
            Self::SingleDelivery => 'D',
            Self::StaysEnded => 'N',
            Self::Rule(_) => 'R',
        }
    }
}

/// Ordered by name, so that a set of them is the sorted list that `--json` promises.
impl Ord for Guarantee {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Guarantee {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<Name> for Guarantee {
    fn from(name: Name) -> Self {
        Self::built_in()
            .find(|known| known.as_str() == name.as_str())
            .unwrap_or(Self::Rule(name))
    }
}

impl TryFrom<LeanString> for Guarantee {
    type Error = String;

    fn try_from(word: LeanString) -> Result<Self, String> {
        Name::parse(&word).map(Self::from)
    }
}

impl From<Guarantee> for &str {
    fn from(guarantee: Guarantee) -> Self {
        guarantee.as_str()
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
