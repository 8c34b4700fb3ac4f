//! A playlist, and the place in it.

use crate::app::playlist::{Item, Playlist};

pub struct Talk {
    pub playlist: Playlist,
    pub place: usize,
}

impl Talk {
    pub fn item(&self) -> &Item {
        &self.playlist.items[self.place]
    }

    /// "3/11".
    pub fn position(&self) -> String {
        format!("{}/{}", self.place + 1, self.playlist.items.len())
    }
}
