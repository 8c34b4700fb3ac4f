//! Lists the timers of a [`Tree`], and fires them.
//!
//! A timer is a thread's timed wait (`calls/waits.rs`) or an armed alarm (`calls/alarms.rs`). Neither
//! expires by itself. The lab reads `pending`, moves the clock, and calls `fire` for one timer at a time,
//! so the order of wake-ups is the same in every run. Programs and the server both use this.

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::calls::AfterCall;
use super::calls::alarms::Kind;
use super::clock::{MILLISECOND, Nanos, SCRATCH};
use super::inject::Injector;
use super::kernel::{self, Resume};
use super::tree::Tree;
use crate::postgres::supervisor::terms::{Timer, TimerId};

/// A timer with its exact deadline.
#[derive(Clone, Copy)]
pub struct Pending {
    pub id: TimerId,
    pub thread: Pid,
    pub process: Pid,
    pub deadline: Nanos,
    pub is_short: bool,
}

/// Earliest first. Of two with one deadline, the older thread's comes first.
pub fn pending(tree: &Tree) -> Vec<Pending> {
    let waits = tree.threads.iter().filter_map(|thread| match thread.call {
        Some((_, AfterCall::EndWait(wait))) if !wait.is_fired => Some(Pending {
            id: TimerId::Wait(thread.id),
            thread: thread.id,
            process: thread.process,
            deadline: wait.deadline,
            is_short: wait.is_short,
        }),
        _ => None,
    });
    let alarms = tree
        .alarms
        .all
        .iter()
        .enumerate()
        .filter_map(|(index, alarm)| {
            Some(Pending {
                id: TimerId::Alarm(index),
                thread: alarm.process,
                process: alarm.process,
                deadline: alarm.deadline?,
                is_short: false,
            })
        });

    let mut all: Vec<_> = waits.chain(alarms).collect();
    all.sort_by_key(|timer| timer.deadline);
    all
}

impl Pending {
    pub fn on_lab_clock(&self, tree: &Tree) -> Timer {
        Timer {
            thread: self.thread,
            process: self.process,
            deadline: tree
                .clock
                .time_at(self.deadline.saturating_add(MILLISECOND - 1)),
            id: self.id,
        }
    }
}

/// `wake` must bring a thread out of its wait. A timer that has gone meanwhile is no error.
pub fn fire(
    tree: &mut Tree,
    timer: &Timer,
    wake: impl Fn(Pid) -> nix::Result<()>,
) -> nix::Result<()> {
    let fired = match timer.id {
        TimerId::Wait(id) => match tree
            .threads
            .iter_mut()
            .find(|thread| thread.id == id)
            .map(|thread| &mut thread.call)
        {
            Some(Some((_, AfterCall::EndWait(wait)))) => {
                wait.is_fired = true;
                wake(id)
            }
            _ => Ok(()),
        },
        TimerId::Alarm(index) => fire_alarm(tree, index, timer.process),
        TimerId::StartOfCopy => Ok(()),
    };
    fired.or_else(|error| {
        if error == Errno::ESRCH {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn fire_alarm(tree: &mut Tree, index: usize, process: Pid) -> nix::Result<()> {
    let Some(alarm) = tree
        .alarms
        .all
        .get_mut(index)
        .filter(|alarm| alarm.process == process)
    else {
        return Ok(());
    };
    alarm.note_firing(&tree.clock);

    match (alarm.kind, alarm.notice) {
        (Kind::Interval, _) => kill(process, Signal::SIGALRM),
        (Kind::Posix(_), None) => Ok(()),
        (Kind::Posix(id), Some(notice)) => {
            let thread = notice.thread.map(|thread| tree.ids.real(thread));
            kernel::signal_from_timer((process, thread), notice.signal, id, notice.value)
        }
        (Kind::File(descriptor), _) => expire_timer_file(tree, process, descriptor),
    }
}

/// Makes a timerfd readable. Only its own process can reach the descriptor, so one of that process's
/// threads is made to set it to a time long past.
fn expire_timer_file(tree: &mut Tree, process: Pid, descriptor: i32) -> nix::Result<()> {
    // The youngest thread is used, because a leader that has ended stays in the list until the others have
    // ended too.
    let index = tree
        .threads
        .iter()
        .rposition(|thread| thread.process == process);
    let index = index.ok_or(Errno::ESRCH)?;
    let (id, is_held) = (tree.threads[index].id, tree.threads[index].held.is_some());

    let registers = loop {
        match tree.pause(index) {
            Err(Errno::EBUSY)
                if tree.handle_stops()
                    && tree
                        .threads
                        .get(index)
                        .is_some_and(|thread| thread.id == id) => {}
            paused => break paused?,
        }
    };
    let mut injector = Injector::new(id, registers)?;
    let long_past = [0_u64, 0, 0, 1].map(u64::to_ne_bytes);
    let setting = [descriptor as u64, libc::TFD_TIMER_ABSTIME as u64, SCRATCH];
    if injector
        .call_with(
            long_past.as_flattened(),
            libc::SYS_timerfd_settime,
            &setting,
        )
        .is_err()
    {
        // It has been closed.
        tree.alarms
            .forget(process, |kind| kind == Kind::File(descriptor));
    }

    injector.finish()?;
    match is_held {
        true => Ok(()),
        false => kernel::resume(id, Resume::Freely),
    }
}
