//! Standard output for people or for programs. Text from files is made harmless on its way out.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crossterm::style::Stylize;
use indicatif::{ProgressBar, ProgressStyle};

use super::ci::{Reported, github};
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, Reading, Warning};
use crate::model::{Guarantee, Guarantees};
use crate::render::steps::{self, StepTable};
use crate::util::error::{Context, Result};
use crate::util::text;

/// For the step view, where there is no terminal to ask.
const STEPS_WIDTH: usize = 110;

pub struct Output {
    pub json: bool,
    ascii: bool,
    colour: bool,
    /// Whether GitHub Actions reads the output for commands.
    is_watched: bool,
}

/// A closed pipe is not an error: the command still ends with its own exit code.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// A line on standard error.
pub fn note(message: impl Display) {
    _ = writeln!(
        io::stderr(),
        "{}",
        text::printable_lines(&message.to_string())
    );
}

pub fn warn(reading: &Reading) {
    for Warning { line, message } in &reading.warnings {
        note(format_args!("warning: {}:{line}: {message}", reading.file));
    }
}

impl Output {
    pub fn new(json: bool, ascii: bool) -> Self {
        Self {
            json,
            ascii,
            colour: io::stdout().is_terminal() && crate::app::tui::wants_colour(),
            is_watched: github::is_active(),
        }
    }

    pub fn line(&self, line: impl Display) -> Result<()> {
        self.toned(Tone::Plain, line)
    }

    /// Prints nothing under `--json`.
    pub fn toned(&self, tone: Tone, line: impl Display) -> Result<()> {
        if self.json {
            return Ok(());
        }

        let mut line = text::printable_lines(&line.to_string());
        if self.ascii {
            line = line.chars().map(text::to_ascii).collect();
        }
        if self.is_watched {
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
        write(format!("{styled}\n").as_bytes())
    }

    /// Prints nothing without `--json`.
    pub fn object(&self, object: &serde_json::Value) -> Result<()> {
        if self.json {
            write(format!("{object}\n").as_bytes())
        } else {
            Ok(())
        }
    }

    /// One line of a timeline, if the event is worth one.
    pub fn event(&self, event: &Event) -> Result<()> {
        let Some(tone) = narrate::tone(&event.kind) else {
            return Ok(());
        };

        // A command names its worker itself.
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
            .filter(|_| io::stdout().is_terminal());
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

    pub fn annotate(&self, reported: &Reported) -> Result<()> {
        match github::annotation(reported) {
            // The GitHub Actions runner reads commands from standard error as well as standard output.
            Some(command) if self.json => note(command),
            Some(command) => write(format!("{command}\n").as_bytes())?,
            None => {}
        }
        Ok(())
    }

    /// A line for each guarantee.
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

    /// What the exit code will say, in words.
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
