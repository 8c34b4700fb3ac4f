//! Groups violations by the step at fault, and says which of them a design allows.
//!
//! A search meets the same flaw in many schedules. A `Finding`, such as "single_effect in
//! complete.write", is equal for all of them, so the flaw is reported once. A design can accept a known
//! flaw by allowing the whole guarantee, or by a `Waiver`, which allows it in one operation or step
//! only.

use std::collections::BTreeMap;
use std::fmt;

use lean_string::LeanString;

use super::blame::blame;
use crate::format::design;
use crate::format::trace::{Event, EventKind};
use crate::model::{Guarantee, Guarantees, Op, Waiver};

/// Blaming a violation reads the whole run before it, so only this many are blamed for each guarantee.
/// A step that is first at fault in a later violation goes unnamed, but the guarantee is reported as
/// broken anyway. The limit is lifted if the guarantee has a waiver, since the verdict then depends on
/// the blame.
const MAX_BLAMED: usize = 100;

/// A broken guarantee and the step at fault: one flaw, however many schedules show it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub guarantee: Guarantee,
    /// `None` if no SQL could have kept the guarantee.
    pub step: Option<FaultyStep>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FaultyStep {
    pub op: Op,
    pub label: LeanString,
    /// The step's index in its operation, from 0.
    pub index: usize,
    /// "complete.write", or "claim" where the operation has one step.
    pub name: String,
    /// A real program's statement without its values. It tells apart two statements that differ only
    /// after their `WHERE`, which have the same `label`.
    pub shape: Option<String>,
}

impl Finding {
    pub fn unblamed(guarantee: Guarantee) -> Self {
        Self {
            guarantee,
            step: None,
        }
    }

    /// The finding for the event at `place`, if that event is a violation.
    pub fn at(events: &[Event], place: usize) -> Option<Self> {
        let guarantee = broken_by(&events[place])?;
        let step = blame(events, place).map(|record| FaultyStep {
            op: record.op,
            label: record.step.clone(),
            index: (record.number as usize).saturating_sub(1),
            name: record.name(),
            shape: record.sql.as_deref().map(design::shape),
        });

        Some(Self { guarantee, step })
    }

    /// Each violation of `guarantee` in a run, with its index in `events`.
    pub fn each(events: &[Event], guarantee: Guarantee) -> impl Iterator<Item = (usize, Self)> {
        (0..events.len())
            .filter(move |place| broken_by(&events[*place]) == Some(guarantee))
            .filter_map(|place| Some((place, Self::at(events, place)?)))
    }

    /// The index of the first violation in `events` that is this finding.
    pub fn place_in(&self, events: &[Event]) -> Option<usize> {
        Self::each(events, self.guarantee)
            .find(|(_, finding)| finding == self)
            .map(|(place, _)| place)
    }

    pub fn is_allowed(&self, allows: &Guarantees, waivers: &[Waiver]) -> bool {
        allows.contains(&self.guarantee) || waivers.iter().any(|waiver| self.is_waived_by(waiver))
    }

    fn is_waived_by(&self, waiver: &Waiver) -> bool {
        let is_named = |step: &FaultyStep| {
            step.op == waiver.op && waiver.step.iter().all(|label| *label == step.label)
        };

        waiver.guarantee == self.guarantee && self.step.as_ref().is_some_and(is_named)
    }
}

/// Formats as the `allows` header would name it.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.step {
            Some(step) => write!(f, "{} in {}", self.guarantee, step.name),
            None => write!(f, "{}", self.guarantee),
        }
    }
}

/// The findings of a run, each with the sentence of its first violation.
pub fn findings(events: &[Event], waivers: &[Waiver]) -> BTreeMap<Finding, String> {
    let broken: Guarantees = events.iter().filter_map(broken_by).collect();
    let mut found = BTreeMap::new();

    for guarantee in broken {
        let has_waiver = waivers.iter().any(|waiver| waiver.guarantee == guarantee);
        let limit = if has_waiver { usize::MAX } else { MAX_BLAMED };

        for (place, finding) in Finding::each(events, guarantee).take(limit) {
            if let EventKind::GuaranteeBroken { detail, .. } = &events[place].kind {
                found.entry(finding).or_insert_with(|| detail.clone());
            }
        }
    }
    found
}

/// The guarantees whose violations do not fail the run: those in `allows`, and those whose every
/// finding is waived.
pub fn excused<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    allows: &Guarantees,
    waivers: &[Waiver],
) -> Guarantees {
    let mut excused = allows.clone();
    let mut counted = Guarantees::new();

    for finding in findings {
        match finding.is_allowed(allows, waivers) {
            true => excused.insert(finding.guarantee),
            false => counted.insert(finding.guarantee),
        };
    }
    &excused - &counted
}

pub fn broken_by(event: &Event) -> Option<Guarantee> {
    match event.kind {
        EventKind::GuaranteeBroken { guarantee, .. } => Some(guarantee),
        _ => None,
    }
}
