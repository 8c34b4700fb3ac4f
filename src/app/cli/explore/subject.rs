//! Chooses the design that `explore` searches.
//!
//! That is the design named on the command line or in `leaselab.toml`, if there is one. Otherwise the lab
//! watches the user's programs and infers a design. It saves that to a file and reads it back, so that
//! the user can correct exactly what was searched.

use std::sync::Arc;

use super::args::Args;
use crate::app::cli::output::Output;
use crate::explore::{self, Inferred};
use crate::format::design::Design;
use crate::format::trace::narrate::Tone;
use crate::postgres::Target;
use crate::util::error::{Error, Result};
use crate::util::replace;

pub struct Subject {
    pub design: Arc<Design>,
    pub inferred: Option<Inferred>,
    /// The target, with its PostgreSQL installation already located.
    pub target: Target,
}

impl Subject {
    pub fn open(args: &Args, target: &Target, out: &Output) -> Result<Self> {
        if let Some(name) = &args.subject {
            return Ok(Self {
                design: Design::open(name)?,
                inferred: None,
                target: target.clone().resolved()?,
            });
        }
        if target.programs.worker.is_none() {
            return Err(Error::input(
                "there is nothing to search, and no leaselab.toml in this folder. Name a design, as in \
                 `leaselab explore my-queue.sql`, or your programs, with --worker CMD and --submit CMD",
            ));
        }

        let target = target.clone().resolved()?;
        let inferred = infer(&target, out)?;
        let path = replace::write_once(&args.folder()?, "inferred", "sql", &inferred.text)?;
        out.line(format_args!(
            "\nIf that is wrong, edit {} and name it after `explore`.\n",
            path.display()
        ))?;
        Ok(Self {
            design: Design::read(&path)?,
            inferred: Some(inferred),
            target,
        })
    }
}

/// Infers a design from a few runs of the user's programs, and prints a summary for the user to check.
pub fn infer(target: &Target, out: &Output) -> Result<Inferred> {
    out.toned(
        Tone::Caption,
        "Watching a few runs, to learn how the programs use their tables",
    )?;
    let inferred = explore::infer(target)?;
    for line in &inferred.summary {
        out.line(format_args!("  {line}"))?;
    }
    Ok(inferred)
}
