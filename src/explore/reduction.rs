//! The choices that need not be tried, each with the reason why nothing is lost.

use super::bound::{Budget, Used};
use super::choice::Choice;
use super::plan::Plan;
use crate::model::{ActorName, Op};

/// `openers` have each just sent a bare `BEGIN`, and nothing else has happened since.
pub fn prune(plan: &Plan, choices: &mut Vec<Choice>, used: Used, openers: &[(ActorName, Op)]) {
    if !plan.prunes {
        return;
    }

    choices.retain(|choice| starts_in_order(plan, choice, used));

    let reads_its_time = |(_, op): &(ActorName, Op)| plan.reads_transaction_time.contains(op);
    let awaits_time = choices.iter().any(Choice::passes_time) && openers.iter().all(reads_its_time);
    choices.retain(|choice| follows_begin(choice, openers, awaits_time));
}

/// Until they have claimed, workers differ only in name, so they may as well start in order.
fn starts_in_order(plan: &Plan, choice: &Choice, used: Used) -> bool {
    let Some((sender, _)) = &choice.sender else {
        return true;
    };

    match plan.workers().iter().position(|worker| worker == sender) {
        Some(index @ 1..) => used.of(Budget::Claim(index - 1)) > 0,
        _ => true,
    }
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
