//! A counterexample in plain words: numbered sentences, the SQL at fault, and captions.

#[cfg(test)]
mod tests;

use super::blame::blame;
use super::plan::Plan;
use super::sentences;
use crate::design::{Design, Step, StepKind};
use crate::model::{Guarantee, Op};
use crate::scenario::{Command, Line, Scenario};
use crate::text;
use crate::trace::{Event, EventKind, StepRecord, narrate};

pub struct Story {
    pub sentences: Vec<String>,
    /// What broke, in one sentence.
    pub verdict: String,
    /// Whose step it was, and its SQL.
    pub culprit: Option<(String, String)>,
}

impl Story {
    pub fn tell(design: &Design, events: &[Event], guarantee: Guarantee) -> Option<Self> {
        let (place, _) = find_break(events, guarantee)?;

        Some(Self {
            sentences: sentences(&events[..place]),
            verdict: narrate::sentence(&events[place]),
            culprit: blame(events, guarantee).and_then(|step| quote(design, step)),
        })
    }
}

pub fn sentences(events: &[Event]) -> Vec<String> {
    sentences::fold(sentences::tell(events), events)
}

/// Whose step it was and where it stands, and its SQL together with the rest of its transaction.
fn quote(design: &Design, record: &StepRecord) -> Option<(String, String)> {
    let steps = design.steps(record.op);
    let index = record.number as usize - 1;
    let step = steps.get(index)?;

    let who = match record.op {
        Op::Reap => "the reaper".into(),
        _ => record.worker.to_string(),
    };
    let mut whose = format!("{who}'s `{}` ({}", record.name(), step.place);
    if !record.values.is_empty() {
        whose += &format!(", with {}", record.values);
    }
    whose += ")";

    let quoted = transaction_around(steps, index);
    if quoted.len() > 1 {
        whose += &format!(", in the transaction at {}", quoted[0].place);
    }

    let sql: Vec<String> = quoted
        .iter()
        .map(|step| format!("{};", step.text))
        .collect();
    Some((whose, sql.join("\n")))
}

/// Just the step at `index`, if it stands outside a transaction.
fn transaction_around(steps: &[Step], index: usize) -> &[Step] {
    let begin = steps[..index]
        .iter()
        .rposition(|step| step.kind == StepKind::Begin || step.ends_transaction())
        .filter(|begin| steps[*begin].kind == StepKind::Begin);
    let Some(begin) = begin else {
        return &steps[index..=index];
    };

    let end = (index..steps.len()).find(|end| steps[*end].ends_transaction());
    &steps[begin..=end.unwrap_or(steps.len() - 1)]
}

/// The schedule with a caption after each line that says what it did.
pub fn captioned(
    plan: &Plan,
    commands: &[Command],
    events: &[Event],
    guarantee: Guarantee,
) -> Scenario {
    let mut scenario = plan.scenario.with_script(lines(commands));
    scenario.title = format!("{} breaks {guarantee}", scenario.design.name);
    let Some((place, is_early)) = find_break(events, guarantee) else {
        return scenario;
    };
    let starts: Vec<usize> = (0..events.len())
        .filter(|at| {
            matches!(
                events[*at].kind,
                EventKind::Command { .. } | EventKind::DrainStarted
            )
        })
        .collect();
    let verdict = narrate::sentence(&events[place]);
    let all = sentences::tell(events);

    let mut script = Vec::new();
    for (command, span) in commands.iter().zip(starts.windows(2)) {
        script.push(command.clone());
        let told: Vec<&str> = all
            .iter()
            .filter(|sentence| (span[0]..span[1]).contains(&sentence.place))
            .map(|sentence| sentence.text.as_str())
            .collect();
        let caption = if (span[0]..span[1]).contains(&place) {
            verdict.clone()
        } else {
            told[told.len().saturating_sub(2)..].join(" ")
        };
        script
            .extend((!caption.is_empty()).then(|| Command::Say(text::printable(&caption).into())));
    }
    if !is_early {
        script.push(Command::Say(format!(
            "Now the faults stop. Watch what comes of it: {}",
            text::printable(&verdict)
        )));
    }
    scenario.script = lines(&script);
    scenario.about = format!("Found by leaselab explore. {verdict}");
    scenario.pins_captions = true;
    scenario
}

pub fn lines(commands: &[Command]) -> Vec<Line> {
    commands.iter().cloned().map(Line::from).collect()
}

/// Where in `events` the guarantee breaks, and whether that is before the drain.
pub fn find_break(events: &[Event], guarantee: Guarantee) -> Option<(usize, bool)> {
    let place = events.iter().position(
        |event| matches!(event.kind, EventKind::GuaranteeBroken { guarantee: broken, .. } if broken == guarantee),
    )?;
    Some((
        place,
        events[..place]
            .iter()
            .all(|event| event.kind != EventKind::DrainStarted),
    ))
}
