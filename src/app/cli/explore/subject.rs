//! The design that `explore` searches: the one that is named, or else one that the lab infers.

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
    /// With its PostgreSQL found.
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

/// Watches the programs, and says how it has read their tables.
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
