//! Editing the design from the screen.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::app::App;
use super::challenges;
use super::intent::{ExternalAction, Intent, PendingAction};
use crate::format::design::Design;
use crate::util::error::{Context, Error, Result};
use crate::util::{dirs, replace};

pub fn ask_to_edit(app: &mut App) -> Result<()> {
    if app.refuses_other_designs() {
        return Ok(());
    }

    let file = match app
        .attempt
        .as_ref()
        .and_then(|attempt| attempt.file.clone())
    {
        Some(file) => file,
        None => design_file(app)?,
    };
    app.external.push(ExternalAction::Edit(file));
    Ok(())
}

/// A design that has no file of its own is copied to one.
fn design_file(app: &mut App) -> Result<PathBuf> {
    let live = app.link.run.as_ref().map(|run| &run.scenario.design);
    let design = live.or(app.history.design());
    let design = design.ok_or_else(|| Error::input("This trace has no design to edit."))?;
    if let Some(path) = &design.path {
        return Ok(path.clone());
    }

    // An existing copy is reused even if it did not parse, so that no edit is lost.
    if let Some((_, path)) = app
        .design_copy
        .as_ref()
        .filter(|(of, _)| *of == design.name)
    {
        return Ok(path.clone());
    }
    let text = design.as_editable();
    let path = replace::write_new(
        &dirs::designs()?,
        &format!("my-{}", dirs::slug(&design.name)),
        "sql",
        &text,
    )?;
    app.design_copy = Some((design.name.clone(), path.clone()));
    Ok(path)
}

/// Returns once the editor has ended. As for git, its name may come with arguments.
pub fn run(file: &Path) -> Result<()> {
    let named = |name| {
        std::env::var(name)
            .ok()
            .filter(|value| !value.trim().is_empty())
    };
    let editor = named("EDITOR")
        .or_else(|| named("VISUAL"))
        .unwrap_or_else(|| "vi".into());

    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &format!("{editor} \"$@\""), "editor"])
        .arg(file);
    match command.status().context("cannot start /bin/sh")? {
        status if status.success() => Ok(()),
        status => Err(Error::input(format!(
            "The editor `{editor}` failed ({status}). Set EDITOR to another, or edit {} yourself.",
            file.display()
        ))),
    }
}

/// Checks or plays the design as its file now has it.
pub fn read_again(app: &mut App, file: &Path) -> Result<()> {
    if app.attempt.is_some() {
        challenges::check(app, file);
    } else {
        app.ask(PendingAction::Intent(Intent::Restart(Design::read(file)?)));
    }
    Ok(())
}
