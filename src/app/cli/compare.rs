//! `leaselab compare`: plays each scenario under each design, and prints a table of what broke.
//!
//! The table has a row for each scenario and a column for each design. A cell holds a letter for each
//! guarantee that broke. The designs are divided among threads, each with its own `Host`. A broken
//! guarantee is an ordinary result here, so it does not change the exit code.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use indicatif::ProgressBar;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::exit::Exit;
use super::output::Output;
use crate::engine::script::Summary;
use crate::engine::sim::{self, RunMode};
use crate::format::builtin;
use crate::format::design::{Design, Mode};
use crate::format::scenario::Scenario;
use crate::format::trace::narrate::Tone;
use crate::model::{Guarantee, Guarantees};
use crate::postgres::{Host, Lab, Target};
use crate::util::error::{Error, Result};
use crate::util::{signals, text};

/// A verdict, or why this scenario cannot run under this design.
type Cell = Result<Summary, String>;

pub fn run(
    scenarios: &[String],
    designs: &[String],
    target: &Target,
    out: &Output,
) -> Result<Exit> {
    let scenarios = open_all(scenarios, &builtin::SCENARIOS, Scenario::open)?;
    let designs = open_all(designs, &builtin::DESIGNS, Design::open)?;
    let target = &target.clone().resolved()?;
    let progress = out.progress((scenarios.len() * designs.len()) as u64);

    // Each thread has a server of its own, and a share of the designs.
    let shares = designs.chunks(designs.len().div_ceil(target.parallel_runs()));
    let work = |share| {
        signals::block_on(signals::or_interrupted(columns(
            &scenarios, share, target, &progress,
        )))
    };
    let columns = std::thread::scope(|scope| {
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || work(share)))
            .collect();
        threads
            .into_iter()
            .map(signals::join)
            .collect::<Result<Vec<_>>>()
    })?;
    progress.finish_and_clear();
    let columns: Vec<Vec<Cell>> = columns.into_iter().flatten().collect();

    let mut results = Vec::new();
    for (row, scenario) in scenarios.iter().enumerate() {
        for (design, column) in designs.iter().zip(&columns) {
            let mut result = match &column[row] {
                Ok(summary) => json!(summary),
                Err(why) => json!({"refused": why}),
            };
            result["scenario"] = json!(scenario.name);
            result["design"] = json!(design.name);
            results.push(result);
        }
    }
    out.object(&json!({"results": results}))?;

    let letters = letters(&columns);
    print_table(&scenarios, &designs, &columns, &letters, out)?;
    print_legend(&columns, &letters, out)?;
    Ok(Exit::AsExpected)
}

/// Opens each of `names`, or every built-in if `names` is empty.
fn open_all<T>(
    names: &[String],
    builtins: &builtin::Builtins,
    open: impl Fn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    if names.is_empty() {
        builtins.names().into_iter().map(open).collect()
    } else {
        names.iter().map(|name| open(name)).collect()
    }
}

async fn columns(
    scenarios: &[Scenario],
    designs: &[Arc<Design>],
    target: &Target,
    progress: &ProgressBar,
) -> Result<Vec<Vec<Cell>>> {
    let host = Rc::new(Host::start(target, Mode::Simulated).await?);

    let mut columns = Vec::new();
    for design in designs {
        // A design that cannot be installed at all ends the command. Otherwise its `Lab` is reused from
        // one scenario to the next. A refused run does not hand the `Lab` back, so the next installs a
        // new one.
        let first = scenarios[0].under(design.clone());
        let mut spare_lab = Some(Lab::install(host.clone(), &first).await?);

        let mut column = Vec::new();
        for scenario in scenarios {
            let scenario = Arc::new(scenario.under(design.clone()));
            progress.set_message(format!("{} under {}", scenario.name, design.name));

            let lab = match spare_lab.take() {
                Some(lab) => lab,
                None => Lab::install(host.clone(), &scenario).await?,
            };
            match sim::play(lab, &scenario, RunMode::Script, |_| Ok(())).await {
                Ok((lab, summary)) => {
                    spare_lab = Some(lab);
                    column.push(Ok(summary));
                }
                Err(error @ Error::Input(_)) => column.push(Err(error.headline())),
                Err(error) => return Err(error),
            }
            progress.inc(1);
        }
        columns.push(column);
    }

    Ok(columns)
}

