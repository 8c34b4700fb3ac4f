use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display, VariantArray};

/// In alphabetical order, so that a set of them is the sorted list that `--json` promises.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    AsRefStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Guarantee {
    ExclusiveLease,
    NoLostJob,
    NoStaleWrite,
    Progress,
    RisingToken,
    SingleDelivery,
    SingleEffect,
}

pub type Guarantees = BTreeSet<Guarantee>;

impl Guarantee {
    /// In the order that a reader should meet them.
    pub const ALL: [Self; 7] = [
        Self::SingleEffect,
        Self::NoStaleWrite,
        Self::ExclusiveLease,
        Self::RisingToken,
        Self::NoLostJob,
        Self::Progress,
        Self::SingleDelivery,
    ];

    pub fn parse(name: &str) -> Result<Self, String> {
        let plain = name.trim().to_lowercase().replace(['-', ' '], "_");
        let found = Self::ALL.into_iter().find(|known| known.as_ref() == plain);
        found.ok_or_else(|| crate::text::unknown("guarantee", name, Self::VARIANTS))
    }

    pub fn words(self) -> String {
        self.as_ref().replace('_', " ")
    }

    /// One letter for tables.
    pub fn letter(self) -> char {
        match self {
            Self::SingleEffect => 'E',
            Self::NoStaleWrite => 'S',
            Self::ExclusiveLease => 'X',
            Self::RisingToken => 'T',
            Self::NoLostJob => 'L',
            Self::Progress => 'P',
            Self::SingleDelivery => 'D',
        }
    }
}
