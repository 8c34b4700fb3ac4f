//! Starts a script line: does what is instant, and hands the rest to a task.

use std::sync::Arc;

use super::actor::{ActorId, QueuedOperation, Role};
use super::task::{Goal, Task};
use super::world::Armed;
use super::{RunMode, Sim, World};
use crate::design::{self, Guard, Step};
use crate::error::{Error, Result};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Scope;
use crate::postgres::{CRASH_REFUSAL, Host};
use crate::scenario::{self, Command, Enqueue, Line, Spawn};
use crate::source::Source;
use crate::trace::{EventKind, narrate};
use crate::worker::Operation;
use crate::{limits, text};

/// Whether this server lets the command run at all.
pub fn permitted(command: &Command, host: &Host) -> Result<(), String> {
    if command.crashes_database() && !host.is_private() {
        return Err(CRASH_REFUSAL.into());
    }
    if let Command::Sql(sql) = command {
        let confinement = host.confinement();
        let checked = statements(sql)
            .and_then(|steps| steps.iter().try_for_each(|step| confinement.check(step)));
        // The place is the caller's to give: here it would be line 1 of the statement.
        checked.map_err(|error| error.message())?;
    }
    Ok(())
}

fn statements(sql: &str) -> Result<Vec<Step>, Error> {
    design::statements(&Source::embedded("sql", sql))
}

impl Sim {
    /// Why a line that a person typed cannot run, if it cannot.
    pub fn vet(&self, command: &Command) -> Result<(), String> {
        permitted(command, &self.lab.host)?;
        if let Some(stranger) = command
            .targets()
            .into_iter()
            .find(|name| self.world.find(name).is_none())
        {
            let cast = self
                .world
                .actors
                .iter()
                .skip(World::OPERATOR.0 + 1)
                .map(|actor| &actor.name[..]);
            return Err(text::unknown("worker", stranger, cast));
        }
        command.point().map_or(Ok(()), |point| {
            scenario::check_point(point, &self.scenario.design)
        })
    }

    pub async fn begin(&mut self, line: &Line) -> Result<()> {
        self.interrupt();
        self.world.emit(EventKind::Command {
            text: line.text.clone(),
        });
        if !matches!(line.command, Command::Wait(..) | Command::Until(..))
            && !line.command.is_caption()
        {
            self.world.recovery = None;
        }
        let now = self.world.now;
        let (mut task, mut refusal) = (None, None);
        match &line.command {
            Command::Spawn(spawn) => refusal = self.spawn(spawn),
            Command::Enqueue(order) => refusal = self.enqueue(order.clone()).await?,
            Command::Supply(every) => {
                self.world.supply = (*every > Millis::ZERO).then_some((*every, now + *every))
            }
            Command::Fault(fault) => refusal = self.inflict(fault).await?,
            Command::Arm(fault, watched, point) => {
                self.world.armed.push(Armed {
                    fault: fault.clone(),
                    watched: watched.clone(),
                    point: point.clone(),
                    text: line.text.clone(),
                });
            }
            Command::Step(name, steps) => task = self.solo_task(name, Goal::Steps(*steps), line),
            Command::Advance(name, point) => {
                task = self.solo_task(
                    name,
                    point.clone().map_or(Goal::EndOfOperation, Goal::Point),
                    line,
                )
            }
            Command::Until(target, point) => {
                task = Some(Task::Until {
                    target: target.clone(),
                    point: point.clone(),
                    give_up: now + self.patience(),
                })
            }
            Command::Wait(span, last_moves) => {
                task = Some(Task::Wait {
                    end: now + *span,
                    last_moves: *last_moves,
                })
            }
            Command::Expire => {
                task = Some(Task::Jump {
                    end: self
                        .end_of_all_leases()
                        .map_or(now, |end| now.max(end + Millis::ONE)),
                })
            }
            Command::Jump(span) => task = Some(Task::Jump { end: now + *span }),
            Command::Chaos(on) => self.world.chaos.switch(*on, now),
            Command::Recover => self.recover().await?,
            Command::Sql(sql) => self.operate(sql).await?,
            // Under another design the script's words may be false, so the events speak instead.
            Command::Say(caption) => self.say(
                (self.scenario.own_design || self.audience == RunMode::Person).then_some(caption),
            ),
            Command::Narrate => self.say(None),
        }
        if let Some(why) = refusal {
            self.world.emit(EventKind::CommandIgnored {
                text: line.text.clone(),
                why,
            });
        }
        self.wrap_up().await?;
        self.fire_armed().await?;
        if let Some(task) = task {
            self.take_on(task, Some(line.clone()));
        }
        Ok(())
    }

