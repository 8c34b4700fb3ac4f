//! One run on the engine thread: its simulated or real workers, its trace, and the lines still to play.
//!
//! `EngineLoop` opens a `LiveRun`, and in each frame calls `run_typed_lines`, `play` and `take_events`.
//! Lines come from the scenario's script and from the person. A typed line interrupts the script's
//! current line, whose remainder is played afterwards.
//!
//! Every event is written to the trace before the screen gets it.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::protocol::Launch;
use crate::engine::proxied::{self, RealRun};
use crate::engine::script::{Limit, Playable};
use crate::engine::sim::{self, RunMode, Sim};
use crate::format::scenario::{Command, Line, Scenario};
use crate::format::trace::{Event, EventKind, Recorder};
use crate::model::Millis;
use crate::postgres::{Host, Lab};
use crate::render::history::{Script, ScriptEvent};
use crate::util::error::Result;

/// How far the run has got, which decides what happens when its script has no more lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RunPhase {
    /// When the lines run out, time goes on.
    Open,
    /// When the lines run out, the drain begins.
    Scripted,
    Draining,
    Finished,
}

pub struct LiveRun {
    pub runner: Box<dyn Playable>,
    recorder: Recorder,
    phase: RunPhase,
    script: VecDeque<Line>,
    /// The lines that the person typed. They run before the script's, at full speed, even while the run
    /// is frozen.
    typed_lines: VecDeque<Line>,
    /// Whether the runner's current line is one that the person typed.
    is_running_line: bool,
    /// Whether the script's current line only lets time pass.
    is_passing_time: bool,
    /// How many `say` lines have been played.
    pub captions: usize,
    /// The events from which the script played so far can be rebuilt, to save it or to compare designs.
    script_events: Vec<ScriptEvent>,
    /// The events that the screen has not had yet.
    unsent: Vec<Event>,
}

impl LiveRun {
    pub async fn open(host: Rc<Host>, launch: &Launch) -> Result<Self> {
        let scenario = &launch.scenario;
        let lab = Lab::install(host, scenario).await?;
        let script = scenario.truthful_script().into();
        let (runner, header) = start(lab, scenario.clone()).await?;
        let unsent = vec![header];

        let fork = if launch.catch_up.is_some() {
            "-fork"
        } else {
            ""
        };
        let mut recorder = Recorder::create(launch.trace.as_deref(), &(scenario.label() + fork))?;
        recorder.record(&unsent)?;

        let phase = if launch.drains {
            RunPhase::Scripted
        } else {
            RunPhase::Open
        };
        Ok(Self {
            runner,
            recorder,
            phase,
            script,
            typed_lines: VecDeque::new(),
            is_running_line: false,
            is_passing_time: false,
            captions: 0,
            script_events: Vec::new(),
            unsent,
        })
    }

    pub fn trace(&self) -> &Path {
        self.recorder.path()
    }

    pub fn is_finished(&self) -> bool {
        self.phase == RunPhase::Finished
    }

    pub fn has_typed_lines(&self) -> bool {
        self.is_running_line || !self.typed_lines.is_empty()
    }

    /// Queues the person's lines. Doing so during the drain cancels the drain.
    pub fn queue_lines(&mut self, lines: &[Line]) {
        if self.is_finished() {
            return;
        }

        if !self.is_running_line {
            self.pause_script();
        }
        if self.phase == RunPhase::Draining {
            self.phase = RunPhase::Open;
        }

        // A lesson's captions describe its own script, so they no longer apply once the person acts.
        if !lines.iter().all(|line| line.command.is_caption()) {
            for line in &mut self.script {
                if line.command.is_caption() {
                    *line = Command::Narrate.into();
                }
            }
        }

        self.typed_lines.extend(lines.iter().cloned());
    }

    /// Cancels the person's lines, including the one that is running.
    pub fn cancel(&mut self) {
        self.typed_lines.clear();
        if std::mem::take(&mut self.is_running_line) {
            self.runner.interrupt();
        }
    }

    /// Interrupts the current line, and puts what remains of it back at the front of the script.
    fn pause_script(&mut self) {
        if let Some(rest) = self.runner.interrupt() {
            self.script.push_front(rest);
        }
    }

    /// Runs the person's lines, for as long as `limit` allows in real time.
    pub async fn run_typed_lines(&mut self, limit: Limit) -> Result<()> {
        let limit = Limit {
            real_time: limit.real_time,
            ..Limit::NONE
        };

        loop {
            if self.is_running_line && !self.runner.advance(limit).await? {
                return Ok(());
            }

            let next = self.typed_lines.pop_front();
            self.is_running_line = next.is_some();
            match next {
                Some(line) => self.runner.begin(&line).await?,
                None => return Ok(()),
            }
        }
    }

