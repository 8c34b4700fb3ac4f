//! Playground scripts for the cases that the built-in one does not fit: a design with only tasks, and
//! real workers.
//!
//! `App::open` replaces the playground's script with one of these before it launches the run.

use crate::format::scenario::{ActorFault, Command, Line, Scenario, TaskRun};
use crate::model::ActorName;

/// Starts two workers and no steady supply of jobs. Real jobs finish at once, and each one costs a run of
/// `--submit`, so the person enqueues them with a key.
pub fn for_real_workers(playground: &Scenario) -> Scenario {
    let spawn = |nth| Command::spawn(&ActorName::nth(nth)).into();

    let mut scenario = playground.with_script(vec![spawn(0), spawn(1)]);
    scenario.about = "These are real processes. Press p: A gets a job, and is paused with it in hand. Once B has taken it over, press p again.".into();
    scenario
}

/// Starts each copy of each task that needs no job, paused before its first step, so that the person can
/// interleave them.
pub fn for_tasks(playground: &Scenario) -> Scenario {
    let design = &playground.design;
    let mut script = Vec::new();

    for op in design.tasks().filter(|op| !design.needs_job(*op)) {
        for copy in 0..design.copies(op) {
            let actor = ActorName::from(op.as_str()).copy(copy);
            let pause = Command::fault(&actor, ActorFault::Pause);
            let begin = Command::Do(TaskRun {
                op,
                actor,
                job: None,
            });
            script.extend([begin, pause].map(Line::from));
        }
    }

    let mut scenario = playground.with_script(script);
    scenario.settings.jobs = 0;
    scenario.about =
        "Press r to run a task. Start two paused, and step them in turn with s.".into();
    scenario
}
