//! Judges a player's edit of a design, by searching it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::file::Challenge;
use crate::explore::{self, Counterexample, Listener, Options, Report};
use crate::format::design::Design;
use crate::postgres::Target;
use crate::util::dirs;
use crate::util::error::Result;

const TIME_LIMIT: Duration = Duration::from_secs(300);
const BASELINE_SENTENCES: usize = 3;

pub enum Verdict {
    /// Nothing broke in this many schedules.
    Mended(u64),
    Broken(Box<Counterexample>),
    /// Nothing broke, but the search does not count as a pass, for this reason.
    Undecided(String),
}

struct SearchListener<'a> {
    design: &'a Design,
    found: Option<Counterexample>,
    /// Called with the number of states seen so far. The search stops if it returns false.
    on_progress: &'a mut dyn FnMut(u64) -> bool,
    is_cancelled: bool,
}

impl Challenge {
    /// The player's copy of the design, which is made if there is none.
    pub fn design_file(&self) -> Result<PathBuf> {
        let folder = dirs::challenges()?;
        let path = folder.join(format!("{}.sql", self.name));
        if path.exists() {
            return Ok(path);
        }

        let text = self.scenario.design.as_exercise(&self.title);
        dirs::write_new(&folder, &self.name, "sql", &text)
    }

    pub fn judge(
        &self,
        edited: &Design,
        target: &Target,
        on_progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<Verdict> {
        let original = &self.scenario.design;
        if let Some(op) = original.operations().find(|op| !edited.has(*op)) {
            return Ok(Verdict::Undecided(format!(
                "The design must keep its `{op}`."
            )));
        }

        let design = explore::prepare(&Arc::new(edited.judged_as(original)), target)?;
        let original = &explore::prepare(original, target)?;
        let options = Options {
            bound: self.bound.for_sql(&design, target),
            outside: None,
            prunes: true,
            first_only: true,
            seed: 0,
            time_limit: TIME_LIMIT,
            time_limit_after_finding: TIME_LIMIT,
        };
        let mut listener = SearchListener {
            design: &design,
            found: None,
            on_progress,
            is_cancelled: false,
        };
        let report = explore::explore(&design, options, target, &mut listener)?;

        if let Some(found) = listener
            .found
            .take()
            .filter(|_| report.failed_baseline.is_none())
        {
            return Ok(Verdict::Broken(found.into()));
        }
        if let Some(why) = self.why_undecided(&report, &design) {
            return Ok(Verdict::Undecided(why));
        }

        // An edit could pass by making an operation do nothing, so the original design is searched too,
        // for comparison.
        let options = Options {
            bound: self.bound.for_sql(original, target),
            ..options
        };
        let before = explore::explore(original, options, target, &mut listener)?;
        let mut idle = before.tally.writers.difference(&report.tally.writers);
        Ok(match idle.next() {
            Some(op) => Verdict::Undecided(format!(
                "Your `{op}` never changes anything, and the original's does."
            )),
            None => Verdict::Mended(report.tally.schedules),
        })
    }

    /// Why a search that found nothing is still not a pass, if it is not. For example, a queue that
    /// never reclaims a job has no stale writes, but it has not been mended.
    fn why_undecided(&self, report: &Report, design: &Design) -> Option<String> {
        if let Some(baseline) = &report.failed_baseline {
            let first = &baseline.sentences[..baseline.sentences.len().min(BASELINE_SENTENCES)];
            return Some(format!(
                "✗ Even one healthy worker fails. {}",
                first.join(" ")
            ));
        }

        let (tally, broken) = (&report.tally, &report.broken);
        if tally.reached.reclaims > 0 && !tally.completes_reclaimed {
            return Some("A job that is claimed again can never be completed now.".into());
        }
        let unproven = &report.unknown(design) | &tally.untested(broken);

        report.doubt(design).or_else(|| {
            let name = self.guarantee;
            unproven
                .contains(&name)
                .then(|| format!("Nothing happened that could have broken {name}."))
        })
    }
}

impl Listener for SearchListener<'_> {
    fn progress(&mut self, report: &Report) {
        self.is_cancelled = !(self.on_progress)(report.states);
    }

    fn found(&mut self, found: Counterexample) -> Result<()> {
        if !found
            .finding
            .is_allowed(&self.design.allows, &self.design.waivers)
        {
            self.found.get_or_insert(found);
        }
        Ok(())
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }
}
