//! Reads and writes the TOML form of a scenario.
//!
//! The keys are read one by one instead of through serde, so that every mistake, even in one line of
//! the script, is reported at its line. Keys ignore case, and `-` equals `_`. What `to_toml` writes
//! must read back with the same settings and script, because traces and counterexamples store that
//! text.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use toml::de::DeValue;
use toml::{Spanned, Value};

use super::command::Line;
use super::definition::Scenario;
use super::line::{number, positive};
use super::lint;
use super::settings::Settings;
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::source::{Place, Source};
use crate::model::Millis;
use crate::util::error::Result;
use crate::util::{limits, text};

const VERSION: u32 = 1;
const KEYS: [&str; 19] = [
    "version",
    "title",
    "about",
    "core",
    "design",
    "lease",
    "work",
    "jobs",
    "heartbeat",
    "reaper",
    "max_attempts",
    "backoff",
    "max_runtime",
    "outside",
    "seed",
    "keep_going",
    "expect_broken",
    "captions_for",
    "script",
];

/// Parses and lints a scenario. `stored` is the design that a trace holds. If it is given, it replaces
/// the design that the text names, no other file is read, and the script is not linted.
pub fn parse(source: &Arc<Source>, stored: Option<Arc<Design>>) -> Result<Scenario> {
    let table = toml::de::DeTable::parse(&source.text).map_err(|error| {
        let hint = if source.name.ends_with(".sql") {
            "; a design goes after --design"
        } else {
            ""
        };
        source
            .at(error.span().map_or(0, |span| span.start))
            .error(format!("{}{hint}", error.message().trim()))
    })?;
    let values: BTreeMap<String, Spanned<Value>> = source.toml()?;

    let name = source.short_name();
    let mut scenario = Scenario::new(&name, Arc::default(), Settings::default(), Vec::new());
    let mut design = (builtin::DEFAULT_DESIGN, source.at(0));
    let mut has_script = false;
    let mut captions_for = None;
    let mut expect_broken = None;

    let mut entries: Vec<_> = table.get_ref().iter().collect();
    // `version` is read first, so that a newer file is reported as newer and not for its unknown keys.
    entries.sort_by_key(|(key, _)| {
        (
            !key.get_ref().eq_ignore_ascii_case("version"),
            key.span().start,
        )
    });

    for (key, spanned) in entries {
        let value = values[key.get_ref().as_ref()].get_ref();
        let place = source.at(key.span().start);

        match key.get_ref().to_lowercase().replace('-', "_").as_str() {
            "design" => {
                design = (
                    string(value).map_err(|message| place.error(message))?,
                    place,
                )
            }
            "captions_for" => {
                captions_for = Some(string(value).map_err(|message| place.error(message))?)
            }
            // This is read last, because it may name the design's rules.
            "expect_broken" => expect_broken = Some((value, place)),
            "script" => {
                has_script = true;
                read_script(&mut scenario, spanned.get_ref(), &place)?;
            }
            key => set(&mut scenario, key, value).map_err(|message| place.error(message))?,
        }
    }

    if !has_script {
        return Err(source.at(0).error(
            "the scenario has no `script`; `leaselab show lease-race` prints one to start from",
        ));
    }

    let is_stored = stored.is_some();
    let (name, place) = design;
    scenario.design = match stored {
        Some(design) => design,
        None => Design::parse(
            &builtin::DESIGNS
                .open(name, source.folder())
                .map_err(|error| place.error(error))?,
        )?,
    };
    if let Some((names, place)) = expect_broken {
        set(&mut scenario, "expect_broken", names).map_err(|message| place.error(message))?;
    }
    if is_stored {
        return Ok(scenario);
    }

    scenario.is_counterexample = captions_for.is_some();
    scenario.own_design = captions_for.is_none_or(|digest| digest == scenario.design.digest());
    lint::check(&scenario)?;
    Ok(scenario)
}

/// Parses the script's lines into `scenario`. `place` is the position of the key `script`.
fn read_script(scenario: &mut Scenario, script: &DeValue, place: &Place) -> Result<()> {
    let Some(items) = script.as_array() else {
        return Err(place.error("`script` is a list of lines: script = [\"spawn A\", \"wait 1s\"]"));
    };
    if items.len() > limits::SCRIPT_LINES {
        return Err(place.error(format!(
            "the script is longer than the limit of {} lines",
            limits::SCRIPT_LINES
        )));
    }

    for item in items.iter() {
        let place = place.source.at(item.span().start);
        let text = item
            .get_ref()
            .as_str()
            .ok_or_else(|| place.error("a script line goes in quotes"))?;
        if !text.trim().is_empty() {
            let line: Line = text.parse().map_err(|message| place.error(message))?;
            scenario.script.push(line);
            scenario.places.push(place);
        }
    }

    Ok(())
}

