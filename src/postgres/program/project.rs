//! `leaselab.toml`: the commands of a project, so that nobody has to type them twice.
//!
//! ```toml
//! design = "leaselab.sql"
//! worker = "bin/rails jobs:work"
//!
//! [task]
//! cancel = "bin/rails runner 'Order.last.cancel!'"
//! ```
//!
//! The file makes the lab run commands, as a Makefile does. So it is read from the current folder only,
//! and no other file can point to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use toml::Spanned;

use super::command_line::CommandLine;
use super::programs::{Programs, TaskProgram};
use crate::format::source::Source;
use crate::util::error::{Context, Error, Result};
use crate::util::{signals, text};

pub const PROJECT_FILE: &str = "leaselab.toml";

const VERSION: u32 = 1;
const MOCK_START_TIME: Duration = Duration::from_secs(30);

pub struct Project {
    pub design: Option<String>,
    programs: Programs,
    /// The command that starts the server at `outside-mock`.
    mock: Option<CommandLine>,
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    design: Option<String>,
    worker: Option<Text>,
    setup: Option<Text>,
    submit: Option<Text>,
    reaper: Option<Text>,
    #[serde(default, alias = "tasks")]
    task: Tasks,
    #[serde(alias = "outside_mock")]
    outside_mock: Option<Text>,
    mock: Option<Text>,
    #[serde(default)]
    allow: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a table of tasks, such as `task = { cancel = \"python cancel.py\" }`"
)]
enum Tasks {
    ByName(BTreeMap<String, String>),
    /// Each as the flag takes it: `NAME=CMD`.
    AsFlags(Vec<String>),
}

impl Default for Tasks {
    fn default() -> Self {
        Self::AsFlags(Vec::new())
    }
}

/// The user's mock. It ends when this is dropped, and also if the lab is killed.
pub struct RunningMock(Child);

impl Project {
    /// `None` if the current folder has no such file.
    pub fn read() -> Result<Option<Self>> {
        let path = Path::new(PROJECT_FILE);
        path.exists()
            .then(|| Self::parse(&Source::read(path)?))
            .transpose()
    }

    fn parse(source: &Arc<Source>) -> Result<Self> {
        fn value<T: FromStr<Err: Display>>(
            source: &Arc<Source>,
            text: Option<Text>,
        ) -> Result<Option<T>> {
            let parse = |text: Text| {
                text.get_ref()
                    .parse()
                    .map_err(|why| source.at(text.span().start).error(why))
            };
            text.map(parse).transpose()
        }

        source.check_version(VERSION)?;
        let file: File = source.toml()?;
        let tasks = match file.task {
            Tasks::ByName(tasks) => tasks
                .iter()
                .map(|(name, line)| format!("{name}={line}"))
                .collect(),
            Tasks::AsFlags(tasks) => tasks,
        };
        let task = |task: &String| {
            task.parse()
                .map_err(|why| Error::input(format!("{PROJECT_FILE}: in `task`: {why}")))
        };

        Ok(Self {
            design: file.design,
            mock: value(source, file.mock)?,
            programs: Programs {
                worker: value(source, file.worker)?,
                setup: value(source, file.setup)?,
                submit: value(source, file.submit)?,
                reaper: value(source, file.reaper)?,
                tasks: tasks.iter().map(task).collect::<Result<_>>()?,
                outside_mock: value(source, file.outside_mock)?,
                allow: file
                    .allow
                    .into_iter()
                    .filter_map(|address| value(source, Some(address)).transpose())
                    .collect::<Result<_>>()?,
                ..Programs::default()
            },
        })
    }

