//! A short message to the person, such as "Saved …" or the reason why a key did nothing.
//!
//! The caption panel shows it in place of its usual text. There is only one at a time: a new notice
//! replaces the old one.

use std::time::{Duration, Instant};

use crate::format::trace::narrate::Tone;
use crate::util::error::Result;

const LIFETIME: Duration = Duration::from_secs(5);

pub struct Notice {
    pub tone: Tone,
    pub text: String,
    since: Instant,
}

/// Keeps the latest notice until the next key or caption. New events also clear it, once it is older than
/// `LIFETIME`.
#[derive(Default)]
pub struct Notices {
    current: Option<Notice>,
}

impl Notices {
    pub fn current(&self) -> Option<&Notice> {
        self.current.as_ref()
    }

    pub fn inform(&mut self, text: impl Into<String>) {
        self.show(Tone::Plain, text.into());
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.show(Tone::Warning, text.into());
    }

    /// Shows a warning if `outcome` is an error.
    pub fn report(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.warn(error.headline());
        }
    }

    pub fn clear(&mut self) {
        self.current = None;
    }

    pub fn clear_if_old(&mut self) {
        self.current
            .take_if(|notice| notice.since.elapsed() > LIFETIME);
    }

    fn show(&mut self, tone: Tone, text: String) {
        self.current = Some(Notice {
            tone,
            text,
            since: Instant::now(),
        });
    }
}
