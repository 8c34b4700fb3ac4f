//! Reads whether a thread is running, from `/proc`.
//!
//! The supervisor uses this to tell when a program has fallen asleep, and the proxy to tell whether a
//! backend is still working on a statement.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// It runs, is ready to, or waits for a disk.
    Running,
    /// It waits for its tracer, or is suspended under one.
    Traced,
    /// It waits for something else, or has ended and not yet been reaped.
    Asleep,
    /// It has gone, or `/proc` cannot be read.
    Unknown,
}

/// A thread's `stat` file, kept open because it is read after every step.
pub struct StateFile(Option<File>);

impl StateFile {
    pub fn open(process: Pid, thread: Pid) -> Self {
        Self(File::open(format!("/proc/{process}/task/{thread}/stat")).ok())
    }

    pub fn read(&self) -> State {
        let mut text = [0; 64];
        let length = self
            .0
            .as_ref()
            .and_then(|file| file.read_at(&mut text, 0).ok());
        let text = &text[..length.unwrap_or(0)];

        // The state follows the thread's name, which is in brackets.
        let name_end = text.iter().rposition(|byte| *byte == b')');
        match name_end.and_then(|end| text.get(end + 2)) {
            Some(b'R' | b'D') => State::Running,
            Some(b't') => State::Traced,
            Some(b'S' | b'T' | b'Z') => State::Asleep,
            _ => State::Unknown,
        }
    }
}
