//! How the person wants the screen drawn.

use super::theme::Theme;

pub struct Settings {
    pub theme: Theme,
    /// As a power of two.
    pub zoom: i32,
    /// Absent until the person decides; until then the height does.
    pub charts: Option<bool>,
    pub mouse: bool,
}

impl Settings {
    pub fn new(theme: Theme) -> Self {
        Self {
            theme,
            zoom: 0,
            charts: None,
            mouse: true,
        }
    }
}
