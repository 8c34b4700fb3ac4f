//! `leaselab export`

use std::path::PathBuf;

use super::exit::Exit;
use super::output;
use crate::error::{Context, Error, Result};
use crate::export::{self, Format};
use crate::history::History;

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
    if args.out.as_ref().is_some_and(|out| {
        out.canonicalize()
            .is_ok_and(|out| args.file.canonicalize().is_ok_and(|trace| trace == out))
    }) {
        return Err(Error::input(
            "--out names the trace itself, which would be lost",
        ));
    }
    let text = export::render(history, args.format, ascii)?;
    match &args.out {
        Some(path) => {
            std::fs::write(path, text).context(format_args!("cannot write {}", path.display()))?
        }
        None => output::write(text.as_bytes())?,
    }
    Ok(Exit::AsExpected)
}
