//! `leaselab compare`

use std::rc::Rc;
use std::sync::Arc;

use indicatif::ProgressBar;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::exit::Exit;
use super::output::Output;
use crate::design::{Design, Mode};
use crate::error::{Error, Result};
use crate::model::Guarantee;
use crate::postgres::{Host, Target};
use crate::scenario::Scenario;
use crate::sim::{self, RunMode, Summary};
use crate::trace::narrate::Tone;
use crate::{builtin, signals, text};

/// A verdict, or why this scenario cannot run under this design.
type Cell = Result<Summary, String>;

pub fn run(
    scenarios: &[String],
    designs: &[String],
    target: &Target,
    out: &Output,
) -> Result<Exit> {
    let names = |given: &[String], folder: &builtin::Builtins| {
        if given.is_empty() {
            folder.names().into_iter().map(String::from).collect()
        } else {
            given.to_vec()
        }
    };
    let scenarios = names(scenarios, &builtin::SCENARIOS)
        .iter()
        .map(|name| Scenario::open(name))
        .collect::<Result<Vec<_>>>()?;
    let designs = names(designs, &builtin::DESIGNS)
        .iter()
        .map(|name| Design::open(name))
        .collect::<Result<Vec<_>>>()?;
    let target = &target.clone().resolved()?;
    let progress = out.progress((scenarios.len() * designs.len()) as u64);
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
            let mut result = column[row]
                .as_ref()
                .map_or_else(|why| json!({"refused": why}), |summary| json!(summary));
            (result["scenario"], result["design"]) = (json!(scenario.name), json!(design.name));
            results.push(result);
        }
    }
    out.object(&json!({"results": results}))?;
    print(&scenarios, &designs, &columns, out).map(|()| Exit::AsExpected)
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
        let mut lab = Some(
            scenarios[0]
                .under(design.clone())
                .install(host.clone())
                .await?,
        );
        let mut column = Vec::new();
        for scenario in scenarios
            .iter()
            .map(|scenario| Arc::new(scenario.under(design.clone())))
        {
            progress.set_message(format!("{} under {}", scenario.name, design.name));
            let ready = match lab.take() {
                Some(lab) => lab,
                None => scenario.install(host.clone()).await?,
            };
            column.push(
                match sim::play(ready, &scenario, RunMode::Script, |_| Ok(())).await {
                    Ok((used, summary)) => {
                        lab = Some(used);
                        Ok(summary)
                    }
                    Err(error @ Error::Input(_)) => Err(error.headline()),
                    Err(error) => return Err(error),
                },
            );
            progress.inc(1);
        }
        columns.push(column);
    }
    Ok(columns)
}

fn print(
    scenarios: &[Scenario],
    designs: &[Arc<Design>],
    columns: &[Vec<Cell>],
    out: &Output,
) -> Result<()> {
    let letters = |cell: &Cell| match cell {
        Ok(summary) => {
            let letters: String = Guarantee::ALL
                .iter()
                .filter(|guarantee| summary.broken.contains(guarantee))
                .map(|guarantee| guarantee.letter())
                .collect();
            format!(
                "{}{}",
                if letters.is_empty() { "·" } else { &letters },
                if summary.barriers_missed > 0 { "?" } else { "" }
            )
        }
        Err(_) => "n/a".into(),
    };
    let cells: Vec<Vec<String>> = columns
        .iter()
        .map(|column| column.iter().map(letters).collect())
        .collect();
    let widths: Vec<usize> = cells
        .iter()
        .map(|column| {
            column
                .iter()
                .map(|cell| cell.width())
                .max()
                .unwrap_or(0)
                .max(2)
                + 1
        })
        .collect();
    let margin = scenarios
        .iter()
        .map(|scenario| scenario.name.width())
        .max()
        .unwrap_or(0)
        + 2;
    // The names stand in a staircase, so that the columns can stay narrow.
    for (column, design) in designs.iter().enumerate() {
        let rails: String = widths[..column]
            .iter()
            .map(|width| text::pad("│", *width))
            .collect();
        out.toned(
            Tone::Caption,
            format_args!("{:margin$}{rails}{}", "", design.name),
        )?;
    }
    for (row, scenario) in scenarios.iter().enumerate() {
        let line: String = cells
            .iter()
            .zip(&widths)
            .map(|(column, width)| text::pad(&column[row], *width))
            .collect();
        out.line(format_args!(
            "{}{}",
            text::pad(&scenario.name, margin),
            line.trim_end()
        ))?;
    }
    let summaries = || columns.iter().flatten().flatten();
    out.line("\n·    nothing broke")?;
    for guarantee in Guarantee::ALL
        .iter()
        .filter(|guarantee| summaries().any(|summary| summary.broken.contains(guarantee)))
    {
        out.line(format_args!("{}    {guarantee} broke", guarantee.letter()))?;
    }
    if summaries().any(|summary| summary.barriers_missed > 0) {
        out.line("?    a barrier was missed: under this design the script took another course")?;
    }
    let mut refusals: Vec<&String> = columns
        .iter()
        .flatten()
        .filter_map(|cell| cell.as_ref().err())
        .collect();
    refusals.sort();
    refusals.dedup();
    refusals
        .into_iter()
        .try_for_each(|why| out.line(format_args!("n/a  {why}")))
}
