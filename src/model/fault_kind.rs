//! The kinds of fault that a search tries, and the list of places where a new fault goes.
//!
//! Users leave kinds out with `--without kill,skew` or a design's `without` header, and the search asks
//! `Bound::tries` before it uses one. A kind is not the same as a script's fault (`ActorFault`). Stalls
//! have no kind, and the kinds `Namesake` and `Poison` are also options of `spawn` and `enqueue`.
//!
//! # Adding a fault
//!
//! `DropAck` is a good example to search for, or `Skew` for a fault that takes a duration. The compiler
//! asks only for the places marked (checked). Every other place has a default, or is a plain list.
//!
//! To write it in a script:
//!
//! 1. `model/verb.rs`: add a `Verb`.
//! 2. `format/scenario/command.rs`: add an `ActorFault` with the same name, and its `caption`
//!    (checked). The parser matches the two by name. Add it
//!    to `ends_session` and `is_rare_fault` if they apply.
//! 3. `format/scenario/line.rs`: add a row to `USAGE`, or parsing the verb panics.
//! 4. If it takes a duration: parse that in `Words::fault` (`line.rs`), print it in the `Display` of
//!    `Fault` (`command.rs`), and scale it in `format/scenario/scale.rs`.
//!
//! To make it happen:
//!
//! 5. `engine/sim/fault.rs`: apply it to a simulated worker (checked). If it lasts or acts later, keep
//!    it in `Faults` (`engine/client/actor.rs`), which `SimState::heal` clears at the end of a run.
//! 6. `engine/proxied/faults.rs`: apply it to a real program (checked), whose own `Faults` are in
//!    `engine/proxied/actor.rs`. If it cannot work there, refuse it in `engine/proxied/command.rs`.
//!
//! To show it:
//!
//! 7. `explore/story/sentences.rs`: give it a sentence in `tell_fault` (checked).
//! 8. If it lasts: add a `Condition` (`format/trace/event.rs`), and report it from
//!    `engine/client/actors.rs` and `engine/proxied/actor.rs`. Give it a `LaneStyle`
//!    (`render/history/style.rs`), which `app/tui/view/workers.rs` and `strip.rs` draw.
//! 9. `app/tui/menu.rs`: offer it in `Menu::faults`.
//!
//! To have it searched:
//!
//! 10. This file: add a `FaultKind`. `FaultKinds` has room for 16.
//! 11. `explore/bound.rs`: map the fault to its kind in `Bound::allows`, or `--without` has no effect
//!     on it. Name it in the help of `--without`, and see whether `has_in_every_order` applies.
//! 12. `explore/sql/choice.rs`: offer it in `faults_of`, or in `sends` if it goes with one statement. A
//!     fault that holds from a worker's start, as skew does, goes in `explore/sql/setup.rs`. Check that
//!     the arguments in `explore/sql/reduction.rs` still hold with it.
//! 13. `explore/programs/deviations.rs`: offer it for real programs.
//! 14. `explore/cell.rs`: give it a column of the progress table in `Deviation::of`.
//! 15. `explore/story/race.rs` and `kind.rs`: list it in `last_fault` or `has_other_cause`, if it can
//!     be the cause of a finding.
//! 16. `app/cli/explore/sql_bound.rs` and `program_bound.rs`: name it in `faults`, which tells the user
//!     what was searched.
//!
//! Finally:
//!
//! 17. If wanted, add it to the random faults of `chaos on` (`engine/sim/chaos.rs`) and of
//!     `load --chaos` (`engine/load/worker.rs`), and to the legal moves of a challenge
//!     (`app/challenge/score.rs`, `position.rs` and `breaking.rs`).
//! 18. Describe it in `docs/scenarios.md`, `docs/real-workers.md` and `docs/search.md`, and
//!     test it in `tests/it/engine/faults.rs`.
//!
//! A fault of the whole server is a variant of `Fault` instead of `ActorFault`; follow `CrashDb`.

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
    /// A job's own work fails.
    Fail,
    /// A commit succeeds, but its reply is lost.
    DropAck,
    Disconnect,
    CrashDb,
    /// Two workers that have the same `:worker` name, or a worker that restarts under its old name.
    Namesake,
    /// A worker's own clock differs from the database's.
    Skew,
    /// A job that kills every worker that takes it.
    Poison,
}

/// A set of kinds, with one bit for each.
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
