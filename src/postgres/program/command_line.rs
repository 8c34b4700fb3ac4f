//! A command line that the user has given, such as the value of `--worker`.
//!
//! `CommandLine::command` turns it into a `/bin/sh` command for the supervisor to start. The line may
//! contain secrets, so messages and logs must show it through `Display` or `for_display`, which hide them.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::str::FromStr;

use super::secrets::Secrets;
use crate::util::text;

pub type Variables = Vec<(&'static str, OsString)>;

/// As the user typed it, for `sh` to read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CommandLine(String);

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
    /// The shell command that runs this line with `variables` set. It inherits no variable that could lead
    /// it to another database. It has its own process group, so Ctrl-C at the terminal does not reach it.
    pub(super) fn command(&self, variables: Variables) -> Command {
        let mut command = Command::new("/bin/sh");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("PG") || text.ends_with("DATABASE_URL") {
                command.env_remove(&name);
            }
        }
        command
            .args(["-c", &self.script()])
            .envs(variables)
            .stdin(Stdio::null())
            .process_group(0);
        command
    }

    /// The script for `sh -c`. A graceful stop sends `SIGTERM` to every process, and the shell must not
    /// exit before the program has. So a single command replaces the shell with `exec`. Anything else runs
    /// under a `trap`, which the shell acts on only after its current command has ended.
    fn script(&self) -> String {
        let has_operator = unquoted(&self.0).any(|c| ";&|(`\n".contains(c));
        let is_built_in = |word| [".", "!", "command", "eval", "exec", "exit"].contains(&word);

        match has_operator || self.0.split_whitespace().next().is_some_and(is_built_in) {
            true => format!("trap 'exit 143' TERM; {}", self.0),
            false => format!("exec env {}", self.0),
        }
    }

    /// The line as typed, with each likely secret replaced by a reference to a variable.
    pub(super) fn for_display(&self) -> String {
        let mut line = self.0.clone();
        Secrets::of([self.as_str()]).move_to_variables(&mut line);
        text::without_passwords(&line)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// The characters of a command line that no quote or backslash protects.
fn unquoted(line: &str) -> impl Iterator<Item = char> {
    let (mut quote, mut is_escaped) = (None, false);

    line.chars().filter(move |&c| {
        let was_bare = quote.is_none() && !is_escaped;
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        was_bare
    })
}

/// For messages, which also go to the log.
impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut line = self.0.clone();
        Secrets::of([self.as_str()]).hide(&mut line);
        write!(f, "`{}`", text::printable(&line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_command_takes_the_place_of_its_shell() {
        let is_single = |line: &str| CommandLine(line.into()).script().starts_with("exec env");

        assert!(is_single(r#"python -c "import a; a.b('\";')" 'c|d' e\&"#));
        assert!(!is_single(r#"python -c "a" && b"#));
        assert!(!is_single(". ./work.sh"));
        assert!(!is_single(r"a 'b\'; c"));
    }
}
