//! `leaselab explore`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::ProgressBar;
use serde_json::json;

use super::exit::Exit;
use super::output::Output;
use super::span::positive_span;
use crate::design::Design;
use crate::error::Result;
use crate::explore::{self, Bound, Counterexample, Listener, Plan, Reclaim, Report, Story};
use crate::model::{Guarantee, Guarantees, Millis};
use crate::postgres::Target;
use crate::scenario::Outside;
use crate::trace::narrate::Tone;
use crate::{dirs, text};

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name or a path
    #[arg(value_name = "DESIGN")]
    subject: String,

    /// Write the counterexamples here, and not in the state folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Have each job call an outside service that checks this
    #[arg(long, value_name = "MODE")]
    outside: Option<Outside>,

    /// Stop after this long; random schedules get the last quarter if the bound is not covered by then
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive_span)]
    time_limit: Millis,

    /// For the random schedules
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Also run the orders that cannot differ; far slower, and meant for checking the pruning
    #[arg(long)]
    no_prune: bool,

    #[command(flatten)]
    bound: Bound,
}

struct Printer<'a> {
    out: &'a Output,
    args: &'a Args,
    bar: ProgressBar,
    began: Instant,
    first_seconds: Option<f64>,
    files: BTreeMap<Guarantee, String>,
}

pub fn run(args: &Args, target: &Target, out: &Output) -> Result<Exit> {
    let design = Design::open(&args.subject)?;
    let plan = Plan::new(
        design.clone(),
        args.bound,
        args.outside,
        !args.no_prune,
        args.seed,
        args.time_limit.to_duration(),
    );
    out.toned(
        Tone::Caption,
        format_args!(
            "Exploring {}: {}",
            design.name,
            text::printable(&design.title)
        ),
    )?;
    let mut teller = Printer {
        out,
        args,
        bar: out.progress(1),
        began: Instant::now(),
        first_seconds: None,
        files: BTreeMap::new(),
    };
    let report = explore::explore(plan, &target.clone().resolved()?, &mut teller)?;
    teller.bar.finish_and_clear();

    let (broken, seconds) = (
        report.broken.iter().copied().collect::<Guarantees>(),
        teller.began.elapsed().as_secs_f64(),
    );
    out.object(&json!({
        "broken": broken,
        "allowed": &broken & &design.allows,
        "complete": report.is_complete,
        "happy_path": report.unhappy_path.is_none(),
        "bound": args.bound,
        "schedules": report.schedules,
        "schedules_with_lock_waits": report.schedules_with_lock_waits,
        "random_schedules": report.random_schedules,
        "states": report.states,
        "seconds": seconds,
        "first_counterexample_seconds": teller.first_seconds,
        "counterexamples": teller.files,
    }))?;
    if let Some(sentences) = &report.unhappy_path {
        let what = "The happy path never completes a job: one healthy worker, with no faults, left no job succeeded with its effect.";
        if out.json {
            super::output::note(what);
        }
        out.toned(Tone::Harm, format_args!("\n{what}"))?;
        sentences
            .iter()
            .take(8)
            .try_for_each(|sentence| out.line(format_args!("  {}", text::printable(sentence))))?;
        out.line(
            "Nothing was searched. Check the `claim`, `complete`, `jobs` and `effects` sections.",
        )?;
        return Ok(Exit::Unexpected);
    }
    print_coverage(&report, &design, args, seconds, out)?;
    let counted = &broken - &design.allows;
    if !counted.is_empty() {
        out.toned(Tone::Harm, format_args!("Broken: {}.", text::list(counted)))?;
        return Ok(Exit::Unexpected);
    }
    let but = if broken.is_empty() {
        String::new()
    } else {
        format!(", but for what the design allows ({})", text::list(broken))
    };
    if report.is_complete {
        out.toned(
            Tone::Caption,
            format_args!("No guarantee broke within this bound{but}."),
        )
        .map(|()| Exit::AsExpected)
    } else {
        out.toned(
            Tone::Warning,
            format_args!(
                "No guarantee broke in the schedules that were tried{but}. This is not a pass."
            ),
        )
        .map(|()| Exit::CutShort)
    }
}

