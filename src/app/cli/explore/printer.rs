//! Shows a search as it goes: its progress, and each finding as soon as it is confirmed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::args::Args;
use super::coverage;
use crate::app::cli::ci::Reported;
use crate::app::cli::output::Output;
use crate::explore::{Counterexample, Listener, Options, Report, Story};
use crate::format::scenario::Scenario;
use crate::format::source::Place;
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
    pub first_seconds: Option<f64>,
    pub findings: Vec<Reported>,
    /// For each guarantee, the scenario that is named after it alone.
    pub files: BTreeMap<Guarantee, String>,
    /// The first waived finding of each guarantee, which gets that name if none that counts does.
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

    /// Returns how many seconds the search took.
    pub fn finish(&mut self) -> Result<f64> {
        self.bar.finish_and_clear();

        for (guarantee, scenario) in std::mem::take(&mut self.waived) {
            if !self.files.contains_key(&guarantee) {
                let path = self.save(&scenario, guarantee.as_str())?;
                self.files.insert(guarantee, path);
            }
        }
        Ok(self.began.elapsed().as_secs_f64())
    }

    fn save(&self, scenario: &Scenario, name: &str) -> Result<String> {
        let folder = self.args.folder()?;
        let stem = format!("{}-{name}", scenario.design.name);
        let path = scenario.save(&folder, &stem, self.args.out.is_some())?;

        Ok(path.display().to_string())
    }

    fn print_story(&self, reported: &Reported, story: &Story, source: Option<Place>) -> Result<()> {
        let (guarantee, path) = (reported.finding.guarantee, &reported.scenario);
        let out = self.out;
        let (tone, sign, aside) = match reported.is_allowed {
            true => (Tone::Warning, '~', ", as this design allows"),
            false => (Tone::Harm, '✗', ""),
        };
        out.toned(tone, format_args!("\n{sign} {guarantee} breaks{aside}\n"))?;

        for (number, sentence) in (1..).zip(&story.sentences) {
            out.line(format_args!("  {number:>2}. {}", text::printable(sentence)))?;
        }
        out.toned(
            tone,
            format_args!("   → {}\n", text::printable(&story.verdict)),
        )?;

        if let Some(caveat) = &story.caveat {
            out.line(format_args!("  {}\n", text::printable(caveat)))?;
        }
        if let Some((whose, sql)) = &story.culprit {
            // A program's SQL is indented like the code around it, but for its first line.
            let sql = match sql.split_once('\n').filter(|_| reported.sql.is_some()) {
                Some((first, rest)) => format!("{first}\n{}", textwrap::dedent(rest)),
                None => sql.clone(),
            };
            let sql = sql.replace('\n', "\n      ");
            let source = source.iter().map(|place| format!(", at {place}"));
            let whose = whose.clone() + &source.collect::<String>();
            out.line(format_args!(
                "  The step at fault is {}:\n\n      {sql}\n",
                text::printable(&whose)
            ))?;
        }
        if let Some(rival) = &story.rival {
            out.line(format_args!(
                "  It races with {}, which commits in between.\n",
                text::printable(rival)
            ))?;
        }
        out.line(format_args!(
            "  Watch it:  leaselab {path}{0}\n  Test it:   leaselab run {path}{0}",
            text::printable(&self.programs.flags())
        ))?;
        if !reported.is_allowed && reported.finding.step.is_some() && reported.sql.is_none() {
            out.line(format_args!("  Waive it:  -- allows: {}", reported.finding))?;
        }
        out.annotate(reported)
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
            Reported::new(design, finding, story.verdict.clone(), path, self.programs);
        reported.story = story.text();
        let mut source = None;
        if design.has_real_workers() {
            source = story.source(design, self.programs);
            reported.sql = story.culprit.as_ref().map(|(_, sql)| sql.clone());
            reported.place = source.clone().or(reported.place);
        }
        self.bar
            .suspend(|| self.print_story(&reported, &story, source))?;
        self.findings.push(reported);

        if is_waived {
            self.waived.entry(guarantee).or_insert(scenario);
        }
        Ok(())
    }
}
