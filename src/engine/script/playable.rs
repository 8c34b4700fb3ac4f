//! The interface of a run, whether its workers are the design's SQL or real programs.
//!
//! For each line, call `begin`, and then `advance` until it returns true. End with `begin_drain`, `advance`
//! and `finish`. `take_events` can be called in between. `play_script` is the simplest such caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tracing::Span;

use super::goal::Limit;
use super::summary::Summary;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::format::scenario::{Command, Line, Scenario};
use crate::format::trace::{Event, EventKind};
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::Lab;
use crate::util::error::Result;

/// How often a long command hands over its events.
const REPORT_EVERY: Duration = Duration::from_millis(250);

#[async_trait(?Send)]
pub trait Playable {
    fn scenario(&self) -> &Arc<Scenario>;

    fn lab(&self) -> &Lab;

    fn journal(&self) -> &Journal;

    fn journal_mut(&mut self) -> &mut Journal;

    fn queue(&self) -> &Queue;

    fn now(&self) -> Millis {
        self.journal().now
    }

    /// The database's time at the start of the run.
    fn origin(&self) -> Timestamp {
        self.queue().origin
    }

    /// The events since the last call.
    fn take_events(&mut self) -> Vec<Event> {
        self.journal_mut().take_events()
    }

    fn summary(&self) -> Summary {
        Summary::of(self.journal(), self.queue())
    }

    /// Checks a line that a person typed, and gives the reason if it cannot run.
    fn validate(&self, command: &Command) -> Result<(), String>;

    /// Applies a line's immediate effect. [`Self::advance`] does the part that takes time.
    async fn begin(&mut self, line: &Line) -> Result<()>;

    async fn begin_drain(&mut self) -> Result<()>;

    /// Lets time pass until the next command. It is recorded as one `wait` when that comes.
    fn run_free(&mut self);

    fn is_busy(&self) -> bool;

    /// Continues the current command up to `limit`. Returns whether it is done.
    async fn advance(&mut self, limit: Limit) -> Result<bool>;

    /// Stops the current command and records how far it got. Returns the line that would finish it.
    fn interrupt(&mut self) -> Option<Line>;

    /// Writes the verdict. Without a drain before it, `no_lost_job` and `progress` stay unjudged.
    fn finish(&mut self) {
        self.interrupt();
        let broken = self.journal().checker().broken().clone();
        self.journal_mut().emit(EventKind::RunFinished { broken });
    }
}

/// The `tracing` span under which a run writes to the log.
pub fn run_span(scenario: &Scenario) -> Span {
    tracing::info_span!("run", scenario = ?scenario.name, design = ?scenario.design.name)
}

pub type Watch<'a> = &'a mut dyn FnMut(&[Event]) -> Result<()>;

/// Plays the whole scenario and drains it, handing the events to `watch` as they come.
pub async fn play_script(run: &mut dyn Playable, watch: Watch<'_>) -> Result<Summary> {
    let played = async {
        for line in &run.scenario().clone().script {
            run.begin(line).await?;
            advance_watched(run, watch).await?;
        }

        run.begin_drain().await?;
        advance_watched(run, watch).await?;
        run.finish();
        Ok(run.summary())
    };
    let played = played.await;

    // What led up to an error belongs in the trace too.
    watch(&run.take_events())?;
    played
}

async fn advance_watched(run: &mut dyn Playable, watch: Watch<'_>) -> Result<()> {
    loop {
        watch(&run.take_events())?;

        let limit = Limit {
            real_time: Some(Instant::now() + REPORT_EVERY),
            ..Limit::NONE
        };
        if run.advance(limit).await? {
            return Ok(());
        }
    }
}
