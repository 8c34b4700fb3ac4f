//! Parses one script line, such as `delay A 500ms at complete`, into a `Command`.
//!
//! The first word is a `Verb`, and `Words` consumes the rest from left to right. Only the syntax is
//! checked here. Whether the workers, tasks and steps that a line names exist is checked by `lint.rs`.

use std::collections::VecDeque;
use std::str::FromStr;

use super::command::{ActorFault, Command, Enqueue, Fault, Line, Point, Spawn, TaskRun};
use crate::model::{ActorName, Millis, Op, Role, Verb};
use crate::util::{limits, text};

/// Each verb and its syntax, for error messages, the help and the prompt's completion. Every `Verb`
/// needs a row here, or parsing a line with that verb panics.
pub const USAGE: [(&str, &str); 32] = [
    (
        "spawn",
        "spawn A [work=D] [lease=D] [heartbeat=D] [job=N] [name=S] [once]",
    ),
    ("enqueue", "enqueue N [key=K] [fails=N] [kills=N] [poison]"),
    ("submit", "submit P [key=K]"),
    ("do", "do TASK [as NAME] [job=N]"),
    ("pause", "pause A [at POINT]"),
    ("suspend", "suspend A [at POINT]"),
    ("hold", "hold A [at POINT]"),
    ("resume", "resume A"),
    ("step", "step A [N|into]"),
    ("kill", "kill A [at POINT]"),
    ("stop", "stop A [at POINT]"),
    ("restart", "restart A [at POINT]"),
    ("delay", "delay A D [at POINT]"),
    ("partition", "partition A [at POINT]"),
    ("heal", "heal A"),
    ("disconnect", "disconnect A [at POINT]"),
    ("drop-ack", "drop-ack A [at POINT]"),
    ("fail", "fail A [at POINT]"),
    ("hang", "hang A [at POINT]"),
    ("skew", "skew A D [at POINT]"),
    ("crash-db", "crash-db [at A POINT]"),
    ("until", "until A [sends] POINT"),
    ("advance", "advance A POINT|done"),
    ("wait", "wait D"),
    ("expire", "expire"),
    ("jump", "jump D"),
    ("supply", "supply D"),
    ("chaos", "chaos on|off"),
    ("recover", "recover"),
    ("sql", "sql STATEMENT"),
    ("say", "say TEXT"),
    ("narrate", "narrate"),
];

type Parsed<T> = Result<T, String>;

impl FromStr for Line {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        let unknown = |word| text::unknown("command", word, USAGE.map(|(verb, _)| verb));
        let (verb, rest) = Verb::read(text).map_err(unknown)?;
        let (_, usage) = USAGE
            .into_iter()
            .find(|(name, _)| *name == verb.as_ref())
            .expect("every verb has a usage");

        let mut words = Words {
            rest: rest.split_whitespace().collect(),
            usage,
        };

        let command = match verb {
            Verb::Sql | Verb::Say if rest.is_empty() => return Err(words.missing()),
            Verb::Sql => Command::Sql(rest.into()),
            Verb::Say => Command::Say(rest.into()),
            _ => {
                let command = words.command(verb)?;
                if let Some(extra) = words.rest.front() {
                    let extra = text::clip(extra, 40);
                    return Err(format!("unexpected `{extra}`; write `{usage}`"));
                }
                command
            }
        };

        Ok(Self {
            text: text.trim().into(),
            command,
        })
    }
}

/// The words of a line that are still to be read, and the usage to show if they are wrong.
struct Words<'a> {
    rest: VecDeque<&'a str>,
    usage: &'static str,
}

impl<'a> Words<'a> {
    fn command(&mut self, verb: Verb) -> Parsed<Command> {
        Ok(match verb {
            Verb::Spawn => Command::Spawn(self.spawn()?),
            Verb::Enqueue => Command::Enqueue(self.enqueue()?),
            Verb::Submit => self.submit()?,
            Verb::Do => Command::Do(self.task_run()?),
            Verb::Step => self.step()?,
            Verb::Until => match (self.target()?, self.rest.len() > 1 && self.take("sends")) {
                (target, true) => Command::UntilTurn(target, self.point()?),
                (target, false) => Command::Until(target, self.point()?),
            },
            Verb::Advance => self.advance()?,
            Verb::Wait => self.wait()?,
            Verb::Expire => Command::Expire,
            Verb::Jump => Command::Jump(self.duration()?.parse()?),
            Verb::Supply => Command::Supply(self.duration()?.parse()?),
            Verb::Chaos if self.take("off") => Command::Chaos(false),
            Verb::Chaos if self.take("on") => Command::Chaos(true),
            Verb::Chaos => return Err(self.missing()),
            Verb::Recover => Command::Recover,
            Verb::Narrate => Command::Narrate,
            _ => self.fault(verb)?,
        })
    }

