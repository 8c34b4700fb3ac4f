//! Reads the playlist files that `leaselab present` plays.
//!
//! A playlist is a TOML file with one `[[item]]` for each part of a talk: a slide, a lesson (alone, or
//! beside a second design), a challenge or the playground. `Playlist::open` checks the file and loads
//! everything that it names. Paths in it are relative to the playlist's own folder.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use crate::app::challenge::Challenge;
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::util::error::{Error, Result};

const VERSION: u32 = 1;

/// The items of a talk, in order. There is always at least one.
pub struct Playlist {
    pub items: Vec<Item>,
}

#[derive(Clone)]
pub struct Item {
    pub content: Content,
    /// A question for the audience, shown once the item has played.
    pub ask: Option<String>,
}

#[derive(Clone)]
pub enum Content {
    Lesson {
        scenario: Arc<Scenario>,
        /// A second design, under which the same scenario is played beside the first.
        compared: Option<Arc<Design>>,
    },
    Playground,
    Challenge(Arc<Challenge>),
    Slide(Slide),
}

#[derive(Clone)]
pub struct Slide {
    pub title: String,
    pub text: String,
    pub sql: String,
    /// The number of the line of `sql` to point at, counted from 1.
    pub mark: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    item: Vec<Spanned<FileItem>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileItem {
    scenario: Option<String>,
    design: Option<String>,
    compare: Option<String>,
    challenge: Option<String>,
    #[serde(default)]
    playground: bool,
    ask: Option<String>,
    captions: Option<bool>,
    slide: Option<String>,
    text: Option<String>,
    sql: Option<String>,
    mark: Option<usize>,
}

impl Playlist {
    /// Opens a built-in playlist or a file. Every item is loaded here, so that a mistake in one shows
    /// before the talk and not during it.
    pub fn open(name: &str) -> Result<Self> {
        let source = builtin::PLAYLISTS.open(name, Some(Path::new("")))?;
        source.check_version(VERSION)?;
        let file: File = source.toml()?;
        if file.item.is_empty() {
            return Err(source.at(0).error(
                "the playlist has no `[[item]]`; `leaselab show class` prints one to start from",
            ));
        }

        let item = |item: Spanned<FileItem>| {
            let place = source.at(item.span().start);
            let content =
                content(item.get_ref(), source.folder()).map_err(|error| place.error(error))?;
            let ask = item.into_inner().ask;
            Ok(Item { content, ask })
        };
        let items = file.item.into_iter().map(item).collect::<Result<_>>()?;
        Ok(Self { items })
    }
}

fn content(item: &FileItem, folder: Option<&Path>) -> Result<Content> {
    let design = |name: &String| Design::parse(&builtin::DESIGNS.open(name, folder)?);
    let kinds = [
        item.scenario.is_some(),
        item.challenge.is_some(),
        item.playground,
        item.slide.is_some(),
    ];
    let mistakes = [
        (
            kinds.iter().filter(|is| **is).count() != 1,
            "an item has one of `scenario`, `challenge`, `slide` and `playground = true`",
        ),
        (
            item.scenario.is_none()
                && (item.design.is_some() || item.compare.is_some() || item.captions.is_some()),
            "only a scenario takes `design`, `compare` or `captions`",
        ),
        (
            item.slide.is_none()
                && (item.text.is_some() || item.sql.is_some() || item.mark.is_some()),
            "only a slide takes `text`, `sql` or `mark`",
        ),
        (
            item.slide.is_some() && item.ask.is_some(),
            "a slide has its question in `text`, not in `ask`",
        ),
    ];
    if let Some((_, why)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
        return Err(Error::input(why));
    }

    match (&item.scenario, &item.challenge, &item.slide) {
        (Some(name), ..) => {
            let mut scenario = Scenario::open_from(name, folder)?;
            if item.captions == Some(false) {
                scenario.script.retain(|line| !line.command.is_caption());
            }
            if let Some(name) = &item.design {
                scenario = scenario.under(design(name)?);
            }
            Ok(Content::Lesson {
                scenario: scenario.into(),
                compared: item.compare.as_ref().map(design).transpose()?,
            })
        }
        (_, Some(name), _) => Challenge::open(name, folder).map(Content::Challenge),
        (.., Some(title)) => slide(title, item).map(Content::Slide),
        _ => Ok(Content::Playground),
    }
}

fn slide(title: &str, item: &FileItem) -> Result<Slide> {
    let block = |text: &Option<String>| {
        text.as_deref()
            .unwrap_or_default()
            .trim_end()
            .replace('\t', "    ")
    };
    let sql = block(&item.sql);

    let lines = sql.lines().count();
    if item.mark.is_some_and(|mark| !(1..=lines).contains(&mark)) {
        return Err(Error::input(format!(
            "`mark` is the number of a line of `sql`, which has {lines}"
        )));
    }
    Ok(Slide {
        title: title.into(),
        text: block(&item.text),
        sql,
        mark: item.mark,
    })
}
