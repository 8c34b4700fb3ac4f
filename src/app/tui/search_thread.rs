//! The thread that runs `explore` for the search screen, so that keys never wait for it.
//!
//! The main loop starts one for each `ExternalAction::Search`. After an edit, the thread first plays the
//! earlier finding's schedule under the new code, which gives a quick first answer, and then runs the
//! full search. Everything that it learns comes back as `Message::Search`.

use crate::util::signals;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use super::protocol::Message;
use super::search::{Recheck, SearchProgress, SearchRequest, SearchUpdate};
use crate::explore::{self, Conclusion, Counterexample, Listener, Report};
use crate::format::design::Design;
use crate::postgres::Target;
use crate::util::error::Result;

/// Dropping this cancels the search, and waits until its servers have stopped.
pub struct SearchThread {
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// Forwards the search's progress and findings to the screen.
struct Reporter {
    number: u32,
    messages: mpsc::Sender<Message>,
    is_cancelled: Arc<AtomicBool>,
    began: Instant,
}

impl SearchThread {
    /// Cancels the `earlier` search and starts a new one. The new thread waits for the old one to stop,
    /// so that the screen does not have to.
    pub fn start(
        request: SearchRequest,
        recheck: Option<Box<Recheck>>,
        number: u32,
        target: Target,
        messages: mpsc::Sender<Message>,
        earlier: Option<Self>,
    ) -> Self {
        earlier.iter().for_each(Self::cancel);
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let mut reporter = Reporter {
            number,
            messages,
            is_cancelled: is_cancelled.clone(),
            began: Instant::now(),
        };

        let thread = std::thread::spawn(move || {
            if let Some(recheck) = recheck {
                // The replay gets a thread of its own. Starting a server pins the calling thread to one
                // core, and the search's threads would inherit that.
                let update = std::thread::scope(|scope| {
                    signals::join(scope.spawn(|| play_again(&recheck, &request.design, &target)))
                });
                reporter.send(update);
            }
            drop(earlier);
            let conclusion = reporter.search(&request, &target);
            reporter.send(SearchUpdate::Done(conclusion));
        });
        Self {
            is_cancelled,
            thread: Some(thread),
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Drop for SearchThread {
    fn drop(&mut self) {
        self.cancel();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

fn play_again(recheck: &Recheck, design: &Arc<Design>, target: &Target) -> SearchUpdate {
    let guarantee = recheck.guarantee;
    let played = explore::prepare(design, target)
        .and_then(|design| explore::replay(recheck.scenario.under(design), target));

    let (passes, sentence) = match played {
        Err(error) => (false, format!("The saved schedule could not be played: {}", error.headline())),
        Ok(summary) if summary.broken.contains(&guarantee) => (false, format!("The saved schedule still breaks {guarantee}.")),
        Ok(summary) if summary.counts.barriers_missed > 0 => (true, "The saved schedule no longer plays as it did. Only the search can tell whether the race is gone.".into()),
        Ok(_) => (true, format!("The saved schedule no longer breaks {guarantee}.")),
    };
    SearchUpdate::Rechecked(passes, sentence)
}

impl Reporter {
    fn send(&self, update: SearchUpdate) {
        _ = self.messages.send(Message::Search(self.number, update));
    }

    fn search(&mut self, request: &SearchRequest, target: &Target) -> Result<Conclusion> {
        let design = explore::prepare(&request.design, target)?;
        let options = request.flags.options(&design, target)?;
        self.began = Instant::now();

        let report = explore::explore(&design, options, target, self)?;
        self.progress(&report);
        Ok(report.conclusion(&design))
    }
}

impl Listener for Reporter {
    fn progress(&mut self, report: &Report) {
        self.send(SearchUpdate::Progress(Box::new(SearchProgress {
            table: report.table.clone(),
            schedules: report.tally.schedules,
            elapsed: self.began.elapsed(),
            share_done: report.states.saturating_sub(report.frontier as u64) as f64
                / report.states.max(1) as f64,
            covered_depth: report.covered_depth,
        })));
    }

    fn found(&mut self, found: Counterexample) -> Result<()> {
        let design = &found.scenario.design;
        if !found.finding.is_allowed(&design.allows, &design.waivers) {
            self.send(SearchUpdate::Found(found.into()));
        }
        Ok(())
    }

    fn shows_table(&self) -> bool {
        true
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}
