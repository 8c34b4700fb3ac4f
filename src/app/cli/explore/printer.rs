//! Shows a search as it runs: a progress bar, and each finding as soon as it is confirmed.
//!
//! `Printer` is the search's `Listener`. It saves every finding at once, as a scenario that reproduces
//! it. Findings that the design allows are held back until `finish`, which gives one line to each of
//! their guarantees.
//!
//! The first finding of a guarantee is saved as `DESIGN-GUARANTEE.toml`. The names of later findings, and
//! of those that the design waives by naming their step, also include the step at fault.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::args::Args;
use super::coverage;
use crate::app::cli::ci::FindingReport;
use crate::app::cli::output::Output;
use crate::explore::{Counterexample, Listener, Options, Report, Story};
use crate::format::scenario::Scenario;
use crate::format::trace::narrate::Tone;
use crate::model::Guarantee;
use crate::postgres::program::Programs;
use crate::util::error::Result;
use crate::util::text;

pub struct Printer<'a> {
    out: &'a Output,
    args: &'a Args,
    pub programs: &'a Programs,
    bar: ProgressBar,
    began: Instant,
    time_limit: Duration,
    /// How long the search took to reach its first finding.
    pub first_seconds: Option<f64>,
    pub findings: Vec<(FindingReport, Story)>,
    /// For each broken guarantee, the path of its `DESIGN-GUARANTEE.toml`.
    pub files: BTreeMap<Guarantee, String>,
    /// The first waived finding of each guarantee. `finish` saves it as `DESIGN-GUARANTEE.toml` if no
    /// other finding has taken that name.
    waived: BTreeMap<Guarantee, Scenario>,
}

impl<'a> Printer<'a> {
    pub fn new(args: &'a Args, options: &Options, programs: &'a Programs, out: &'a Output) -> Self {
        Self {
            programs,
            time_limit: options.time_limit,
            out,
            args,
            bar: out.progress(1),
            began: Instant::now(),
            first_seconds: None,
            findings: Vec::new(),
            files: BTreeMap::new(),
            waived: BTreeMap::new(),
        }
    }

    /// Call this after the search. It prints the allowed findings, and returns how many seconds the
    /// search took.
    pub fn finish(&mut self) -> Result<f64> {
        self.bar.finish_and_clear();

        for (guarantee, scenario) in std::mem::take(&mut self.waived) {
            if !self.files.contains_key(&guarantee) {
                let path = self.save(&scenario, guarantee.as_str())?;
                self.files.insert(guarantee, path);
            }
        }
        self.findings
            .sort_by_key(|(reported, _)| reported.is_allowed);
        self.print_allowed()?;
        Ok(self.began.elapsed().as_secs_f64())
    }

    fn save(&self, scenario: &Scenario, name: &str) -> Result<String> {
        let folder = self.args.folder()?;
        let stem = format!("{}-{name}", scenario.design.name);
        let path = scenario.save(&folder, &stem, self.args.out.is_some())?;

        Ok(path.display().to_string())
    }

    fn print_story(&self, reported: &FindingReport, story: &Story) -> Result<()> {
        let (guarantee, path, out) = (reported.finding.guarantee, &reported.scenario, self.out);
        let teaching = story.kind.teaching();
        let name = teaching
            .map(|teaching| format!(": {}", teaching.name))
            .unwrap_or_default();
        out.toned(Tone::Harm, format_args!("\n✗ {guarantee} breaks{name}\n"))?;

        for (number, sentence) in (1..).zip(&story.sentences) {
            out.line(format_args!("  {number:>2}. {}", text::printable(sentence)))?;
        }
        out.toned(
            Tone::Harm,
            format_args!("   → {}\n", text::printable(&story.verdict)),
        )?;
        if let Some(caveat) = &story.caveat {
            out.line(format_args!("  {}\n", text::printable(caveat)))?;
        }

        match &story.culprit {
            // The story has quoted a program's statement already.
            Some(culprit) if reported.sql.is_some() => {
                let at = culprit
                    .source
                    .as_ref()
                    .map(|place| format!(", at {place}"))
                    .unwrap_or_default();
                out.line(format_args!(
                    "  The step at fault is {}{at}.",
                    text::printable(&culprit.whose)
                ))?;
            }
            Some(culprit) => {
                let sql = culprit.sql.replace('\n', "\n      ");
                out.line(format_args!(
                    "  The step at fault is {}:\n\n      {sql}\n",
                    text::printable(&culprit.whose)
                ))?;
            }
            None => {}
        }
        if let Some(rival) = &story.rival {
            out.line(format_args!(
                "  It races with {}, which commits in between.\n",
                text::printable(rival)
            ))?;
        }
        if let Some(teaching) = teaching {
            let advice = text::wrap(teaching.advice, 90).join("\n             ");
            out.line(format_args!(
                "  Usual fix: {advice}\n  Lesson:    leaselab {}",
                teaching.lesson
            ))?;
        }

        out.line(format_args!(
            "  Watch it:  leaselab {1}{0}\n  Test it:   leaselab run {1}{0}",
            text::printable(&self.programs.flags()),
            text::shell_word(path)
        ))?;
        if reported.finding.step.is_some() && reported.sql.is_none() {
            out.line(format_args!("  Waive it:  -- allows: {}", reported.finding))?;
        }
        Ok(())
    }