fn set(scenario: &mut Scenario, key: &str, value: &Value) -> Result<(), String> {
    let settings = &mut scenario.settings;
    match key {
        "version" => match whole(value, 1, u32::MAX)? {
            VERSION => {}
            newer => {
                return Err(format!(
                    "version {newer} needs a newer leaselab; this one reads version {VERSION}"
                ));
            }
        },
        "title" => scenario.title = string(value)?.into(),
        "about" => scenario.about = string(value)?.into(),
        "keep_going" => settings.keep_going = value.as_bool().ok_or("expected true or false")?,
        "core" => scenario.core = value.as_bool().ok_or("expected true or false")?,
        "lease" => settings.lease = positive(duration(value)?, "a lease")?,
        "work" => settings.work = duration(value)?,
        "jobs" => settings.jobs = whole(value, 0, limits::JOBS)?,
        "heartbeat" => settings.heartbeat = duration(value)?,
        "reaper" => settings.reaper = Some(duration(value)?),
        "max_attempts" => settings.max_attempts = whole(value, 1, 1_000_000)?,
        "backoff" => settings.backoff = duration(value)?,
        "max_runtime" => settings.max_runtime = Some(duration(value)?),
        "outside" => {
            let mode = string(value)?;
            let unknown = |_| text::unknown("outside service", mode, ["plain", "token", "key"]);
            settings.outside = Some(mode.parse().map_err(unknown)?);
        }
        "seed" => settings.seed = value.as_integer().ok_or("expected a whole number")? as u64,
        "expect_broken" => {
            let names = value
                .as_array()
                .ok_or("expected a list, such as [\"single_effect\"]")?;
            scenario.expect_broken = names
                .iter()
                .map(|name| scenario.design.guarantee(string(name)?))
                .collect::<Result<_, _>>()?;
        }
        _ => return Err(text::unknown("key", key, KEYS)),
    }
    Ok(())
}

fn string(value: &Value) -> Result<&str, String> {
    value
        .as_str()
        .map(str::trim)
        .ok_or_else(|| "expected text in quotes".into())
}

fn duration(value: &Value) -> Result<Millis, String> {
    value
        .as_str()
        .ok_or("expected a duration in quotes, with its unit: \"1.5s\", \"200ms\"")?
        .parse()
}

fn whole(value: &Value, min: u32, max: u32) -> Result<u32, String> {
    number(
        &value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().into()),
        min,
        max,
    )
}

impl Scenario {
    /// Opens the built-in of this name, or else the file at this path.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_from(name, Some(Path::new("")))
    }

    pub fn open_from(name: &str, folder: Option<&Path>) -> Result<Self> {
        parse(&builtin::SCENARIOS.open(name, folder)?, None)
    }

    pub fn playground() -> Result<Self> {
        parse(&Source::embedded("playground", builtin::PLAYGROUND), None)
    }

    pub fn lessons() -> Result<Vec<Self>> {
        builtin::SCENARIOS
            .names()
            .into_iter()
            .map(Self::open)
            .collect()
    }

    /// Parses the scenario text that a trace stores. No file is read.
    pub fn from_stored(name: &str, text: &str, design: Arc<Design>) -> Result<Self> {
        parse(&Source::embedded(name, text), Some(design))
    }

    /// The text of a file for this scenario. `design` is the name or path to write for its design.
    pub fn to_toml(&self, design: &str) -> String {
        let settings = &self.settings;
        let default = Settings::default();
        let span = |span: Millis| Value::from(span.to_string());
        let entries = [
            ("version", Some(VERSION.into())),
            ("title", Some(self.title.as_str().into())),
            (
                "about",
                (!self.about.is_empty()).then(|| self.about.as_str().into()),
            ),
            ("design", Some(design.into())),
            (
                "captions_for",
                self.pins_captions.then(|| self.design.digest().into()),
            ),
            ("lease", Some(span(settings.lease))),
            ("work", Some(span(settings.work))),
            ("jobs", Some(settings.jobs.into())),
            (
                "heartbeat",
                (settings.heartbeat != default.heartbeat).then(|| span(settings.heartbeat)),
            ),
            ("reaper", settings.reaper.map(span)),
            (
                "max_attempts",
                (settings.max_attempts != default.max_attempts)
                    .then(|| settings.max_attempts.into()),
            ),
            (
                "backoff",
                (settings.backoff != default.backoff).then(|| span(settings.backoff)),
            ),
            ("max_runtime", settings.max_runtime.map(span)),
            (
                "outside",
                settings.outside.map(|mode| mode.to_string().into()),
            ),
            (
                "seed",
                (settings.seed != default.seed).then(|| (settings.seed as i64).into()),
            ),
            ("keep_going", settings.keep_going.then(|| true.into())),
            (
                "expect_broken",
                Some(
                    self.expect_broken
                        .iter()
                        .map(|guarantee| guarantee.as_str())
                        .collect::<Vec<_>>()
                        .into(),
                ),
            ),
        ];

        let mut out = String::new();
        for (key, value) in entries {
            if let Some::<Value>(value) = value {
                _ = writeln!(out, "{key} = {value}");
            }
        }

        out.push_str("script = [\n");
        for line in &self.script {
            _ = writeln!(out, "  {},", Value::from(line.text.as_str()));
        }
        out + "]\n"
    }
}
