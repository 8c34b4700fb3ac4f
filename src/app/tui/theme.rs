//! The screen's colours, named by what they mean: good, warning, harm and so on.
//!
//! Panels ask the `Theme` for a style, and never name a colour. Ordinary text keeps the terminal's own
//! foreground and background. Colour must never be the only carrier of a meaning, because there is none
//! under `NO_COLOR`.

use ratatui::style::{Color, Modifier, Style};

use crate::format::trace::Lease;
use crate::format::trace::narrate::Tone;
use crate::render::history;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ThemeName {
    /// From COLORFGBG, or else mid-tones that read on both
    Auto,
    Dark,
    Light,
}

/// Indexes into the 256-colour palette. Terminal themes usually redefine only its first 16 colours, which
/// are not used here.
#[derive(Debug, Clone, Copy)]
struct Palette {
    epochs: [u8; Theme::HUES],
    good: u8,
    warning: u8,
    harm: u8,
    quiet: u8,
}

const DARK: Palette = Palette {
    epochs: [75, 176, 80, 180, 141],
    good: 78,
    warning: 214,
    harm: 203,
    quiet: 244,
};
const LIGHT: Palette = Palette {
    epochs: [25, 127, 30, 94, 56],
    good: 28,
    warning: 130,
    harm: 160,
    quiet: 242,
};
const MID_TONES: Palette = Palette {
    epochs: [32, 169, 30, 136, 99],
    good: 34,
    warning: 166,
    harm: 196,
    quiet: 244,
};

#[derive(Debug, Clone, Copy)]
pub struct Theme {
    /// Absent under `NO_COLOR`: crossterm would turn each colour into a reset of bold and reverse too.
    palette: Option<Palette>,
    pub ascii: bool,
}

pub fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

impl Theme {
    pub const HUES: usize = 5;

    pub fn for_terminal(name: ThemeName, ascii: bool) -> Self {
        let background = std::env::var("COLORFGBG")
            .ok()
            .and_then(|colours| colours.rsplit(';').next()?.parse::<u8>().ok());
        let palette = match (name, background) {
            (ThemeName::Light, _) | (ThemeName::Auto, Some(7 | 9..)) => LIGHT,
            (ThemeName::Dark, _) | (ThemeName::Auto, Some(_)) => DARK,
            (ThemeName::Auto, None) => MID_TONES,
        };
        Self {
            palette: wants_colour().then_some(palette),
            ascii,
        }
    }

    pub fn for_recording(ascii: bool) -> Self {
        Self {
            palette: Some(DARK),
            ascii,
        }
    }

    fn colour(&self, pick: impl Fn(&Palette) -> u8) -> Style {
        self.palette.map_or(Style::new(), |palette| {
            Style::new().fg(Color::Indexed(pick(&palette)))
        })
    }

    /// The colour of an epoch, which is one claim of one job. It is the same in the worker's lane and the
    /// job's.
    pub fn epoch(&self, lease: &Lease) -> Style {
        self.colour(|palette| palette.epochs[history::hue(lease, Self::HUES)])
    }

    pub fn keyword(&self) -> Style {
        self.colour(|palette| palette.epochs[0])
    }

    pub fn parameter(&self) -> Style {
        self.colour(|palette| palette.epochs[1]).bold()
    }

    pub fn literal(&self) -> Style {
        self.colour(|palette| palette.epochs[3])
    }

    pub fn good(&self) -> Style {
        self.colour(|palette| palette.good)
    }

    pub fn warning(&self) -> Style {
        self.colour(|palette| palette.warning)
    }

    pub fn harm(&self) -> Style {
        self.colour(|palette| palette.harm)
            .add_modifier(Modifier::BOLD)
    }

    pub fn quiet(&self) -> Style {
        self.colour(|palette| palette.quiet)
    }

    pub fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Quiet => self.quiet(),
            Tone::Plain | Tone::Command => Style::new(),
            Tone::Caption => Style::new().bold(),
            Tone::Warning => self.warning(),
            Tone::Blocked => self.good().bold(),
            Tone::Harm => self.harm(),
        }
    }
}
