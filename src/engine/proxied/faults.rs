//! What each fault does to a real program.

use nix::sys::signal::Signal;

use super::actor::{Client, Faults, LostReply};
use super::spawn;
use super::world::World;
use crate::format::scenario::{ActorFault, Fault, Point};
use crate::format::trace::{EventKind, ExitReason};
use crate::model::ActorName;
use crate::util::error::Result;

/// Returns why it could not be done, if it could not.
pub async fn apply(
    world: &mut World,
    name: &ActorName,
    fault: ActorFault,
) -> Result<Option<String>> {
    if fault == ActorFault::Restart {
        return restart(world, name).await;
    }
    let Some(index) = world.find(name) else {
        return Ok(Some(format!("{name} is not running")));
    };

    let actor = &mut world.actors[index];
    match fault {
        ActorFault::Pause => {
            actor.faults.is_paused = true;
            actor.set_frozen(true);
        }
        ActorFault::Hold => match actor.oldest_batch() {
            None => return Ok(Some(format!("{name} is not sending a statement"))),
            link => actor.faults.held_link = link,
        },
        ActorFault::Resume => {
            actor.faults.woken_link = actor.faults.held_link.take().or(actor.oldest_batch());
            actor.faults.is_paused = false;
            actor.set_frozen(false);
            world.current = Some(actor.name.clone());
        }
        ActorFault::Stop => {
            actor.faults.is_stopping = true;
            if let Client::Program(program) = &mut actor.client {
                program.signal(Signal::SIGTERM);
            }
        }
        ActorFault::Delay(delay) => actor.faults.delay = delay,
        ActorFault::Partition => actor.faults.is_partitioned = true,
        ActorFault::Heal => actor.faults.is_partitioned = false,
        ActorFault::DropAck => actor.faults.lost_reply = Some(LostReply::OfNextCommit),
        ActorFault::Fail => actor.faults.must_fail = true,
        ActorFault::Disconnect => world.disconnect(index).await?,
        ActorFault::Kill => world.remove(index, ExitReason::Killed).await?,
        // `command::refusal` has turned the last two away.
        ActorFault::Restart | ActorFault::Hang | ActorFault::Skew(_) => {}
    }

    world.note_change();
    world.show_conditions();
    Ok(None)
}

async fn restart(world: &mut World, name: &ActorName) -> Result<Option<String>> {
    if let Some(index) = world.find(name) {
        world.remove(index, ExitReason::Killed).await?;
    }
    world.note_change();

    spawn::again(world, name)
}

/// Fires each armed fault whose actor stands at its point. Returns whether any did.
pub async fn fire_armed(world: &mut World) -> Result<bool> {
    let mut has_fired = false;

    loop {
        let due = world
            .armed
            .barriers()
            .position(|(name, point)| world.stands_at(name, point));
        let Some(place) = due else {
            return Ok(has_fired);
        };
        let armed = world.armed.take(place);
        let Fault::On(target, fault) = &armed.fault else {
            continue;
        };
        world.journal.emit(EventKind::FaultFired {
            text: armed.fault.to_string(),
            worker: Some(target.clone()),
        });
        apply(world, target, *fault).await?;
        has_fired = true;

        // At a statement with a label, it is that statement's reply that is lost.
        if let (ActorFault::DropAck, Point::Step(_, Some(_)), Some(index)) =
            (fault, &armed.point, world.find(target))
            && *target == armed.watched
        {
            let point = world.healthy.points.resolve(&armed.point);
            world.actors[index].faults.lost_reply = Some(LostReply::At(point));
        }
    }
}

/// Ends every lasting fault, and gives up on those that have not come.
pub fn recover(world: &mut World) {
    world.armed.disarm(&mut world.journal);
    for actor in &mut world.actors {
        let old = std::mem::take(&mut actor.faults);
        actor.faults = Faults {
            is_stopping: old.is_stopping,
            must_fail: old.must_fail,
            lost_reply: old.lost_reply,
            // A longer script must see what the drain saw.
            woken_link: old.woken_link,
            ..Faults::default()
        };
    }

    world.show_conditions();
    world.note_change();
}
