//! One live run: a director, its trace, and the lines still to play.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::history::{self, Cue};
use crate::model::Millis;
use crate::postgres::Host;
use crate::scenario::{Command, Line, Scenario};
use crate::sim::{self, Limit, RunMode, Sim};
use crate::trace::{Event, Recorder};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Course {
    /// When the lines run out, time goes on.
    Open,
    /// When the lines run out, the drain begins.
    Scripted,
    Draining,
    Finished,
}

pub struct LiveRun {
    pub sim: Sim,
    recorder: Recorder,
    course: Course,
    script: VecDeque<Line>,
    /// A person's lines. They go first, and at full speed even while the world is frozen.
    urgent: VecDeque<Line>,
    is_hurrying: bool,
    /// How many `say` lines have been played.
    pub captions: usize,
    cues: Vec<Cue>,
    unsent: Vec<Event>,
}

impl LiveRun {
    pub async fn open(
        host: Rc<Host>,
        scenario: Arc<Scenario>,
        drains: bool,
        trace: Option<&Path>,
    ) -> Result<Self> {
        let lab = scenario.install(host).await?;
        let unsent = vec![sim::header(&scenario, &lab)];
        let (script, sim) = (
            scenario.truthful_script().into(),
            Sim::start(lab, scenario.clone(), RunMode::Person).await?,
        );
        let mut recorder = Recorder::create(trace, &scenario.label())?;
        recorder.record(&unsent)?;
        let course = if drains {
            Course::Scripted
        } else {
            Course::Open
        };
        Ok(Self {
            sim,
            recorder,
            course,
            script,
            urgent: VecDeque::new(),
            is_hurrying: false,
            captions: 0,
            cues: Vec::new(),
            unsent,
        })
    }

    pub fn trace(&self) -> &Path {
        self.recorder.path()
    }

    pub fn is_finished(&self) -> bool {
        self.course == Course::Finished
    }

    pub fn is_urgent(&self) -> bool {
        self.is_hurrying || !self.urgent.is_empty()
    }

    /// Stepping in during the drain calls it off: the run is the person's from there.
    pub fn order(&mut self, lines: &[Line]) {
        if self.is_finished() {
            return;
        }
        if !self.is_hurrying {
            self.pause_script();
        }
        if self.course == Course::Draining {
            self.course = Course::Open;
        }
        // The lesson's words were written for a run that nobody steps into.
        if !lines.iter().all(|line| line.command.is_caption()) {
            self.script
                .iter_mut()
                .filter(|line| line.command.is_caption())
                .for_each(|line| *line = Command::Narrate.into());
        }
        self.urgent.extend(lines.iter().cloned());
    }

    /// Calls off the person's lines, the one under way included.
    pub fn cancel(&mut self) {
        self.urgent.clear();
        if std::mem::take(&mut self.is_hurrying) {
            self.sim.interrupt();
        }
    }

    fn pause_script(&mut self) {
        if let Some(rest) = self.sim.interrupt() {
            self.script.push_front(rest);
        }
    }

    /// Runs the person's lines, for as long as `limit` allows in real time.
    pub async fn hurry(&mut self, limit: Limit) -> Result<()> {
        loop {
            if self.is_hurrying
                && !self
                    .sim
                    .pursue(Limit {
                        real_time: limit.real_time,
                        ..Limit::NONE
                    })
                    .await?
            {
                return Ok(());
            }
            let next = self.urgent.pop_front();
            self.is_hurrying = next.is_some();
            match next {
                Some(line) => self.sim.begin(&line).await?,
                None => return Ok(()),
            }
        }
    }

    /// Plays on up to `limit`, or until it has played more than `captions` captions.
    pub async fn play(&mut self, limit: Limit, captions: usize) -> Result<()> {
        while self.captions <= captions && !self.is_finished() && !self.is_urgent() {
            if self.sim.is_busy() {
                if !self.sim.pursue(limit).await? {
                    break;
                }
            } else if !self.script.is_empty() {
                self.begin_next().await?;
            } else if self.course == Course::Scripted {
                self.course = Course::Draining;
                self.sim.begin_drain().await?;
            } else if self.course == Course::Draining {
                self.finish();
            } else {
                self.sim.run_free();
                self.sim.pursue(limit).await?;
                break;
            }
        }
        Ok(())
    }

    async fn begin_next(&mut self) -> Result<()> {
        let Some(line) = self.script.pop_front() else {
            return Ok(());
        };
        self.captions += usize::from(line.command.is_caption());
        self.sim.begin(&line).await
    }

    /// Plays the script at full speed, and stops at the moment where its story has `story` events.
    pub async fn catch_up(&mut self, story: u64, time: Millis) -> Result<()> {
        while self.script.len() > 1 {
            self.begin_next().await?;
            self.sim.pursue(Limit::NONE).await?;
            self.record()?;
        }
        self.play(
            Limit {
                time,
                story: Some(story),
                real_time: None,
            },
            usize::MAX,
        )
        .await?;
        // The rest of a line that was under way belongs to the future that is being replaced.
        if self.sim.is_busy() {
            self.sim.interrupt();
        }
        Ok(())
    }

    /// What has been played, as a script that ends at this instant.
    pub fn played(&mut self) -> Result<Vec<Line>> {
        if self.course != Course::Draining && !self.is_hurrying {
            self.pause_script();
        }
        self.begun().map(|(lines, _)| lines)
    }

    fn begun(&mut self) -> Result<(Vec<Line>, bool)> {
        self.record()?;
        history::script(&self.cues).map_err(Error::input)
    }

    /// The lines that have begun and those still to come, and whether a drain follows them.
    pub fn whole_script(&mut self) -> Result<(Vec<Line>, bool)> {
        let (mut lines, _) = self.begun()?;
        lines.extend(self.urgent.iter().chain(&self.script).cloned());
        Ok((lines, self.course != Course::Open))
    }

    fn record(&mut self) -> Result<()> {
        let events = self.sim.take_events();
        self.cues
            .extend(events.iter().filter_map(|event| Cue::of(&event.kind)));
        let recorded = self.recorder.record(&events);
        self.unsent.extend(events);
        recorded
    }

    /// The events that the screen has not had yet, and whether the trace took them.
    pub fn news(&mut self) -> (Vec<Event>, Result<()>) {
        let recorded = self.record();
        (std::mem::take(&mut self.unsent), recorded)
    }

    /// Drains, so that the verdict is whole, unless that takes until `limit`.
    pub async fn wind_down(&mut self, limit: Limit) -> Result<()> {
        if !matches!(self.course, Course::Draining | Course::Finished) {
            self.sim.begin_drain().await?;
        }
        self.sim.pursue(limit).await.map(drop)
    }

    fn finish(&mut self) {
        if std::mem::replace(&mut self.course, Course::Finished) != Course::Finished {
            self.sim.finish();
        }
    }

    pub fn close(mut self) -> Result<()> {
        self.finish();
        self.record().and(self.recorder.flush())
    }
}
