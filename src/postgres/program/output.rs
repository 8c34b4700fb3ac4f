//! What a program prints, as lines that are safe to show and to store.
//!
//! A program's standard output and standard error share one socket, which `Instance::settle` reads. Each
//! line has its secrets hidden, is cut short and is made printable. The first lines go to the trace, and
//! the last few are kept for error messages, so memory stays bounded however much it prints.

use std::collections::VecDeque;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use super::secrets::Secrets;
use crate::util::text;

const LAST_LINES: usize = 12;
/// A trace keeps only this many of a program's lines, from the start.
const FIRST_LINES: usize = 200;
const KEPT_BYTES: usize = 400;
/// A line is read up to this length, far beyond `KEPT_BYTES`. Secrets are hidden before the cut, so that it
/// cannot leave half of one in view.
const LINE_BYTES: usize = 16_384;
/// The most reads in one call of `Output::read`, so that a program that prints without end cannot stall the
/// lab.
const READS_PER_TURN: usize = 8;

pub struct Output {
    stream: UnixStream,
    secrets: Rc<Secrets>,
    unfinished_line: Vec<u8>,
    lines_read: usize,
    untaken: Vec<String>,
    last_lines: VecDeque<String>,
}

impl Output {
    /// `stream` must not block.
    pub fn new(stream: UnixStream, secrets: Rc<Secrets>) -> Self {
        Self {
            stream,
            secrets,
            unfinished_line: Vec::new(),
            lines_read: 0,
            untaken: Vec::new(),
            last_lines: VecDeque::new(),
        }
    }

    /// Returns whether anything came.
    pub fn read(&mut self) -> bool {
        let mut buffer = [0; 8192];

        for turn in 0..READS_PER_TURN {
            let Ok(length @ 1..) = self.stream.read(&mut buffer) else {
                return turn > 0;
            };
            for &byte in &buffer[..length] {
                if byte == b'\n' {
                    self.end_line();
                } else if self.unfinished_line.len() < LINE_BYTES {
                    self.unfinished_line.push(byte);
                }
            }
        }
        true
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished_line);
        let mut line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        self.secrets.hide(&mut line);
        let line = text::without_passwords(&line);
        let line = text::printable(&line[..line.floor_char_boundary(KEPT_BYTES)]).into_owned();

        self.lines_read += 1;
        if self.lines_read <= FIRST_LINES {
            self.untaken.push(line.clone());
        }
        if self.last_lines.len() == LAST_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }

    /// Forgets what an earlier copy of the program printed.
    pub fn restart(&mut self) {
        self.read();
        self.lines_read = 0;
        self.unfinished_line.clear();
        self.untaken.clear();
        self.last_lines.clear();
    }

    /// The lines for the trace that have come since the last call.
    pub fn take_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.untaken)
    }

    /// The program's last lines, worded to follow a sentence in an error message.
    pub fn tail(&mut self) -> String {
        self.read();
        if !self.unfinished_line.is_empty() {
            self.end_line();
        }
        let lines = self.last_lines.iter().filter(|line| !line.is_empty());
        let lines: String = lines.map(|line| format!("\n    {line}")).collect();

        match lines.is_empty() {
            true => "It printed nothing".into(),
            false => format!("Its last output:{lines}"),
        }
    }
}
