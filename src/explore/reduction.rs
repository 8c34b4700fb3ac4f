//! The choices that need not be tried, each with the reason why nothing is lost.

use super::budget::Budget;
use super::choice::Choice;
use super::node::Node;
use super::plan::Plan;
use super::situation::Situation;
use crate::engine::sim::Sim;
use crate::format::scenario::{ActorFault, Command, Fault};
use crate::model::{ActorName, Op};

pub fn prune(plan: &Plan, node: &Node, situation: &Situation, choices: &mut Vec<Choice>) {
    if !plan.options.prunes {
        return;
    }

    choices.retain(|choice| starts_in_order(plan, node, choice));
    choices.retain(|choice| takes_first_free_copy(plan, situation, choice));
    choices.retain(|choice| !resumes_at_once(node, choice));
    choices.retain(|choice| !cuts_off_a_stopped_statement(situation, choice));

    choices.retain(|choice| kills_last(node, situation, choice));

    let reads_its_time = |(_, op): &(ActorName, Op)| plan.reads_transaction_time.contains(op);
    let awaits_time =
        choices.iter().any(Choice::passes_time) && node.openers.iter().all(reads_its_time);
    choices.retain(|choice| follows_begin(choice, &node.openers, awaits_time));
}

/// Until they have claimed, workers differ only in name. Unless the SQL could put their names in
/// order, they may as well start in order.
fn starts_in_order(plan: &Plan, node: &Node, choice: &Choice) -> bool {
    let Some((sender, _)) = choice.sender.as_ref().filter(|_| plan.treats_names_alike) else {
        return true;
    };

    match plan.workers.iter().position(|worker| worker == sender) {
        Some(index @ 1..) => {
            node.used.of(Budget::Claim(index - 1)) > 0 || node.used.of(Budget::Start(index - 1)) > 0
        }
        _ => true,
    }
}

/// The same goes for the copies of a task or of the reaper, so long as no statement is given a name.
fn takes_first_free_copy(plan: &Plan, situation: &Situation, choice: &Choice) -> bool {
    let Some((sender, Some(next))) = &choice.sender else {
        return true;
    };
    let is_free = |name: &ActorName| situation.status(name).is_none_or(|status| status.is_idle);
    let steps = plan.scenario.design.steps(next.op);
    if !is_free(sender)
        || steps
            .iter()
            .any(|step| step.params.iter().any(|param| param == "worker"))
    {
        return true;
    }

    let copies = match plan.tasks.iter().find(|task| task.op == next.op) {
        Some(task) => &task.actors,
        None if next.op == Op::Reap => &plan.reapers,
        None => return true,
    };
    // A reaper that has been killed stays dead, and a task's name is used again.
    let can_begin = |name: &&ActorName| {
        is_free(name) && (next.op != Op::Reap || situation.status(name).is_some())
    };
    copies.iter().find(can_begin) == Some(sender)
}

/// A statement that goes on with nothing in between has not been stopped, and that was tried too.
fn resumes_at_once(node: &Node, choice: &Choice) -> bool {
    let Some(Command::StepInto(stopped)) = node.path.last_choice().last() else {
        return false;
    };

    choice
        .sender
        .as_ref()
        .is_some_and(|(sender, _)| sender == stopped)
}

/// PostgreSQL finishes a statement whose client has gone. So this is the same as letting it finish,
/// and then killing its sender or dropping its reply.
fn cuts_off_a_stopped_statement(situation: &Situation, choice: &Choice) -> bool {
    let [Command::Fault(Fault::On(target, _))] = &choice.commands[..] else {
        return false;
    };

    situation
        .status(target)
        .is_some_and(|status| status.stopped.is_some())
}

/// The death of an actor whose session holds nothing is, to the others, a stall that does not end.
/// Only the drain can tell the two apart, so nothing but other such deaths need follow it, or
/// the actor's return. A task's death is not silent: it makes room for the next run.
fn kills_last(node: &Node, situation: &Situation, choice: &Choice) -> bool {
    let is_comeback = matches!(
        choice.commands[..],
        [Command::Fault(Fault::On(_, ActorFault::Restart))]
    );

    !node.is_ending || is_comeback || is_silent_kill(situation, choice)
}

pub fn is_silent_kill(situation: &Situation, choice: &Choice) -> bool {
    let [Command::Fault(Fault::On(target, ActorFault::Kill))] = &choice.commands[..] else {
        return false;
    };
    let mut own = situation
        .actors
        .iter()
        .filter(|(name, ..)| name.worker() == *target);

    own.all(|(name, budget, status)| {
        !status.holds_session
            && (name == target || status.is_idle)
            && !matches!(budget, Budget::Task(_))
    })
}

/// `BEGIN` only fixes `now()`, so it commutes with every step of the others. It need only be tried
/// right before its sender's next step, and before time passes if the transaction `awaits_time`.
fn follows_begin(choice: &Choice, openers: &[(ActorName, Op)], awaits_time: bool) -> bool {
    let Some((first, _)) = openers.first() else {
        return true;
    };
    let is_first = |name: &ActorName| name.worker() == first.worker();

    // Others may begin too, so that all of them see the same time pass.
    if choice.passes_time() || choice.opener().is_some() {
        return awaits_time || choice.targets().any(is_first);
    }

    openers.iter().all(|(name, _)| is_first(name)) && choice.targets().all(is_first)
}

/// Nobody can see an actor learn that its transaction is gone, and it may wait as long as it likes
/// before it starts over. So it may as well learn as soon as `choice` has brought that about.
pub fn unseen_steps(plan: &Plan, choice: &Choice, sim: &Sim) -> Vec<Command> {
    if !plan.options.prunes || choice.sender.is_some() {
        return Vec::new();
    }

    let actors = sim.about_to_start_over().into_iter();
    actors.map(|name| Command::Step(name, 1)).collect()
}

/// For a stop, the commands that run its statement whole with nobody in its way. If those change
/// nothing, the statement's snapshot has no row for it, however long it is stopped.
pub fn trial_for_stop(plan: &Plan, situation: &Situation, choice: &Choice) -> Option<Vec<Command>> {
    let (sender, Some(next)) = choice
        .sender
        .as_ref()
        .filter(|_| choice.stopper().is_some())?
    else {
        return None;
    };
    if !plan.options.prunes || plan.late_readers.contains(&(next.op, next.index)) {
        return None;
    }

    let mut commands = Vec::new();
    for (name, _, status) in situation
        .actors
        .iter()
        .filter(|(.., status)| status.holds_session)
    {
        if name == sender || status.is_waiting || status.stopped.is_some() {
            return None;
        }
        commands.push(Command::fault(name, ActorFault::Disconnect));
    }

    commands.extend_from_slice(&choice.commands[..choice.commands.len() - 1]);
    commands.push(Command::Step(sender.clone(), 1));
    Some(commands)
}
