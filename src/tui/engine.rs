//! The thread that talks to PostgreSQL, so that the screen never waits for it.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::live_run::LiveRun;
use super::protocol::{Launch, Message, Request, Side, Status, Update};
use crate::design::{Design, Mode};
use crate::error::{Error, Result};
use crate::model::Millis;
use crate::postgres::{Host, Target};
use crate::scenario::{Command, Line, Scenario};
use crate::sim::Limit;

use crate::{dirs, signals};

const FRAME: Duration = Duration::from_millis(33);
/// While frozen, the only thing to do is to notice that the server has died.
const LIVENESS_CHECK: Duration = Duration::from_millis(500);
const LAST_DRAIN: Duration = Duration::from_secs(1);

/// Dropping it ends the run, closes the traces and stops the server.
pub struct Engine {
    requests: Option<UnboundedSender<Request>>,
    ended: mpsc::Receiver<Result<()>>,
}

impl Engine {
    pub fn start(target: Target, messages: mpsc::Sender<Message>) -> Self {
        let ((requests, inbox), (end, ended)) = (unbounded_channel(), mpsc::channel());
        std::thread::spawn(move || {
            let (hosts, runs, status, sent) = Default::default();
            let mut engine_loop = EngineLoop {
                target,
                messages,
                hosts,
                runs,
                pace: 0.0,
                leftover_ms: 0.0,
                captions_passed: 0,
                status,
                sent,
            };
            let closed = signals::block_on(async move {
                // The signal has been heard by the screen too, which decides what it means.
                _ = signals::or_interrupted(engine_loop.serve(inbox)).await;
                engine_loop.close()
            });
            _ = end.send(closed);
        });
        Self {
            requests: Some(requests),
            ended,
        }
    }

    pub fn send(&self, request: Request) {
        _ = self
            .requests
            .as_ref()
            .map(|requests| requests.send(request));
    }

