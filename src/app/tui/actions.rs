//! Carries out the person's requests to change a run: faults, typed lines, restarts and comparisons.
//!
//! `input` hands each request to `App::ask`, which queues it. When its turn comes, a key is translated
//! into script lines, a challenge may forbid those lines, and the rest go to the engine in the order
//! asked.
//!
//! Only the present of a live run can be changed. Acting on the past, or on a run that is over, first
//! forks it: a new run replays the script up to the moment on screen. A trace may come from anyone, so
//! the SQL stored in one is never run until the person has agreed.

use std::path::PathBuf;
use std::sync::Arc;

use super::app::App;
use super::attempt::Attempt;
use super::files::save_scenario;
use super::intent::{Intent, PendingAction};
use super::keys::{KeyAction, NewActor};
use super::link::Run;
use super::overlay::Overlay;
use super::playback::Playhead;
use super::protocol::{CatchUp, Launch, Request};
use crate::format::scenario::{
    ActorFault, Command, Enqueue, Fault, Line, Point, Scenario, TaskRun,
};
use crate::format::trace::Condition;
use crate::model::{ActorName, Millis, Op};
use crate::util::error::{Error, Result};

const NO_FORK: &str = "Real workers cannot be forked: a process cannot be put back as it was.";
const NO_OTHER_DESIGN: &str =
    "Real workers run their own SQL, so no other design can take its place or be compared with it.";
const NO_LESSONS: &str =
    "The lessons bring their own designs. Start leaselab without --worker for them.";

impl App {
    /// Queues an action behind those that already wait, and runs all that are ready.
    pub fn ask(&mut self, pending: PendingAction) {
        self.pending.push_back(pending);
        self.run_pending();
    }

    /// Runs the pending actions in order. A key's meaning depends on the run's state, so a key waits
    /// until the engine has handled every earlier request.
    pub fn run_pending(&mut self) {
        loop {
            let is_behind = self.link.is_waiting();
            let is_ready = |pending: &mut PendingAction| {
                !is_behind || matches!(pending, PendingAction::Intent(_))
            };

            match self.pending.pop_front_if(is_ready) {
                Some(PendingAction::KeyAction(action, worker)) => {
                    self.run_key_action(action, worker)
                }
                Some(PendingAction::Intent(intent)) => self.submit(intent),
                None => return,
            }
        }
    }

    /// Translates a key into script lines, according to the state of `worker` at the moment on screen.
    /// For example, the pause key resumes a worker that is already paused.
    fn run_key_action(&mut self, action: KeyAction, worker: ActorName) {
        let lane = self.history.lane(&worker);
        let phase = lane.and_then(|lane| lane.phase(self.playhead().moment));
        let condition = phase.map(|phase| phase.condition);
        let is_idle_program = condition == Some(Condition::Healthy)
            && phase.is_some_and(|phase| phase.lease.is_none())
            && self
                .link
                .run
                .as_ref()
                .is_some_and(|run| run.real_workers && !run.drains);

        let fault = |fault| Command::fault(&worker, fault);
        let step = match action {
            KeyAction::StepInto => Command::StepInto(worker.clone()),
            _ => Command::Step(worker.clone(), 1),
        };
        let commands = match (action, condition) {
            (KeyAction::Save, _) => return self.save(),
            (KeyAction::Spawn, _) => {
                let name = ActorName::first_free(|name| self.history.lane(name).is_some());
                vec![Command::spawn(&name)]
            }
            (KeyAction::Expire, _) => vec![Command::Expire],
            (KeyAction::Enqueue, _) => vec![one_job()],
            (KeyAction::Begin(newcomer), _) => self.start_actor(newcomer),
            (KeyAction::Chaos, _) => {
                self.settings.charts.get_or_insert(true);
                vec![Command::Chaos(!self.faults.chaos)]
            }

            // The remaining actions need a selected worker.
            (_, None) if !self.history.has_queue() => {
                self.notices
                    .warn("Nobody is selected. Press r to run a task.");
                return;
            }
            (_, None) => {
                self.notices.warn(format!(
                    "There is no {worker} at this moment. Select a worker, or press n for a new one."
                ));
                return;
            }
            (KeyAction::Kill, Some(Condition::Dead | Condition::Left)) => {
                vec![fault(ActorFault::Restart)]
            }
            (_, Some(Condition::Left)) if phase.is_some_and(|phase| phase.runs.is_some()) => {
                self.notices
                    .warn(format!("{worker} has finished. Press x to run it again."));
                return;
            }
            (_, Some(Condition::Dead | Condition::Left)) => {
                self.notices
                    .warn(format!("{worker} is gone. Press x to bring it back."));
                return;
            }
            (KeyAction::Kill, _) => vec![fault(ActorFault::Kill)],
            (KeyAction::Pause, Some(Condition::Paused)) => vec![fault(ActorFault::Resume)],
            (KeyAction::Pause, _) if is_idle_program => pause_with_job(&worker),
            (KeyAction::Pause, _) => vec![fault(ActorFault::Pause)],
            (KeyAction::Delay, Some(Condition::Delayed)) => {
                vec![fault(ActorFault::Delay(Millis::ZERO))]
            }
            (KeyAction::Delay, _) => {
                vec![fault(ActorFault::Delay(self.history.header.lease_ms / 2))]
            }
            (KeyAction::Step | KeyAction::StepInto, Some(Condition::Paused)) => vec![step],
            (KeyAction::Step | KeyAction::StepInto, _) => vec![fault(ActorFault::Pause), step],
        };

        let lines = commands.into_iter().map(Line::from).collect();
        self.submit(Intent::Lines(lines));
    }

