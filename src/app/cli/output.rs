//! Prints a command's report, as text for people or as JSON.
//!
//! A subcommand calls both `Output::line` (or `toned`) and `Output::object` without checking `--json`;
//! only one of the two prints anything. Warnings and errors go to standard error through `note`.
//!
//! Text may come from a user's files or programs, so control characters are replaced before it is
//! printed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crossterm::style::Stylize;
use indicatif::{ProgressBar, ProgressStyle};

use super::ci::{FindingReport, github};
use super::destination::Destination;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, Reading, Warning};
use crate::model::{Guarantee, Guarantees};
use crate::render::steps::{self, StepTable};
use crate::util::error::Result;
use crate::util::text;

/// The width of the step view when the output is not a terminal.
const STEPS_WIDTH: usize = 110;

pub struct Output {
    pub json: bool,
    stream: Stream,
    ascii: bool,
    colour: bool,
    /// Whether this runs under GitHub Actions, which would act on a line that looks like one of its
    /// commands.
    is_github_actions: bool,
}

/// Where the report goes.
#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn for_report(is_stdout_taken: bool) -> Self {
        match is_stdout_taken {
            true => Self::Stderr,
            false => Self::Stdout,
        }
    }

    fn is_terminal(self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stderr => io::stderr().is_terminal(),
        }
    }

    fn print(self, line: impl Display) -> Result<()> {
        let line = format!("{line}\n");
        match self {
            Self::Stdout => Destination::Stdout.write(&line)?,
            // If standard error cannot be written, there is nowhere left to say so.
            Self::Stderr => _ = io::stderr().write_all(line.as_bytes()),
        }
        Ok(())
    }
}

/// Prints a line on standard error, even under `--json`.
pub fn note(message: impl Display) {
    let mut lines = text::printable_lines(&message.to_string()).to_string();
    if github::is_active() {
        lines = github::escape_commands(&lines);
    }
    _ = writeln!(io::stderr(), "{lines}");
}

/// Prints the warnings that came up while a trace was read.
pub fn warn(reading: &Reading) {
    for Warning { line, message } in &reading.warnings {
        note(format_args!("warning: {}:{line}: {message}", reading.file));
    }
}

impl Output {
    pub fn new(json: bool, ascii: bool, stream: Stream) -> Self {
        Self {
            json,
            stream,
            ascii,
            colour: stream.is_terminal() && crate::app::tui::wants_colour(),
            is_github_actions: github::is_active(),
        }
    }

    pub fn line(&self, line: impl Display) -> Result<()> {
        self.toned(Tone::Plain, line)
    }

    /// Prints a line in the colour of `tone`. Under `--json` it prints nothing.
    pub fn toned(&self, tone: Tone, line: impl Display) -> Result<()> {
        if self.json {
            return Ok(());
        }

        let mut line = text::printable_lines(&line.to_string());
        if self.ascii {
            line = line.chars().map(text::to_ascii).collect();
        }
        if self.is_github_actions {
            line = github::escape_commands(&line);
        }

        let styled = match tone {
            _ if !self.colour => line.stylize(),
            Tone::Quiet => line.dim(),
            Tone::Caption => line.bold(),
            Tone::Warning => line.dark_yellow(),
            Tone::Blocked => line.dark_cyan().bold(),
            Tone::Harm => line.dark_red().bold(),
            Tone::Plain | Tone::Command => line.stylize(),
        };
        self.stream.print(styled)
    }

    /// Prints the command's JSON result. Without `--json` it prints nothing.
    pub fn object(&self, object: &serde_json::Value) -> Result<()> {
        if self.json {
            self.stream.print(object)
        } else {
            Ok(())
        }
    }

