//! The files that the screen lists when it closes.

use std::fmt;
use std::path::PathBuf;

use crate::dirs;
use crate::error::Result;
use crate::model::Guarantees;
use crate::scenario::{Command, Line, Scenario};

pub enum WrittenFile {
    Trace(PathBuf),
    Scenario(PathBuf),
}

impl fmt::Display for WrittenFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Trace(path) => write!(f, "Trace: {}", path.display()),
            Self::Scenario(path) => write!(f, "Scenario: {}", path.display()),
        }
    }
}

/// Writes `script` as a scenario that expects what has broken.
pub fn save_scenario(
    scenario: &Scenario,
    script: Vec<Line>,
    broken: Guarantees,
    about: String,
) -> Result<PathBuf> {
    let mut saved = scenario.with_script(script);
    let is_sql = |line: &Line| matches!(line.command, Command::Sql(_));
    saved.settings.keep_going = saved.script.iter().any(is_sql);
    saved.about = about;
    saved.expect_broken = broken;

    let name = format!("{}-saved", scenario.name.trim_end_matches("-saved"));
    saved.save(&dirs::scenarios()?, &name, false)
}
