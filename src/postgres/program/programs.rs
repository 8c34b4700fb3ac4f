//! The flags that name the user's programs: `--worker`, `--setup` and the rest.
//!
//! `clap` fills in `Programs`, and `Project::fill_in` adds what `leaselab.toml` gives. The engine then asks
//! `for_operation` which program, if any, runs an operation. Reports print the flags again so that a
//! finding can be replayed. Commands may contain secrets, so there are three forms: `flags`,
//! `flags_without_secrets` and `flag_names`.

use std::str::FromStr;

use super::command_line::CommandLine;
use super::network::{Address, Refused};
use super::outside::Mock;
use super::secrets::Secrets;
use super::stale_dates::CopyPoints;
use crate::format::design::Design;
use crate::model::Op;
use crate::util::text;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Real programs")]
pub struct Programs {
    /// Each worker is this program, and not the design's SQL
    #[arg(long, global = true, value_name = "CMD")]
    pub worker: Option<CommandLine>,

    /// Run this once after `schema` and `setup`: the library's own migrations, say
    #[arg(long, global = true, value_name = "CMD")]
    pub setup: Option<CommandLine>,

    /// Enqueue one job with this, where the design has no `enqueue`
    #[arg(long, global = true, value_name = "CMD")]
    pub submit: Option<CommandLine>,

    /// The rescue of lost jobs, if it is a program of its own; it may do one pass, or keep running
    #[arg(long, global = true, value_name = "CMD")]
    pub reaper: Option<CommandLine>,

    /// A task, such as a cancel, that can run at any moment for the job in LEASELAB_JOB; may be repeated
    #[arg(long = "task", global = true, value_name = "NAME=CMD")]
    pub tasks: Vec<TaskProgram>,

    /// Pass calls to LEASELAB_OUTSIDE_URL on to your own mock, on loopback
    #[arg(long, global = true, value_name = "URL")]
    pub outside_mock: Option<Mock>,

    /// Let programs connect there, or to the socket at this path; may be repeated
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub allow: Vec<Address>,

    /// The flags whose commands came from `leaselab.toml`. A printed command line need not repeat those.
    #[arg(skip)]
    pub(super) from_project: Vec<String>,

    #[arg(skip)]
    pub refused: Refused,

    #[arg(skip)]
    pub(super) copy_points: CopyPoints,
}

#[derive(Debug, Clone)]
pub struct TaskProgram {
    pub op: Op,
    pub(super) line: CommandLine,
}

impl FromStr for TaskProgram {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, line) = text
            .split_once('=')
            .ok_or("write it as NAME=CMD, as in cancel='python cancel.py'")?;
        match name.trim().parse()? {
            op @ Op::Task(_) => Ok(Self {
                op,
                line: line.parse()?,
            }),
            op => Err(format!(
                "`{op}` is the name of an operation; give the task another"
            )),
        }
    }
}

impl Programs {
    /// The program that runs `op`, or for `None` the worker. Where there is none, the design's SQL does.
    pub fn for_operation(&self, op: Option<Op>, design: &Design) -> Option<&CommandLine> {
        match op {
            None => self.worker.as_ref(),
            Some(Op::Enqueue) => self.submit.as_ref().filter(|_| !design.has(Op::Enqueue)),
            Some(Op::Reap) => self.reaper.as_ref(),
            Some(op) => self
                .tasks
                .iter()
                .rfind(|task| task.op == op)
                .map(|task| &task.line),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.worker.is_none() && self.setup.is_none()
    }

    /// A flag that was given, and that means nothing without `--worker`.
    pub fn flag_that_needs_worker(&self) -> Option<&'static str> {
        let flags = [
            ("--submit", self.submit.is_some()),
            ("--reaper", self.reaper.is_some()),
            ("--task", !self.tasks.is_empty()),
            ("--outside-mock", self.outside_mock.is_some()),
        ];
        let given = flags.into_iter().find(|(_, is_given)| *is_given);
        given
            .map(|(flag, _)| flag)
            .filter(|_| self.worker.is_none())
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::of(self.commands().map(|(_, line)| line.as_str()))
    }

    /// The words of all the commands, some of which name files.
    pub fn words(&self) -> Vec<String> {
        self.commands()
            .flat_map(|(_, line)| shlex::split(line.as_str()))
            .flatten()
            .collect()
    }

    /// The flags that name the same programs again, each after a space.
    pub fn flags(&self) -> String {
        self.flags_with(&Secrets::default())
    }

    /// Like `flags`, with `$NAME` in place of each variable's value. This form is for CI logs.
    pub fn flags_without_secrets(&self) -> String {
        self.flags_with(&self.secrets())
    }

    /// Like `flags`, with placeholders such as `CMD` for all values. This form is for files.
    pub fn flag_names(&self) -> String {
        let commands = self.commands().map(|(flag, _)| format!(" {flag}CMD"));
        let mock = self
            .outside_mock
            .iter()
            .map(|_| " --outside-mock URL".into());
        let allowed = self.allow.iter().map(|_| " --allow HOST:PORT".into());
        commands.chain(mock).chain(allowed).collect()
    }

    fn flags_with(&self, secrets: &Secrets) -> String {
        let typed = self
            .commands()
            .filter(|(flag, _)| !self.from_project.contains(flag));
        let commands = typed.map(|(flag, line)| {
            let mut line = line.as_str().to_owned();
            secrets.hide(&mut line);
            format!(" {flag}{}", text::shell_word(&line))
        });
        let mock = self
            .outside_mock
            .iter()
            .map(|mock| format!(" --outside-mock {mock}"));
        let allowed = self
            .allow
            .iter()
            .map(|address| format!(" --allow {address}"));
        commands.chain(mock).chain(allowed).collect()
    }

    /// Each command, with the text that precedes it on leaselab's command line, such as `--task cancel=`.
    pub fn commands(&self) -> impl Iterator<Item = (String, &CommandLine)> {
        let named = [
            ("worker", &self.worker),
            ("setup", &self.setup),
            ("submit", &self.submit),
            ("reaper", &self.reaper),
        ];
        let named = named
            .into_iter()
            .filter_map(|(name, line)| Some((format!("--{name} "), line.as_ref()?)));
        named.chain(
            self.tasks
                .iter()
                .map(|task| (format!("--task {}=", task.op), &task.line)),
        )
    }
}
