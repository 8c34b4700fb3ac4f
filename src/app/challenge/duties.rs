//! Checks that a mended design still does its work. A queue that does nothing has no races, so a search
//! for races is not enough to judge a fix.
//!
//! `Challenge::judge` makes two checks with this module. Each returns a sentence that tells the player
//! what is wrong, or `None`.
//!
//! - `plain_difference` plays fixed scripts without races under both the original and the edited design,
//!   and compares what became of each job.
//! - `unmet` plays the challenge's own `[[must]]` scripts, its *duties*, under the edited design.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::engine::sim::{self, RunMode};
use crate::format::design::{Design, Mode};
use crate::format::scenario::{Command, Line, Scenario, Settings};
use crate::format::trace::{Event, EventKind, ResultRows};
use crate::model::{JobId, JobState, Millis, Op};
use crate::postgres::{Host, Lab, Target};
use crate::util::error::Result;
use crate::util::{signals, text};

/// The name of the result column of an `expect` line's query. It tells that query from the script's other
/// `sql` lines.
const EXPECTED: &str = "as_expected";

/// A `[[must]]` of a challenge's file: a script that a mended design must play correctly. No guarantee
/// may break, every point that the script waits for must be reached, and every `expect` must be true.
pub struct Duty {
    /// What is required, such as "a node leads for its whole term". It completes the sentence "It must be
    /// true that…".
    pub that: String,
    pub jobs: u32,
    pub script: Vec<Line>,
}

/// Scripts without a race, in which an edited design must behave like the original. Each entry holds the
/// operation that it tests (it is skipped if the original lacks that), a description for the player, the
/// number of jobs at the start, and the script.
#[rustfmt::skip]
const PLAIN_RUNS: &[(Op, &str, u32, &[&str])] = &[
    (Op::Claim, "one worker has five jobs to do", 5, &["spawn W name=web-7"]),
    (Op::Claim, "the workers take turns", 3,
        &["spawn A once", "until A complete", "advance A done", "spawn B once", "until B complete", "advance B done", "spawn C"]),
    (Op::Claim, "two workers hold a job each, and one of them finishes", 2,
        &["spawn A once", "advance A work", "pause A", "spawn B once", "until B complete", "advance B done", "resume A"]),
    (Op::Claim, "a job's worker dies", 1, &["spawn A", "advance A work", "kill A", "spawn B"]),
    (Op::Claim, "a job's worker dies and comes back", 1, &["spawn A", "advance A work", "kill A", "restart A"]),
    (Op::Claim, "a job kills its first three workers", 0, &["enqueue 1 kills=3", "spawn A"]),
    (Op::Fail, "a job fails twice", 0, &["enqueue 1 fails=2", "spawn A"]),
    (Op::Fail, "a job fails twenty times", 0, &["enqueue 1 fails=20", "spawn A"]),
    (Op::Renew, "a long job is kept alive by its heartbeat", 1,
        &["spawn A work=3s heartbeat=300ms once", "advance A work", "spawn B", "wait 4s"]),
];

/// What became of one job.
#[derive(Default)]
struct JobOutcome {
    /// Who claimed the job, and when.
    claims: Vec<(String, Millis)>,
    /// The worker that committed each of the job's effects.
    effects: Vec<String>,
    state: Option<JobState>,
}

impl Duty {
    /// Turns `expect CONDITION` into a `sql` line whose query returns 1 if the condition is true, and
    /// otherwise 0.
    pub fn expect(condition: &str) -> Line {
        let query = format!("SELECT (({condition}) IS TRUE)::int AS {EXPECTED}");
        Command::Sql(query).into()
    }

    fn is_met_by(&self, events: &[Event], design: &Design) -> bool {
        !events.iter().any(|event| match &event.kind {
            EventKind::BarrierMissed { .. } => true,
            EventKind::GuaranteeBroken { guarantee, .. } => {
                !design.allows.contains(guarantee)
                    && design
                        .waivers
                        .iter()
                        .all(|waiver| waiver.guarantee != *guarantee)
            }
            EventKind::Step(step) if step.is_operators() => {
                let is_false =
                    |rows: &ResultRows| rows.columns == [EXPECTED] && rows.rows != [["1"]];
                step.is_error() || step.returned.as_deref().is_some_and(is_false)
            }
            _ => false,
        })
    }
}

/// Plays scripts under one design. It installs the design once, and reuses that for each script.
struct ScriptRunner {
    host: Rc<Host>,
    lab: Option<Lab>,
    design: Arc<Design>,
}

impl ScriptRunner {
    async fn start(design: &Arc<Design>, target: &Target) -> Result<Self> {
        Ok(Self {
            host: Rc::new(Host::start(target, Mode::Simulated).await?),
            lab: None,
            design: design.clone(),
        })
    }

    async fn play(&mut self, jobs: u32, script: Vec<Line>) -> Result<Vec<Event>> {
        let settings = Settings {
            jobs,
            backoff: Millis::ZERO,
            keep_going: true,
            ..Settings::default()
        };
        let scenario = Arc::new(Scenario::new("duty", self.design.clone(), settings, script));
        let lab = match self.lab.take() {
            Some(lab) => lab,
            None => Lab::install(self.host.clone(), &scenario).await?,
        };

        let mut all = Vec::new();
        let (lab, _) = sim::play(lab, &scenario, RunMode::Script, |events| {
            all.extend_from_slice(events);
            Ok(())
        })
        .await?;
        self.lab = Some(lab);
        Ok(all)
    }
}

