//! Whether a mended design still does its job. A queue that does nothing breaks no guarantee, so a
//! search alone would let it win.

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

/// The column by which the answer to an `expect` line is told from other queries.
const EXPECTED: &str = "as_expected";

/// A script in which a mended design must break nothing, miss no barrier, and meet each `expect`.
pub struct Duty {
    /// A clause that says what is asked: "a node leads for its whole term".
    pub that: String,
    pub jobs: u32,
    pub script: Vec<Line>,
}

/// Runs without a race, in which any queue must do just as the original does. Each has the operation
/// that it is about, what happens in it, its number of jobs, and its script.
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
struct Fate {
    claims: Vec<(String, Millis)>,
    effects: Vec<String>,
    state: Option<JobState>,
}

impl Duty {
    /// The script line for `expect CONDITION`.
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

/// Plays scripts under one design, on one installation of it.
struct Player {
    host: Rc<Host>,
    lab: Option<Lab>,
    design: Arc<Design>,
}

impl Player {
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

/// The first way in which `edited` falls short of `original` where there is no race, as a sentence.
pub fn plain_difference(
    original: &Arc<Design>,
    edited: &Arc<Design>,
    target: &Target,
) -> Result<Option<String>> {
    if !original.has_queue() {
        return Ok(None);
    }
    let lease = original.lease.unwrap_or(Settings::default().lease);

    on_own_thread(async || {
        let mut before = Player::start(original, target).await?;
        let mut after = Player::start(edited, target).await?;

        for (_, when, jobs, script) in PLAIN_RUNS.iter().filter(|(op, ..)| original.has(*op)) {
            let script: Vec<Line> = script
                .iter()
                .map(|line| line.parse().expect("it is a script line"))
                .collect();
            let expected = before.play(*jobs, script.clone()).await?;
            // Here the original shows its flaw, so it is no model.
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
                    expected.difference(got.get(index).unwrap_or(&Fate::default()), lease)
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

/// The first of `duties` that `edited` does not meet, as a sentence.
pub fn unmet(duties: &[Duty], edited: &Arc<Design>, target: &Target) -> Result<Option<String>> {
    if duties.is_empty() {
        return Ok(None);
    }

    on_own_thread(async || {
        let mut player = Player::start(edited, target).await?;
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

/// Starting a server keeps a thread to one core, and the caller's search needs them all.
fn on_own_thread<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || signals::block_on(signals::or_interrupted(work()));
    std::thread::scope(|scope| signals::join(scope.spawn(run)))
}

/// In the order in which the jobs were enqueued, since an answer may give them other ids.
fn fates(events: &[Event]) -> Vec<Fate> {
    let mut places: BTreeMap<&JobId, usize> = BTreeMap::new();
    let mut fates: Vec<Fate> = Vec::new();

    for event in events {
        let Some(job) = event.kind.job() else {
            continue;
        };
        let place = *places.entry(job).or_insert_with(|| {
            fates.push(Fate::default());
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

impl Fate {
    /// How `got` differs, as a predicate of the job.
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
        let claimed_by = |names: &str| Fate {
            claims: names
                .chars()
                .map(|name| (name.into(), Millis::ZERO))
                .collect(),
            ..Fate::default()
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
