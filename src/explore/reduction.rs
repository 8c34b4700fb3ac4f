//! The choices that need not be tried, each with the reason why nothing is lost.

use super::bound::Budget;
use super::choice::Choice;
use super::node::Node;
use super::plan::Plan;
use super::situation::Situation;
use crate::model::{ActorName, Op};
use crate::scenario::{Command, Fault};

pub fn prune(plan: &Plan, node: &Node, situation: &Situation, choices: &mut Vec<Choice>) {
    if !plan.options.prunes {
        return;
    }

    choices.retain(|choice| starts_in_order(plan, node, choice));
    choices.retain(|choice| !resumes_at_once(node, choice));
    choices.retain(|choice| !cuts_off_a_stopped_statement(situation, choice));

    let reads_its_time = |(_, op): &(ActorName, Op)| plan.reads_transaction_time.contains(op);
    let awaits_time =
        choices.iter().any(Choice::passes_time) && node.openers.iter().all(reads_its_time);
    choices.retain(|choice| follows_begin(choice, &node.openers, awaits_time));
}

/// Until they have claimed, workers differ only in name. If no statement is given a name, they may
/// as well start in order. If one is, it could compare names, and every order counts.
fn starts_in_order(plan: &Plan, node: &Node, choice: &Choice) -> bool {
    let Some((sender, _)) = choice.sender.as_ref().filter(|_| !plan.uses_names) else {
        return true;
    };

    match plan.workers.iter().position(|worker| worker == sender) {
        Some(index @ 1..) => node.used.of(Budget::Claim(index - 1)) > 0,
        _ => true,
    }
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

/// Whether a stop may be left out where its statement, run whole with nobody in its way, changed
/// nothing. A plain statement's snapshot then has no row for it, however long it is stopped.
pub fn stop_needs_a_row(plan: &Plan, choice: &Choice) -> bool {
    let Some((_, Some(next))) = &choice.sender else {
        return false;
    };

    plan.options.prunes && !plan.late_readers.contains(&(next.op, next.index))
}
