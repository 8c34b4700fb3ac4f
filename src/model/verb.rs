//! The word that a script line starts with.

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
    /// A script line's verb and the rest of the line, or else the word that is no verb.
    pub fn read(line: &str) -> Result<(Self, &str), &str> {
        let line = line.trim();
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));

        match word.to_lowercase().replace('_', "-").parse() {
            Ok(verb) => Ok((verb, rest.trim())),
            Err(_) => Err(word),
        }
    }
}
