//! What the search (`explore/sql`) needs from a run: each actor's status, a fingerprint, and checkpoints.
//!
//! The search calls `Sim::track` first. In each state it takes a `checkpoint`, reads each actor's `status`
//! to list its choices, plays one, and later calls `rewind` to try another. It skips a state whose
//! `fingerprint` it has seen, so anything that is missing from the fingerprint can hide a schedule.

use std::hash::Hash;
use std::sync::Arc;

use super::run::Sim;
use super::state::SimState;
use crate::check::Checker;
use crate::engine::client::Role;
use crate::engine::queue::HeldEpoch;
use crate::engine::worker::Operation;
use crate::format::design::{Design, StepKind};
use crate::format::scenario::{Command, Line};
use crate::model::{ActorName, JobId, JobState, Millis, Op, Stop};
use crate::postgres::lockstep::{DatabaseState, Memo};
use crate::util::digest::Digest;
use crate::util::error::Result;

/// A saved moment of a tracked run. Any run of the same design can `rewind` to it.
pub struct Checkpoint {
    state: SimState,
    database: DatabaseState,
}

/// Where one living actor stands.
#[derive(Debug, Clone, Default)]
pub struct ActorStatus {
    pub can_move: bool,
    /// Between operations, with nothing sent.
    pub is_idle: bool,
    pub is_working: bool,
    pub is_waiting: bool,
    /// The actor's session holds uncommitted state or locks, which the tables do not show.
    pub holds_session: bool,
    /// Closing its connection would matter: it holds locks, is partway through an operation, or the
    /// design's SQL reads the list of sessions or writes when it connects.
    pub needs_connection: bool,
    pub stopped: Option<Stop>,
    /// The actor is retrying its operation.
    pub is_retrying: bool,
    /// The actor, or its worker, holds an epoch that is no longer its job's latest.
    pub is_superseded: bool,
    /// The statement that it sends next or is running. `None` if it calls the outside service next.
    pub next: Option<NextStatement>,
    /// The statement that it sends next if its work fails.
    pub next_on_failure: Option<NextStatement>,
}

#[derive(Debug, Clone, Copy)]
pub struct NextStatement {
    pub op: Op,
    pub index: usize,
    pub kind: StepKind,
    pub commits: bool,
}

impl NextStatement {
    pub fn of(design: &Design, op: Op, index: usize, in_transaction: bool) -> Option<Self> {
        let step = design.steps(op).get(index)?;

        Some(Self {
            op,
            index,
            kind: step.kind,
            commits: step.commits(in_transaction),
        })
    }
}

impl Sim {
    /// Starts tracking the database's state, so that `memo` can answer statements that it has seen before.
    pub async fn track(&mut self, memo: Arc<Memo>, has_several_jobs: bool) -> Result<()> {
        self.scheduler.driver.track(memo, has_several_jobs).await
    }

    pub fn database(&self) -> &DatabaseState {
        self.scheduler
            .driver
            .state()
            .expect("a search tracks its runs")
    }

    pub fn checkpoint(&self) -> Arc<Checkpoint> {
        Arc::new(Checkpoint {
            state: self.scheduler.state.clone(),
            database: self.database().clone(),
        })
    }

    pub fn rewind(&mut self, to: &Checkpoint) {
        self.running = None;
        self.scheduler.state = to.state.clone();
        self.scheduler.driver.rewind(&to.database);
        self.scheduler.driver.set_clock(to.state.now());
    }

    /// Runs commands without formatting their text for the trace, which the search does not read.
    pub async fn run_quietly(&mut self, commands: &[Command]) -> Result<()> {
        for command in commands {
            self.run(&Line {
                text: String::new(),
                command: command.clone(),
            })
            .await?;
        }
        Ok(())
    }

    pub fn checker(&self) -> &Checker {
        self.scheduler.state.journal.checker()
    }

    pub fn status(&self, name: &ActorName) -> Option<ActorStatus> {
        let state = &self.scheduler.state;
        let id = state
            .actors
            .find(name)
            .filter(|id| state.actors[*id].is_alive())?;
        let actor = &state.actors[id];

        let next = match actor.operation() {
            Some(operation) => Some((operation.op, operation.index())),
            None if actor.is_heartbeat() && state.scenario.design.has(Op::Beat) => {
                Some((Op::Beat, 0))
            }
            None if actor.is_heartbeat() => Some((Op::Renew, 0)),
            None if actor.is_idle() => Some((Op::Reap, 0)),
            None if actor.is_working() && state.scenario.settings.outside.is_none() => {
                Some((Op::Complete, 0))
            }
            None => None,
        };
        let in_transaction = state
            .session(id)
            .is_some_and(|session| state.sessions.in_transaction(session));
        let design = &state.scenario.design;
        let next =
            next.and_then(|(op, index)| NextStatement::of(design, op, index, in_transaction));

        let held = &state.actors[state.actors.holder(id)].held;

        Some(ActorStatus {
            can_move: state.obstacle(id).is_none(),
            is_idle: actor.is_idle() && !state.is_mid_statement(id),
            is_working: actor.is_working(),
            is_waiting: state.is_waiting(id),
            holds_session: state
                .session(id)
                .is_some_and(|session| self.database().holds(session)),
            needs_connection: state.session(id).is_some_and(|session| {
                self.database().holds(session)
                    || actor
                        .operation()
                        .is_some_and(|operation| !operation.is_at_start())
                    || self.scheduler.driver.features.reads_sessions
                    || self.scheduler.driver.features.connect_may_write
            }),
            stopped: state.stopped(id),
            is_retrying: actor
                .operation()
                .is_some_and(|operation| operation.was_tried()),
            is_superseded: held.iter().any(|held| state.queue.is_superseded(held)),
            next,
            next_on_failure: NextStatement::of(design, Op::Fail, 0, in_transaction),
        })
    }

