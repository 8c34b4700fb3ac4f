//! Shows a search as it goes: its progress, and each finding as soon as it is confirmed.

use std::collections::BTreeMap;
use std::time::Instant;

use indicatif::ProgressBar;

use super::args::Args;
use super::coverage;
use crate::cli::output::Output;
use crate::error::Result;
use crate::explore::{Counterexample, Listener, Report, Story};
use crate::model::Guarantee;
use crate::trace::narrate::Tone;
use crate::{dirs, text};

pub struct Printer<'a> {
    out: &'a Output,
    args: &'a Args,
    bar: ProgressBar,
    began: Instant,
    pub first_seconds: Option<f64>,
    pub files: BTreeMap<Guarantee, String>,
}

impl<'a> Printer<'a> {
    pub fn new(args: &'a Args, out: &'a Output) -> Self {
        Self {
            out,
            args,
            bar: out.progress(1),
            began: Instant::now(),
            first_seconds: None,
            files: BTreeMap::new(),
        }
    }

    /// Returns how many seconds the search took.
    pub fn finish(&self) -> f64 {
        self.bar.finish_and_clear();
        self.began.elapsed().as_secs_f64()
    }

    fn print_story(
        &self,
        guarantee: Guarantee,
        is_allowed: bool,
        story: &Story,
        path: &str,
    ) -> Result<()> {
        let out = self.out;
        let (tone, sign, aside) = match is_allowed {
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

        if let Some((whose, sql)) = &story.culprit {
            let sql = sql.replace('\n', "\n      ");
            out.line(format_args!(
                "  The step at fault is {}:\n\n      {sql}\n",
                text::printable(whose)
            ))?;
        }
        out.line(format_args!(
            "  Watch it:  leaselab {path}\n  Test it:   leaselab run {path}"
        ))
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
            self.bar.set_length(self.args.time_limit.0 as u64);
            self.bar
                .set_position(self.began.elapsed().as_millis() as u64);
            message += "; now at random";
        } else {
            self.bar.set_length(report.states.max(1));
            self.bar
                .set_position(report.states - report.frontier as u64);
            message.extend(
                report
                    .work_left
                    .map(|left| format!("; {} left", coverage::work_left(left))),
            );
        }

        self.bar.set_message(message);
    }

    fn found(
        &mut self,
        Counterexample {
            guarantee,
            scenario,
            story,
        }: Counterexample,
    ) -> Result<()> {
        self.first_seconds
            .get_or_insert(self.began.elapsed().as_secs_f64());

        let folder = self.args.out.clone().map_or_else(dirs::scenarios, Ok)?;
        let stem = format!("{}-{guarantee}", scenario.design.name);
        let path = scenario
            .save(&folder, &stem, self.args.out.is_some())?
            .display()
            .to_string();

        let is_allowed = scenario.design.allows.contains(&guarantee);
        self.bar
            .suspend(|| self.print_story(guarantee, is_allowed, &story, &path))?;
        self.files.insert(guarantee, path);
        Ok(())
    }
}
