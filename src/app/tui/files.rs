//! Saves a run as a web page or as a scenario, and names the files that were written.
//!
//! `App::files` collects a `WrittenFile` for each trace, scenario and page. The list is printed after the
//! screen closes, since nothing that was on the screen stays in the terminal.

use crate::format::design::Design;
use std::fmt;
use std::path::PathBuf;

use crate::format::scenario::{Command, Line, Scenario};
use crate::model::Guarantees;
use crate::render::export;
use crate::render::history::History;
use crate::util::error::Result;
use crate::util::{dirs, replace};

pub enum WrittenFile {
    Trace(PathBuf),
    Scenario(PathBuf),
    Page(PathBuf),
}

impl fmt::Display for WrittenFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Trace(path) => write!(f, "Trace: {}", path.display()),
            Self::Page(path) => write!(f, "Page: {}", path.display()),
            Self::Scenario(path) => write!(f, "Scenario: {}", path.display()),
        }
    }
}

/// Writes a run, and the one that it is compared with, as one HTML page.
pub fn save_page(history: &History, second: Option<&History>) -> Result<PathBuf> {
    let page = export::page(history, second)?;
    let name = Some(dirs::slug(&history.header.scenario_name)).filter(|name| !name.is_empty());

    replace::write_new(
        &dirs::exports()?,
        name.as_deref().unwrap_or("run"),
        "html",
        &page,
    )
}

/// Saves `script` as a scenario that expects the guarantees in `broken` to break when it is run again.
pub fn save_scenario(
    scenario: &Scenario,
    script: Vec<Line>,
    broken: Guarantees,
    about: String,
) -> Result<PathBuf> {
    let mut saved = scenario.with_script(script);
    let is_sql = |line: &Line| matches!(line.command, Command::Sql(_));
    saved.settings.keep_going = saved.script.iter().any(is_sql);
    saved.about = match about.is_empty() {
        true => "A saved run: it plays the same faults again, at the same moments.".into(),
        false => about,
    };
    saved.expect_broken = broken;

    let name = format!("{}-saved", scenario.name.trim_end_matches("-saved"));
    saved.save(&dirs::scenarios()?, &name, false)
}

/// Copies a design that has no file, such as a built-in one, to a new file in the state folder.
pub fn save_copy(design: &Design) -> Result<PathBuf> {
    let name = format!("my-{}", dirs::slug(&design.name));
    replace::write_new(&dirs::designs()?, &name, "sql", &design.as_editable())
}
