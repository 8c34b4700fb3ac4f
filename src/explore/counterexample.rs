//! A finding as a fresh run has shown it, with its scenario and its story.

use super::story::{self, Evidence, Story};
use crate::check::Finding;
use crate::format::scenario::{Command, Scenario};
use crate::format::trace::Event;

pub struct Counterexample {
    pub finding: Finding,
    pub scenario: Scenario,
    pub story: Story,
    /// The schedule that was to be confirmed has shrunk to this one, whatever step it first seemed to blame.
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