    /// Names a new producer or task actor, and returns the commands that start it.
    fn start_actor(&mut self, NewActor { op, job, is_paused }: NewActor) -> Vec<Command> {
        let actor = self.history.name_for(op, self.playhead().moment);
        let mut commands = vec![match op {
            Op::Enqueue => Command::Submit(actor.clone(), None),
            _ => Command::Do(TaskRun {
                op,
                actor: actor.clone(),
                job,
            }),
        }];

        // If the design lacks the operation, no actor starts, so there is none to pause.
        if is_paused && self.history.design().is_some_and(|design| design.has(op)) {
            commands.push(Command::fault(&actor, ActorFault::Pause));
            self.selection.worker = actor;
            self.selection.subject = None;
        }
        commands
    }

    fn has_real_workers(&self) -> bool {
        match &self.link.run {
            Some(run) => run.real_workers,
            None => self.history.header.real_workers,
        }
    }

    /// Whether the design cannot be changed now. If so, a notice tells the person why.
    pub fn refuses_other_designs(&mut self) -> bool {
        if self.has_real_workers() {
            self.notices.warn(NO_OTHER_DESIGN);
        } else if self.attempt.as_ref().is_some_and(Attempt::player_schedules) {
            self.notices
                .warn("In this challenge you choose the moves, and the SQL stays as it is.");
        } else {
            return false;
        }
        true
    }

    /// Whether `--worker` prevents opening a lesson. If so, a notice tells the person why.
    pub fn refuses_lessons(&mut self) -> bool {
        let is_refused = self.link.run.as_ref().is_some_and(|run| run.real_workers);
        if is_refused {
            self.notices.warn(NO_LESSONS);
        }
        is_refused
    }

    /// Executes `intent`, unless that would run a trace's SQL before the person has agreed.
    fn submit(&mut self, intent: Intent) {
        if self.has_real_workers() && !self.playhead().is_live {
            self.notices.warn(NO_FORK);
            return;
        }

        if let Intent::Lines(lines) = &intent
            && let Err(why) = self.validate(lines)
        {
            self.notices.warn(why);
            return;
        }

        match self.current_run() {
            Err(error) => self.notices.warn(error.to_string()),
            Ok(_) if self.link.run.is_none() => self.overlay = Some(Overlay::Consent(intent)),
            Ok(run) => self.execute(intent, run),
        }
    }

    /// Fails, with the reason, if a challenge forbids `lines` at the moment on screen.
    pub fn validate(&self, lines: &[Line]) -> Result<(), String> {
        let Some(Attempt { challenge, .. }) = &self.attempt else {
            return Ok(());
        };
        let score = challenge.score(&self.history, self.playhead().moment);
        challenge.validate(score, lines).map(drop)
    }

