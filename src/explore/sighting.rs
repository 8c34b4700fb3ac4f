//! A break as the search first sees it, and the findings that it turns out to be.

use super::node::Path;
use crate::check::{self, Finding};

use crate::format::trace::{Event, EventKind};
use crate::model::Guarantees;

/// A schedule whose last choice, or whose drain, broke something.
pub struct Sighting {
    path: Path,
    broken: Guarantees,
    /// Kept, since it is most of what a replay would cost. Empty if the break came before it.
    drain: Vec<Event>,
}

impl Sighting {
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

    /// Blame needs the whole run, which no state keeps, so `events` are those of the path played again.
    pub fn identify(self, mut events: Vec<Event>) -> Vec<(Path, Finding)> {
        events.extend(self.drain);

        let mut findings = Vec::new();
        for guarantee in self.broken {
            let known = findings.len();
            findings.extend(Finding::each(&events, guarantee).map(|(_, finding)| finding));

            // A break that does not come again must still be confirmed, or reported as unconfirmed.
            if findings.len() == known {
                findings.push(Finding::unblamed(guarantee));
            }
        }
        findings.dedup();

        let with_path = |finding| (self.path.clone(), finding);
        findings.into_iter().map(with_path).collect()
    }
}
