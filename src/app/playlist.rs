//! Playlist files: lessons, comparisons, challenges and the playground, in the order of a talk.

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

/// It has at least one item.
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
        compared: Option<Arc<Design>>,
    },
    Playground,
    Challenge(Arc<Challenge>),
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
}

impl Playlist {
    /// Opens a built-in playlist or a file. Every item is read now, so that none fails during the talk.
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
    let has_design = item.design.is_some() || item.compare.is_some();

    match (&item.scenario, &item.challenge, item.playground) {
        (Some(name), None, false) => {
            let mut scenario = Scenario::open_from(name, folder)?;
            if let Some(name) = &item.design {
                scenario = scenario.under(design(name)?);
            }
            Ok(Content::Lesson {
                scenario: scenario.into(),
                compared: item.compare.as_ref().map(design).transpose()?,
            })
        }
        (None, Some(name), false) if !has_design => {
            Challenge::open(name, folder).map(Content::Challenge)
        }
        (None, None, true) if !has_design => Ok(Content::Playground),
        _ => Err(Error::input(
            "an item has one of `scenario`, `challenge` and `playground = true`, and only a scenario takes `design` or `compare`",
        )),
    }
}