fn print_coverage(
    report: &Report,
    design: &Design,
    args: &Args,
    seconds: f64,
    out: &Output,
) -> Result<()> {
    out.line(match (report.is_complete, report.was_interrupted) {
        (true, _) => "\nCovered, in every order of steps:",
        (false, true) => "\nInterrupted before this bound was covered:",
        (false, false) => {
            "\nThe time limit came before this bound was covered (raise --time-limit, or lower the bound):"
        }
    })?;
    let reclaim = match report.reclaim {
        Reclaim::OnTime => None,
        Reclaim::Early => {
            Some("the clock also stops just before a lease ends, as this design reclaims jobs early".into())
        }
        Reclaim::Late(grace) => {
            Some(format!("the clock also stops {grace} after a lease ends, as this design reclaims jobs late"))
        }
        Reclaim::Never => {
            Some("note: a silent worker's job was not reclaimed within a month, so reclaims were hardly tried".into())
        }
    };
    let outside = args
        .outside
        .map(|mode| format!("a call to an outside service that checks `{mode}`"));
    let locks = (design.takes_session_locks() && !args.bound.disconnects).then(|| {
        "note: this design takes session locks; --disconnects also tries losing them".into()
    });
    args.bound
        .describe(design)
        .into_iter()
        .chain(outside)
        .chain(reclaim)
        .chain(locks)
        .try_for_each(|clause| out.line(format_args!("  {clause}")))?;
    let random = if report.random_schedules == 0 {
        String::new()
    } else {
        format!(
            ", {} of them random (seed {})",
            report.random_schedules, args.seed
        )
    };
    out.line(format_args!(
        "{} schedules{random}, {} with lock waits, in {seconds:.1} s.",
        report.schedules, report.schedules_with_lock_waits
    ))
}

impl Listener for Printer<'_> {
    fn progress(&mut self, report: &Report) {
        if report.random_schedules == 0 {
            self.bar.set_length(report.states.max(1));
            self.bar
                .set_position(report.states - report.frontier as u64);
        } else {
            self.bar.set_length(self.args.time_limit.0 as u64);
            self.bar
                .set_position(self.began.elapsed().as_millis() as u64);
        }
        let kind = if report.random_schedules == 0 {
            ""
        } else {
            ", now at random"
        };
        self.bar.set_message(format!(
            "{} schedules{kind}; {} broken",
            report.schedules,
            report.broken.len()
        ));
    }

    fn found(
        &mut self,
        Counterexample {
            guarantee,
            scenario,
            story,
        }: Counterexample,
    ) -> Result<()> {
        let folder = self.args.out.clone().map_or_else(dirs::scenarios, Ok)?;
        let path = scenario.save(
            &folder,
            &format!("{}-{guarantee}", scenario.design.name),
            self.args.out.is_some(),
        )?;
        self.first_seconds
            .get_or_insert(self.began.elapsed().as_secs_f64());
        let path = path.display().to_string();
        let is_allowed = scenario.design.allows.contains(&guarantee);
        self.bar
            .suspend(|| print_story(guarantee, is_allowed, story, &path, self.out))?;
        self.files.insert(guarantee, path);
        Ok(())
    }
}

fn print_story(
    guarantee: Guarantee,
    is_allowed: bool,
    story: Option<Story>,
    path: &str,
    out: &Output,
) -> Result<()> {
    let (tone, sign, aside) = if is_allowed {
        (Tone::Warning, '~', ", as this design allows")
    } else {
        (Tone::Harm, '✗', "")
    };
    out.toned(tone, format_args!("\n{sign} {guarantee} breaks{aside}\n"))?;
    if let Some(Story {
        sentences,
        verdict,
        culprit,
    }) = story
    {
        for (number, sentence) in (1..).zip(&sentences) {
            out.line(format_args!("  {number:>2}. {}", text::printable(sentence)))?;
        }
        out.toned(tone, format_args!("   → {}\n", text::printable(&verdict)))?;
        if let Some((whose, sql)) = culprit {
            out.line(format_args!(
                "  The step at fault is {}:\n\n      {}\n",
                text::printable(&whose),
                sql.replace('\n', "\n      ")
            ))?;
        }
    } else {
        out.line(
            "  The search saw this break, but it was not shrunk or confirmed by a fresh run.\n",
        )?;
    }
    out.line(format_args!(
        "  Watch it:  leaselab {path}\n  Test it:   leaselab run {path}"
    ))
}
