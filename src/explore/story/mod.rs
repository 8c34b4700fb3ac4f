//! A counterexample in plain words: numbered sentences, the SQL at fault, and captions.

mod sentences;
mod source;
#[cfg(test)]
mod tests;
mod trim;

use std::path::Path;

use crate::check::{blame, rival};
use crate::format::design::{Design, Step, StepKind};
use crate::format::scenario::{Command, Line, Scenario};
use crate::format::source::Place;
use crate::format::trace::{Event, EventKind, StepRecord, narrate};
use crate::model::{Guarantee, Op};
use crate::postgres::program::Programs;
use crate::util::text;

pub struct Story {
    pub sentences: Vec<String>,
    /// What broke, in one sentence.
    pub verdict: String,
    /// An assumption about the application that the violation needs, such as that it retries.
    pub caveat: Option<String>,
    /// Whose step it was, and its SQL.
    pub culprit: Option<(String, String)>,
    /// The step of another actor's that it races with.
    pub rival: Option<String>,
}

impl Story {
    /// Where the source of these programs has the statement at fault.
    pub fn source(&self, design: &Design, programs: &Programs) -> Option<Place> {
        let (_, sql) = self.culprit.as_ref()?;
        source::find(
            sql,
            Path::new("."),
            design.path.as_deref(),
            &programs.files(),
        )
    }

    /// Tells how the break at `place` came about.
    pub fn tell(design: &Design, events: &[Event], place: usize) -> Self {
        let culprit = blame(events, place);

        Self {
            rival: rival(events, place).map(|step| format!("{}'s `{}`", step.worker, step.name())),
            sentences: sentences(&events[..place]),
            verdict: trim::verdict(&narrate::sentence(&events[place])),
            caveat: retry_caveat(&events[..place]).filter(|_| !design.has_real_workers()),
            culprit: culprit.and_then(|step| quote(design, step)),
        }
    }

    /// All of it but the SQL, a sentence to a line.
    pub fn text(&self) -> String {
        let lines = self
            .sentences
            .iter()
            .chain(&self.caveat)
            .chain([&self.verdict]);
        lines
            .map(|line| text::printable(line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// A caveat if the lab retried an operation after a lost reply, which the real application may
/// never do. Shrinking keeps a lost reply only if the violation needs it.
fn retry_caveat(events: &[Event]) -> Option<String> {
    events.iter().enumerate().find_map(|(place, event)| {
        let EventKind::ReplyLost { worker, op, .. } = &event.kind else {
            return None;
        };

        // Every application repeats these operations, so they need no caveat.
        let is_periodic = op.is_claim() || matches!(op, Op::Renew | Op::Beat | Op::Reap);
        let is_repeat = |later: &Event| {
            matches!(&later.kind, EventKind::Step(step) if step.worker == *worker && step.op == *op)
        };

        (!is_periodic && events[place..].iter().any(is_repeat)).then(|| {
            format!(
                "This assumes that {worker} retries its {op} after a lost reply. \
                 If your code never retries it, this schedule cannot happen."
            )
        })
    })
}

pub fn sentences(events: &[Event]) -> Vec<String> {
    sentences::fold(sentences::tell(events), events)
}

/// The blamed step's sender and place in the design, and the SQL of its whole transaction.
fn quote(design: &Design, record: &StepRecord) -> Option<(String, String)> {
    if let Some(sql) = &record.sql {
        let values = Some(&record.values).filter(|values| !values.is_empty());
        let with = values
            .map(|values| format!(" (with {})", trim::row(values)))
            .unwrap_or_default();
        return Some((
            format!("{}'s `{}`{with}", record.worker, record.name()),
            text::printable_lines(sql),
        ));
    }

    let steps = design.steps(record.op);
    let index = record.number as usize - 1;
    let step = steps.get(index)?;

    let who = match record.worker.is_reserved() {
        true => format!("the {}", record.worker),
        false => record.worker.to_string(),
    };
    let mut whose = format!("{who}'s `{}` ({}", record.name(), step.place);
    if !record.values.is_empty() {
        whose += &format!(", with {}", trim::row(&record.values));
    }
    whose += ")";

    let quoted = transaction_around(steps, index);
    if quoted.len() > 1 {
        whose += &format!(", in the transaction at {}", quoted[0].place);
    }

    Some((whose, trim::transaction(quoted, step)))
}

/// The steps of the transaction that contains `index`, or only that step if it is in none.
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
    base: &Scenario,
    commands: &[Command],
    events: &[Event],
    guarantee: Guarantee,
    place: usize,
) -> Scenario {
    let mut scenario = base.with_script(lines(commands));
    scenario.title = format!("{} breaks {guarantee}", scenario.design.name);
    let is_early = events[..place]
        .iter()
        .all(|event| event.kind != EventKind::DrainStarted);
    let starts: Vec<usize> = (0..events.len())
        .filter(|at| {
            matches!(
                events[*at].kind,
                EventKind::Command { .. } | EventKind::DrainStarted
            )
        })
        .collect();
    let verdict = trim::verdict(&narrate::sentence(&events[place]));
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
    scenario.about = format!("{} {verdict}", Scenario::FOUND_BY);
    scenario.pins_captions = true;
    scenario
}

pub fn lines(commands: &[Command]) -> Vec<Line> {
    commands.iter().cloned().map(Line::from).collect()
}
