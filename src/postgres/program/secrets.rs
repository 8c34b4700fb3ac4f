//! Keeps secrets out of what the lab stores or quotes of a program.
//!
//! `Secrets::of` collects the values that a program might know: those of the environment, of `.env` files
//! and of its command line. `hide` then replaces each with its name, so that `sk_live_123` becomes
//! `$STRIPE_KEY`. Output and command lines are checked for all the values, but SQL and rows only for the
//! `credentials`. Values are matched literally, so one that the program encodes is not hidden.

use std::cmp::Reverse;

use serde_json::Value as Json;

use crate::format::source::Source;
use crate::util::text;

/// Shorter values turn up in any text by chance.
const MIN_LENGTH: usize = 6;
const MIN_CREDENTIAL_LENGTH: usize = 3;
const CREDENTIAL_WORDS: &[&str] = &[
    "KEY",
    "SECRET",
    "TOKEN",
    "PASS",
    "CREDENTIAL",
    "AUTH",
    "DSN",
];
/// Variables that are never hidden. They describe the machine, and their values are part of every stack
/// trace.
#[rustfmt::skip]
const PUBLIC: &[&str] = &[
    "PATH", "HOME", "PWD", "OLDPWD", "SHELL", "USER", "LOGNAME", "TERM", "LANG", "TMPDIR", "VIRTUAL_ENV", "_",
];

/// The longest value comes first, since it may contain another.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone)]
struct Secret {
    name: String,
    value: String,
}

fn is_credential(name: &str) -> bool {
    let name = name.to_uppercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

impl Secrets {
    /// The values in the lab's own environment, in the current folder's `.env` files, and in these command
    /// lines.
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut secrets = Vec::new();

        for (name, value) in inherited
            .chain(in_env_files())
            .chain(lines.into_iter().flat_map(assignments))
        {
            let shortest = if is_credential(&name) {
                MIN_CREDENTIAL_LENGTH
            } else {
                MIN_LENGTH
            };
            // Output is taken a line at a time, so each line of a value is looked for by itself.
            let parts = value
                .lines()
                .map(str::trim)
                .filter(|part| part.len() >= shortest && !part.starts_with('$'));
            if !PUBLIC.contains(&name.as_str()) {
                secrets.extend(parts.map(|part| Secret {
                    name: name.clone(),
                    value: part.into(),
                }));
            }
        }
        secrets.sort_by_key(|secret| Reverse(secret.value.len()));
        Self(secrets)
    }

    /// Only the values whose names mark them as secret, such as `API_KEY`. Any other value may well be an
    /// ordinary word of the SQL, which must stay readable.
    pub fn credentials(&self) -> Self {
        let is_clear =
            |secret: &&Secret| is_credential(&secret.name) && secret.value.len() >= MIN_LENGTH;
        Self(self.0.iter().filter(is_clear).cloned().collect())
    }

    /// Rewrites a command line so that it reads each likely secret from a variable, and fails if that is
    /// not set. Returns the variables' names. A plain setting, as in `RAILS_ENV=development`, stays.
    pub fn move_to_variables(&self, line: &mut String) -> Vec<String> {
        let looks_random = |value: &str| {
            value.len() >= 12
                && value.contains(|c: char| c.is_ascii_digit())
                && !value.contains(['/', ' '])
        };
        let is_likely = |Secret { name, value }: &&Secret| {
            is_credential(name) || looks_random(value) || text::without_passwords(value) != *value
        };

        let mut names = Vec::new();
        for Secret { name, value } in self.0.iter().filter(is_likely) {
            // A short value is replaced only where it is assigned, as it may also be part of a word.
            let before = if value.len() < MIN_LENGTH { "=" } else { "" };
            let variable = format!("${{{name}:?}}");
            let rewritten = line
                .replace(&format!("'{value}'"), &format!("\"{variable}\""))
                .replace(&format!("{before}{value}"), &format!("{before}{variable}"));
            if std::mem::replace(line, rewritten) != *line {
                names.push(name.clone());
            }
        }
        names
    }

    /// Puts `$NAME` in place of each value.
    pub fn hide(&self, text: &mut String) {
        for Secret { name, value } in &self.0 {
            if text.contains(value) {
                *text = text.replace(value, &format!("${name}"));
            }
        }
    }

    /// Like [`Self::hide`], for every string, key and number inside a JSON value.
    pub fn hide_in_json(&self, json: Json) -> Json {
        let hidden = |mut text: String| {
            self.hide(&mut text);
            text
        };

        match json {
            Json::String(text) => hidden(text).into(),
            Json::Number(number) => match hidden(number.to_string()) {
                text if text.contains('$') => text.into(),
                _ => number.into(),
            },
            Json::Array(items) => items
                .into_iter()
                .map(|item| self.hide_in_json(item))
                .collect(),
            Json::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| (hidden(key), self.hide_in_json(value)))
                .collect(),
            Json::Null | Json::Bool(_) => json,
        }
    }
}

/// A program may load these by itself: `.env`, `.env.local` and the like.
fn in_env_files() -> impl Iterator<Item = (String, String)> {
    let entries = std::fs::read_dir(".").into_iter().flatten().flatten();
    entries
        .filter(|entry| {
            entry.file_name().as_encoded_bytes().starts_with(b".env") && entry.path().is_file()
        })
        .filter_map(|entry| Source::read(&entry.path()).ok())
        .flat_map(|file| Vec::from_iter(dotenvy::from_read_iter(file.text.as_bytes()).flatten()))
}

/// Each `NAME=value` in a command line, and each option such as `--api-key value`.
fn assignments(line: &str) -> Vec<(String, String)> {
    let words = shlex::split(line).unwrap_or_default();
    let mut found = Vec::new();

    for (index, word) in words.iter().enumerate() {
        let pair = word.split_once('=').or_else(|| {
            Some((word.as_str(), words.get(index + 1)?.as_str())).filter(|_| word.starts_with("--"))
        });
        let Some((name, value)) = pair else { continue };

        let is_option = name.starts_with('-');
        let name = name.trim_start_matches('-').replace('-', "_");
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name && (!is_option || is_credential(&name)) {
            found.push((name, value.trim_end_matches(';').into()));
        }
    }
    found
}
