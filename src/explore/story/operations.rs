//! A run as a list of operations, each with what it read and wrote, and whether that was committed. An
//! operation is a statement or a call to the outside service. `race.rs` and `kind.rs` work on this list.
//!
//! For real programs, the server has reported which tables each statement used. For a design's own SQL, the
//! lab goes by the text, and assumes that every read conflicts with every write. That is close enough,
//! because the schedule has been shrunk, and so has few steps that play no part.

use std::collections::{BTreeSet, HashMap};

use lean_string::LeanString;

use crate::check;
use crate::engine::proxied::{Details, StatementDetails};
use crate::format::design::{Design, lex};
use crate::format::trace::{Event, EventKind, StepRecord};
use crate::model::ActorName;

type Tables = BTreeSet<LeanString>;

/// A statement, or a call to the outside service.
pub struct Operation<'a> {
    /// The index of its event.
    pub place: usize,
    pub actor: &'a ActorName,
    /// `None` for a call.
    pub step: Option<&'a StepRecord>,
    /// Its SQL, or the call's request.
    pub text: String,
    pub details: Option<&'a StatementDetails>,
    /// `None` where the tables are not known.
    reads: Option<Tables>,
    is_write: bool,
    /// The index of the event with which others could first see what it did.
    pub committed_at: Option<usize>,
}

impl Operation<'_> {
    /// Whether it is a query that writes nothing.
    pub fn only_reads(&self) -> bool {
        !self.is_write
            && self
                .step
                .is_some_and(|step| step.result != "ok" && !step.is_error())
    }

    /// Whether it had a lasting effect: a committed change to rows, or a call that the outside service
    /// accepted.
    pub fn has_changed(&self) -> bool {
        self.is_write
            && self.committed_at.is_some()
            && self
                .step
                .is_none_or(|step| !step.refused && !step.result.starts_with("0 rows"))
    }

    /// A real program's statement without its values.
    pub fn shape(&self) -> Option<&str> {
        Some(&self.details?.shape)
    }

    pub fn has_failed(&self) -> bool {
        self.step.is_some_and(StepRecord::is_error)
    }

    /// Whether it read something that `other` wrote.
    pub fn depends_on(&self, other: &Self) -> bool {
        match (&self.reads, other.details) {
            (Some(reads), Some(other)) => !reads.is_disjoint(&other.written),
            _ => self.step.is_some() && other.step.is_some(),
        }
    }

    pub fn locks_rows(&self) -> bool {
        self.details
            .zip(self.reads.as_ref())
            .is_some_and(|(details, reads)| !details.locked.is_disjoint(reads))
    }
}

pub fn all<'a>(
    design: &Design,
    events: &'a [Event],
    details: Option<&'a Details>,
) -> Vec<Operation<'a>> {
    let mut statements = details.iter().flat_map(|details| &details.statements);
    let mut used_so_far = HashMap::new();
    let mut operations = Vec::new();

    for (place, event) in events.iter().enumerate() {
        match &event.kind {
            EventKind::Step(step) => {
                let own = design
                    .steps(step.op)
                    .get((step.number as usize).saturating_sub(1));
                let text = step
                    .sql
                    .as_deref()
                    .or(own.map(|own| &*own.text))
                    .unwrap_or_default();
                let details = statements.next();
                let earlier =
                    details.and_then(|details| used_so_far.insert(step.transaction, &details.used));

                operations.push(Operation {
                    place,
                    actor: &step.worker,
                    step: Some(step),
                    reads: details.map(|details| own_tables(text, details, earlier)),
                    is_write: match (details, own.filter(|_| step.sql.is_none())) {
                        (Some(details), _) => !details.written.is_empty(),
                        (None, Some(own)) => design.may_write(own),
                        (None, None) => lex::write_verbs(&lex::code(text)).next().is_some(),
                    },
                    text: text.into(),
                    details,
                    committed_at: None,
                });
            }
            EventKind::Delivered {
                worker,
                accepted,
                call,
                ..
            } => operations.push(Operation {
                place,
                actor: worker,
                step: None,
                text: call
                    .as_ref()
                    .map_or("a call to the outside service".into(), |call| {
                        call.request.to_string()
                    }),
                details: None,
                reads: None,
                is_write: true,
                committed_at: accepted.then_some(place),
            }),
            _ => {}
        }
    }

    note_commits(&mut operations, events, details);
    operations
}

/// The tables that one statement used. The server lists those of the whole transaction so far, so this
/// keeps the ones that are new since `earlier`, that the SQL names, or that it wrote.
fn own_tables(sql: &str, details: &StatementDetails, earlier: Option<&Tables>) -> Tables {
    let words: BTreeSet<String> = lex::words(sql).collect();
    // A driver may ask about settings or types after it has prepared the real statement, and so locked its
    // tables.
    let is_housekeeping = ["current_setting", "set_config", "pg_catalog"]
        .iter()
        .any(|word| words.contains(*word));
    let is_own = |table: &&LeanString| {
        !is_housekeeping && earlier.is_none_or(|earlier| !earlier.contains(*table))
            || words.contains(&table.as_str().to_lowercase())
    };
    details
        .used
        .iter()
        .filter(is_own)
        .chain(&details.written)
        .cloned()
        .collect()
}

fn note_commits(operations: &mut [Operation], events: &[Event], details: Option<&Details>) {
    let ends: HashMap<_, _> = operations
        .iter()
        .filter_map(|operation| Some((operation.step?.transaction?, operation.place)))
        .collect();
    let commits = check::commits(events);

    for operation in operations {
        let Some(step) = operation.step else { continue };
        operation.committed_at = match step.transaction {
            Some(transaction) => ends
                .get(&transaction)
                .copied()
                .filter(|_| details.is_none_or(|details| details.committed.contains(&transaction))),
            // With no transaction number, take the actor's next commit, unless it began another transaction
            // first.
            None => {
                let next = commits.iter().find(|(place, commit)| {
                    *place >= operation.place && commit.worker == step.worker
                });
                let starts_again = |event: &Event| matches!(&event.kind, EventKind::Step(other) if other.worker == step.worker && other.step == "begin");
                next.map(|(place, _)| *place).filter(|place| {
                    !events[operation.place..=*place]
                        .iter()
                        .skip(1)
                        .any(starts_again)
                })
            }
        };
    }
}