    /// Prints an event as one line of a timeline. Bookkeeping events, which have no tone, are skipped.
    pub fn event(&self, event: &Event) -> Result<()> {
        let Some(tone) = narrate::tone(&event.kind) else {
            return Ok(());
        };

        // The text of a command already contains its worker's name.
        let who = match event.kind.worker() {
            Some(worker) if tone != Tone::Command => format!("{} ", text::printable(worker)),
            _ => String::new(),
        };
        let line = format!(
            "{:>9} {} {}{}",
            event.t.stamp(),
            tone.sign(),
            text::pad(&who, 3),
            text::printable(&narrate::phrase(event))
        );

        self.toned(tone, line)
    }

    /// The step view, as wide as the terminal.
    pub fn steps(&self, table: &StepTable) -> Result<()> {
        let terminal = crossterm::terminal::size()
            .ok()
            .filter(|_| self.stream.is_terminal());
        let width = terminal.map_or(STEPS_WIDTH, |(columns, _)| {
            usize::from(columns).clamp(60, 160)
        });

        self.toned(Tone::Caption, steps::heading(table, &table.rows, width))?;
        for (row, line) in table
            .rows
            .iter()
            .zip(steps::lines(None, &table.rows, width))
        {
            self.toned(row.tone, line.text())?;
        }
        Ok(())
    }

    pub fn annotate(&self, reported: &FindingReport) -> Result<()> {
        match github::annotation(reported) {
            // The GitHub Actions runner reads commands from standard error as well as standard output.
            Some(command) if self.json => _ = writeln!(io::stderr(), "{command}"),
            Some(command) => self.stream.print(command)?,
            None => {}
        }
        Ok(())
    }

    /// Prints a line for each guarantee in `judged`, which says whether it held.
    pub fn verdict(
        &self,
        judged: &[Guarantee],
        broken: &Guarantees,
        unknown: &Guarantees,
        untested: &Guarantees,
        allows: &Guarantees,
    ) -> Result<()> {
        let width = judged
            .iter()
            .map(|guarantee| guarantee.as_str().chars().count())
            .fold(16, usize::max);

        for &guarantee in judged {
            let (tone, sign, standing) =
                match (broken.contains(&guarantee), allows.contains(&guarantee)) {
                    (true, true) => (Tone::Warning, '~', "broken, as this design allows"),
                    (true, false) => (Tone::Harm, '✗', "BROKEN"),
                    _ if unknown.contains(&guarantee) => {
                        (Tone::Quiet, '?', "unknown: no evidence either way")
                    }
                    _ if untested.contains(&guarantee) => (
                        Tone::Quiet,
                        '-',
                        "untested: nothing happened that could break it",
                    ),
                    _ => (Tone::Plain, '✓', "held"),
                };
            self.toned(
                tone,
                format_args!("  {sign} {guarantee:<width$} {standing}"),
            )?;
        }
        Ok(())
    }

    /// Compares what broke with what the scenario expects to break, prints the result, and returns
    /// whether they match. Guarantees that the design allows to break are ignored on both sides.
    pub fn expectation(
        &self,
        broken: &Guarantees,
        expected: &Guarantees,
        allows: &Guarantees,
    ) -> Result<bool> {
        let broken = broken - allows;
        let expected = expected - allows;
        let surprises = &broken - &expected;
        let missing = &expected - &broken;

        if !surprises.is_empty() {
            self.toned(
                Tone::Harm,
                format_args!("Broken: {}.", text::list(&surprises)),
            )?;
        }
        if !missing.is_empty() {
            self.toned(
                Tone::Warning,
                format_args!("Expected to break, but held: {}.", text::list(&missing)),
            )?;
        }
        if broken == expected && !broken.is_empty() {
            self.line(format_args!(
                "Broken, as the scenario expects: {}.",
                text::list(&broken)
            ))?;
        }

        Ok(broken == expected)
    }

    /// A bar on standard error, if that is a terminal.
    pub fn progress(&self, length: u64) -> ProgressBar {
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>3} {wide_msg}")
            .expect("a valid template");
        let style = if self.ascii {
            style.progress_chars("#-")
        } else {
            style
        };

        ProgressBar::new(length)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear)
    }
}
