//! The reductions: rules by which the search of SQL skips a choice.
//!
//! A choice may be skipped only if every schedule through it has a twin that is still searched and that
//! breaks the same guarantees. Each rule below has a name, and a comment that says what the twin is. There
//! are three sorts of argument:
//!
//! - Symmetry: the twin has the names of two actors swapped (`starts_in_order`, `takes_first_free_copy`).
//! - Independence: nobody else can observe a step, so the twin takes it at one fixed place
//!   (`follows_begin`, `kills_last`, `eager_retry_steps`).
//! - Same result: another choice leads to the same place (`resumes_at_once`,
//!   `cuts_off_a_stopped_statement`, `no_op_trial`).
//!
//! `runner.rs` calls `prune` on the choices of each node. It applies `eager_retry_steps` and `no_op_trial`
//! itself, because those need statements to be run. Every rule is off when `Options::prunes` is false.
//!
//! To add a rule, write a function with its argument, call it from `prune`, and put any fact that it needs
//! about the SQL in `Plan`. If it depends on how a state was reached, that must be part of the node's
//! fingerprint, as `openers` and `follows_silent_kill` are, or the twin may be dropped as a repeat. Then add a design
//! that exercises it to `tests/corpus/pruning.rs`, which compares end states with and without `--no-prune`.

use super::budget::Budget;
use super::choice::Choice;
use super::node::Node;
use super::plan::Plan;
use super::situation::Situation;
use crate::engine::sim::Sim;
use crate::format::scenario::{ActorFault, Command, Fault};
use crate::model::{ActorName, Op};

/// Removes the choices that a reduction makes redundant.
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

/// Worker symmetry: a worker may make its first move only after the previous worker has.
///
/// Until they have moved, workers differ only in name, so any other order is one of these schedules
/// with the names swapped. The reduction is off if the SQL could order or compare names in a way
/// that tells them apart.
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

/// Copy symmetry: of the idle copies of a task or of the reaper, only the first may begin.
///
/// Idle copies differ only in name, so they are interchangeable unless a statement reads `:worker`.
fn takes_first_free_copy(plan: &Plan, situation: &Situation, choice: &Choice) -> bool {
    let Some((sender, Some(next))) = &choice.sender else {
        return true;
    };
    let is_free = |name: &ActorName| situation.status(name).is_none_or(|status| status.is_idle);
    let steps = plan.scenario.design.steps(next.op);
    if !is_free(sender) || steps.iter().any(|step| step.uses_param("worker")) {
        return true;
    }

    let copies = match plan.tasks.iter().find(|task| task.op == next.op) {
        Some(task) => &task.actors,
        None if next.op == Op::Reap => &plan.reapers,
        None => return true,
    };
    // A killed reaper stays dead, whereas a task's name is used again by its next run.
    let can_begin = |name: &&ActorName| {
        is_free(name) && (next.op != Op::Reap || situation.status(name).is_some())
    };
    copies.iter().find(can_begin) == Some(sender)
}

/// Empty stop: an actor that has just stopped inside a statement may not be the next to move.
///
/// With nothing in between, the statement behaves as if it had run whole, which is another choice
/// of the parent state.
fn resumes_at_once(node: &Node, choice: &Choice) -> bool {
    let Some(Command::StepInto(stopped)) = node.path.last_choice().last() else {
        return false;
    };

    choice
        .sender
        .as_ref()
        .is_some_and(|(sender, _)| sender == stopped)
}

/// Fault during a stop: an actor that is stopped inside a statement is not killed or disconnected.
///
/// PostgreSQL finishes a statement whose client has gone. The result is the same as letting the
/// statement finish and then killing its sender or dropping its reply, and those are tried.
fn cuts_off_a_stopped_statement(situation: &Situation, choice: &Choice) -> bool {
    let [Command::Fault(Fault::On(target, _))] = &choice.commands[..] else {
        return false;
    };

    situation
        .status(target)
        .is_some_and(|status| status.stopped.is_some())
}

/// Silent kills last: after a silent kill, only another silent kill, a restart or the drain may follow. A
/// kill is *silent* if the victim's sessions hold nothing, such as a lock, whose release others could
/// notice.
///
/// To the other actors, such a death looks like a stall that never ends. Only the drain can tell the two
/// apart. So "kill A, then B's steps" has the twin "B's steps, then kill A", which is searched.
fn kills_last(node: &Node, situation: &Situation, choice: &Choice) -> bool {
    let is_restart = matches!(
        choice.commands[..],
        [Command::Fault(Fault::On(_, ActorFault::Restart))]
    );

    !node.follows_silent_kill || is_restart || is_silent_kill(situation, choice)
}

/// Whether `choice` kills an actor whose sessions hold nothing that others could observe. Killing a
/// task is never silent, because it makes room for the task's next run.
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

/// Late `BEGIN`: a `BEGIN` must be followed by its sender's next step, or by a move of the clock.
///
/// `BEGIN` takes no snapshot and no lock, so "A begins, B steps" has the twin "B steps, A begins". All that
/// it does is fix `now()`. A clock move after it therefore matters only if the transaction reads its start
/// time. `awaits_time` says that this holds for all the `openers`, and that the clock can still move.
fn follows_begin(choice: &Choice, openers: &[(ActorName, Op)], awaits_time: bool) -> bool {
    let Some((first, _)) = openers.first() else {
        return true;
    };
    let is_first = |name: &ActorName| name.worker() == first.worker();

    // While the clock can still move, other actors may begin too, so that one move falls inside all their
    // transactions.
    if choice.passes_time() || choice.opener().is_some() {
        return awaits_time || choice.targets().any(is_first);
    }

    openers.iter().all(|(name, _)| is_first(name)) && choice.targets().all(is_first)
}

/// Eager retry: the steps by which actors learn that `choice` has ended their transaction. They are
/// run as part of `choice`.
///
/// The other actors cannot observe such a step, and the actor can still wait as long as it likes
/// before it retries, so taking the step later adds no behaviour.
pub fn eager_retry_steps(plan: &Plan, choice: &Choice, sim: &Sim) -> Vec<Command> {
    if !plan.options.prunes || choice.sender.is_some() {
        return Vec::new();
    }

    let actors = sim.about_to_start_over().into_iter();
    actors.map(|name| Command::Step(name, 1)).collect()
}

/// Stop in a no-op: a statement that would change nothing is not stopped half-way.
///
/// For a choice that stops inside a statement, this returns a trial: commands that run the statement whole,
/// after disconnecting every other session that holds something, so that no lock hides a row. If the trial
/// changes nothing, the caller skips the stop. The statement's snapshot then holds no row for it to write,
/// however long it is stopped.
///
/// Returns `None` if the stop must be tried anyway. That is so for `Plan::late_readers`, which can learn
/// something after their snapshot, and wherever the trial cannot be set up.
pub fn no_op_trial(plan: &Plan, situation: &Situation, choice: &Choice) -> Option<Vec<Command>> {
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