    /// Prints a finding in full, or in one line if an earlier finding has the same cause.
    fn print(&self, reported: &FindingReport, story: &Story) -> Result<()> {
        let mut counted = self
            .findings
            .iter()
            .filter(|(earlier, _)| !earlier.is_allowed);
        match counted.find(|(_, earlier)| earlier.has_same_cause(story)) {
            Some((earlier, _)) => self.out.toned(
                Tone::Harm,
                format_args!(
                    "\n✗ {} breaks too, from the same cause as {}: {}",
                    reported.finding.guarantee, earlier.finding.guarantee, reported.scenario
                ),
            )?,
            None => self.print_story(reported, story)?,
        }
        self.out.annotate(reported)
    }

    /// Prints one line for each guarantee that broke in a way that the design allows.
    fn print_allowed(&self) -> Result<()> {
        let mut allowed: Vec<_> = self
            .findings
            .iter()
            .map(|(reported, _)| reported)
            .filter(|reported| reported.is_allowed)
            .collect();
        allowed.sort_by_key(|reported| reported.finding.guarantee);
        allowed.dedup_by_key(|reported| reported.finding.guarantee);

        for (
            index,
            FindingReport {
                finding, scenario, ..
            },
        ) in allowed.into_iter().enumerate()
        {
            let gap = if index == 0 { "\n" } else { "" };
            self.out.toned(
                Tone::Warning,
                format_args!(
                    "{gap}~ {} breaks, as this design allows: {scenario}",
                    finding.guarantee
                ),
            )?;
        }
        Ok(())
    }
}

impl Listener for Printer<'_> {
    fn progress(&mut self, report: &Report) {
        let mut message = format!(
            "{} schedules; {} broken",
            report.tally.schedules,
            report.broken.len()
        );

        if report.random_schedules > 0 {
            self.bar.set_length(self.time_limit.as_millis() as u64);
            self.bar
                .set_position(self.began.elapsed().as_millis() as u64);
            message += "; now at random";
        } else {
            self.bar.set_length(report.states.max(1));
            self.bar
                .set_position(report.states.saturating_sub(report.frontier as u64));
            message.extend(
                report
                    .work_left
                    .map(|left| format!("; {} left", coverage::work_left(left))),
            );
        }

        self.bar.set_message(message);
    }

    fn found(&mut self, counterexample: Counterexample) -> Result<()> {
        let Counterexample {
            finding,
            scenario,
            story,
            ..
        } = counterexample;
        self.first_seconds
            .get_or_insert(self.began.elapsed().as_secs_f64());

        let (design, guarantee) = (&scenario.design, finding.guarantee);
        let is_waived = !design.allows.contains(&guarantee)
            && finding.is_allowed(&design.allows, &design.waivers);

        let path = if is_waived || self.files.contains_key(&guarantee) {
            self.save(&scenario, &finding.to_string().replace([' ', '.'], "-"))?
        } else {
            let path = self.save(&scenario, guarantee.as_str())?;
            self.files.insert(guarantee, path.clone());
            path
        };

        let mut reported =
            FindingReport::new(design, finding, story.verdict.clone(), path, self.programs);
        reported.story = story.text();
        if let Some(culprit) = story.culprit.as_ref().filter(|_| design.has_real_workers()) {
            reported.sql = Some(culprit.sql.clone());
            reported.place = culprit.source.clone().or(reported.place);
        }
        if !reported.is_allowed {
            self.bar.suspend(|| self.print(&reported, &story))?;
        }
        self.findings.push((reported, story));

        if is_waived {
            self.waived.entry(guarantee).or_insert(scenario);
        }
        Ok(())
    }
}