    fn spawn(&mut self, spawn: &Spawn) -> Option<String> {
        if self
            .world
            .workers()
            .any(|worker| worker.name == spawn.worker)
        {
            return Some(format!("{} is already running", spawn.worker));
        }
        if self.world.workers().count() >= limits::WORKERS {
            return Some(format!("the limit is {} workers", limits::WORKERS));
        }
        self.world.spawn(&self.scenario, spawn);
        None
    }

    fn solo_task(&mut self, name: &ActorName, goal: Goal, line: &Line) -> Option<Task> {
        let actor = self.world.find(name);
        if actor.is_none() {
            self.world.emit(EventKind::BarrierMissed {
                text: line.text.clone(),
                why: format!("this run has no {name}"),
            });
        }
        actor.map(|actor| Task::Solo { actor, goal })
    }

    /// When the last of the leases that are held ends, or ended.
    pub fn end_of_all_leases(&self) -> Option<Millis> {
        let world = &self.world;
        let shown = world
            .jobs
            .running()
            .filter_map(|job| job.row.as_ref()?.expires);
        let assumed = world
            .actors
            .iter()
            .flat_map(|actor| &actor.held)
            .map(|held| held.lease.expires_ms.unwrap_or(held.assumed_until));
        shown
            .chain(assumed)
            .filter(|end| *end < Millis::NEVER)
            .max()
    }

    /// Says why not, past the limit. Every job is remembered, so the limit is what bounds a long run's memory.
    pub(super) async fn enqueue(&mut self, order: Enqueue) -> Result<Option<String>> {
        if order.count == 0 {
            return Ok(None);
        }
        if self.world.jobs.all().len() + order.count as usize > limits::JOBS as usize {
            return Ok(Some(format!("the limit is {} jobs in a run", limits::JOBS)));
        }
        let operation = Operation::new(
            Op::Enqueue,
            self.scenario.design.shared_steps(Op::Enqueue),
            Scope::default(),
            false,
        );
        self.run_errands(
            World::PRODUCER,
            [QueuedOperation {
                operation,
                order: Some(order),
                epoch: None,
            }],
        )
        .await?;
        Ok(None)
    }

    /// Enqueues the supply's next job.
    pub(super) async fn supply(&mut self) -> Result<()> {
        let Some((every, _)) = self.world.supply else {
            return Ok(());
        };
        self.world.supply = Some((every, self.world.now + every));
        if let Some(why) = self
            .enqueue(Enqueue {
                count: 1,
                ..Enqueue::default()
            })
            .await?
        {
            self.world.supply = None;
            self.world.emit(EventKind::CommandIgnored {
                text: Command::Supply(every).to_string(),
                why,
            });
        }
        Ok(())
    }

    async fn operate(&mut self, sql: &str) -> Result<()> {
        self.lab.spoil();
        let errand = |mut step: Step| {
            step.guard = Guard::Optional;
            // Starting over is the operator's decision, so each counts as part of a larger transaction.
            QueuedOperation {
                operation: Operation::new(Op::Sql, Arc::new(vec![step]), Scope::default(), true),
                order: None,
                epoch: None,
            }
        };
        self.run_errands(World::OPERATOR, statements(sql)?.into_iter().map(errand))
            .await
    }

    /// These run at once, unless a lock holds them up; then they finish when it is freed.
    async fn run_errands(
        &mut self,
        helper: ActorId,
        new: impl IntoIterator<Item = QueuedOperation>,
    ) -> Result<()> {
        if let Role::Helper { errands, .. } = &mut self.world[helper].role {
            errands.extend(new);
        }
        while self.obstacle(helper).is_none() {
            crate::signals::check()?;
            self.act(helper, false).await?;
            self.settle().await?;
        }
        Ok(())
    }

    fn say(&mut self, caption: Option<&str>) {
        let headline = self.world.headline.take().map(|(_, event)| event);
        let subject = headline
            .as_ref()
            .and_then(|event| event.kind.worker().cloned());
        if let Some(caption) = caption {
            let mut words = caption
                .split([' ', ',', ':', '\'', '?'])
                .map(|word| word.trim_end_matches('.'));
            let named = words.find_map(|word| {
                self.world
                    .actors
                    .iter()
                    .find(|actor| *actor.name == *word && actor.shown.is_some())
            });
            self.world.emit(EventKind::Caption {
                text: caption.into(),
                worker: named.map(|actor| actor.name.clone()).or(subject),
            });
        } else if let Some(event) = headline {
            self.world.emit(EventKind::Caption {
                text: narrate::sentence(&event),
                worker: subject,
            });
        }
    }
}
