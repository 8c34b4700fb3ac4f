//! A second try at a stall that the program's own timeout made harmless.
//!
//! Take a worker with a timeout of five seconds on its last transaction. It wakes from a long stall, gives
//! that transaction up, and so never makes its stale write. But the stall could have come a moment sooner,
//! before the timeout was set, and the lab cannot stop a program there. So it plays the stall again as a
//! suspension, in which the program's timers stand still, as they do in a suspended virtual machine.

use super::schedule::{Held, Purpose, Run, Schedule, Step};
use crate::format::scenario::{ActorFault, Command};
use crate::util::digest::Digest;

/// The schedule of `run` with `suspend` in place of `pause`, if it stalled a worker that may have had a
/// job. Call it for a run in which a job was taken over, and yet nobody tried a stale write.
pub fn suspension_instead_of(run: &Run) -> Option<Schedule> {
    let stall = &run.schedule;
    let (settle, actor) = run.free_steps().find_map(|(step, held)| match held {
        Held::Actor(actor) => Some((step, actor)),
        _ => None,
    })?;
    let mut earlier = run.log[..run.sent_in(settle).start].iter();
    let last = earlier.rfind(|sent| sent.actor == *actor)?;
    let has_job = last.before.jobs_held > 0 || last.commits_write();

    let pause = Command::fault(actor, ActorFault::Pause);
    let is_pause = |step: &Step| matches!(step, Step::Line(line) if *line == pause);
    let place = stall.fixed + stall.steps[stall.fixed..settle].iter().position(is_pause)?;
    let mut steps = stall.steps.clone();
    steps[place] = Step::Line(Command::fault(actor, ActorFault::Suspend));

    (has_job && last.is_by_worker()).then(|| Schedule {
        steps,
        id: Digest::of((stall.id, "suspended")),
        id_without_stall: None,
        purpose: Purpose::Other,
        ..*stall
    })
}
