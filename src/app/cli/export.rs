//! `leaselab export`: converts a trace into another format, without a database.
//!
//! The formats are written by `render::export`. Two of them are recordings of the screen, and `render`
//! may not depend on `app`. So for those, this file first has `tui::record` play the trace into frames.

use std::path::{Path, PathBuf};

use super::destination::Destination;
use super::exit::Exit;
use super::output;
use crate::app::tui;
use crate::format::trace;
use crate::render::export::{self, Format, Input};
use crate::render::history::History;
use crate::util::error::{Error, Result};
use crate::util::text;

#[derive(clap::Args)]
pub struct Args {
    /// The trace to export [default: the newest]
    #[arg(value_name = "TRACE")]
    file: Option<PathBuf>,

    /// The format to write
    #[arg(long)]
    format: Format,

    /// Export only this job, and the workers that touched it
    #[arg(long, value_name = "ID")]
    job: Option<String>,

    /// The file to write, or `-` for standard output
    #[arg(long, value_name = "FILE", default_value = "-")]
    out: Destination,
}

pub fn run(args: &Args, ascii: bool) -> Result<Exit> {
    let file = args.file.clone().map_or_else(trace::newest, Ok)?;
    let (mut history, reading) = History::open(&file)?;
    output::warn(&reading);
    if args.out.file().is_some_and(|out| is_same_file(out, &file)) {
        return Err(Error::input(
            "--out names the trace itself, which would be lost",
        ));
    }

    if let Some(job) = &args.job {
        let ids = history.job_ids();
        let Some(&job) = ids.iter().find(|id| ****id == **job) else {
            let known = text::clip(&text::list(ids), 200).into_owned();
            return Err(Error::input(format!(
                "the trace has no job `{job}`; its jobs are: {known}"
            )));
        };
        history = history.only(job);
    }

    let input = if args.format.needs_frames() {
        let (history, frames) = tui::record(history);
        Input { history, frames }
    } else {
        Input::from(history)
    };
    let text = export::render(input, args.format, ascii)?;

    args.out.write(&text)?;
    Ok(Exit::AsExpected)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.canonicalize(), other.canonicalize()) {
        (Ok(one), Ok(other)) => one == other,
        _ => false,
    }
}
