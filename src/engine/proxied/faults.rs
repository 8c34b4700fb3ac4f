//! Applies faults to real programs, and ends them.
//!
//! Some act at once: a pause is `SIGSTOP`, a stop is `SIGTERM`, and a disconnect closes the connections.
//! The others only set a field of the actor's `Faults`, which is obeyed when its next batch is chosen, sent
//! or answered. `run.rs` calls `apply` for a script line, and `recover` before the drain. `running/`
//! calls `fire_armed` before every move, for the faults that wait until an actor reaches a point.

use nix::sys::signal::Signal;

use super::actor::{Client, Faults, LostReply};
use super::spawn;
use super::state::RealState;
use crate::format::scenario::{ActorFault, Fault, Point};
use crate::format::trace::{EventKind, ExitReason};
use crate::model::ActorName;
use crate::util::error::Result;

/// Applies a fault to the named actor. Returns the reason if it cannot be applied.
pub async fn apply(
    state: &mut RealState,
    name: &ActorName,
    fault: ActorFault,
) -> Result<Option<String>> {
    if fault == ActorFault::Restart {
        return restart(state, name).await;
    }
    let Some(index) = state.find(name) else {
        return Ok(Some(format!("{name} is not running")));
    };

    let actor = &mut state.actors[index];
    match fault {
        ActorFault::Pause | ActorFault::Suspend => {
            actor.faults.is_suspended = fault == ActorFault::Suspend;
            actor.faults.is_paused = true;
            actor.set_frozen(true);
        }
        ActorFault::Hold => match actor.oldest_batch() {
            None => return Ok(Some(format!("{name} is not sending a statement"))),
            link => actor.faults.held_link = link,
        },
        ActorFault::Resume => {
            actor.faults.woken_link = actor.faults.held_link.take().or(actor.oldest_batch());
            (actor.faults.is_paused, actor.faults.is_suspended) = (false, false);
            actor.set_frozen(false);
            state.order.current = Some(actor.name.clone());
        }
        ActorFault::Stop => {
            actor.faults.is_stopping = true;
            if let Client::Program(program) = &mut actor.client {
                program.processes.signal(Signal::SIGTERM);
            }
        }
        ActorFault::Delay(delay) => actor.faults.delay = delay,
        ActorFault::Partition => actor.faults.is_partitioned = true,
        ActorFault::Heal => actor.faults.is_partitioned = false,
        ActorFault::DropAck => actor.faults.lost_reply = Some(LostReply::OfNextCommit),
        ActorFault::Fail => actor.faults.must_fail = true,
        ActorFault::Disconnect => state.disconnect(index).await?,
        ActorFault::Kill => state.remove(index, ExitReason::Killed).await?,
        ActorFault::Skew(skew) => match actor.program() {
            Some(program) => program.processes.set_skew(skew),
            None => {
                return Ok(Some(format!(
                    "{name} is not a program, and has no clock of its own"
                )));
            }
        },
        // `Restart` is handled above, and `command::refusal` rejects `Hang`.
        ActorFault::Restart | ActorFault::Hang => {}
    }

    state.note_change();
    state.show_conditions();
    Ok(None)
}

/// Crashes the server and lets it recover. Every connection is lost, and so is every commit that was not
/// durable.
pub async fn crash_database(state: &mut RealState) -> Result<()> {
    // A suspended backend must run again in order to die. The crash follows at once, and no lock
    // has been freed, so none of them gets any further.
    for actor in &mut state.actors {
        actor.sessions.clear();
    }
    state.lab.crash().await?;
    state.set_time(state.now());

    for actor in &mut state.actors {
        actor.proxy.links.clear();
        if let Some(program) = actor.program_mut() {
            program.processes.expect_work();
        }
    }
    state.journal.emit(EventKind::DatabaseCrashed);
    state.lab.watcher.has_new_commit().await?;
    state.audit().await?;
    state.note_change();
    Ok(())
}

async fn restart(state: &mut RealState, name: &ActorName) -> Result<Option<String>> {
    if let Some(index) = state.find(name) {
        state.remove(index, ExitReason::Killed).await?;
    }
    state.note_change();

    spawn::again(state, name)
}

/// Fires each armed fault whose actor stands at its point. Returns whether any did.
pub async fn fire_armed(state: &mut RealState) -> Result<bool> {
    let mut has_fired = false;

    loop {
        let due = state
            .armed
            .barriers()
            .position(|(name, point)| state.stands_at(name, point));
        let Some(place) = due else {
            return Ok(has_fired);
        };
        let armed = state.armed.take(place);
        let text = armed.fault.to_string();
        has_fired = true;
        let Fault::On(target, fault) = &armed.fault else {
            state
                .journal
                .emit(EventKind::FaultFired { text, worker: None });
            crash_database(state).await?;
            continue;
        };
        state.journal.emit(EventKind::FaultFired {
            text,
            worker: Some(target.clone()),
        });
        apply(state, target, *fault).await?;

        // If the point names one statement, drop that statement's reply and not the next commit's.
        if let (ActorFault::DropAck, Point::Step(_, Some(_)), Some(index)) =
            (fault, &armed.point, state.find(target))
            && *target == armed.watched
        {
            let point = state.healthy.points.resolve(&armed.point);
            state.actors[index].faults.lost_reply = Some(LostReply::At(point));
        }
    }
}

/// Ends every lasting fault, and discards the armed faults that have not fired.
pub fn recover(state: &mut RealState) {
    state.armed.disarm(&mut state.journal);
    for actor in &mut state.actors {
        let old = std::mem::take(&mut actor.faults);
        actor.faults = Faults {
            is_stopping: old.is_stopping,
            must_fail: old.must_fail,
            lost_reply: old.lost_reply,
            // Kept, so that the drain sends statements in the same order as a script that went on would.
            woken_link: old.woken_link,
            ..Faults::default()
        };
    }

    state.show_conditions();
    state.note_change();
}