/// Plays `PLAIN_RUNS` under both designs, and describes the first difference in what became of a job.
pub fn plain_difference(
    original: &Arc<Design>,
    edited: &Arc<Design>,
    target: &Target,
) -> Result<Option<String>> {
    if !original.has_queue() {
        return Ok(None);
    }
    let lease = original.lease.unwrap_or(Settings::default().lease);

    interruptibly(async || {
        let mut before = ScriptRunner::start(original, target).await?;
        let mut after = ScriptRunner::start(edited, target).await?;

        for (_, when, jobs, script) in PLAIN_RUNS.iter().filter(|(op, ..)| original.has(*op)) {
            let script: Vec<Line> = script
                .iter()
                .map(|line| line.parse().expect("it is a script line"))
                .collect();
            let expected = before.play(*jobs, script.clone()).await?;
            // The original misbehaves in this script, so a correct fix may well behave differently.
            if expected.iter().any(|event| {
                matches!(
                    event.kind,
                    EventKind::GuaranteeBroken { .. } | EventKind::BarrierMissed { .. }
                )
            }) {
                continue;
            }

            let (expected, got) = (fates(&expected), fates(&after.play(*jobs, script).await?));
            for (index, expected) in expected.iter().enumerate() {
                if let Some(difference) =
                    expected.difference(got.get(index).unwrap_or(&JobOutcome::default()), lease)
                {
                    return Ok(Some(format!(
                        "When {when}, job {} {difference}.",
                        index + 1
                    )));
                }
            }
        }
        Ok(None)
    })
}

/// Describes the first of `duties` that `edited` does not meet.
pub fn unmet(duties: &[Duty], edited: &Arc<Design>, target: &Target) -> Result<Option<String>> {
    if duties.is_empty() {
        return Ok(None);
    }

    interruptibly(async || {
        let mut player = ScriptRunner::start(edited, target).await?;
        for duty in duties {
            let events = player.play(duty.jobs, duty.script.clone()).await?;
            if !duty.is_met_by(&events, edited) {
                return Ok(Some(format!(
                    "It must be true that {}, and with this answer it is not.",
                    duty.that
                )));
            }
        }
        Ok(None)
    })
}

/// Runs `work` to its end, unless the user interrupts it.
fn interruptibly<T>(work: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    signals::block_on(signals::or_interrupted(work()))
}

/// What became of each job, in the order in which the jobs were enqueued. Two runs are compared by that
/// order and not by id, because an edited design may give the jobs other ids.
fn fates(events: &[Event]) -> Vec<JobOutcome> {
    let mut places: BTreeMap<&JobId, usize> = BTreeMap::new();
    let mut fates: Vec<JobOutcome> = Vec::new();

    for event in events {
        let Some(job) = event.kind.job() else {
            continue;
        };
        let place = *places.entry(job).or_insert_with(|| {
            fates.push(JobOutcome::default());
            fates.len() - 1
        });

        let fate = &mut fates[place];
        match &event.kind {
            EventKind::LeaseAcquired(lease) => {
                fate.claims.push((lease.worker.to_string(), event.t))
            }
            EventKind::EffectCommitted(effect) => fate.effects.push(text::list(&effect.by.worker)),
            EventKind::JobChanged(change) => fate.state = Some(change.state),
            _ => {}
        }
    }
    fates
}

impl JobOutcome {
    /// How `got` differs from this expected fate, in words that can follow "job 1". The times of two
    /// claims count as equal if they are within half a lease.
    fn difference(&self, got: &Self, lease: Millis) -> Option<String> {
        let claimers = |fate: &Self| in_turn(fate.claims.iter().map(|(worker, _)| worker));
        let payers = |fate: &Self| in_turn(&fate.effects);
        let state = |fate: &Self| {
            fate.state
                .map_or_else(|| "missing".into(), |state| state.to_string())
        };

        let facts = [
            ("be claimed", "was claimed", claimers(self), claimers(got)),
            ("be paid", "was paid", payers(self), payers(got)),
            ("end as", "ended as", state(self), state(got)),
        ];
        if let Some((should, did, expected, got)) = facts
            .into_iter()
            .find(|(.., expected, got)| expected != got)
        {
            return Some(format!(
                "should {should} {expected}, but with your SQL it {did} {got}"
            ));
        }

        let mut times = self
            .claims
            .iter()
            .zip(&got.claims)
            .map(|((_, expected), (_, got))| (*expected, *got));
        let (expected, got) =
            times.find(|(expected, got)| (expected.0 - got.0).abs() > lease.0 / 2)?;
        Some(format!(
            "should be claimed at {}, but with your SQL it was claimed at {}",
            expected.stamp(),
            got.stamp()
        ))
    }
}

/// Who did something, in order: "once by A, then 3 times by B".
fn in_turn<'a>(workers: impl IntoIterator<Item = &'a String>) -> String {
    let workers: Vec<_> = workers.into_iter().collect();
    let turns: Vec<_> = workers
        .chunk_by(|one, next| one == next)
        .map(|same| format!("{} by {}", text::times(same.len()), same[0]))
        .collect();

    match turns.is_empty() {
        true => "by nobody".into(),
        false => turns.join(", then "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_claims_are_counted_and_not_listed() {
        let claimed_by = |names: &str| JobOutcome {
            claims: names
                .chars()
                .map(|name| (name.into(), Millis::ZERO))
                .collect(),
            ..JobOutcome::default()
        };
        let difference = |got| claimed_by("W").difference(&claimed_by(got), Millis(1000));

        assert_eq!(difference("W"), None);
        for (got, words) in [
            ("WWWWW", "5 times by W"),
            ("WXX", "once by W, then twice by X"),
            ("", "by nobody"),
        ] {
            let start = "should be claimed once by W, but with your SQL it was claimed";
            assert_eq!(difference(got), Some(format!("{start} {words}")));
        }
    }
}
