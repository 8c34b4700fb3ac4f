//! One program, with all the processes that it starts. None of them outlives the lab.

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::str::FromStr;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::activity::Activity;
use crate::util::error::{Context, Error, Result};
use crate::util::text;

const LINES_KEPT: usize = 12;
const LINE_BYTES: usize = 400;
/// A program that writes without end gets no more of the lab's time than this many reads a turn.
const READS_PER_TURN: usize = 8;

/// As the user typed it, for `sh` to read.
#[derive(Debug, Clone)]
pub struct CommandLine(String);

pub struct Process {
    line: CommandLine,
    child: Child,
    watchdog: Child,
    output: UnixStream,
    unfinished_line: Vec<u8>,
    last_lines: VecDeque<String>,
    pub activity: Activity,
}

impl FromStr for CommandLine {
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        match line.trim() {
            "" => Err("the command is empty"),
            line => Ok(Self(line.into())),
        }
    }
}

impl CommandLine {
    pub fn quoted(&self) -> String {
        format!("'{}'", self.0.replace('\'', r"'\''"))
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`", text::printable(&self.0))
    }
}

impl Process {
    /// It inherits no variable that could lead it to another database.
    pub fn start(line: &CommandLine, variables: &[(&str, String)]) -> Result<Self> {
        const FAILED: &str = "cannot start /bin/sh";
        let (output, its_end) = UnixStream::pair().context(FAILED)?;
        output.set_nonblocking(true).context(FAILED)?;

        let mut command = Command::new("/bin/sh");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("PG") || text.ends_with("DATABASE_URL") {
                command.env_remove(&name);
            }
        }
        let mut child = command
            .args(["-c", &line.0])
            .envs(variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(OwnedFd::from(its_end.try_clone().context(FAILED)?))
            .stderr(OwnedFd::from(its_end))
            .process_group(0)
            .spawn()
            .context(FAILED)?;

        let group = Pid::from_raw(child.id() as i32);
        let watchdog = Command::new("/bin/sh")
            .args([
                "-c",
                include_str!("watchdog.sh"),
                "watchdog",
                &group.to_string(),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .inspect_err(|_| {
                _ = killpg(group, Signal::SIGKILL);
                _ = child.wait();
            })
            .context(FAILED)?;

        Ok(Self {
            line: line.clone(),
            child,
            watchdog,
            output,
            unfinished_line: Vec::new(),
            last_lines: VecDeque::new(),
            activity: Activity::of_group(group),
        })
    }

    pub fn signal(&self, signal: Signal) {
        _ = killpg(Pid::from_raw(self.child.id() as i32), signal);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// The lines that it has finished since the last call.
    pub fn read_output(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut buffer = [0; 8192];

        for _ in 0..READS_PER_TURN {
            let Ok(length @ 1..) = self.output.read(&mut buffer) else {
                break;
            };

            for &byte in &buffer[..length] {
                if byte == b'\n' {
                    lines.push(self.take_line());
                } else if self.unfinished_line.len() < LINE_BYTES {
                    self.unfinished_line.push(byte);
                }
            }
        }

        self.last_lines.extend(lines.iter().cloned());
        self.last_lines
            .drain(..self.last_lines.len().saturating_sub(LINES_KEPT));
        lines
    }

    fn take_line(&mut self) -> String {
        let bytes = std::mem::take(&mut self.unfinished_line);
        let line = text::without_passwords(String::from_utf8_lossy(&bytes).trim_end());

        text::printable(&line).into()
    }

    /// An error that says `what` the program did, and shows its last output.
    pub fn complaint(&mut self, what: impl fmt::Display) -> Error {
        self.read_output();
        let last = self.take_line();
        let lines = self
            .last_lines
            .iter()
            .chain([&last])
            .filter(|line| !line.is_empty());
        let output: String = lines.map(|line| format!("\n    {line}")).collect();

        Error::input(match output.is_empty() {
            true => format!("{} {what}. It printed nothing", self.line),
            false => format!("{} {what}. Its last output:{output}", self.line),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        drop(self.watchdog.stdin.take());

        _ = self.watchdog.wait();
        _ = self.child.wait();
    }
}
