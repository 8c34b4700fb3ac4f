//! The body of the engine thread: it serves the screen's requests, and advances the live runs.
//!
//! Runs use a simulated clock. About 30 times a second, `serve` advances it by the real time that has
//! passed, multiplied by the pace that the screen has set. After each such frame and each request, it
//! sends the screen the new events and a `Status`.
//!
//! During a comparison there are two runs, which get the same lines under different designs. Their leases
//! may differ in length, so times are scaled for the second run. The screen's clock is always the main
//! run's.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::files::save_scenario;
use super::live_run::LiveRun;
use super::protocol::{Launch, Message, Request, Side, Status, Update};
use crate::engine::script::Limit;
use crate::format::design::{Design, Mode};
use crate::format::scenario::{Line, newcomers};
use crate::model::{Millis, TimeScale};
use crate::postgres::{Host, Target, read_tables};
use crate::util::error::{Error, Result};
use crate::util::signals;

const FRAME: Duration = Duration::from_millis(33);
/// How often to check that the server is alive while the run is frozen.
const LIVENESS_CHECK: Duration = Duration::from_millis(500);
/// The real time allowed for draining the runs when the screen quits. Each of the two may take half.
pub const FINAL_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

const MAIN: usize = Side::Main as usize;
const SECOND: usize = Side::Second as usize;

pub struct EngineLoop {
    target: Target,
    messages: mpsc::Sender<Message>,
    runs: [Option<LiveRun>; 2],
    /// Each side has its own server, so that a crash or an advisory lock on one never affects the
    /// other.
    hosts: [Option<Rc<Host>>; 2],
    /// Database milliseconds for each real one. Zero freezes the runs.
    pace: f64,
    /// The fraction of a millisecond that the last frame could not spend.
    leftover_ms: f64,
    /// How many captions the person has dismissed. A run waits once it has played more than this.
    captions_passed: usize,
    status: Status,
    /// The status that was last sent, so that an unchanged one is not sent again.
    sent: Status,
    watches_tables: bool,
    /// Whether there have been events since the tables' rows were last sent to the screen.
    are_tables_stale: bool,
}

impl EngineLoop {
    pub fn new(target: Target, messages: mpsc::Sender<Message>) -> Self {
        Self {
            target,
            messages,
            runs: [None, None],
            hosts: [None, None],
            pace: 0.0,
            leftover_ms: 0.0,
            captions_passed: 0,
            status: Status::default(),
            sent: Status::default(),
            watches_tables: false,
            are_tables_stale: true,
        }
    }

    /// Serves requests until the screen closes `inbox`, and then drains the runs. A failure ends the runs
    /// and is reported to the screen, which can then launch another.
    pub async fn serve(&mut self, mut inbox: UnboundedReceiver<Request>) -> Result<()> {
        let mut last_frame = Instant::now();
        loop {
            let is_moving = self.is_moving();
            let wait = if self.runs().any(LiveRun::has_typed_lines) {
                Duration::ZERO
            } else if is_moving {
                FRAME.saturating_sub(last_frame.elapsed())
            } else {
                LIVENESS_CHECK
            };

            let done = match tokio::time::timeout(wait, inbox.recv()).await {
                Ok(None) => break,
                Ok(Some(request)) => {
                    if !is_moving {
                        last_frame = Instant::now();
                    }
                    self.status.handled += 1;
                    self.handle(request).await
                }
                Err(_) => {
                    // The step is capped, so that the run does not leap ahead after a stall.
                    let elapsed = last_frame.elapsed().min(FRAME * 4);
                    last_frame = Instant::now();
                    self.frame(elapsed, is_moving).await
                }
            };

            let published = self.publish();
            self.publish_tables().await;
            if let Err(error) = done.and(published) {
                signals::check()?;
                _ = self.close();
                self.hosts = [None, None];
                self.send(Update::Failed(error));
            }
        }

        for run in self.runs.iter_mut().flatten() {
            let real_time = Some(Instant::now() + FINAL_DRAIN_TIMEOUT / 2);
            run.drain_until(Limit {
                real_time,
                ..Limit::NONE
            })
            .await?;
        }
        Ok(())
    }

    fn runs(&self) -> impl Iterator<Item = &LiveRun> {
        self.runs.iter().flatten()
    }

    /// The conversion from the main run's time to the time of `side`, by the ratio of their leases.
    fn scale(&self, side: usize) -> TimeScale {
        let lease = |run: &LiveRun| run.runner.scenario().lease();

        match (&self.runs[MAIN], &self.runs[side]) {
            (Some(main), Some(run)) => TimeScale::between(lease(main), lease(run)),
            _ => TimeScale::default(),
        }
    }

