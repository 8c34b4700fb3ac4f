//! The display options that the person can change, such as the zoom, the view and the charts.
//!
//! They start from defaults and command-line flags, keys change them in `input`, and `view` reads them in
//! each frame. They are not saved when the screen closes.

use super::theme::Theme;

pub struct Settings {
    pub theme: Theme,
    /// The timeline is magnified by two to this power.
    pub zoom: i32,
    /// Whether to show the charts. Until the person chooses, the screen's height decides.
    pub charts: Option<bool>,
    pub mouse: bool,
    pub view: View,
    pub shows_tables: bool,
    pub stops: Stops,
}

/// What the upper panel shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Timeline,
    Steps,
    Code,
}

impl View {
    /// The view after pressing the key for `other`. Pressing it while `other` is shown returns to the
    /// timeline.
    pub fn toggled(self, other: Self) -> Self {
        if self == other { Self::Timeline } else { other }
    }
}

/// When the playground freezes by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stops {
    /// At the first blocked write, and whenever a guarantee breaks.
    AtFirst,
    Always,
    Never,
}

impl Stops {
    pub fn next(self) -> Self {
        match self {
            Self::AtFirst => Self::Always,
            Self::Always => Self::Never,
            Self::Never => Self::AtFirst,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::AtFirst => {
                "The playground freezes at its first blocked write, and when a guarantee breaks."
            }
            Self::Always => {
                "The playground always freezes at a blocked write, and when a guarantee breaks."
            }
            Self::Never => "The playground never freezes by itself.",
        }
    }
}

impl Settings {
    pub fn new(theme: Theme) -> Self {
        Self {
            theme,
            zoom: 0,
            charts: None,
            mouse: true,
            view: View::Timeline,
            shows_tables: false,
            stops: Stops::AtFirst,
        }
    }
}