    fn submit(&mut self) -> Parsed<Command> {
        let producer = self.newcomer()?;
        let key = self.option(&["key"], None)?;

        Ok(Command::Submit(producer, key.map(|(_, key)| key.into())))
    }

    fn task_run(&mut self) -> Parsed<TaskRun> {
        let op: Op = self.next()?.parse()?;
        if !op.is_task() && op != Op::Reap {
            return Err(format!(
                "`{op}` is not a task; `do` runs a `task` section, or `reap`"
            ));
        }

        let actor = if self.take("as") {
            self.newcomer()?
        } else {
            op.as_str().into()
        };
        let job = self.option(&["job"], None)?;
        let job = job.map(|(_, job)| number(job, 1, u32::MAX)).transpose()?;
        Ok(TaskRun { op, actor, job })
    }

    fn step(&mut self) -> Parsed<Command> {
        let target = self.target()?;
        if self.take("into") {
            return Ok(Command::StepInto(target));
        }
        let count = match self.rest.pop_front() {
            Some(count) => number(count, 1, limits::MOVES_PER_LINE)?,
            None => 1,
        };

        Ok(Command::Step(target, count))
    }

    fn advance(&mut self) -> Parsed<Command> {
        let target = self.target()?;
        if self.take("done") {
            return Ok(Command::Advance(target, None));
        }

        Ok(Command::Advance(target, Some(self.point()?)))
    }

    fn wait(&mut self) -> Parsed<Command> {
        let span = self.duration()?.parse()?;
        let Some(moves) = self
            .rest
            .front()
            .and_then(|word| word.strip_prefix("moves="))
        else {
            return Ok(Command::Wait(span, None));
        };

        let moves = number(moves, 0, limits::MOVES_PER_LINE)?;
        self.rest.pop_front();
        Ok(Command::Wait(span, Some(moves)))
    }

    /// Parses `crash-db`, or a verb that has the name of an `ActorFault`.
    fn fault(&mut self, verb: Verb) -> Parsed<Command> {
        let fault = match verb.as_ref().parse() {
            Ok(ActorFault::Delay(_)) => {
                Fault::On(self.target()?, ActorFault::Delay(self.duration()?.parse()?))
            }
            Ok(ActorFault::Skew(_)) => Fault::On(
                self.target()?,
                ActorFault::Skew(Millis::parse_signed(&self.duration()?)?),
            ),
            Ok(fault) => Fault::On(self.target()?, fault),
            Err(_) if verb == Verb::CrashDb => Fault::CrashDb,
            Err(_) => unreachable!("the verb `{}` has no parser", verb.as_ref()),
        };

        if !self.take("at") {
            return Ok(Command::Fault(fault));
        }

        // `kill A at work` watches A itself, and `kill A at B work` watches B.
        let watched = match &fault {
            Fault::On(target, _) if self.rest.len() < 2 => target.clone(),
            _ => self.target()?,
        };
        Ok(Command::Arm(fault, watched, self.point()?))
    }

    /// Reads the name of a new actor, which must not be a reserved name or a heartbeat's.
    fn newcomer(&mut self) -> Parsed<ActorName> {
        let name = self.target()?;
        if name.role() != Role::Worker {
            return Err(format!("the name `{name}` is reserved; choose another"));
        }
        if name.contains('=') {
            return Err(self.missing());
        }
        Ok(name)
    }

    fn spawn(&mut self) -> Parsed<Spawn> {
        let mut spawn = Spawn {
            worker: self.newcomer()?,
            ..Spawn::default()
        };

        while let Some((key, value)) =
            self.option(&["work", "lease", "heartbeat", "job", "name"], Some("once"))?
        {
            match key {
                "work" => spawn.work = Some(self.duration_from(value).parse()?),
                "lease" => {
                    spawn.lease = Some(positive(self.duration_from(value).parse()?, "a lease")?)
                }
                "heartbeat" => spawn.heartbeat = Some(self.duration_from(value).parse()?),
                "job" => spawn.job = Some(number(value, 1, u32::MAX)?),
                "name" if value.chars().count() > limits::NAME_CHARS => {
                    return Err(format!(
                        "a name has at most {} characters",
                        limits::NAME_CHARS
                    ));
                }
                "name" => spawn.name = Some(value.into()),
                _ => spawn.once = true,
            }
        }

        Ok(spawn)
    }