/// Assigns a letter to each guarantee that broke in any cell. A built-in guarantee has a fixed letter.
/// The designs' own rules get `a` to `z`, until those run out.
fn letters(columns: &[Vec<Cell>]) -> Vec<(Guarantee, char)> {
    let summaries = columns.iter().flatten().flatten();
    let broken: Guarantees = summaries
        .flat_map(|summary| &summary.broken)
        .copied()
        .collect();

    let built_in = Guarantee::built_in().filter(|guarantee| broken.contains(guarantee));
    let rules = broken
        .iter()
        .copied()
        .filter(|guarantee| matches!(guarantee, Guarantee::Rule(_)));
    let mut small = 'a'..='z';

    built_in
        .map(|guarantee| (guarantee, guarantee.letter()))
        .chain(rules.map(|rule| (rule, small.next().unwrap_or(rule.letter()))))
        .collect()
}

fn cell_text(cell: &Cell, letters: &[(Guarantee, char)]) -> String {
    let Ok(summary) = cell else {
        return "n/a".into();
    };

    let mut letters: String = letters
        .iter()
        .filter(|(guarantee, _)| summary.broken.contains(guarantee))
        .map(|(_, letter)| letter)
        .collect();
    if letters.is_empty() {
        letters.push('·');
    }
    if summary.counts.barriers_missed > 0 {
        letters.push('?');
    }

    letters
}

fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts
        .into_iter()
        .map(|text| text.width())
        .max()
        .unwrap_or(0)
}

fn print_table(
    scenarios: &[Scenario],
    designs: &[Arc<Design>],
    columns: &[Vec<Cell>],
    letters: &[(Guarantee, char)],
    out: &Output,
) -> Result<()> {
    let cells: Vec<Vec<String>> = columns
        .iter()
        .map(|column| column.iter().map(|cell| cell_text(cell, letters)).collect())
        .collect();
    let widths: Vec<usize> = cells
        .iter()
        .map(|column| widest(column).max(2) + 1)
        .collect();
    let margin = widest(scenarios.iter().map(|scenario| &scenario.name)) + 2;

    // Each design's name has a line of its own, so that the columns can stay narrow.
    let mut indent = " ".repeat(margin);
    for (design, width) in designs.iter().zip(&widths) {
        out.toned(Tone::Caption, format_args!("{indent}{}", design.name))?;
        indent += &text::pad("│", *width);
    }

    for (row, scenario) in scenarios.iter().enumerate() {
        let mut line = text::pad(&scenario.name, margin);
        for (column, width) in cells.iter().zip(&widths) {
            line += &text::pad(&column[row], *width);
        }
        out.line(line.trim_end())?;
    }
    Ok(())
}

/// Explains only the signs that the table uses.
fn print_legend(columns: &[Vec<Cell>], letters: &[(Guarantee, char)], out: &Output) -> Result<()> {
    let cells = || columns.iter().flatten();
    let summaries = || cells().flatten();

    out.line("\n·    nothing broke")?;
    for (guarantee, letter) in letters {
        out.line(format_args!("{letter}    {guarantee} broke"))?;
    }
    if summaries().any(|summary| summary.counts.barriers_missed > 0) {
        out.line("?    a barrier was missed: under this design the script took another course")?;
    }

    let refusals: BTreeSet<&String> = cells().filter_map(|cell| cell.as_ref().err()).collect();
    for why in refusals {
        out.line(format_args!("n/a  {why}"))?;
    }
    Ok(())
}
