//! Writes a run as a page, a picture, a diagram or a recording, with a file for each format.
//!
//! Call [`render`] with a history and a [`Format`]. It returns the document, and writes no file.

mod cast;
mod escape;
mod html;
mod mermaid;
mod movie;
mod perfetto;
mod rows;
mod steps;
mod svg;

use crate::render::frames::Frames;
use crate::render::history::History;
use crate::util::error::{Error, Result};
use crate::util::limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One page with the timeline, a scrubber, captions, steps and the verdict; no network use
    Html,
    /// The timeline and the steps, for slides
    Svg,
    /// A sequence diagram, for a pull request
    Mermaid,
    /// Chrome trace JSON, for ui.perfetto.dev
    Perfetto,
    /// The real screen, as asciicast v2
    Cast,
    /// The real screen, as an animated SVG
    Movie,
}

impl Format {
    /// Whether it is made from frames of the screen.
    pub fn needs_frames(self) -> bool {
        matches!(self, Self::Cast | Self::Movie)
    }
}

/// What an export is made from.
pub struct Input {
    pub history: History,
    /// Empty, unless the format [needs them](Format::needs_frames).
    pub frames: Frames,
}

impl From<History> for Input {
    fn from(history: History) -> Self {
        Self {
            history,
            frames: Frames::default(),
        }
    }
}

/// The HTML page of a run, and of the one that it is compared with.
pub fn page(history: &History, second: Option<&History>) -> Result<String> {
    Ok(html::render(
        drawable(history)?,
        second.map(drawable).transpose()?,
    ))
}

fn drawable(history: &History) -> Result<&History> {
    let (events, limit) = (history.end().0, limits::DRAWN_EVENTS);
    if events > limit {
        return Err(Error::input(format!(
            "{events} events are more than the limit of {limit} for a picture; use --job, --format perfetto, or `leaselab replay`"
        )));
    }
    Ok(history)
}

pub fn render(input: impl Into<Input>, format: Format, ascii: bool) -> Result<String> {
    let Input {
        history,
        mut frames,
    } = input.into();
    if ascii {
        frames = frames.into_ascii();
    }

    Ok(match format {
        Format::Html => page(&history, None)?,
        Format::Svg => svg::render(drawable(&history)?, true).document,
        Format::Mermaid => mermaid::render(&history),
        Format::Perfetto => perfetto::render(&history),
        Format::Cast => cast::render(&history.header.title, &frames),
        Format::Movie => movie::render(&history.header.title, &frames),
    })
}
