//! Acting on a run. Acting on its past, or on a run that is over, forks it first.

use std::sync::Arc;

use super::app::App;
use super::engine;
use super::intent::{Intent, PendingAction};
use super::keys::KeyAction;
use super::link::Run;
use super::overlay::Overlay;
use super::protocol::{Launch, Request};
use crate::builtin;

use crate::error::{Error, Result};
use crate::model::{ActorName, Millis};
use crate::scenario::{ActorFault, Command, Enqueue, Line, Scenario};
use crate::trace::Condition;

impl App {
    pub fn ask(&mut self, pending: PendingAction) {
        self.pending.push_back(pending);
        self.run_pending();
    }

    /// In the order asked. What a key means depends on the picture, so it waits until that is true.
    pub fn run_pending(&mut self) {
        loop {
            let is_behind = self.is_waiting();
            match self
                .pending
                .pop_front_if(|pending| !is_behind || matches!(pending, PendingAction::Intent(_)))
            {
                Some(PendingAction::KeyAction(action, worker)) => {
                    self.run_key_action(action, worker)
                }
                Some(PendingAction::Intent(intent)) => self.submit(intent),
                None => return,
            }
        }
    }

    fn run_key_action(&mut self, action: KeyAction, worker: ActorName) {
        let phase = self
            .history
            .lane(&worker)
            .and_then(|lane| lane.phase(self.moment()));
        let (condition, harm) = (phase.map(|phase| phase.condition), |harm| {
            Command::fault(&worker, harm)
        });
        let commands = match (action, condition) {
            (KeyAction::Save, _) => return self.save(),
            (KeyAction::Spawn, _) => vec![Command::spawn(&ActorName::first_free(|name| {
                self.history.lane(name).is_some()
            }))],
            (KeyAction::Enqueue, _) => vec![Command::Enqueue(Enqueue {
                count: 1,
                ..Enqueue::default()
            })],
            (KeyAction::Chaos, _) => {
                self.charts = self.charts.or(Some(true));
                vec![Command::Chaos(!self.chaos)]
            }
            (_, None) => {
                return self
                    .warn(format!("There is no {worker} at this moment. Select a worker, or press n for a new one."));
            }
            (KeyAction::Kill, Some(Condition::Dead | Condition::Left)) => {
                vec![harm(ActorFault::Restart)]
            }
            (_, Some(Condition::Dead | Condition::Left)) => {
                return self.warn(format!("{worker} is gone. Press x to bring it back."));
            }
            (KeyAction::Kill, _) => vec![harm(ActorFault::Kill)],
            (KeyAction::Pause, Some(Condition::Paused)) => vec![harm(ActorFault::Resume)],
            (KeyAction::Pause, _) => vec![harm(ActorFault::Pause)],
            (KeyAction::Delay, Some(Condition::Delayed)) => {
                vec![harm(ActorFault::Delay(Millis::ZERO))]
            }
            (KeyAction::Delay, _) => {
                vec![harm(ActorFault::Delay(self.history.header.lease_ms / 2))]
            }
            (KeyAction::Step, Some(Condition::Paused)) => vec![Command::Step(worker.clone(), 1)],
            (KeyAction::Step, _) => vec![harm(ActorFault::Pause), Command::Step(worker.clone(), 1)],
        };
        self.submit(Intent::Lines(
            commands.into_iter().map(Line::from).collect(),
        ));
    }

    fn submit(&mut self, intent: Intent) {
        match self.current_run() {
            Err(error) => self.warn(error.to_string()),
            Ok(_) if self.run.is_none() => self.overlay = Some(Overlay::Consent(intent)),
            Ok(run) => self.execute(intent, run),
        }
    }

    pub fn consent(&mut self, intent: Intent) {
        if let Ok(run) = self.current_run() {
            self.execute(intent, run);
        }
    }