    fn scaled_runs(&mut self) -> impl Iterator<Item = (&mut LiveRun, TimeScale)> {
        let scales = [self.scale(MAIN), self.scale(SECOND)];
        self.runs.iter_mut().flatten().zip(scales)
    }

    fn is_moving(&self) -> bool {
        self.pace > 0.0 && !self.status.at_caption && self.runs().any(|run| !run.is_finished())
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Launch(launch) => self.launch(launch).await?,
            Request::Lines(lines) => self.run_lines(&lines).await?,
            Request::Compare(design) => self.compare(design).await?,
            Request::Pace(pace) => self.pace = pace,
            Request::Proceed => {
                if let Some(main) = &self.runs[MAIN] {
                    self.captions_passed = main.captions;
                }
            }
            Request::Cancel => self.runs.iter_mut().flatten().for_each(LiveRun::cancel),
            Request::Save => self.save()?,
            Request::Drain => {
                for run in self.runs.iter_mut().flatten() {
                    run.play_to_end().await?;
                    self.captions_passed = self.captions_passed.max(run.captions);
                }
            }
            Request::WatchTables(watches) => self.watches_tables = watches,
            Request::Close => self.close()?,
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let Some(main) = &mut self.runs[MAIN] else {
            return Ok(());
        };

        let script = main.played()?;
        let broken = main.runner.summary().broken;
        let flags = self.target.programs.flag_names();
        let about = match flags.is_empty() {
            true => String::new(),
            false => format!("Run it with{flags}"),
        };

        match save_scenario(main.runner.scenario(), script, broken, about) {
            Ok(path) => self.send(Update::Saved(path)),
            Err(error) => self.send(Update::Refused(error.to_string())),
        }
        Ok(())
    }

    async fn run_lines(&mut self, lines: &[Line]) -> Result<()> {
        let Some(main) = &mut self.runs[MAIN] else {
            return Ok(());
        };

        // One key may start an actor and pause it, and the run does not know that actor yet.
        let newcomers: Vec<_> = newcomers(lines).collect();
        let is_for_newcomer = |line: &&Line| {
            line.command
                .targets()
                .iter()
                .any(|name| newcomers.contains(name))
        };

        if let Err(why) = lines
            .iter()
            .filter(|line| !is_for_newcomer(line))
            .try_for_each(|line| main.runner.validate(&line.command))
        {
            self.send(Update::Refused(why));
            return Ok(());
        }

        for (run, scale) in self.scaled_runs() {
            let lines: Vec<Line> = lines.iter().map(|line| line.scaled(scale)).collect();
            run.queue_lines(&lines);
        }
        self.frame(Duration::ZERO, false).await
    }

    async fn open(&mut self, side: Side, launch: &Launch) -> Result<LiveRun> {
        // The screen may go from a search of programs to a lesson, which needs a server without them.
        let target = match launch.scenario.design.has_real_workers() {
            true => self.target.clone(),
            false => self.target.without_workers(),
        };
        let suits =
            |host: &Rc<Host>| host.programs.worker.is_some() == target.programs.worker.is_some();
        let host = match self.hosts[side as usize].take().filter(suits) {
            Some(host) => host,
            None => Rc::new(Host::start(&target, Mode::Simulated).await?),
        };
        self.hosts[side as usize] = Some(host.clone());

        LiveRun::open(host, launch).await
    }

    async fn launch(&mut self, launch: Launch) -> Result<()> {
        self.close()?;
        self.captions_passed = 0;
        self.status.now = Millis::ZERO;

        let run = self.open(Side::Main, &launch).await?;
        self.send(Update::Began {
            side: Side::Main,
            trace: run.trace().into(),
            is_fork: launch.catch_up.is_some(),
        });
        let run = self.runs[MAIN].insert(run);

        match launch.catch_up {
            Some(past) => {
                run.catch_up(past.story_length, past.time).await?;
                self.captions_passed = run.captions;
            }
            None if launch.scenario.is_counterexample => {
                run.play_to_end().await?;
                self.captions_passed = run.captions;
            }
            None => run.play(until(Millis::ZERO), 0).await?,
        }
        Ok(())
    }

