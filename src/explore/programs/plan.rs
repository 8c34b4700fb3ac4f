//! The options and the facts about the programs that all the threads of a search share.
//!
//! Little is known of a program before it runs. The baseline fills in `healthy` and `long_stall` before any
//! schedule is played. `statements` and `sources` are filled as they are needed, and serve only to describe
//! statements to the user.

use crate::engine::proxied::Sent;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::engine::proxied::HealthyRun;
use crate::explore::options::Options;
use crate::explore::story::Sources;
use crate::format::design::Design;
use crate::format::scenario::{Command, Enqueue, Scenario, Settings, TaskRun};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::program::Programs;

/// For a design with no lease, this sets the scale of stalls and waits.
const ASSUMED_LEASE: Millis = Millis::secs(30);

pub struct Plan {
    pub scenario: Scenario,
    pub options: Options,
    /// Each task, and whether it is run for a job.
    pub tasks: Vec<(Op, bool)>,
    /// The flags without which a saved scenario does not run.
    pub needs: String,
    /// When the time limit is reached.
    pub deadline: Instant,
    /// The baseline's run with one healthy worker.
    pub healthy: OnceLock<Arc<HealthyRun>>,
    /// Measured by the baseline, if a dead worker's job was taken over there.
    pub long_stall: OnceLock<Millis>,
    /// The first use of each statement that any run has sent.
    pub statements: Mutex<Vec<Sent>>,
    /// The words of the programs' commands, and the source files that they lead to.
    words: Vec<String>,
    sources: OnceLock<Sources>,
}

impl Plan {
    pub fn new(design: &Arc<Design>, options: Options, programs: &Programs) -> Self {
        let settings = Settings {
            jobs: 0,
            lease: design.lease.unwrap_or(ASSUMED_LEASE),
            ..Settings::default()
        };
        let is_program = |op: Op| programs.tasks.iter().any(|task| task.op == op);
        let named = programs.tasks.iter().map(|task| task.op);
        let tasks: BTreeSet<Op> = design.tasks().chain(named).collect();

        Self {
            scenario: Scenario::new(&design.name, design.clone(), settings, Vec::new()),
            options,
            tasks: tasks
                .into_iter()
                .map(|op| (op, is_program(op) || design.needs_job(op)))
                .collect(),
            needs: programs.flag_names(),
            deadline: Instant::now() + options.time_limit + options.overtime,
            healthy: OnceLock::new(),
            long_stall: OnceLock::new(),
            statements: Mutex::default(),
            words: programs.words(),
            sources: OnceLock::new(),
        }
    }

    pub fn note_statements(&self, log: &[Sent]) {
        let mut known = self
            .statements
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for sent in log {
            if known.iter().all(|other| other.shape != sent.shape) {
                known.push(sent.clone());
            }
        }
    }

    pub fn sources(&self) -> &Sources {
        self.sources.get_or_init(|| {
            Sources::read(
                Path::new("."),
                &self.words,
                self.scenario.design.path.as_deref(),
            )
        })
    }

    /// Whether a schedule with this many deviations may be left out because an equivalent one is played.
    ///
    /// Two equivalent schedules end alike, but need not offer the same places for a further deviation.
    /// Dropping one could therefore lose its children. So nothing is pruned while the depth has room for
    /// another deviation. Beyond the depth the search only samples, and promises nothing.
    pub fn prunes(&self, deviations: u8) -> bool {
        self.options.prunes && deviations >= self.options.bound.depth
    }

    /// A stall that is over before the lease is.
    pub fn short_stall(&self) -> Millis {
        self.scenario.lease() / 2
    }

    /// A stall in which another worker can take the job over and finish it.
    pub fn long_stall(&self) -> Millis {
        self.long_stall
            .get()
            .copied()
            .unwrap_or(self.scenario.lease() * 3)
    }

    pub fn can_stop_gracefully(&self) -> bool {
        self.healthy
            .get()
            .is_some_and(|healthy| healthy.can_stop_gracefully)
    }
}

pub fn enqueue(count: u8) -> Command {
    Command::Enqueue(Enqueue {
        count: count.into(),
        ..Enqueue::default()
    })
}

pub fn producer(index: u8) -> ActorName {
    format!("P{}", index + 1).as_str().into()
}

/// The task's run number `index`, from 0.
pub fn task_run(op: Op, index: u8, job: Option<u32>) -> Command {
    Command::Do(TaskRun {
        op,
        actor: ActorName::from(op.as_str()).copy(index),
        job,
    })
}
