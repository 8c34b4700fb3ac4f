//! A violation as the search first sees it, before it is blamed on a step and confirmed.
//!
//! While it expands a node, the runner has only the events of the last choice. They say which guarantee
//! broke, but not which earlier step caused it. So the violation is noted here, and `backend.rs` replays
//! its path afterwards and calls `identify`.

use crate::check::{self, Finding};
use crate::explore::path::Path;

use crate::format::trace::{Event, EventKind};
use crate::model::Guarantees;

/// A schedule whose last choice, or whose drain, broke something.
pub struct UnconfirmedViolation {
    path: Path,
    broken: Guarantees,
    /// The drain's events, kept because running the drain is most of the cost of a replay. Empty if
    /// the violation came before the drain.
    drain: Vec<Event>,
}

impl UnconfirmedViolation {
    /// `events` are those of the path's last choice, or of the drain after it.
    pub fn of(path: &Path, events: &[Event]) -> Option<Self> {
        let broken: Guarantees = events.iter().filter_map(check::broken_by).collect();
        if broken.is_empty() {
            return None;
        }

        let drain = events
            .iter()
            .skip_while(|event| event.kind != EventKind::DrainStarted);

        Some(Self {
            path: path.clone(),
            broken,
            drain: drain.cloned().collect(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Blames each broken guarantee on a step. That needs the events of the whole run, which no
    /// state keeps, so the caller replays the path and passes its `events`.
    pub fn identify(self, mut events: Vec<Event>) -> Vec<(Path, Finding)> {
        events.extend(self.drain);

        let mut findings = Vec::new();
        for guarantee in self.broken {
            let known = findings.len();
            findings.extend(Finding::each(&events, guarantee).map(|(_, finding)| finding));

            // If the replay did not repeat the violation, it is kept without blame, so that it is
            // still confirmed or reported as unconfirmed.
            if findings.len() == known {
                findings.push(Finding::unblamed(guarantee));
            }
        }
        findings.dedup();

        let with_path = |finding| (self.path.clone(), finding);
        findings.into_iter().map(with_path).collect()
    }
}