    /// Ends the second run and, given a design, starts a new one that catches up with the main run.
    async fn compare(&mut self, design: Option<Arc<Design>>) -> Result<()> {
        if let Some(second) = self.runs[SECOND].take() {
            second.close()?;
        }
        let (Some(design), Some(main)) = (design, &mut self.runs[MAIN]) else {
            return Ok(());
        };

        // A wait that is still running is recorded first. Otherwise the second run would end it at a
        // different instant.
        if !main.runner.is_busy() {
            main.runner.interrupt();
        }
        let (script, drains) = main.whole_script()?;
        let now = main.runner.now();
        let lease = main.runner.scenario().lease();
        let scenario = Arc::new(main.runner.scenario().with_script(script).under(design));

        let launch = Launch {
            scenario,
            drains,
            trace: None,
            catch_up: None,
        };

        let second = match self.open(Side::Second, &launch).await {
            Err(error @ Error::Input(_)) => {
                self.send(Update::Refused(error.headline()));
                return Ok(());
            }
            opened => opened?,
        };
        self.send(Update::Began {
            side: Side::Second,
            trace: second.trace().into(),
            is_fork: false,
        });

        let now = TimeScale::between(lease, second.runner.scenario().lease()).time(now);
        let second = self.runs[SECOND].insert(second);
        second.play(until(now), self.captions_passed).await
    }

    /// Runs the typed lines and, if `is_moving`, advances the runs by `elapsed` times the pace.
    async fn frame(&mut self, elapsed: Duration, is_moving: bool) -> Result<()> {
        let mut step = 0.0;
        if is_moving {
            step = elapsed.as_secs_f64() * 1000.0 * self.pace + self.leftover_ms;
            self.leftover_ms = step.fract();
        }

        let mut limit = Limit {
            time: self.status.now + Millis(step as i64),
            story: None,
            real_time: Some(Instant::now() + FRAME),
        };
        let captions_passed = self.captions_passed;
        for (run, scale) in self.scaled_runs() {
            limit.time = scale.time(limit.time);

            run.runner.lab().check_alive()?;
            run.run_typed_lines(limit).await?;
            if is_moving {
                run.play(limit, captions_passed).await?;
            }

            // The second run keeps in step with the first, for as long as the first has not finished.
            limit.real_time = Some(Instant::now() + FRAME * 4);
            if !run.is_finished() {
                limit.time = run.runner.now();
            }
        }
        Ok(())
    }

    /// Tells the screen what is new. Fails if a trace could not be written.
    fn publish(&mut self) -> Result<()> {
        let mut recorded = Ok(());
        let events = self.runs.each_mut().map(|run| {
            let Some(run) = run else {
                return Vec::new();
            };
            let (events, written) = run.take_events();
            if recorded.is_ok() {
                recorded = written;
            }
            events
        });
        let has_events = events.iter().any(|events| !events.is_empty());
        self.are_tables_stale |= has_events;

        let status = self.current_status();
        self.status = status;
        if has_events || self.sent != status {
            self.sent = status;
            self.send(Update::Progress { events, status });
        }
        recorded
    }

    async fn publish_tables(&mut self) {
        if self.watches_tables
            && let Some(main) = &self.runs[MAIN]
            && std::mem::take(&mut self.are_tables_stale)
        {
            let tables = read_tables(main.runner.lab(), main.runner.origin()).await;
            self.send(Update::Tables(tables));
        }
    }

    fn current_status(&self) -> Status {
        let clocks = || {
            let runs = self.runs().zip([MAIN, SECOND]);
            runs.map(|(run, side)| (run, self.scale(side).inverse().time(run.runner.now())))
        };
        let now = match clocks().find(|(run, _)| !run.is_finished()) {
            Some((_, leader)) => Some(leader),
            None => clocks().map(|(_, now)| now).max(),
        };
        let main = self.runs().next();

        Status {
            now: now.unwrap_or(self.status.now),
            at_caption: main.is_some_and(|main| main.captions > self.captions_passed),
            is_running_line: self.runs().any(LiveRun::has_typed_lines),
            handled: self.status.handled,
        }
    }

    fn send(&self, update: Update) {
        _ = self.messages.send(Message::Engine(update));
    }

    pub fn close(&mut self) -> Result<()> {
        let mut closed = Ok(());
        // The main run is closed last, so that its trace is the newest file.
        for side in [SECOND, MAIN] {
            if let Some(run) = self.runs[side].take() {
                closed = closed.and(run.close());
            }
        }
        closed
    }
}

fn until(time: Millis) -> Limit {
    Limit {
        time,
        ..Limit::NONE
    }
}
