//! The playground for a design that has no queue, and so no use for workers or jobs.

use crate::model::ActorName;
use crate::scenario::{ActorFault, Command, Line, Scenario, TaskRun};

/// Each copy of each task waits before its first step, for the person to interleave them.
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