    /// The actors that have lost their transaction, and will retry once they learn of it.
    pub fn about_to_start_over(&self) -> Vec<ActorName> {
        let actors = self.scheduler.state.actors.iter();

        actors
            .filter(|actor| actor.is_alive() && actor.link_lost)
            .filter(|actor| actor.operation().is_some_and(Operation::can_repeat))
            .map(|actor| actor.name.clone())
            .collect()
    }

    /// Whether a crash would do more than close one connection. If not, it is the same as a `disconnect`.
    pub fn is_exposed_to_crash(&self) -> bool {
        let state = &self.scheduler.state;
        let names = state.actors.iter().map(|actor| &actor.name);
        let connected = names
            .filter_map(|name| self.status(name))
            .filter(|status| status.needs_connection);

        connected.count() > 1 || self.scheduler.driver.would_crash_change_tables()
    }

    pub fn is_at_rest(&self) -> bool {
        self.scheduler.state.is_at_rest()
    }

    pub fn job_count(&self) -> u32 {
        self.scheduler.state.queue.jobs.all().len() as u32
    }

    pub fn has_open_transaction(&self) -> bool {
        let sessions = &self.scheduler.state.sessions;
        sessions.has_pending() || sessions.ids().any(|id| sessions.in_transaction(id))
    }

    pub fn end_of_all_leases(&self) -> Option<Millis> {
        self.scheduler.state.end_of_all_leases()
    }

    /// Every expiry and due time that is not past, in order: those in the table, those that a renewal or
    /// claim has replaced, and those that workers believe in.
    pub fn deadlines(&self) -> Vec<Millis> {
        let state = &self.scheduler.state;
        let all = state
            .queue
            .jobs
            .deadlines()
            .chain(state.actors.held().map(HeldEpoch::end));
        let mut ahead: Vec<Millis> = all
            .filter(|at| (state.now()..Millis::NEVER).contains(at))
            .collect();

        ahead.sort();
        ahead.dedup();
        ahead
    }

    /// When the server next times someone out.
    pub fn next_timeout(&self) -> Option<Millis> {
        self.scheduler.state.next_timeout().map(|(at, _)| at)
    }

    /// The jobs that wait to be claimed, each with its due time if the design shows one.
    pub fn queued_jobs(&self) -> Vec<(JobId, Option<Millis>)> {
        let queued = self
            .scheduler
            .state
            .queue
            .jobs
            .all()
            .filter(|job| job.state() == JobState::Queued);
        queued.map(|job| (job.id.clone(), job.due())).collect()
    }

    /// A digest of everything that the rest of the run can depend on, apart from idle timers. The
    /// search treats two states with the same fingerprint as one.
    pub fn fingerprint(&self) -> Digest {
        let state = &self.scheduler.state;

        Digest::build(|hasher| {
            (
                state.now(),
                self.database().id(),
                self.database().unsaved(),
                &state.sessions,
            )
                .hash(hasher);
            (
                state.queue.coverage,
                &state.armed,
                self.checker().hashable_state(),
            )
                .hash(hasher);

            for job in state.queue.jobs.all() {
                job.hash(hasher);
            }

            for id in state.actors.targets() {
                let actor = &state.actors[id];
                if actor.sole_operation.is_some() && !actor.is_alive() {
                    continue;
                }

                (&actor.name, actor.life).hash(hasher);
                if !actor.is_alive() {
                    continue;
                }

                (
                    &actor.faults,
                    &actor.params.worker,
                    actor.link_lost,
                    actor.must_stop,
                    &actor.held,
                )
                    .hash(hasher);
                match &actor.role {
                    Role::Worker { machine, .. } => machine.hash(hasher),
                    Role::Helper { queued, .. } => queued.hash(hasher),
                }
                if self.scheduler.driver.features.connect_may_write {
                    state.session(id).hash(hasher);
                }
            }
        })
    }
}
