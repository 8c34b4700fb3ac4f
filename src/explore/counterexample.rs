//! A finding that a fresh run has confirmed, with a scenario that replays it and a story that explains it.
//!
//! Each back end's `shrink.rs` builds one from the events of the confirming run, and the main loop hands it
//! to the `Listener`.

use super::story::{self, Evidence, Story};
use crate::check::Finding;
use crate::format::scenario::{Command, Scenario};
use crate::format::trace::Event;

pub struct Counterexample {
    pub finding: Finding,
    pub scenario: Scenario,
    pub story: Story,
    /// The run showed the finding that was looked for, and not just another break of the same guarantee. If
    /// shrinking moved the blame to another step, the finding looked for is the one after that move.
    pub is_as_sought: bool,
}

impl Counterexample {
    /// Looks for `sought` in the `events` of a run of `commands`. If that run breaks the same
    /// guarantee by another step only, that finding is returned.
    pub fn nearest(
        sought: &Finding,
        base: &Scenario,
        commands: &[Command],
        events: &[Event],
    ) -> Option<Self> {
        let (place, finding) =
            Finding::each(events, sought.guarantee).min_by_key(|(_, finding)| finding != sought)?;

        Some(Self {
            scenario: story::captioned(base, commands, events, finding.guarantee, place),
            story: Story::tell(&base.design, events, place, Evidence::default()),
            is_as_sought: finding == *sought,
            finding,
        })
    }
}
