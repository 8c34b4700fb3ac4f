//! A second try at a stall that a server timeout cut short.
//!
//! Suppose that the lease is 30 s and `idle_in_transaction_session_timeout` is 5 s. A long stall inside a
//! transaction is then harmless, because the server ends the transaction. But a stall of 4 s can still span
//! the end of the lease, if it begins late enough. So in the second try, the worker first waits outside its
//! transaction, where no timeout runs, until its lease has almost ended.
//!
//! `LateStall::before` prepares those lines when the stall is first scheduled, and `instead_of` uses them
//! if its run shows a timeout.

use super::locate;
use super::schedule::{LateStall, Purpose, Run, Schedule, Step, lines};
use crate::engine::proxied;
use crate::format::scenario::{ActorFault, Command};
use crate::format::trace::{Event, EventKind};
use crate::model::Millis;
use crate::util::digest::Digest;

/// Time enough for the commits in between, each of which moves the clock by a millisecond.
const MARGIN: Millis = Millis(50);

impl LateStall {
    /// Prepares a late stall at the statement at `index` in the log, which was sent during `step`. Returns
    /// `None` if the sender has no lease with time left to wait.
    pub fn before(run: &Run, step: usize, index: usize) -> Option<Self> {
        let (log, start) = (&run.log, run.sent_in(step).start);
        let sent = &log[index];
        let is_own =
            |other: &usize| log[*other].actor == sent.actor && !log[*other].is_continuation;

        let same_connection = (start..index)
            .rev()
            .filter(is_own)
            .filter(|other| log[*other].connection == sent.connection);
        let transaction = same_connection.take_while(|earlier| !log[*earlier].ends_transaction);
        let first = transaction.last().unwrap_or(index);
        let early = log[first].before.lease_end? - log[first].time - MARGIN;

        let mut approach;
        if log[first].is_in_transaction {
            approach = match (start..first).rfind(is_own) {
                Some(previous) => locate::script_to(run, step, previous),
                None => run.script[..step].to_vec(),
            };
            approach.push(Command::UntilTurn(sent.actor.clone(), proxied::begin()));
        } else {
            approach = locate::script_to(run, step, first);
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

/// If a server timeout struck the stalled actor in `run`, returns the same stall moved to the end of the
/// lease, and shortened so that it ends just before the timeout.
pub fn instead_of(run: &Run, events: &[Event]) -> Option<Schedule> {
    let stall = &run.schedule;
    let Purpose::Stall(LateStall { actor, approach }) = &stall.purpose else {
        return None;
    };
    let is_pause = |step: &Step| matches!(step, Step::Line(line) if *line == Command::fault(actor, ActorFault::Pause));
    let pause = stall.fixed + stall.steps[stall.fixed..].iter().position(is_pause)?;
    let settle = pause
        + stall.steps[pause..]
            .iter()
            .position(|step| matches!(step, Step::Settle(..)))?;

    let is_timeout = |event: &&Event| matches!(&event.kind, EventKind::TimedOut { worker, .. } if worker == actor);
    let limit = events.iter().find(is_timeout)?.t - run.began(settle);

    let mut steps = lines(approach.iter().cloned());
    steps.extend_from_slice(&stall.steps[stall.fixed..=pause]);
    steps.push(Step::Line(Command::Wait(MARGIN * 2, None)));
    let fixed = steps.len();
    steps.extend_from_slice(&stall.steps[pause + 1..]);
    if let Step::Settle(span, ..) = &mut steps[fixed + settle - pause - 1] {
        *span = (limit - MARGIN * 3).max(Millis::ONE);
    }

    Some(Schedule {
        steps,
        fixed,
        expected: None,
        id: Digest::of((stall.id, "late")),
        id_without_stall: None,
        purpose: Purpose::LateStall,
        ..*stall
    })
}
