//! A stall that a server timeout cuts short can still span the end of a lease, if it begins late enough.
//! So the worker first waits outside its transaction, where no timeout runs, until its lease has almost ended.

use super::locate;
use super::runner::Played;
use super::schedule::{LateStall, Schedule, Step, Turn, lines};
use super::sites::Statement;
use crate::engine::proxied;
use crate::format::scenario::{ActorFault, Command};
use crate::format::trace::{Event, EventKind};
use crate::model::Millis;
use crate::util::digest::Digest;

/// Time enough for the commits in between, each of which moves the clock by a millisecond.
const MARGIN: Millis = Millis(50);

impl LateStall {
    /// For the statement at `index` in the log, which was sent during `step`.
    pub fn before(played: &Played, step: usize, index: usize) -> Option<Self> {
        let start = played.sent_in(step).start;
        let sent = &played.log[index];
        let is_own = |other: &usize| {
            played.log[*other].actor == sent.actor
                && played.log[*other].connection == sent.connection
        };
        let in_transaction = Statement::at(&played.log, index)
            .earlier_in_transaction()
            .count();
        let first = (start..=index).rev().filter(is_own).nth(in_transaction)?;
        let early = played.log[first].lease_end? - played.log[first].time - MARGIN;

        let mut approach = played.script[..step].to_vec();
        let lines_to = |last| locate::lines_to(&played.log[start..=last], played.began(step));
        if played.log[first].is_in_transaction {
            let previous = (start..first).rfind(|other| played.log[*other].actor == sent.actor);
            approach.extend(previous.into_iter().flat_map(lines_to));
            approach.push(Command::UntilTurn(sent.actor.clone(), proxied::begin()));
        } else {
            approach.extend(lines_to(first));
        }
        approach.extend([
            Command::fault(&sent.actor, ActorFault::Pause),
            Command::Wait(early, None),
            Command::fault(&sent.actor, ActorFault::Resume),
            Command::UntilTurn(sent.actor.clone(), sent.point.clone()),
        ]);
        (early > Millis::ZERO).then(|| Self {
            actor: sent.actor.clone(),
            approach,
        })
    }
}

/// The same stall at the end of the lease, and over just before the timeout, if one struck.
pub fn instead_of(stall: &Schedule, played: &Played) -> Option<Schedule> {
    let LateStall { actor, approach } = stall.late_stall.as_ref()?;
    let is_pause = |step: &Step| matches!(step, Step::Line(line) if *line == Command::fault(actor, ActorFault::Pause));
    let pause = stall.steps.iter().rposition(is_pause)?;
    let settle = pause
        + stall.steps[pause..]
            .iter()
            .position(|step| matches!(step, Step::Settle(..)))?;

    let is_timeout = |event: &&Event| matches!(&event.kind, EventKind::TimedOut { worker, .. } if worker == actor);
    let limit = played.events.iter().find(is_timeout)?.t - played.began(settle);

    let mut steps = lines(approach.iter().cloned());
    steps.extend_from_slice(&stall.steps[stall.fixed..=pause]);
    steps.push(Step::Line(Command::Wait(MARGIN * 2, None)));
    let fixed = steps.len();
    steps.extend_from_slice(&stall.steps[pause + 1..]);
    if let Step::Settle(span, _) = &mut steps[fixed + settle - pause - 1] {
        *span = (limit - MARGIN * 3).max(Millis::ONE);
    }

    Some(Schedule {
        steps,
        fixed,
        expected: None,
        turn: Turn::Last,
        history: Digest::of((stall.history, "late")),
        must_be_new: false,
        late_stall: None,
        is_guess: true,
        origin: None,
        ..*stall
    })
}
