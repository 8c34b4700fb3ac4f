//! Plays the runs that inference watches, under a design that shows no job at all.
//!
//! With no `jobs` query the engine cannot tell when a job has ended. So each run here waits until the
//! rows that it follows have been still for a while.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::evidence::unclear;
use super::history::{WatchedRun, as_moment};
use super::job_view::JobView;
use super::lives::looks_alike;
use crate::engine::proxied::{Entry, HealthyRun, Operation, RealRun, SettleUntil};
use crate::engine::script::{Limit, Playable};
use crate::explore::MAX_FAILURES;
use crate::explore::programs::enqueue;
use crate::format::design::{Design, Mode};
use crate::format::scenario::{ActorFault, Command, Scenario, Settings};
use crate::format::source::Source;
use crate::format::trace::EventKind;
use crate::model::{ActorName, Millis};
use crate::postgres::{Host, Lab, Tables, Target};
use crate::util::error::{Error, Result};
use crate::util::text;

/// The design under which the runs are watched. Its short lease keeps the clock's steps small, so that
/// times are measured closely.
const BLANK_DESIGN: &str = "-- lease: 4s
-- name: schema
-- name: jobs
SELECT NULL::text AS job, 'queued' AS state WHERE false;
-- name: effects
SELECT NULL::text AS job WHERE false;
";

/// Every table is read after every commit, so they must be small.
const MAX_ROWS: usize = 10_000;
const MAX_REAL_TIME: Duration = Duration::from_secs(120);
/// A queue that never gives up on a job is watched for this long in real time.
const MAX_REAL_TIME_FAILING: Duration = Duration::from_secs(5);
/// A healthy job whose row changes more often than this never ends.
const MAX_CHANGES: usize = 300;

/// An idle worker is watched at the start, and again around this time, when an hourly task shows itself.
const NEXT_HOUR: Millis = Millis::secs(3600);
/// A worker has sent its first heartbeat by then.
const START_TIME: Millis = Millis::secs(2);
/// A job that has been still for this long has ended.
const STILL_TIME: Millis = Millis::secs(11 * 60);
/// How long a worker gets to take a job, or to take one over.
pub const LONGEST_WAIT: Millis = Millis::secs(25 * 3600);
/// The clock jumps this far before a failed job counts as given up.
const LONGEST_BACKOFF: Millis = Millis::secs(8 * 24 * 3600);

pub struct Runs {
    /// `None` while a run has it.
    lab: Option<Lab>,
    scenario: Arc<Scenario>,
    /// It keeps the first submission's rows, so that `--submit` need not run again for each run.
    shared: Arc<HealthyRun>,
    pub tables: Rc<Tables>,
    deadline: Instant,
}

/// One run that is under way.
struct Live {
    run: RealRun,
    watched: WatchedRun,
    deadline: Instant,
}

impl Runs {
    pub async fn start(target: &Target) -> Result<Self> {
        let design =
            Design::parse(&Source::embedded("inferred", BLANK_DESIGN))?.with_real_workers()?;
        let settings = Settings {
            jobs: 0,
            ..Settings::default()
        };
        let scenario = Arc::new(Scenario::new("inferred", design, settings, Vec::new()));

        let host = Rc::new(Host::start(target, Mode::Programs).await?);
        let mut lab = Lab::install(host, &scenario).await?;
        lab.spread_sequences().await?;
        lab.take_shortcuts(true);

        let tables = Tables::read(&lab).await?;
        if tables.ids().next().is_none() {
            return Err(Error::input(
                "the database has no table, because the lab starts with an empty one. \
                 Give --setup CMD: a command that makes your tables, such as your migrations",
            ));
        }
        if tables.contents(&lab).await?.row_count() > MAX_ROWS {
            return Err(unclear(format!(
                "the tables start with more than the limit of {MAX_ROWS} rows."
            )));
        }

        Ok(Self {
            lab: Some(lab),
            scenario,
            shared: Arc::default(),
            tables: tables.into(),
            deadline: Instant::now() + MAX_REAL_TIME,
        })
    }

    async fn begin(&mut self, script: impl IntoIterator<Item = Command>) -> Result<Live> {
        let lab = self.lab.take().expect("the last run has ended");
        let mut run = RealRun::start(lab, self.scenario.clone(), self.shared.clone()).await?;
        run.record(self.tables.clone()).await?;

        let watched = WatchedRun {
            origin: run.origin(),
            start: run.recording().contents.clone(),
            entries: Vec::new(),
        };
        let mut live = Live {
            run,
            watched,
            deadline: self.deadline,
        };
        for command in script {
            live.play(command).await?;
        }
        Ok(live)
    }

    async fn end(&mut self, live: Live) -> Result<WatchedRun> {
        tracing::info!(
            entries = live.watched.entries.len(),
            "watched a run of {}",
            live.run.now()
        );
        let mut lab = live.run.into_lab().await?;
        lab.take_needs_replay();
        self.lab = Some(lab);
        Ok(live.watched)
    }