    fn execute(&mut self, intent: Intent, run: Run) {
        match intent {
            Intent::Restart(design) => {
                let is_own = design.flatten() == run.home.design.flatten();
                let scenario = if is_own {
                    run.home.clone()
                } else {
                    Arc::new(run.home.under(design))
                };
                self.open(Run { scenario, ..run }, None);
            }
            Intent::Compare(design) if self.run.is_some() && self.failure.is_none() => {
                self.run = Some(Run {
                    compared: Some(design.clone()),
                    ..run
                });
                self.request(Request::Compare(Some(design)));
            }
            Intent::Compare(design) => {
                self.frozen = true;
                self.fork(Run {
                    compared: Some(design),
                    ..run
                });
            }
            Intent::Lines(lines) => {
                if self.is_live() || self.fork(run) {
                    self.request(Request::Lines(lines));
                }
            }
        }
    }

    /// Plays the commands up to the moment on screen again, on a fresh schema and in a new trace.
    fn fork(&mut self, run: Run) -> bool {
        let (mut script, is_draining) = match self.history.script(self.moment()) {
            Ok(script) => script,
            Err(why) => {
                self.warn(format!("This trace cannot be forked: {why}"));
                return false;
            }
        };
        script.extend(is_draining.then(|| Command::Recover.into()));
        let mut scenario = run.scenario.with_script(script);
        scenario.expect_broken.clear();
        let catch_up = Some((self.history.story_length(self.moment()), self.now()));
        self.tell(format!(
            "Forked at {}. This is a new run; the old trace stays whole.",
            self.now().stamp()
        ));
        self.launch(
            run,
            Launch {
                scenario: Arc::new(scenario),
                drains: false,
                trace: None,
                catch_up,
            },
        );
        true
    }

    /// The live run, or the one that the trace on screen records.
    fn current_run(&self) -> Result<Run> {
        if let Some(run) = &self.run {
            return Ok(run.clone());
        }
        let header = &self.history.header;
        let Some(design) = self.history.design().filter(|_| !header.free_running) else {
            return Err(Error::input(
                "This trace has no script to run again; it can only be watched.",
            ));
        };
        let mut scenario =
            Scenario::from_stored(&header.scenario_name, &header.scenario, design.clone())?;
        scenario.own_design = header.own_design;
        let scenario = Arc::new(scenario);
        Ok(Run {
            home: scenario.clone(),
            scenario,
            drains: true,
            compared: None,
        })
    }

    fn save(&mut self) {
        if self.run.is_some() && self.failure.is_none() {
            return self.request(Request::Save);
        }
        let saved = self.current_run().and_then(|run| {
            let (script, _) = self
                .history
                .script(self.history.end())
                .map_err(Error::input)?;
            engine::save(
                &run.scenario,
                run.scenario.with_script(script).truthful_script(),
                self.history.broken().clone(),
            )
        });
        match saved {
            Ok(path) => self.saved(path),
            Err(error) => self.warn(error.to_string()),
        }
    }

    pub fn stop_comparing(&mut self) {
        self.second = None;
        self.run.iter_mut().for_each(|run| run.compared = None);
        self.request(Request::Compare(None));
    }

    /// A built-in lesson, or with no name the playground.
    pub fn open_lesson(&mut self, name: Option<&str>) {
        match name.map_or_else(Scenario::playground, Scenario::open) {
            Ok(scenario) => {
                let scenario = Arc::new(scenario);
                self.worker = ActorName::nth(0);
                self.open(
                    Run {
                        home: scenario.clone(),
                        scenario,
                        drains: name.is_some(),
                        compared: None,
                    },
                    None,
                );
            }
            Err(error) => self.warn(error.to_string()),
        }
    }

    pub fn next_lesson(&mut self) {
        let (lessons, here) = (
            builtin::SCENARIOS.names(),
            self.run.as_ref().map(|run| run.home.name.as_str()),
        );
        match lessons.get(
            lessons
                .iter()
                .position(|name| Some(*name) == here)
                .map_or(0, |place| place + 1),
        ) {
            Some(next) => self.open_lesson(Some(next)),
            None => {
                self.warn("That was the last lesson. Press o for the list, or for the playground.")
            }
        }
    }
}
