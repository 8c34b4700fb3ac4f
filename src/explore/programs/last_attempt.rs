//! The schedules in which a job always fails, or kills each worker that takes it. They lead to code that
//! runs only on a job's last attempt. Each counts as one deviation, however many attempts it takes.
//!
//! The lab does not know how many attempts a queue gives. So `first_schedules` scripts the same fault for
//! more attempts than most queues allow, and the attempt that never comes reveals the limit.
//! `after_counting` then makes two schedules: one in which the last attempt has the fault too, and one in
//! which it does not, so that other deviations can be tried in it.
//!
//! A queue that never gives up is not at fault. Once the scripted faults have run out, its job succeeds.

use super::deviations::Branch;
use super::order::Kind;
use super::places::Site;
use super::schedule::{Purpose, Schedule, lines};
use crate::format::scenario::{ActorFault, Command};
use crate::model::FaultKind;
use crate::util::digest::Digest;

/// One more than the 25 attempts that several libraries give.
pub const MAX_FAILURES: usize = 26;
/// Each kill starts another process, so there are fewer.
pub const MAX_KILLS: usize = 6;

/// The schedules that count a job's attempts: one with failures, and one with kills. `branches` are those
/// of the first set-up's undisturbed run. The fault comes at the last operation of the job's work.
pub fn first_schedules(branches: &[Branch]) -> Vec<Schedule> {
    let is_work = |branch: &&Branch| branch.place.site == Site::Before && branch.is_work();
    let mut work = branches.iter().filter(is_work);
    let Some(first) = work.next() else {
        return Vec::new();
    };
    let same_job = |branch: &&Branch| branch.sent().before.jobs == first.sent().before.jobs;
    let branch = work.take_while(same_job).last().unwrap_or(first);

    let sent = branch.sent();
    let name = |attempt: usize| match attempt {
        0 => sent.actor.clone(),
        _ => branch.unused_name(attempt - 1),
    };
    let failure = |_| {
        let step = Command::Step(sent.actor.clone(), 1);
        (sent.actor.clone(), [branch.fault(ActorFault::Fail), step])
    };
    let kill = |attempt| {
        let kill = Command::fault(&name(attempt), ActorFault::Kill);
        (name(attempt), [kill, Command::spawn(&name(attempt + 1))])
    };

    let schedule = |attempts: Vec<_>| {
        let (mut steps, mut starts) = (Vec::new(), Vec::new());
        for (actor, fault) in attempts {
            starts.push(steps.len());
            // The branch itself leads to the first attempt.
            let is_later = !steps.is_empty();
            steps.extend(is_later.then(|| Command::UntilTurn(actor, sent.point.clone())));
            steps.extend::<[Command; 2]>(fault);
        }

        let mut used = branch.run.schedule.used;
        used.faults += 1;
        let child = branch.child(Kind::EveryAttempt, used, lines(steps), &[], starts.len())?;
        let starts = starts.iter().map(|start| child.fixed + start).collect();
        Some(Schedule {
            purpose: Purpose::CountAttempts(starts),
            ..child
        })
    };

    let both = [
        (0..MAX_FAILURES).map(failure).collect(),
        (0..MAX_KILLS).map(kill).collect(),
    ];
    let is_tried = branch.plan.options.bound.tries(FaultKind::Poison);
    both.into_iter()
        .filter(|_| is_tried)
        .filter_map(schedule)
        .collect()
}

/// The schedules to play once the attempt that begins at step `missed` has failed to come. Returns `None`
/// if `schedule` does not count attempts, or if it went wrong at some other step.
pub fn after_counting(schedule: &Schedule, missed: usize) -> Option<Vec<Schedule>> {
    let Purpose::CountAttempts(starts) = &schedule.purpose else {
        return None;
    };
    let attempts = starts
        .iter()
        .position(|start| *start == missed)
        .filter(|attempts| *attempts > 0)?;

    let first = |steps: usize| Schedule {
        steps: schedule.steps[..steps].to_vec(),
        fixed: steps,
        id: Digest::of((schedule.id, steps)),
        purpose: Purpose::LastAttempt,
        ..schedule.clone()
    };
    // With a single attempt, the last is the first, which the set-up has searched.
    let spared = (attempts > 1).then(|| first(starts[attempts - 1]));
    Some([first(missed)].into_iter().chain(spared).collect())
}
