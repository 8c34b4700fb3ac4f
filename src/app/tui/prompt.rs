//! The `:` prompt, at which the person types a script line such as `pause A at work`.
//!
//! It is a line editor that recalls earlier lines, and completes commands, workers and points. `input`
//! passes keys to `Prompt::edit`, and parses the line on Enter. The completions are written out in
//! `candidates`, separately from the parser, so a new option of a command must be added there too.

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::menu;
use crate::format::scenario::USAGE;
use crate::model::{ActorName, Op};
use crate::render::history::History;

#[derive(Default)]
pub struct Prompt {
    pub input: Input,
    /// Why the last try at this line was refused.
    pub error: Option<String>,
    /// How many lines back the arrow keys have gone among the earlier lines. Zero is a new line.
    recalled: usize,
}

impl Prompt {
    pub fn with(text: &str) -> Self {
        Self {
            input: Input::new(text.into()),
            ..Self::default()
        }
    }

    pub fn edit(&mut self, key: KeyEvent, typed: &[String], history: &History) {
        self.error = None;
        match key.code {
            KeyCode::Tab => self.complete(history),
            KeyCode::Up => self.recall(self.recalled + 1, typed),
            KeyCode::Down => self.recall(self.recalled.saturating_sub(1), typed),
            _ => _ = self.input.handle_event(&Event::Key(key)),
        }
    }

    /// Shows the line typed `back` lines ago; zero is an empty line.
    fn recall(&mut self, back: usize, typed: &[String]) {
        self.recalled = back.min(typed.len());
        let line = typed.get(typed.len() - self.recalled);
        self.input = Input::new(line.cloned().unwrap_or_default());
    }

    /// The syntax of the command that is being typed, once its first word is complete.
    pub fn usage(&self) -> Option<&'static str> {
        let (verb, _) = self.input.value().trim_start().split_once(' ')?;
        USAGE
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(verb))
            .map(|(_, usage)| *usage)
    }

    /// The possible completions of the last word.
    pub fn candidates(&self, history: &History) -> Vec<String> {
        let words: Vec<&str> = self.input.value().trim_start().split(' ').collect();
        let (last, before) = words.split_last().unwrap_or((&"", &[]));

        let workers = || {
            history
                .lanes
                .iter()
                .map(|lane| lane.name.to_string())
                .collect()
        };
        let points = |actor: &str| {
            let points = menu::points_of(&ActorName::from(actor), history);
            points
                .into_iter()
                .map(|(point, _)| point.to_string())
                .collect::<Vec<_>>()
        };
        let listed = |words: &[&str]| Vec::from_iter(words.iter().map(ToString::to_string));

        let mut all = match *before {
            [] => [listed(&USAGE.map(|(verb, _)| verb)), listed(&["explore"])].concat(),
            ["spawn"] => {
                vec![ActorName::first_free(|name| history.lane(name).is_some()).to_string()]
            }
            ["spawn", ..] => listed(&["work=", "lease=", "heartbeat=", "job=", "name=", "once"]),
            ["enqueue", ..] => listed(&["key=", "fails=", "kills=", "poison"]),
            ["submit"] => vec![history.name_for(Op::Enqueue, history.end()).to_string()],
            ["submit", ..] => listed(&["key="]),
            ["do"] => {
                let tasks = history
                    .design()
                    .into_iter()
                    .flat_map(|design| design.tasks());
                tasks.map(|op| op.to_string()).collect()
            }
            ["do", task, "as"] => {
                let name = task.parse().map(|op| history.name_for(op, history.end()));
                name.iter().map(ActorName::to_string).collect()
            }
            ["do", _] => listed(&["as", "job="]),
            ["do", ..] => listed(&["job="]),
            ["chaos"] => listed(&["on", "off"]),
            [
                "sql" | "say" | "wait" | "jump" | "supply" | "expire" | "recover",
                ..,
            ]
            | ["delay" | "skew", _] => Vec::new(),
            ["step", _] => listed(&["into"]),
            ["advance", actor] => [points(actor), listed(&["done"])].concat(),
            ["crash-db", "at"] => workers(),
            ["until", actor] | [.., "at", actor] if history.lane(&actor.into()).is_some() => {
                points(actor)
            }
            [_, actor, .., "at"] => points(actor),
            ["crash-db"] | [_, _] | ["delay" | "skew", _, _] => listed(&["at"]),
            [_] => workers(),
            _ => Vec::new(),
        };

        all.retain(|word| word.to_lowercase().starts_with(&last.to_lowercase()));
        all
    }

    /// Fills in as much as all the candidates share.
    fn complete(&mut self, history: &History) {
        let candidates = self.candidates(history);
        let Some(first) = candidates.first() else {
            return;
        };

        let shared = |end: &usize| {
            candidates
                .iter()
                .all(|word| word.starts_with(&first[..*end]))
        };
        let end = first
            .char_indices()
            .map(|(at, _)| at)
            .chain([first.len()])
            .filter(shared)
            .max()
            .unwrap_or(0);

        let line = self.input.value();
        let start = line.rfind(' ').map_or(0, |space| space + 1);
        if end >= line.len() - start {
            let space = if candidates.len() == 1 && !first.ends_with('=') {
                " "
            } else {
                ""
            };
            self.input = Input::new(format!("{}{}{space}", &line[..start], &first[..end]));
        }
    }
}