    /// A worker with no job.
    pub async fn idle(&mut self) -> Result<WatchedRun> {
        let mut live = self.begin([spawn(0)]).await?;
        live.until(STILL_TIME, |_| false).await?;
        live.play(Command::Jump(NEXT_HOUR - START_TIME - live.run.now()))
            .await?;
        live.until(Millis::secs(90), |_| false).await?;
        self.end(live).await
    }

    /// One worker does a job, and then another. The second is left out if the queue turns it away.
    pub async fn healthy(&mut self) -> Result<Vec<WatchedRun>> {
        let tables = self.tables.clone();
        let mut live = self.begin([enqueue(1), spawn(0)]).await?;
        if !live.watched.has_submission() {
            return Err(unclear(
                "--submit added no row to any table. If a library makes its tables when it first starts, have --setup make them.",
            ));
        }
        if !live.do_submitted_job(&tables).await? {
            return Err(live.why_no_work());
        }

        let first = live.start_afresh();
        live.play(enqueue(1)).await?;
        let has_second = live.watched.has_submission() && live.do_submitted_job(&tables).await?;

        let second = self.end(live).await?;
        Ok([first]
            .into_iter()
            .chain(has_second.then_some(second))
            .collect())
    }

    /// A worker finds two jobs waiting, which it may take as one batch.
    pub async fn two_at_once(&mut self, view: &JobView) -> Result<WatchedRun> {
        let mut live = self.begin([enqueue(1), enqueue(1), spawn(0)]).await?;
        live.until_still(|entry| view.is_changed_by(entry)).await?;
        self.end(live).await
    }

    /// Kills a worker just before its `work`, and starts another. Also returns the number of entries before
    /// the kill.
    pub async fn takeover(
        &mut self,
        view: &JobView,
        idle: &WatchedRun,
        healthy: &WatchedRun,
        work: &Operation,
    ) -> Result<(WatchedRun, usize)> {
        // A worker that keeps a heartbeat must have sent one before it dies, so it starts before its job is
        // submitted. Otherwise the job can come first, which reuses the saved submission.
        let has_heartbeat = self.tables.ids().any(|table| idle.workers_write(table));
        let mut live = self
            .begin(
                (!has_heartbeat)
                    .then(|| enqueue(1))
                    .into_iter()
                    .chain([spawn(0)]),
            )
            .await?;
        if has_heartbeat {
            live.until(START_TIME, |_| false).await?;
            live.start_afresh();
            live.play(enqueue(1)).await?;
        }

        let job = view.job_of(&live.watched);
        let is_progress = |entry: &Entry| view.is_step_of(entry, &job, idle);

        for _ in 0..view.steps_before_work(healthy, idle, work) {
            live.until(LONGEST_WAIT, is_progress).await?;
        }
        live.play(Command::fault(&ActorName::nth(0), ActorFault::Kill))
            .await?;
        let killed_at = live.watched.entries.len();

        live.play(spawn(1)).await?;
        if live.until(LONGEST_WAIT, is_progress).await? {
            live.until_still(is_progress).await?;
        }
        Ok((self.end(live).await?, killed_at))
    }

    /// Each attempt of a job fails at its `work`. Also says whether the queue gave up on the job.
    pub async fn failing(
        &mut self,
        view: &JobView,
        work: &Operation,
    ) -> Result<(WatchedRun, bool)> {
        let mut live = self.begin([enqueue(1)]).await?;
        live.run.recording().failing = Some(work.clone());
        // The worker gets another name than in the healthy run, which reveals a column that holds the name.
        live.play(spawn(1)).await?;

        live.deadline = Instant::now() + MAX_REAL_TIME_FAILING;
        let mut has_given_up = false;
        match live.keep_failing(view, work, &mut has_given_up).await {
            Err(_) if Instant::now() >= live.deadline => {}
            ended => ended?,
        }
        Ok((self.end(live).await?, has_given_up))
    }
}

impl Live {
    /// Returns what has been watched so far, and starts a new record.
    fn start_afresh(&mut self) -> WatchedRun {
        let next = WatchedRun {
            origin: self.watched.origin,
            start: self.watched.end().clone(),
            entries: Vec::new(),
        };
        std::mem::replace(&mut self.watched, next)
    }

    async fn play(&mut self, command: Command) -> Result<()> {
        self.run.begin(&command.into()).await?;
        self.advance().await
    }

    async fn advance(&mut self) -> Result<()> {
        let is_done = self
            .run
            .advance(Limit {
                real_time: Some(self.deadline),
                ..Limit::NONE
            })
            .await?;
        self.watched
            .entries
            .append(&mut self.run.recording().entries);
        match is_done {
            true => Ok(()),
            false => Err(unclear(format!(
                "the programs were still busy after {}.",
                Millis::from(MAX_REAL_TIME)
            ))),
        }
    }