    /// Executes `intent` after the person has agreed to run the SQL of the trace on screen.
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
            Intent::Compare(design) if self.link.has_working_run() => {
                self.link.compare(Some(design))
            }
            Intent::Compare(design) => {
                self.playback.frozen = true;
                self.fork(Run {
                    compared: Some(design),
                    ..run
                });
            }
            Intent::Lines(lines) => {
                let lines = self.restart_supply_after_recover(lines);
                let is_running = self.playhead().is_live || self.fork(run);
                if is_running {
                    self.link.request(Request::Lines(lines));
                }
            }
        }
    }

    /// In a script, `recover` also ends the supply of jobs, as the drain does. A person who types it
    /// wants only the faults to end, so the supply is started again after it.
    fn restart_supply_after_recover(&self, mut lines: Vec<Line>) -> Vec<Line> {
        let is_recover = |line: &Line| line.command == Command::Recover;
        if lines.last().is_some_and(is_recover)
            && let Ok(script) = self.history.script(self.playhead().moment)
            && !script.is_draining
        {
            let mut earlier = script.lines.into_iter();
            let latest = earlier
                .rfind(|line| is_recover(line) || matches!(line.command, Command::Supply(_)));
            lines.extend(latest.filter(|line| !is_recover(line)));
        }
        lines
    }

    /// Starts a new run, with a fresh schema and trace, that replays the commands up to the moment on
    /// screen. Returns false, with a notice, if the events do not yield a script.
    fn fork(&mut self, run: Run) -> bool {
        let Playhead { moment, now, .. } = self.playhead();
        let mut script = match self.history.script(moment) {
            Ok(script) => script,
            Err(error) => {
                self.notices
                    .warn(format!("This trace cannot be forked: {error}"));
                return false;
            }
        };
        if script.is_draining {
            script.lines.push(Command::Recover.into());
        }

        // A challenge's fork always includes the script that sets up its actors, however far back the
        // player has gone.
        let opening = self
            .attempt
            .as_ref()
            .filter(|attempt| attempt.player_schedules());
        let opening = opening.map_or(&[][..], |attempt| &attempt.challenge.scenario.script);
        let is_before_opening = script.lines.len() <= opening.len() && !opening.is_empty();
        if is_before_opening {
            script.lines = opening.into();
        }

        let mut scenario = run.scenario.with_script(script.lines);
        scenario.is_counterexample = false;
        scenario.expect_broken.clear();
        let catch_up = CatchUp {
            story_length: self.history.story_length(moment),
            time: now,
        };
        let launch = Launch {
            scenario: Arc::new(scenario),
            drains: false,
            trace: None,
            catch_up: Some(catch_up).filter(|_| !is_before_opening),
        };

        self.notices.inform(format!(
            "Forked at {}. This is a new run, which can end differently. The old one is kept: O lists it.",
            now.stamp()
        ));
        self.launch(run, launch);
        true
    }

    /// The live run or, in a replay, a run rebuilt from the scenario and design that the trace stores.
    fn current_run(&self) -> Result<Run> {
        if let Some(run) = &self.link.run {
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
        Ok(Run::new(scenario, true))
    }

    fn save(&mut self) {
        if self.link.has_working_run() {
            self.link.request(Request::Save);
            return;
        }

        match self.save_history() {
            Ok(path) => self.saved(path),
            Err(error) => self.notices.warn(error.to_string()),
        }
    }

    /// Saves a replay as a scenario. There is no engine to ask, so the script comes from the events.
    fn save_history(&self) -> Result<PathBuf> {
        let run = self.current_run()?;
        let script = self.history.script(self.history.end())?;
        let lines = run.scenario.with_script(script.lines).truthful_script();
        let about = match self.has_real_workers() {
            true => "It was played with --worker, and needs the same programs.".into(),
            false => String::new(),
        };

        save_scenario(&run.scenario, lines, self.history.broken().clone(), about)
    }

    pub fn stop_comparing(&mut self) {
        self.second = None;
        self.link.compare(None);
    }
}

fn one_job() -> Command {
    Command::Enqueue(Enqueue {
        count: 1,
        ..Enqueue::default()
    })
}

/// Commands that pause a real worker while it holds a job. A real job ends too soon for a key to catch
/// it, so the worker alone is advanced until it has claimed one.
fn pause_with_job(worker: &ActorName) -> Vec<Command> {
    let pause = Fault::On(worker.clone(), ActorFault::Pause);
    vec![
        Command::Arm(pause, worker.clone(), Point::Work),
        one_job(),
        Command::Advance(worker.clone(), Some(Point::Work)),
    ]
}
