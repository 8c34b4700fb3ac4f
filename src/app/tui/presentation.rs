//! A playlist that is being presented, and which of its items is on screen.
//!
//! A playlist is a sequence of slides, lessons, challenges and playgrounds, for a talk or a class.
//! `library::step_playlist` moves through it, and keeps `place` a valid index into its items.

use crate::app::playlist::{Content, Item, Playlist, Slide};

pub struct Presentation {
    pub playlist: Playlist,
    pub place: usize,
}

impl Presentation {
    pub fn item(&self) -> &Item {
        &self.playlist.items[self.place]
    }

    pub fn slide(&self) -> Option<&Slide> {
        match &self.item().content {
            Content::Slide(slide) => Some(slide),
            _ => None,
        }
    }

    /// The position as the header shows it, such as "3/11".
    pub fn position(&self) -> String {
        format!("{}/{}", self.place + 1, self.playlist.items.len())
    }
}
