//! The actors of a run. An actor is anyone who holds a connection to the database.
//!
//! Scripts and traces refer to an actor by name alone, so its role is derived from the name: `reaper`,
//! `operator` and `producer` are reserved, and `A.heartbeat` is the heartbeat of worker A. Every other
//! name has the role `Worker`, even if the actor is a task, a named producer or a second reaper.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use lean_string::{LeanString, ToLeanString};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    #[default]
    Worker,
    /// Renews a worker's lease, on a connection of its own.
    Heartbeat,
    /// Runs the design's `reap`, which recovers the jobs whose leases have expired.
    Reaper,
    /// Sends a script's `sql` lines.
    Operator,
    /// Enqueues the jobs of a script's `enqueue` lines.
    Producer,
}

/// The name of an actor. Scripts and traces store only the text, so the role is derived from it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "LeanString")]
pub struct ActorName {
    text: LeanString,
    role: Role,
}

impl ActorName {
    pub const REAPER: Self = Self::reserved("reaper", Role::Reaper);
    pub const OPERATOR: Self = Self::reserved("operator", Role::Operator);
    pub const PRODUCER: Self = Self::reserved("producer", Role::Producer);
    pub const HEARTBEAT_SUFFIX: &str = ".heartbeat";

    const fn reserved(text: &'static str, role: Role) -> Self {
        Self {
            text: LeanString::from_static_str(text),
            role,
        }
    }

    /// The name of worker number `n`, from 0: A, B, ... Z, AA, AB, ...
    pub fn nth(n: usize) -> Self {
        let letter = char::from(b'A' + (n % 26) as u8);
        let text = match n / 26 {
            0 => letter.to_lean_string(),
            rest => format!("{}{letter}", Self::nth(rest - 1)).into(),
        };

        Self {
            text,
            role: Role::Worker,
        }
    }

    /// The first of A, B, C and so on that is not `taken`.
    pub fn first_free(taken: impl Fn(&Self) -> bool) -> Self {
        (0..)
            .map(Self::nth)
            .find(|name| !taken(name))
            .unwrap_or_default()
    }

    /// The name of copy number `index`, from 0, of an actor that has several: reaper, reaper2, reaper3.
    pub fn copy(&self, index: u8) -> Self {
        match index {
            0 => self.clone(),
            _ => format!("{self}{}", index + 1).as_str().into(),
        }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn heartbeat(&self) -> Self {
        Self {
            text: format!("{self}{}", Self::HEARTBEAT_SUFFIX).into(),
            role: Role::Heartbeat,
        }
    }

    pub fn is_heartbeat(&self) -> bool {
        self.role == Role::Heartbeat
    }

    /// The worker that this heartbeat belongs to. For any other actor, the actor itself.
    pub fn worker(&self) -> Self {
        match self.role {
            Role::Heartbeat => self.text[..self.len() - Self::HEARTBEAT_SUFFIX.len()].into(),
            _ => self.clone(),
        }
    }

    pub fn is_reserved(&self) -> bool {
        matches!(self.role, Role::Reaper | Role::Operator | Role::Producer)
    }
}

impl From<LeanString> for ActorName {
    fn from(text: LeanString) -> Self {
        let role = match text.as_str() {
            "reaper" => Role::Reaper,
            "operator" => Role::Operator,
            "producer" => Role::Producer,
            name if name.ends_with(Self::HEARTBEAT_SUFFIX) => Role::Heartbeat,
            _ => Role::Worker,
        };

        Self { text, role }
    }
}

impl From<&str> for ActorName {
    fn from(text: &str) -> Self {
        LeanString::from(text).into()
    }
}

impl Deref for ActorName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Hash for ActorName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Serialize for ActorName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl fmt::Display for ActorName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_on_past_z() {
        let names = [0, 25, 26, 27, 702].map(|n| ActorName::nth(n).to_string());
        assert_eq!(names, ["A", "Z", "AA", "AB", "AAA"]);
    }

    #[test]
    fn a_name_keeps_its_role_through_a_trace() {
        let worker = ActorName::nth(0);
        assert_eq!(worker.heartbeat().worker(), worker);

        for name in [
            worker.heartbeat(),
            worker,
            ActorName::REAPER,
            ActorName::OPERATOR,
            ActorName::PRODUCER,
        ] {
            let json = serde_json::to_string(&name).unwrap();
            let read: ActorName = serde_json::from_str(&json).unwrap();

            assert_eq!(json, format!("\"{name}\""));
            assert_eq!(read.role(), name.role());
        }
    }
}