    /// Adds the file's programs wherever `flags` name none. Returns a line for each command that it has
    /// added.
    pub fn fill_in(&mut self, flags: &mut Programs) -> Vec<String> {
        let named: Vec<_> = flags.commands().map(|(flag, _)| flag).collect();
        let own = self.programs.clone();
        // If a flag overrules the file's `outside-mock`, the file's `mock` command is not run: the user
        // starts that mock.
        self.mock = self
            .mock
            .take()
            .filter(|_| flags.outside_mock.is_none() || own.outside_mock.is_none());

        flags.worker = flags.worker.take().or(own.worker);
        flags.setup = flags.setup.take().or(own.setup);
        flags.submit = flags.submit.take().or(own.submit);
        flags.reaper = flags.reaper.take().or(own.reaper);
        flags.outside_mock = flags.outside_mock.take().or(own.outside_mock);
        let is_new = |task: &TaskProgram| flags.tasks.iter().all(|given| given.op != task.op);
        flags
            .tasks
            .extend(Vec::from_iter(own.tasks.into_iter().filter(is_new)));
        if flags.allow.is_empty() {
            flags.allow = own.allow;
        }
        flags.from_project = Vec::from_iter(
            flags
                .commands()
                .map(|(flag, _)| flag)
                .filter(|flag| !named.contains(flag)),
        );

        let added = flags.commands().filter(|(flag, _)| !named.contains(flag));
        let added = added.map(|(flag, line)| (flag.trim_matches(['-', ' ', '=']).to_owned(), line));
        let all = added.chain(self.mock.iter().map(|line| ("mock".into(), line)));
        all.map(|(name, line)| format!("{name}: {}", line.for_display()))
            .collect()
    }

    /// Starts the mock if the file names one, and waits until it listens.
    pub fn start_mock(&self, programs: &Programs) -> Result<Option<RunningMock>> {
        let Some(line) = &self.mock else {
            return Ok(None);
        };
        let Some(mock) = &programs.outside_mock else {
            return Err(Error::input(format!(
                "{PROJECT_FILE} names a `mock` command, so it needs `outside-mock` too: the URL at which that listens"
            )));
        };

        // The shell waits for the lab's end of the pipe to close, and then kills its whole process group.
        // The pipe also closes if the lab is killed, so the mock never outlives it.
        let mut shell = Command::new("/bin/sh");
        shell.args([
            "-c",
            "sh -c \"$1\" >&2 & read _; kill -KILL 0",
            "mock",
            line.as_str(),
        ]);
        let running = RunningMock(
            shell
                .stdin(Stdio::piped())
                .process_group(0)
                .spawn()
                .context("cannot start the mock")?,
        );

        let deadline = Instant::now() + MOCK_START_TIME;
        while TcpStream::connect(mock.address).is_err() {
            signals::check()?;
            if Instant::now() > deadline {
                return Err(Error::input(format!(
                    "the mock {line} did not listen at {} within {} s",
                    mock.address,
                    MOCK_START_TIME.as_secs()
                )));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Some(running))
    }

    /// The text of a `leaselab.toml` for these programs, and the names of the variables that its commands
    /// read in place of secrets.
    pub fn text(design: &str, programs: &Programs) -> (String, BTreeSet<String>) {
        let (secrets, mut variables) = (programs.secrets(), BTreeSet::new());
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let mut file = format!(
            "# `leaselab explore` runs these commands, in this folder. A flag overrules its key.\nversion = {VERSION}\ndesign = {}\n",
            quoted(design)
        );

        for (flag, line) in programs.commands() {
            let mut line = line.as_str().to_owned();
            variables.extend(secrets.move_to_variables(&mut line));
            let key = flag.trim_matches(['-', ' ', '=']).replace(' ', ".");
            file += &format!("{key} = {}\n", quoted(&text::without_passwords(&line)));
        }
        if let Some(mock) = &programs.outside_mock {
            file += &format!(
                "outside-mock = {}\n# mock = \"a command that starts it\"\n",
                quoted(&mock.to_string())
            );
        }
        if !programs.allow.is_empty() {
            file += &format!(
                "allow = [{}]\n",
                text::list(
                    programs
                        .allow
                        .iter()
                        .map(|address| quoted(address.as_str()))
                )
            );
        }
        (file, variables)
    }
}

impl Drop for RunningMock {
    fn drop(&mut self) {
        // `wait` first closes the shell's standard input, which makes the shell kill the mock.
        _ = self.0.wait();
    }
}
