//! Writes a run as a web page, a picture, a diagram or a recording.
//!
//! Call [`render`] with a history and a [`Format`]. It returns the document, and writes no file. A trace
//! may come from anyone, so each format must escape all the text that it takes from one.
//!
//! - `html`, `svg`, `mermaid` and `perfetto` each draw a history in that format.
//! - `cast` and `movie` write out recorded frames of the screen.
//! - `rows` and `steps` prepare the timeline and the step view for the formats that share them.
//! - `escape` makes text safe inside XML, HTML and JSON.
//!
//! To add a format, write its file, add a `Format` (whose doc comment is its help text) and an arm in
//! `render`, and give it a row in `docs/commands.md`. If it is made from frames, list it in
//! `needs_frames`.

mod cast;
mod escape;
mod html;
mod mermaid;
mod movie;
mod perfetto;
#[cfg(test)]
mod readme_movie;
mod rows;
mod steps;
mod svg;

use crate::render::frames::Frames;
use crate::render::history::History;
use crate::util::error::{Error, Result};
use crate::util::limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One offline web page with the timeline, a time slider, captions, statements and the verdict
    Html,
    /// A picture of the timeline and the statements, for slides
    Svg,
    /// A sequence diagram, for a pull request
    Mermaid,
    /// Chrome trace JSON, for ui.perfetto.dev
    Perfetto,
    /// A recording of the screen playing the trace, for asciinema (asciicast v2)
    Cast,
    /// A recording of the screen playing the trace, as an animated SVG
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

/// The HTML page of a run. If the run is being compared with a `second` one, that is shown too.
pub fn page(history: &History, second: Option<&History>) -> Result<String> {
    Ok(html::render(
        drawable(history)?,
        second.map(drawable).transpose()?,
    ))
}

/// Refuses a history that has too many events for a format that draws each one.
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