    /// Runs until a commit is the awaited one, but for no longer than `limit`. Returns whether one was.
    async fn until(&mut self, limit: Millis, is_awaited: impl Fn(&Entry) -> bool) -> Result<bool> {
        let end = self.run.now() + limit;
        while self.run.now() < end {
            let seen = self.watched.entries.len();
            self.run
                .begin_settling(end - self.run.now(), SettleUntil::CommitIsRecorded);
            self.advance().await?;
            if self.watched.entries[seen..].iter().any(&is_awaited) {
                self.run.note_change();
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn until_still(&mut self, is_change: impl Fn(&Entry) -> bool) -> Result<()> {
        for _ in 0..MAX_CHANGES {
            if !self.until(STILL_TIME, &is_change).await? {
                return Ok(());
            }
        }
        Err(unclear(format!(
            "a healthy worker changed the submitted rows {MAX_CHANGES} times, and was still at it. \
             They may be a job that keeps failing, or a schedule that is meant to repeat."
        )))
    }

    /// Returns whether a worker changed any of the submitted rows.
    async fn do_submitted_job(&mut self, tables: &Tables) -> Result<bool> {
        let identities = |table| {
            Vec::from_iter(
                self.watched
                    .submitted(table)
                    .into_iter()
                    .map(|row| (table, tables[table].identity(row))),
            )
        };
        let submitted: Vec<_> = tables.ids().flat_map(identities).collect();
        let changes_submitted = |entry: &Entry| {
            entry.changes().iter().any(|change| {
                change.old.as_ref().is_some_and(|old| {
                    submitted.contains(&(change.table, tables[change.table].identity(old)))
                })
            })
        };

        let is_taken = self.until(LONGEST_WAIT, changes_submitted).await?;
        if is_taken {
            self.until_still(changes_submitted).await?;
        }
        Ok(is_taken)
    }

    fn why_no_work(&mut self) -> Error {
        if let Some(exit) = self.run.take_last_exit() {
            return exit;
        }
        let last_output =
            self.run
                .take_events()
                .into_iter()
                .rev()
                .find_map(|event| match event.kind {
                    EventKind::WorkerOutput { text, .. } => {
                        Some(format!(" Its last output was: {}", text::clip(&text, 300)))
                    }
                    _ => None,
                });
        unclear(format!(
            "in {LONGEST_WAIT}, the worker changed none of the rows that --submit added. Check that it works on the same queue.{}",
            last_output.unwrap_or_default()
        ))
    }

    /// Lets the job fail until the queue gives up. `has_given_up` is updated on every round, because the
    /// real-time limit can end this with an error at any point.
    async fn keep_failing(
        &mut self,
        view: &JobView,
        work: &Operation,
        has_given_up: &mut bool,
    ) -> Result<()> {
        let job = view.job_of(&self.watched);
        let is_change = |entry: &Entry| view.changes_job(entry, &job);
        let mut has_jumped = false;

        // An attempt changes the row two or three times.
        for _ in 0..MAX_FAILURES * 3 {
            let failures = self.watched.places_of(work).len();
            let has_changed = self.until(STILL_TIME, is_change).await?;
            let has_failed_again = self.watched.places_of(work).len() > failures;
            *has_given_up = !has_changed && !has_failed_again;

            match (
                has_changed,
                std::mem::replace(&mut has_jumped, !has_changed),
            ) {
                (true, _) if has_failed_again => self.skip_backoff(view).await?,
                (true, _) => {}
                (false, true) => break,
                // After several attempts, a row that looks unlike any earlier version is in a final state,
                // and not waiting for a retry.
                (false, false) if failures > 1 && is_in_new_state(view, &self.watched) => break,
                (false, false) => {
                    self.play(Command::Jump(LONGEST_BACKOFF)).await?;
                    self.run.note_change();
                }
            }
        }
        Ok(())
    }

    /// Jumps to the first time in the job's row that is still to come.
    async fn skip_backoff(&mut self, view: &JobView) -> Result<()> {
        let (now, versions) = (self.run.now(), view.versions(&self.watched));
        let [.., before, after] = &versions[..] else {
            return Ok(());
        };
        let changed = view
            .fields
            .iter()
            .filter(|field| field.of(before) != field.of(after));
        let times = changed.filter_map(|field| as_moment(field.of(after), self.watched.origin));

        if let Some(due) = times
            .filter(|time| *time > now && *time - now < LONGEST_BACKOFF)
            .min()
        {
            self.play(Command::Jump(due - now)).await?;
            self.run.note_change();
        }
        Ok(())
    }
}

fn is_in_new_state(view: &JobView, run: &WatchedRun) -> bool {
    let versions = view.versions(run);
    versions
        .split_last()
        .is_some_and(|(last, earlier)| !earlier.iter().any(|other| looks_alike(view, last, other)))
}

fn spawn(worker: usize) -> Command {
    Command::spawn(&ActorName::nth(worker))
}
