//! The SQL that a player has written to mend a design. It takes the run's place on screen until
//! there is a run of that SQL to show, so that nothing on screen belongs to an earlier answer.

use std::path::Path;

use crate::format::source::Source;
use crate::util::error::Error;

pub struct Draft {
    pub lines: Vec<String>,
    /// The index of the line that is kept in view.
    pub cursor: usize,
    /// The index of the line that an error points at.
    pub faulty_line: Option<usize>,
    /// The file's name, as errors give it.
    file: String,
}

impl Draft {
    /// A file that cannot be read gives no lines. The check of its design says why.
    pub fn read(file: &Path) -> Self {
        let source = Source::read(file);
        let text = source.as_ref().map_or("", |source| source.text.trim_end());
        let lines: Vec<_> = text
            .lines()
            .map(|line| line.replace('\t', "    "))
            .collect();

        Self {
            // The statement to mend comes last in the file.
            cursor: lines.len().saturating_sub(1),
            lines,
            faulty_line: None,
            file: file.display().to_string(),
        }
    }

    /// Marks the line that `error` points at, if it is in this file, and returns the error's words.
    pub fn point_at(&mut self, error: &Error) -> String {
        match error {
            Error::Input(input)
                if let Some(location) = &input.location
                    && location.file == self.file =>
            {
                self.cursor = location.line.saturating_sub(1);
                self.faulty_line = Some(self.cursor);
                format!("Line {}: {}", location.line, input.message)
            }
            _ => error.headline(),
        }
    }

    pub fn move_cursor(&mut self, lines: isize) {
        let last = self.lines.len().saturating_sub(1);
        self.cursor = self.cursor.saturating_add_signed(lines).min(last);
    }
}
