//! Judges a player's edit of a flawed design, for a challenge of `Kind::Mend`.
//!
//! An edit can avoid every race by doing less work, so `Challenge::judge` asks for more than a clean
//! search. It checks these in order, and reports the first that fails:
//!
//! 1. The edit keeps the original's operations, and behaves like the original where there is no race.
//! 2. The default search finds nothing, although it put the challenge's guarantee to the test, and every
//!    operation that changed rows in the original still does.
//! 3. The challenge's second search, if it has one, finds nothing.
//! 4. The edit meets the challenge's duties, and its SQL does not name the search's workers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::duties;
use super::file::Challenge;
use crate::explore::{self, Bound, BoundFlags, Counterexample, Ending, Listener, Options, Report};
use crate::format::design::{Design, lex};
use crate::model::{ActorName, Op};
use crate::postgres::Target;
use crate::util::error::Result;
use crate::util::{dirs, replace, signals};

/// The limit for each search. A search that reaches it gives `Verdict::Undecided`.
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub enum Verdict {
    /// Nothing broke in this many schedules.
    Mended(u64),
    /// The search found a schedule that breaks a guarantee.
    Broken(Box<Counterexample>),
    /// Nothing broke, but the edit is no fix, for this reason.
    NoFix(String),
    /// The search was cut short, for this reason.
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
    /// The path of the file that the player edits. It is created on first use, and never overwritten.
    pub fn design_file(&self) -> Result<PathBuf> {
        let folder = dirs::challenges()?;
        let path = folder.join(format!("{}.sql", self.name));
        if path.exists() {
            return Ok(path);
        }

        replace::write_new(&folder, &self.name, "sql", &self.exercise)
    }

    /// Judges `edited` by the original design's queries and rules, so that weakening them gains nothing.
    /// `on_progress` is given the number of states searched, and cancels the search by returning false.
    pub fn judge(
        &self,
        edited: &Design,
        target: &Target,
        on_progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<Verdict> {
        let original = &self.scenario.design;
        // `claim_by_id` is not required: a file that replaces `claim` does not inherit it, and no search
        // uses it.
        let mut needed = original.operations().filter(|op| *op != Op::ClaimById);
        if let Some(op) = needed.find(|op| !edited.has(*op)) {
            return Ok(Verdict::NoFix(format!("The design must keep its `{op}`.")));
        }

        let edited = Arc::new(edited.judged_as(original));
        if let Some(why) = duties::plain_difference(original, &edited, target)? {
            return Ok(Verdict::NoFix(why));
        }

        let design = explore::prepare(&edited, target)?;
        let mut schedules = 0;
        for bound in [&BoundFlags::default()].into_iter().chain(&self.bound) {
            let (report, found) = search(&design, bound, target, on_progress)?;
            if let Some(found) = found.filter(|_| report.failed_baseline.is_none()) {
                return Ok(Verdict::Broken(found.into()));
            }
            if report.failed_baseline.is_none() && !report.is_complete() {
                return Ok(Verdict::Undecided(match report.ending {
                    Ending::Interrupted => "The check was interrupted.".into(),
                    _ => "The search found nothing, but did not cover its bound.".into(),
                }));
            }

            // These two checks ask whether certain things happened during the search. They apply only to
            // the first, default search, because a challenge's own bound may leave those things out.
            if schedules == 0 {
                let why = match self.reason_not_mended(&report, &design) {
                    None => self.idle_operation(&report, target, on_progress)?,
                    why => why,
                };
                if let Some(why) = why {
                    return Ok(Verdict::NoFix(why));
                }
            }
            schedules += report.tally.schedules;
        }

        let why = duties::unmet(&self.duties, &edited, target)?
            .or_else(|| named_worker(&edited, original));
        Ok(why.map_or(Verdict::Mended(schedules), Verdict::NoFix))
    }

    /// Names an operation that changes rows in the original design, but never did in the search of the
    /// edit. An edit could otherwise pass by making an operation do nothing.
    ///
    /// The original is searched for comparison only if some operation that may write changed no rows.
    fn idle_operation(
        &self,
        report: &Report,
        target: &Target,
        on_progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<Option<String>> {
        let original = &self.scenario.design;
        let writers = &report.tally.writers;
        let may_write = |op: &Op| {
            *op != Op::ClaimById
                && original
                    .steps(*op)
                    .iter()
                    .any(|step| original.may_write(step))
        };
        if original
            .operations()
            .filter(may_write)
            .all(|op| writers.contains(&op))
        {
            return Ok(None);
        }

        let original = explore::prepare(original, target)?;
        let (before, _) = search(&original, &BoundFlags::default(), target, on_progress)?;
        signals::check()?;
        let idle = before.tally.writers.difference(writers).next();
        Ok(idle.map(|op| format!("Your `{op}` never changes anything, and the original's does.")))
    }

    /// Why a search that found nothing is still not a pass, if it is not. For example, a queue that
    /// never reclaims a job has no stale writes, but it has not been mended.
    fn reason_not_mended(&self, report: &Report, design: &Design) -> Option<String> {
        if let Some(baseline) = &report.failed_baseline {
            let last = baseline.sentences.last().map_or("", String::as_str);
            return Some(format!("Even one healthy worker fails: {last}"));
        }

        let (tally, broken) = (&report.tally, &report.broken);
        if tally.reached.reclaims > 0 && !tally.completes_reclaimed {
            return Some("A job that is claimed again can never be completed now.".into());
        }
        let unproven = &report.unknown(design) | &tally.untested(broken);

        report.doubt(design).or_else(|| {
            let name = self.guarantee?;
            unproven
                .contains(&name)
                .then(|| format!("Nothing happened that could have broken {name}."))
        })
    }
}

/// Searches `design` within `bound`. Returns the report, and the first counterexample that the design
/// does not allow.
fn search(
    design: &Arc<Design>,
    bound: &BoundFlags,
    target: &Target,
    on_progress: &mut dyn FnMut(u64) -> bool,
) -> Result<(Report, Option<Counterexample>)> {
    let options = Options {
        bound: Bound {
            is_for_challenge: true,
            ..bound.for_sql(design, target)
        },
        outside: None,
        prunes: true,
        first_only: true,
        seed: 0,
        time_limit: TIME_LIMIT,
        overtime: Duration::ZERO,
        time_limit_after_finding: TIME_LIMIT,
        schedules_after_finding: None,
    };
    let mut listener = SearchListener {
        design,
        found: None,
        on_progress,
        is_cancelled: false,
    };

    let report = explore::explore(design, options, target, &mut listener)?;
    Ok((report, listener.found))
}

/// Refuses an edit whose SQL adds the literal `'A'` or `'B'`. Those are the names of the search's
/// workers, so a fix that works for them alone would pass the search.
fn named_worker(edited: &Design, original: &Design) -> Option<String> {
    let names = |design: &Design, name: &ActorName| {
        let mut steps = design.sections().flat_map(|section| design.steps(section));
        steps.any(|step| lex::without_comments(&step.text).contains(&format!("'{name}'")))
    };
    let mut workers = (0..2).map(ActorName::nth);

    let name = workers.find(|name| names(edited, name) && !names(original, name))?;
    Some(format!(
        "A fix must hold whatever the workers are called, and this one names '{name}'."
    ))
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
