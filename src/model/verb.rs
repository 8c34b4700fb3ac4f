//! The word that a script line starts with, such as `spawn` or `drop-ack`.
//!
//! `format/scenario/line.rs` parses the rest of the line, and needs a row of `USAGE` for every verb.
//! Traces store commands as text, so views use `Verb::read` to tell what kind a command is. The verb of
//! a fault must have the same name as its `ActorFault`.

use strum::{AsRefStr, EnumString};

#[derive(Debug, Clone, Copy, PartialEq, Eq, AsRefStr, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    Spawn,
    Enqueue,
    Submit,
    Do,
    Pause,
    Suspend,
    Hold,
    Resume,
    Step,
    Kill,
    Stop,
    Restart,
    Delay,
    Partition,
    Heal,
    Disconnect,
    DropAck,
    Fail,
    Hang,
    Skew,
    CrashDb,
    Until,
    Advance,
    Wait,
    Expire,
    Jump,
    Supply,
    Chaos,
    Recover,
    Sql,
    Say,
    Narrate,
}

impl Verb {
    /// Splits a script line into its verb and the rest. The error is the first word, if that is not a
    /// verb.
    pub fn read(line: &str) -> Result<(Self, &str), &str> {
        let line = line.trim();
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));

        match word.to_lowercase().replace('_', "-").parse() {
            Ok(verb) => Ok((verb, rest.trim())),
            Err(_) => Err(word),
        }
    }
}
