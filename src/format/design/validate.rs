//! Checks a whole design once it has been parsed and merged with its parent.
//!
//! It must have the sections that its kind of design needs, its rules and replies must be single
//! queries that only read, and each transaction must end. Whether the SQL itself is valid is left to
//! PostgreSQL.

use super::definition::Design;
use super::lex;
use super::section::Section;
use super::step::StepKind;
use crate::format::source::Place;
use crate::model::Op;
use crate::util::error::Result;

/// The sections that a design needs if simulated workers are to run it.
const QUEUE: [Section; 5] = [
    Section::Op(Op::Enqueue),
    Section::Op(Op::Claim),
    Section::Op(Op::Complete),
    Section::Jobs,
    Section::Effects,
];

/// Returns the first mistake. A missing section is reported at `top`, the start of the file.
pub fn check(design: &Design, top: &Place) -> Result<()> {
    check_sections(design, top)?;
    check_queries(design)?;
    check_transactions(design)
}

fn check_sections(design: &Design, top: &Place) -> Result<()> {
    let needs_workers = |op: Op| !matches!(op, Op::Task(_) | Op::Enqueue | Op::Reap);
    let is_tasks_alone = design.tasks().next().is_some() && !design.operations().any(needs_workers);

    if design.is_for_programs() {
        return Ok(());
    }
    if is_tasks_alone {
        return match design.guarantees().is_empty() {
            true => Err(top.error("the design has tasks, but nothing to judge them by; add a `-- name: invariant NAME` or `-- name: finally NAME` section")),
            false => Ok(()),
        };
    }

    match QUEUE.iter().find(|section| design.steps(**section).is_empty()) {
        Some(missing) => Err(top.error(format!("the design has no `-- name: {missing}` section; add it, or start with `-- extends: fenced`. For --worker it needs only `jobs` and `effects`"))),
        None => Ok(()),
    }
}

fn check_queries(design: &Design) -> Result<()> {
    let replies = design.replies().into_iter().map(Section::Reply);
    let readers: Vec<_> = design.rules().map(Section::Rule).chain(replies).collect();
    let effects = (!design.is_for_programs()).then_some(Section::Effects);

    for section in readers
        .iter()
        .copied()
        .chain(effects)
        .chain([Section::Jobs])
    {
        if let Some(extra) = design.steps(section).get(1) {
            return Err(extra
                .place
                .error(format!("the `{section}` section must be a single query")));
        }
    }

    for section in readers {
        let step = &design.steps(section)[0];
        let code = lex::code(&step.text);
        let first = code.iter().find(|token| !token.is("("));
        let is_query =
            first.is_some_and(|first| first.is_any(&["select", "with", "values", "table"]));

        let only_reads = is_query && !step.writes() && !step.only_locks();
        let Section::Rule(rule) = section else {
            match only_reads {
                true => continue,
                false => {
                    return Err(step.place.error(
                        "a `reply` must be a query that only reads, and returns one JSON value",
                    ));
                }
            }
        };

        if !only_reads {
            return Err(step.place.error(format!("the rule `{}` must be a query that only reads, and returns a row for each violation", rule.name)));
        }
        if design
            .rules()
            .any(|other| other.name == rule.name && other.kind < rule.kind)
        {
            return Err(step.place.error(format!(
                "there is an invariant named `{}` already",
                rule.name
            )));
        }
    }
    Ok(())
}

/// Only a claim may leave a transaction open, and then `complete` must end it.
fn check_transactions(design: &Design) -> Result<()> {
    let last_boundary = |op: Op| design.steps(op).iter().rfind(|step| !step.does_work());

    for op in design.operations() {
        let Some(begin) = last_boundary(op).filter(|step| step.kind == StepKind::Begin) else {
            continue;
        };

        if !op.is_claim() {
            return Err(begin.place.error(format!(
                "`{op}` never commits this transaction; end it with `COMMIT;`"
            )));
        }
        if last_boundary(Op::Complete).is_none() {
            return Err(begin
                .place
                .error("the claim leaves this transaction open, but `complete` has no `COMMIT;`"));
        }
    }
    Ok(())
}
