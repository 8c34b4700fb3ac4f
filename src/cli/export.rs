//! `leaselab export`

use std::path::{Path, PathBuf};

use super::exit::Exit;
use super::output;
use crate::error::{Context, Error, Result};
use crate::export::{self, Format, Input};
use crate::history::History;
use crate::tui;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "TRACE")]
    file: PathBuf,

    #[arg(long)]
    format: Format,

    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, ascii: bool) -> Result<Exit> {
    let (history, reading) = History::open(&args.file)?;
    output::warn(&reading);
    if args
        .out
        .as_ref()
        .is_some_and(|out| is_same_file(out, &args.file))
    {
        return Err(Error::input(
            "--out names the trace itself, which would be lost",
        ));
    }

    let input = if args.format.needs_frames() {
        let (history, frames) = tui::record(history);
        Input { history, frames }
    } else {
        Input::from(history)
    };
    let text = export::render(input, args.format, ascii)?;

    match &args.out {
        Some(path) => {
            std::fs::write(path, text).context(format_args!("cannot write {}", path.display()))?
        }
        None => output::write(text.as_bytes())?,
    }
    Ok(Exit::AsExpected)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.canonicalize(), other.canonicalize()) {
        (Ok(one), Ok(other)) => one == other,
        _ => false,
    }
}
