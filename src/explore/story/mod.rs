//! Explains a finding: what happened, which operations raced, what kind of race it is, and where the code
//! is.
//!
//! [`Story::tell`] takes a run's events and the index of the event that reports the break. In this folder,
//! a `place` of type `usize` is such an index, while a `Place` is a position in a source file. `captioned`
//! turns the same run into a scenario that the user can replay.
//!
//! A story rests on heuristics, and never affects whether a guarantee counts as broken. Where it is unsure
//! of a kind or of a source line, it gives none. The files, in the order in which they are used:
//!
//! | File | Holds |
//! | --- | --- |
//! | `operations` | The run as a list of reads and writes |
//! | `race` | The few of those that made the difference |
//! | `kind` | The kind of race, and its usual fix |
//! | `stack`, `source` | The file and line of a real program's statement |
//! | `sentences`, `brief` | The story of a design's SQL, and the shorter one of real programs |
//! | `trim` | Shortens long SQL and rows for quoting |
//!
//! A new kind of finding goes in `kind.rs`, which lists the steps. A new fault needs a sentence in
//! `tell_fault` (`sentences.rs`), and a mention in `last_fault` (`race.rs`) if it can be the cause of a
//! break.

mod brief;
mod kind;
mod operations;
mod race;
mod sentences;
mod source;
mod stack;
#[cfg(test)]
mod tests;
mod trim;

use self::operations::Operation;
use self::race::{BrokenRun, Race};
use crate::check::{blame, rival};
use crate::engine::proxied::Details;
use crate::format::design;
use crate::format::design::{Design, Step, StepKind};
use crate::format::scenario::{Command, Line, Scenario};
use crate::format::source::Place;
use crate::format::trace::{Event, EventKind, StepRecord, narrate};
use crate::model::ActorName;
use crate::model::{Guarantee, Op};
use crate::util::text;

pub use kind::Kind;
pub use source::Sources;
pub use trim::statement as on_one_line;

pub struct Story {
    pub sentences: Vec<String>,
    /// What broke, in one sentence.
    pub verdict: String,
    /// An assumption about the application that the violation needs, such as that it retries.
    pub caveat: Option<String>,
    pub kind: Kind,
    /// The operations whose order, or whose fault, made the difference.
    pub race: Vec<RaceOperation>,
    /// The statement to look at first.
    pub culprit: Option<Culprit>,
    /// For a design's SQL: the other actor's committed step that the culprit races with.
    pub rival: Option<String>,
}

#[derive(Clone)]
pub struct RaceOperation {
    pub actor: ActorName,
    /// Its SQL, or for a call to the outside service its request.
    pub text: String,
    pub is_request: bool,
    pub source: Option<Place>,
    /// Its SQL without the values. It is empty for a call.
    pub shape: String,
    /// The index of its event.
    place: usize,
}

pub struct Culprit {
    /// Whose step it was, and which: "A's `complete.write`".
    pub whose: String,
    /// The statement. For a design's step, this includes the rest of its transaction.
    pub sql: String,
    pub source: Option<Place>,
}

/// What is known of real programs beyond their run's events.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub details: Option<&'a Details>,
    pub sources: Option<&'a Sources>,
}

impl Story {
    /// Tells how the break at `place` came about.
    pub fn tell(design: &Design, events: &[Event], place: usize, evidence: Evidence) -> Self {
        let EventKind::GuaranteeBroken {
            guarantee,
            job_id: job,
            ..
        } = &events[place].kind
        else {
            unreachable!("a story is told of a break")
        };
        let operations = &operations::all(design, events, evidence.details);
        let run = BrokenRun {
            events,
            operations,
            place,
            guarantee: *guarantee,
            job,
        };
        let found = Race::find(run);
        let kind = Kind::of(run, &found);
        let race: Vec<_> = found
            .operations()
            .into_iter()
            .map(|operation| RaceOperation::of(operation, design, evidence))
            .collect();

        let verdict = trim::verdict(&narrate::sentence(&events[place]));
        if !design.has_real_workers() {
            return Self {
                sentences: sentences(&events[..place]),
                caveat: retry_caveat(&events[..place]),
                culprit: blame(events, place).and_then(|step| quote(design, step)),
                rival: rival(events, place)
                    .map(|step| format!("{}'s `{}`", step.worker, step.name())),
                verdict,
                kind,
                race,
            };
        }

        let check = found
            .checks
            .first()
            .copied()
            .filter(|_| kind.blames_check());
        let act = found.act.filter(|_| kind == Kind::UnfencedWrite);
        let last = found.operations().pop();
        let culprit = check
            .or(act)
            .or(found.blamed)
            .or(last)
            .map(|culprit| Culprit {
                whose: format!(
                    "{}'s {}",
                    culprit.actor,
                    culprit.step.map_or("call".into(), StepRecord::in_words)
                ),
                sql: text::printable_lines(&culprit.text),
                source: race
                    .iter()
                    .find(|own| own.place == culprit.place)
                    .and_then(|own| own.source.clone()),
            });
        Self {
            sentences: brief::tell(run, &race),
            caveat: None,
            rival: None,
            culprit,
            verdict,
            kind,
            race,
        }
    }

    /// Whether one mistake explains both: they are of one kind, and have the same statement at fault.
    pub fn has_same_cause(&self, other: &Self) -> bool {
        let shape = |story: &Self| {
            story
                .culprit
                .as_ref()
                .map(|culprit| design::shape(&culprit.sql))
        };
        self.kind == other.kind && shape(self).is_some() && shape(self) == shape(other)
    }

    /// The sentences, the caveat and the verdict, one to a line.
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

impl RaceOperation {
    fn of(operation: &Operation, design: &Design, evidence: Evidence) -> Self {
        let in_design = |step: &StepRecord| {
            let own = design
                .steps(step.op)
                .get((step.number as usize).checked_sub(1)?)?;
            // Beside real workers, the design's own SQL runs only the other operations.
            (step.sql.is_none()
                || !matches!(step.op, Op::Claim | Op::Complete | Op::Fail | Op::Renew))
            .then(|| own.place.clone())
        };
        let stacks = operation.details.map_or(&[][..], |details| &details.stacks);
        let source = match (operation.step, evidence.sources) {
            (Some(step), _) if let Some(place) = in_design(step) => Some(place),
            (Some(_), Some(sources)) => sources.find(&operation.text, &stack::callers(stacks)),
            (None, Some(sources)) => sources.find_request(&operation.text),
            (_, None) => None,
        };

        Self {
            actor: operation.actor.clone(),
            text: text::printable_lines(&operation.text),
            is_request: operation.step.is_none(),
            shape: operation.shape().unwrap_or_default().into(),
            place: operation.place,
            source,
        }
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
fn quote(design: &Design, record: &StepRecord) -> Option<Culprit> {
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

    Some(Culprit {
        whose,
        sql: trim::transaction(quoted, step),
        source: Some(step.place.clone()),
    })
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
