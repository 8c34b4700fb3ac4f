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

pub fn render(history: History, format: Format, ascii: bool) -> Result<String> {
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
        Format::Cast => cast::render(history, ascii),
        Format::Movie => movie::render(history, ascii),
    })
}