    fn enqueue(&mut self) -> Parsed<Enqueue> {
        let counted = self
            .rest
            .front()
            .is_some_and(|word| !word.starts_with(char::is_alphabetic));
        let count = if counted {
            number(self.next()?, 0, limits::JOBS)?
        } else {
            1
        };
        let mut enqueue = Enqueue {
            count,
            ..Enqueue::default()
        };

        while let Some((key, value)) = self.option(&["key", "fails", "kills"], Some("poison"))? {
            match key {
                "key" => enqueue.key = Some(value.into()),
                "fails" => enqueue.fails = number(value, 0, 1000)?,
                "kills" => enqueue.kills = number(value, 0, 1000)?,
                _ => enqueue.poison = true,
            }
        }

        Ok(enqueue)
    }

    /// The next `key=value`, with or without spaces around the sign, or the one bare `flag`.
    fn option(
        &mut self,
        keys: &[&'static str],
        flag: Option<&'static str>,
    ) -> Parsed<Option<(&'static str, &'a str)>> {
        if let Some(flag) = flag.filter(|flag| self.take(flag)) {
            return Ok(Some((flag, "")));
        }
        let Some(word) = self.rest.pop_front() else {
            return Ok(None);
        };

        let (name, value) = word
            .split_once('=')
            .map_or((word, None), |(name, value)| (name, Some(value)));
        let Some(key) = keys.iter().find(|key| key.eq_ignore_ascii_case(name)) else {
            return Err(text::unknown("option", name, keys.iter().chain(&flag)));
        };

        let value = value
            .or_else(|| self.rest.pop_front()?.strip_prefix('='))
            .ok_or_else(|| self.missing())?;
        Ok(Some((
            key,
            if value.is_empty() {
                self.next()?
            } else {
                value
            },
        )))
    }

    /// Reads an actor's name. Reserved names and the `.heartbeat` suffix are accepted in any case.
    fn target(&mut self) -> Parsed<ActorName> {
        let word = self.next()?;
        let lower = word.to_ascii_lowercase();
        let worker = &word[..lower
            .strip_suffix(ActorName::HEARTBEAT_SUFFIX)
            .unwrap_or(&lower)
            .len()];
        if worker.chars().count() > limits::NAME_CHARS {
            return Err(format!(
                "this name is longer than the limit of {} characters",
                limits::NAME_CHARS
            ));
        }
        Ok(match ActorName::from(lower.as_str()) {
            reserved if reserved.is_reserved() => reserved,
            _ if worker.len() < word.len() => ActorName::from(worker).heartbeat(),
            _ => word.into(),
        })
    }

    fn point(&mut self) -> Parsed<Point> {
        let word = self.next()?.to_lowercase();
        let (step, stop) = match word.split_once('@') {
            Some((step, stop)) => (step, Some(stop.parse()?)),
            None => (word.as_str(), None),
        };
        let (name, label) = match step.split_once('.') {
            Some((name, label)) => (name, Some(label.into())),
            None => (step, None),
        };

        // Whether such a task exists is checked later, against the design.
        Ok(match (word.as_str(), stop) {
            ("work", _) => Point::Work,
            ("send", _) => Point::Send,
            (_, None) => Point::Step(name.parse()?, label),
            (_, Some(stop)) => Point::Inside(name.parse()?, label, stop),
        })
    }

    fn duration(&mut self) -> Parsed<String> {
        let first = self.next()?;
        Ok(self.duration_from(first))
    }

    /// A duration may be several words: `1.5 s`, `1s 500ms`.
    fn duration_from(&mut self, first: &str) -> String {
        let mut text = first.to_owned();
        while let Some(word) = self.rest.front() {
            let is_unit = text.ends_with(|c: char| c.is_ascii_digit())
                && format!("1{word}").parse::<Millis>().is_ok();
            if !is_unit && !word.starts_with(|c: char| c.is_ascii_digit()) {
                break;
            }
            text = format!("{text} {word}");
            self.rest.pop_front();
        }
        text
    }

    /// Consumes the next word if it is `word`.
    fn take(&mut self, word: &str) -> bool {
        self.rest
            .pop_front_if(|next| next.eq_ignore_ascii_case(word))
            .is_some()
    }

    fn next(&mut self) -> Parsed<&'a str> {
        self.rest.pop_front().ok_or_else(|| self.missing())
    }

    fn missing(&self) -> String {
        format!("an argument is missing; write `{}`", self.usage)
    }
}

pub fn positive(span: Millis, what: &str) -> Parsed<Millis> {
    if span > Millis::ZERO {
        Ok(span)
    } else {
        Err(format!("{what} must be longer than 0s"))
    }
}

pub fn number(word: &str, min: u32, max: u32) -> Parsed<u32> {
    let in_range = word.parse().ok().filter(|n| (min..=max).contains(n));
    in_range.ok_or_else(|| {
        format!(
            "`{}` is not a whole number from {min} to the limit of {max}",
            text::clip(word, 40)
        )
    })
}
