//! Lets the person edit the design's SQL in their own editor, without leaving the screen.
//!
//! `ask_to_edit` chooses the file and queues an `ExternalAction::Edit`. The main loop then hands over the
//! terminal and calls `run`. When the editor exits, `read_again` puts the new SQL to use.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::app::App;
use super::intent::{ExternalAction, Intent, PendingAction};
use super::{challenges, files, search_keys};
use crate::format::design::Design;
use crate::util::error::{Context, Error, Result};

pub fn ask_to_edit(app: &mut App) -> Result<()> {
    if app.refuses_other_designs() {
        return Ok(());
    }
    search_keys::close(app);

    let file = match app
        .attempt
        .as_ref()
        .and_then(|attempt| attempt.file.clone())
    {
        Some(file) => file,
        None => design_file(app)?,
    };
    app.external.push(ExternalAction::Edit(file, None));
    Ok(())
}

/// The file to edit. A design that has none, such as a built-in one, is first copied to a new file.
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
    let path = files::save_copy(design)?;
    app.design_copy = Some((design.name.clone(), path.clone()));
    Ok(path)
}

/// Runs the editor and waits for it to exit. It runs through the shell because, as with git, `EDITOR` may
/// include arguments.
pub fn run(file: &Path, line: Option<usize>) -> Result<()> {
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
        .args(arguments(&editor, file, line));
    match command.status().context("cannot start /bin/sh")? {
        status if status.success() => Ok(()),
        status => Err(Error::input(format!(
            "The editor `{editor}` failed ({status}). Set EDITOR to another, or edit {} yourself.",
            file.display()
        ))),
    }
}

/// Most editors take `+LINE FILE`. A few take `FILE:LINE`, and would open a file named `+LINE`.
fn arguments(editor: &str, file: &Path, line: Option<usize>) -> Vec<OsString> {
    // The `./` keeps the editor from reading a name that begins with `-` or `+` as an option.
    let file = Path::new(".").join(file).into_os_string();
    let Some(line) = line else { return vec![file] };
    let mut at_line = file.clone();
    at_line.push(format!(":{line}"));

    let program = editor
        .split_whitespace()
        .next()
        .and_then(|program| program.rsplit('/').next());
    match program {
        Some("code" | "codium" | "cursor") => vec!["--goto".into(), at_line],
        Some("subl" | "zed") => vec![at_line],
        _ => vec![format!("+{line}").into(), file],
    }
}

/// After an edit, restarts whatever was using the design: the search, the challenge's check, or the run.
pub fn read_again(app: &mut App, file: &Path) -> Result<()> {
    if app.search.is_some() {
        search_keys::search_again(app)?;
    } else if app.attempt.is_some() {
        challenges::check(app, file);
    } else {
        app.ask(PendingAction::Intent(Intent::Restart(Design::read(file)?)));
    }
    Ok(())
}
