//! A trace as a page, a picture, a diagram or a recording: a file for each format.

mod cast;
mod escape;
mod html;
mod mermaid;
mod movie;
mod perfetto;
mod rows;
mod svg;

use crate::error::{Error, Result};
use crate::frames::Frames;
use crate::history::History;
use crate::limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One page with the timeline, a scrubber, captions, steps and the verdict; no network use
    Html,
    /// The timeline, for slides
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

pub fn render(input: impl Into<Input>, format: Format, ascii: bool) -> Result<String> {
    let Input {
        history,
        mut frames,
    } = input.into();
    if ascii {
        frames = frames.into_ascii();
    }

    let events = history.end().0;
    if events > limits::DRAWN_EVENTS && matches!(format, Format::Html | Format::Svg) {
        let limit = limits::DRAWN_EVENTS;
        return Err(Error::input(format!(
            "{events} events are more than the limit of {limit} for a picture; use --format perfetto, or `leaselab replay`"
        )));
    }

    Ok(match format {
        Format::Html => html::render(&history),
        Format::Svg => svg::render(&history).document,
        Format::Mermaid => mermaid::render(&history),
        Format::Perfetto => perfetto::render(&history),
        Format::Cast => cast::render(&history.header.title, &frames),
        Format::Movie => movie::render(&history.header.title, &frames),
    })
}
