//! The screen's end of the link to the engine: what was asked, and how far the engine has got.

use std::sync::Arc;

use super::protocol::{Launch, Request, Status};
use crate::design::Design;
use crate::error::Error;
use crate::model::Millis;
use crate::scenario::Scenario;

/// What is being played live.
#[derive(Clone)]
pub struct Run {
    /// As it was opened, under its own design.
    pub home: Arc<Scenario>,
    pub scenario: Arc<Scenario>,
    /// The playground goes on when its script has ended; a lesson drains.
    pub drains: bool,
    pub compared: Option<Arc<Design>>,
}