    /// Fails if a trace could not be written to its end.
    pub fn stop(&mut self) -> Result<()> {
        if self.requests.take().is_none() {
            return Ok(());
        }
        self.ended.recv_timeout(LAST_DRAIN * 2).unwrap_or_else(|_| {
            // It is in the middle of a long statement.
            signals::raise(signal_hook::consts::SIGINT);
            self.ended.recv().unwrap_or_else(|_| {
                Err(Error::Environment("the engine stopped with a panic".into()))
            })
        })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

struct EngineLoop {
    target: Target,
    messages: mpsc::Sender<Message>,
    runs: [Option<LiveRun>; 2],
    /// One for each side, so that a crash or an advisory lock on one never reaches the other.
    hosts: [Option<Rc<Host>>; 2],
    pace: f64,
    /// The fraction of a millisecond that the last frame could not spend.
    leftover_ms: f64,
    /// How many captions the presenter has gone on from.
    captions_passed: usize,
    status: Status,
    sent: Status,
}

impl EngineLoop {
    async fn serve(&mut self, mut inbox: UnboundedReceiver<Request>) -> Result<()> {
        let mut last_frame = Instant::now();
        loop {
            let has_typed_lines = self.runs.iter().flatten().any(LiveRun::has_typed_lines);
            let is_moving = self.pace > 0.0
                && !self.status.at_caption
                && self.runs.iter().flatten().any(|run| !run.is_finished());
            let wait = if has_typed_lines {
                Duration::ZERO
            } else if is_moving {
                FRAME.saturating_sub(last_frame.elapsed())
            } else {
                LIVENESS_CHECK
            };
            let done = match tokio::time::timeout(wait, inbox.recv()).await {
                Ok(None) => break,
                Ok(Some(request)) => {
                    last_frame = if is_moving {
                        last_frame
                    } else {
                        Instant::now()
                    };
                    self.status.handled += 1;
                    self.handle(request).await
                }
                // After a stall the world goes on from where it was; it does not leap.
                Err(_) => {
                    self.frame(
                        std::mem::replace(&mut last_frame, Instant::now())
                            .elapsed()
                            .min(FRAME * 4),
                        is_moving,
                    )
                    .await
                }
            };
            if let Err(error) = done.and(self.publish()) {
                signals::check()?;
                _ = self.close();
                self.hosts = Default::default();
                self.send(Update::Failed(error));
            }
        }
        for run in self.runs.iter_mut().flatten() {
            run.drain_until(Limit {
                real_time: Some(Instant::now() + LAST_DRAIN / 2),
                ..Limit::NONE
            })
            .await?;
        }
        Ok(())
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match (request, &mut self.runs[0]) {
            (Request::Launch(launch), _) => return self.launch(launch).await,
            (Request::Pace(pace), _) => self.pace = pace,
            (Request::Compare(design), _) => return self.compare(design).await,
            (Request::Cancel, _) => self.runs.iter_mut().flatten().for_each(LiveRun::cancel),
            (_, None) => {}
            (Request::Proceed, Some(main)) => self.captions_passed = main.captions,
            (Request::Save, Some(main)) => {
                let script = main.played()?;
                let saved = save(main.sim.scenario(), script, main.sim.summary().broken);
                self.send(
                    saved.map_or_else(|error| Update::Refused(error.to_string()), Update::Saved),
                );
            }
            (Request::Lines(lines), Some(main)) => {
                match lines
                    .iter()
                    .try_for_each(|line| main.sim.vet(&line.command))
                {
                    Err(why) => self.send(Update::Refused(why)),
                    Ok(()) => {
                        self.runs
                            .iter_mut()
                            .flatten()
                            .for_each(|run| run.queue_lines(&lines));
                        return self.frame(Duration::ZERO, false).await;
                    }
                }
            }
        }
        Ok(())
    }

    async fn open(
        &mut self,
        side: Side,
        scenario: Arc<Scenario>,
        drains: bool,
        trace: Option<PathBuf>,
    ) -> Result<LiveRun> {
        let host = match &self.hosts[side as usize] {
            Some(host) => host.clone(),
            None => self.hosts[side as usize]
                .insert(Rc::new(Host::start(&self.target, Mode::Simulated).await?))
                .clone(),
        };
        LiveRun::open(host, scenario, drains, trace.as_deref()).await
    }

    async fn launch(&mut self, launch: Launch) -> Result<()> {
        self.close()?;
        (self.captions_passed, self.status.now) = (0, Millis::ZERO);
        let run = self
            .open(Side::Main, launch.scenario, launch.drains, launch.trace)
            .await?;
        self.send(Update::Began {
            side: Side::Main,
            trace: run.trace().into(),
            is_fork: launch.catch_up.is_some(),
        });
        let run = self.runs[0].insert(run);
        match launch.catch_up {
            Some((story, time)) => {
                run.catch_up(story, time).await?;
                self.captions_passed = run.captions;
                Ok(())
            }
            None => {
                run.play(
                    Limit {
                        time: Millis::ZERO,
                        ..Limit::NONE
                    },
                    0,
                )
                .await
            }
        }
    }

    async fn compare(&mut self, design: Option<Arc<Design>>) -> Result<()> {
        self.runs[1].take().map(LiveRun::close).transpose()?;
        let (Some(design), Some(main)) = (design, &mut self.runs[0]) else {
            return Ok(());
        };
        // A wait that is still going on must be written down first, or its last instant would differ.
        if !main.sim.is_busy() {
            main.sim.interrupt();
        }
        let ((script, drains), now) = (main.whole_script()?, main.sim.now());
        let scenario = Arc::new(main.sim.scenario().under(design).with_script(script));
        match self.open(Side::Second, scenario, drains, None).await {
            Err(error @ Error::Input(_)) => self.send(Update::Refused(error.headline())),
            opened => {
                let second = opened?;
                self.send(Update::Began {
                    side: Side::Second,
                    trace: second.trace().into(),
                    is_fork: false,
                });
                let second = self.runs[1].insert(second);
                second
                    .play(
                        Limit {
                            time: now,
                            ..Limit::NONE
                        },
                        self.captions_passed,
                    )
                    .await?;
            }
        }
        Ok(())
    }

    async fn frame(&mut self, elapsed: Duration, is_moving: bool) -> Result<()> {
        let step = if is_moving {
            elapsed.as_secs_f64() * 1000.0 * self.pace + self.leftover_ms
        } else {
            0.0
        };
        self.leftover_ms = if is_moving {
            step.fract()
        } else {
            self.leftover_ms
        };
        let mut limit = Limit {
            time: self.status.now + Millis(step as i64),
            story: None,
            real_time: Some(Instant::now() + FRAME),
        };
        for run in self.runs.iter_mut().flatten() {
            run.sim.lab().check_alive()?;
            run.run_typed_lines(limit).await?;
            if is_moving {
                run.play(limit, self.captions_passed).await?;
            }
            // The second run keeps in step with the first, for as long as the first has not finished.
            limit.real_time = Some(Instant::now() + FRAME * 4);
            limit.time = if run.is_finished() {
                limit.time
            } else {
                run.sim.now()
            };
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        let mut recorded = Ok(());
        for side in [Side::Main, Side::Second] {
            let Some((events, written)) =
                self.runs[side as usize].as_mut().map(LiveRun::take_events)
            else {
                continue;
            };
            recorded = recorded.and(written);
            if !events.is_empty() {
                self.send(Update::Events(side, events));
            }
        }
        let runs = || self.runs.iter().flatten();
        let leader = runs().find(|run| !run.is_finished());
        self.status.now = leader
            .map(|run| run.sim.now())
            .or(runs().map(|run| run.sim.now()).max())
            .unwrap_or(self.status.now);
        self.status.is_running_line = runs().any(LiveRun::has_typed_lines);
        self.status.at_caption = runs()
            .next()
            .is_some_and(|main| main.captions > self.captions_passed);
        if std::mem::replace(&mut self.sent, self.status) != self.status {
            self.send(Update::Status(self.status));
        }
        recorded
    }

    fn send(&self, update: Update) {
        _ = self.messages.send(Message::Engine(update));
    }

    fn close(&mut self) -> Result<()> {
        // The main run last, so that its trace is the newest.
        self.runs
            .iter_mut()
            .rev()
            .filter_map(Option::take)
            .map(LiveRun::close)
            .fold(Ok(()), Result::and)
    }
}

/// Writes `script` as a scenario that expects what has broken.
pub fn save(
    scenario: &Scenario,
    script: Vec<Line>,
    broken: crate::model::Guarantees,
) -> Result<PathBuf> {
    let mut saved = scenario.with_script(script);
    saved.settings.keep_going = saved
        .script
        .iter()
        .any(|line| matches!(line.command, Command::Sql(_)));
    (saved.about, saved.expect_broken) = (String::new(), broken);
    saved.save(
        &dirs::scenarios()?,
        &format!("{}-saved", scenario.name.trim_end_matches("-saved")),
        false,
    )
}