    /// Plays on up to `limit`, or until it has played more than `captions` captions.
    pub async fn play(&mut self, limit: Limit, captions: usize) -> Result<()> {
        while self.captions <= captions && !self.is_finished() && !self.has_typed_lines() {
            if self.runner.is_busy() {
                if !self.runner.advance(self.script_limit(limit)).await? {
                    break;
                }
            } else if !self.script.is_empty() {
                self.begin_next().await?;
            } else if self.phase == RunPhase::Scripted {
                self.phase = RunPhase::Draining;
                self.runner.begin_drain().await?;
            } else if self.phase == RunPhase::Draining {
                self.finish();
            } else {
                self.runner.run_free();
                self.runner.advance(limit).await?;
                break;
            }
        }
        Ok(())
    }

    /// Plays what is left of the script, and the drain, at full speed.
    pub async fn play_to_end(&mut self) -> Result<()> {
        if self.phase == RunPhase::Open {
            self.phase = RunPhase::Scripted;
        }
        self.play(Limit::NONE, usize::MAX).await
    }

    /// The limit for the script's current line. With real workers, a line that waits for something (such
    /// as `until`) or a drain gives up after a fixed number of clock jumps. Stopping the clock at each
    /// frame would use those up early, and the verdict would depend on the playback speed. So such lines
    /// keep only the limit on real time.
    fn script_limit(&self, limit: Limit) -> Limit {
        let is_paced = self.is_passing_time && self.phase != RunPhase::Draining;
        let has_real_workers = self.runner.lab().host.programs.worker.is_some();
        if is_paced || !has_real_workers || limit.real_time.is_none() {
            return limit;
        }

        Limit {
            time: Limit::NONE.time,
            ..limit
        }
    }

    async fn begin_next(&mut self) -> Result<()> {
        let Some(line) = self.script.pop_front() else {
            return Ok(());
        };
        self.is_passing_time = matches!(
            line.command,
            Command::Wait(..) | Command::Jump(_) | Command::Expire
        );
        self.captions += usize::from(line.command.is_caption());
        self.runner.begin(&line).await
    }

    /// Replays a fork's past at full speed. It stops within the last line, at `time` and after `story`
    /// events. Only events for which `EventKind::is_story` holds are counted.
    pub async fn catch_up(&mut self, story: u64, time: Millis) -> Result<()> {
        while self.script.len() > 1 {
            self.begin_next().await?;
            self.runner.advance(Limit::NONE).await?;
            self.record()?;
        }

        let limit = Limit {
            time,
            story: Some(story),
            real_time: None,
        };
        self.play(limit, usize::MAX).await?;

        // A fork replaces everything after this moment, including the rest of a running line.
        if self.runner.is_busy() {
            self.runner.interrupt();
        }
        Ok(())
    }

    /// What has been played, as a script that ends at this instant.
    pub fn played(&mut self) -> Result<Vec<Line>> {
        if self.phase != RunPhase::Draining && !self.is_running_line {
            self.pause_script();
        }
        Ok(self.begun()?.lines)
    }

    fn begun(&mut self) -> Result<Script> {
        self.record()?;
        Ok(Script::from_events(&self.script_events)?)
    }

    /// The lines that have begun and those still to come, and whether a drain follows them.
    pub fn whole_script(&mut self) -> Result<(Vec<Line>, bool)> {
        let mut lines = self.begun()?.lines;
        lines.extend(self.typed_lines.iter().chain(&self.script).cloned());
        Ok((lines, self.phase != RunPhase::Open))
    }

    fn record(&mut self) -> Result<()> {
        let events = self.runner.take_events();
        self.script_events.extend(
            events
                .iter()
                .filter_map(|event| ScriptEvent::of(&event.kind)),
        );
        let recorded = self.recorder.record(&events);
        self.unsent.extend(events);
        recorded
    }

    /// Returns the events that the screen has not had yet, and the result of writing the trace.
    pub fn take_events(&mut self) -> (Vec<Event>, Result<()>) {
        let recorded = self.record();
        (std::mem::take(&mut self.unsent), recorded)
    }

    /// Drains the queue so that every guarantee can be judged, but gives up at `limit`.
    pub async fn drain_until(&mut self, limit: Limit) -> Result<()> {
        if !matches!(self.phase, RunPhase::Draining | RunPhase::Finished) {
            self.runner.begin_drain().await?;
        }
        self.runner.advance(limit).await.map(drop)
    }

    fn finish(&mut self) {
        if !self.is_finished() {
            self.phase = RunPhase::Finished;
            self.runner.finish();
        }
    }

    pub fn close(mut self) -> Result<()> {
        self.finish();
        self.record().and(self.recorder.finish())
    }
}

/// Starts the simulated or the real workers. Also returns the header event, which opens the run's trace.
async fn start(lab: Lab, scenario: Arc<Scenario>) -> Result<(Box<dyn Playable>, Event)> {
    let mut first = sim::header(&scenario, &lab);
    if lab.host.programs.worker.is_none() {
        let sim = Sim::start(lab, scenario, RunMode::Person).await?;
        return Ok((Box::new(sim), first));
    }

    let (lab, healthy) = proxied::watch_healthy_run(lab, &scenario).await?;
    if let EventKind::RunStarted(header) = &mut first.kind {
        header.points = healthy.points.all().iter().map(Into::into).collect();
    }

    let run = RealRun::start(lab, scenario, healthy).await?;
    Ok((Box::new(run), first))
}
