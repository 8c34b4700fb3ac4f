//! The thread that runs `explore` for the search screen, so that keys never wait for it.
//!
//! The main loop starts one for each `ExternalAction::Search`. After an edit, the thread first plays the
//! earlier finding's schedule under the new code, which gives a quick first answer, and then runs the
//! full search. Everything that it learns comes back as `Message::Search`.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::background::{Background, Cancellation};
use super::protocol::Message;
use super::search::{Recheck, SearchProgress, SearchRequest, SearchUpdate};
use crate::explore::{self, Conclusion, Counterexample, Listener, Report};
use crate::format::design::Design;
use crate::postgres::Target;
use crate::util::error::Result;

/// Forwards the search's progress and findings to the screen.
struct Reporter {
    number: u32,
    messages: mpsc::Sender<Message>,
    cancellation: Cancellation,
    began: Instant,
}

/// Cancels the `earlier` search and starts a new one.
pub fn start(
    request: SearchRequest,
    recheck: Option<Box<Recheck>>,
    number: u32,
    target: Target,
    messages: mpsc::Sender<Message>,
    earlier: Option<Background>,
) -> Background {
    Background::start(earlier, move |cancellation, earlier| {
        let mut reporter = Reporter {
            number,
            messages,
            cancellation,
            began: Instant::now(),
        };
        if let Some(recheck) = recheck {
            reporter.send(play_again(&recheck, &request.design, &target));
        }
        drop(earlier);
        let conclusion = reporter.search(&request, &target);
        reporter.send(SearchUpdate::Done(conclusion));
    })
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
        self.cancellation.is_cancelled()
    }
}
