//! A traced process with all its descendants, and what happens at each of their stops.
//!
//! `Supervised` and `SupervisedServer` each own a `Tree`, and call `handle_stops` to keep it going. That
//! follows new threads and processes, prepares a process after `exec`, delivers signals, and passes each
//! trapped system call to the handlers in `calls`.
//!
//! Each stop ends with the thread resumed, unless it is held for a template or suspended. A process that
//! cannot be kept under control is killed and `failure` is set, so that it never runs on in real time.

use std::collections::HashMap;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{FDInfo, FDTarget, Process};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::arch::Registers;
use super::calls::alarms::{Alarms, Kind};
use super::calls::copy_point::CopyPoint;
use super::calls::ids::Ids;
use super::calls::network::Guard;
use super::calls::{AfterCall, Call, Outcome, random, readings, waits};
use super::clock::Clock;
use super::inject;
use super::kernel::{self, Resume, Stop};
use super::thread::Thread;
use super::{exec, memory};
use crate::postgres::supervisor::terms::Seed;

pub struct Tree {
    pub clock: Clock,
    /// In the order of their birth.
    pub threads: Vec<Thread>,
    /// The seeded random stream of each process. It is not kept for each thread, because Go moves work
    /// between its threads unpredictably.
    pub random: HashMap<Pid, ChaCha8Rng>,
    pub alarms: Alarms,
    pub ids: Ids,
    /// Checks where a program connects. The server has no guard.
    pub guard: Option<Guard>,
    pub copy_point: CopyPoint,
    /// The inodes of the two ends of each `socketpair`. A copy must recreate the pairs, and `/proc` does
    /// not show which sockets belong together.
    pub socket_pairs: Vec<[u64; 2]>,
    /// The exit status of the root process and of each copy, once it has ended.
    pub ended: Vec<(Pid, ExitStatus)>,
    /// Why a process could not be kept under control. It has been killed.
    pub failure: Option<Errno>,
}

impl Tree {
    pub fn new(root: Pid, clock: Clock, seed: Seed, guard: Option<Guard>) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed.0);
        Self {
            clock,
            threads: vec![Thread::new(root, root, None)],
            random: HashMap::from([(root, random)]),
            alarms: Alarms::default(),
            ids: Ids::default(),
            guard,
            copy_point: CopyPoint::default(),
            socket_pairs: Vec::new(),
            ended: Vec::new(),
            failure: None,
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = Pid> {
        let leaders = self.threads.iter().filter(|thread| thread.is_leader());
        leaders.map(|thread| thread.process)
    }

    /// Deals with each of its threads that has stopped. Returns whether any had.
    pub fn handle_stops(&mut self) -> bool {
        while kernel::fetch_stop(false) == Ok(true) {}

        let mut has_handled = false;
        while let Some((index, stop)) = self.take_stop() {
            let process = self.threads[index].process;
            has_handled = true;
            match self.handle(index, stop) {
                // The thread has been killed meanwhile, and its end is still to come.
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => {
                    self.failure = Some(error);
                    _ = kill(process, Signal::SIGKILL);
                }
            }
        }
        has_handled
    }

    fn take_stop(&self) -> Option<(usize, Stop)> {
        let mut threads = self
            .threads
            .iter()
            .enumerate()
            .take_while(|_| kernel::has_stops());
        threads.find_map(|(index, thread)| Some((index, kernel::take_stop(thread.id)?)))
    }

    fn handle(&mut self, index: usize, stop: Stop) -> nix::Result<()> {
        let id = self.threads[index].id;
        let how = match stop {
            Stop::Ended(status) => {
                self.note_end(index, status);
                return Ok(());
            }
            Stop::Trapped => return self.begin_call(index),
            Stop::Call => self.end_call(index).map(|()| Resume::Freely)?,
            Stop::Cloned => self.adopt_child(index).map(|()| Resume::Freely)?,
            Stop::Executed => self.prepare_program(index).map(|()| Resume::Freely)?,
            Stop::Signal(signal) => {
                // If a handler runs, the wait fails with `EINTR` and is not restarted, so its deadline must
                // not carry over to the program's next wait.
                let wait = &mut self.threads[index].interrupted_wait;
                wait.take_if(|_| has_handler(id, signal));
                Resume::WithSignal(signal)
            }
            Stop::Suspended => Resume::WhenContinued,
            Stop::Paused => Resume::Freely,
        };
        kernel::resume(id, how)
    }

    fn note_end(&mut self, index: usize, status: ExitStatus) {
        let thread = self.threads.remove(index);
        // The kernel reports a leader's end only after those of all its threads.
        if thread.is_leader() {
            self.alarms.forget(thread.process, |_| true);
            self.random.remove(&thread.process);
            if thread.parent.is_none() || self.ids.0.iter().any(|(_, real)| *real == thread.id) {
                self.ended.push((thread.process, status));
            }
        }
    }

    fn adopt_child(&mut self, index: usize) -> nix::Result<()> {
        let parent = &self.threads[index];
        let id = Pid::from_raw(ptrace::getevent(parent.id)? as i32);
        inject::forget_earlier_end(id);

        let is_same_process = kernel::signal_thread(parent.process, id, 0) != Err(Errno::ESRCH);
        let child = parent.child(id, is_same_process);
        if !is_same_process {
            let random = ChaCha8Rng::from_rng(stream(&mut self.random, parent.process)?);
            self.random.insert(id, random);
        }
        self.threads.push(child);
        Ok(())
    }

    fn prepare_program(&mut self, index: usize) -> nix::Result<()> {
        let thread = &mut self.threads[index];
        let id = thread.id;
        // A thread that calls `exec` takes its leader's id, and no end is reported for its old one.
        let former = Pid::from_raw(ptrace::getevent(id)? as i32);
        (thread.call, thread.interrupted_wait, thread.state) = (None, None, None);

        let prepared = exec::prepare(id, &self.clock, stream(&mut self.random, id)?);
        self.threads
            .retain(|thread| thread.id != former || former == id);
        self.alarms.forget(id, |kind| kind != Kind::Interval);
        prepared
    }

    fn call_of(&self, index: usize, registers: &Registers) -> Call {
        Call {
            thread: self.threads[index].id,
            process: self.threads[index].process,
            number: registers.call(),
            arguments: registers.arguments(),
        }
    }

    fn begin_call(&mut self, index: usize) -> nix::Result<()> {
        let id = self.threads[index].id;
        let registers = Registers::of(id)?;

        match self.decide(index, &self.call_of(index, &registers)) {
            Ok(Outcome::Proceed) => {}
            Ok(Outcome::Answer(result)) => registers.answer(id, result)?,
            Ok(Outcome::Change(arguments, after)) => {
                registers.with_arguments(arguments).store(id)?;
                self.threads[index].call = Some((registers, after));
                return kernel::resume(id, Resume::UntilCall);
            }
            Ok(Outcome::Hold) => {
                registers.answer(id, 0)?;
                inject::finish_call(id)?;
                self.threads[index].held = Some(registers.repeating_call());
                return Ok(());
            }
            // The call has a bad pointer, as it may when a library tests whether the call exists.
            Err(Errno::EIO | Errno::EFAULT) if memory::read_word(id, registers.stack()).is_ok() => {
                registers.answer(id, -i64::from(libc::EFAULT))?;
            }
            Err(error) => return Err(error),
        }
        kernel::resume(id, Resume::Freely)
    }

    fn decide(&mut self, index: usize, call: &Call) -> nix::Result<Outcome> {
        let thread = &mut self.threads[index];
        let parent = thread.parent;

        let outcome = if let Some(wait) =
            waits::begin(call, &self.clock, thread.interrupted_wait.take())?
        {
            wait
        } else if let Some(bytes) = random::handle(call, stream(&mut self.random, call.process)?)? {
            bytes
        } else if let Some(reading) = readings::handle(call, &self.clock, &mut self.copy_point)? {
            reading
        } else if let Some(setting) = self.alarms.handle(call, &self.clock)? {
            setting
        } else if let Some(id) = self
            .ids
            .handle(call, self.processes().find(|id| Some(*id) == parent))
        {
            id
        } else if call.number == libc::SYS_socketpair {
            Outcome::Change(call.arguments, AfterCall::NoteSocketPair)
        } else if let Some(guard) = &mut self.guard {
            let processes = || {
                self.threads
                    .iter()
                    .filter(|thread| thread.is_leader())
                    .map(|thread| thread.id)
                    .collect()
            };
            let on_reaching_lab = || self.copy_point.at_connection_to_lab(call, &self.clock);
            guard
                .handle(call, processes, on_reaching_lab)?
                .unwrap_or(Outcome::Proceed)
        } else {
            Outcome::Proceed
        };
        Ok(outcome)
    }

    fn end_call(&mut self, index: usize) -> nix::Result<()> {
        let Some((at_start, after)) = self.threads[index].call.take() else {
            return Ok(());
        };
        let call = self.call_of(index, &at_start);
        let registers = Registers::of(call.thread)?;
        let mut result = registers.result();

        match after {
            AfterCall::EndWait(wait) => {
                (result, self.threads[index].interrupted_wait) =
                    waits::end(&call, &self.clock, wait, result)?;
            }
            _ if result < 0 => {}
            AfterCall::Nothing => {}
            AfterCall::MoveRandomDevice => result = random::move_device(&call, registers)?,
            AfterCall::NoteTimerFile => self.alarms.note_timer_file(&call, result as i32),
            AfterCall::NoteSocketPair => self.note_socket_pair(&call)?,
        }
        let restored = registers.with_arguments(call.arguments);
        restored.with_result(result).store(call.thread)
    }

    fn note_socket_pair(&mut self, call: &Call) -> nix::Result<()> {
        let inode =
            |descriptor: u64| match FDInfo::from_raw_fd(call.thread.as_raw(), descriptor as i32) {
                Ok(FDInfo {
                    target: FDTarget::Socket(inode),
                    ..
                }) => inode,
                _ => 0,
            };
        if self.copy_point.is_ahead() {
            let both = memory::read_word(call.thread, call.arguments[3])?;
            self.socket_pairs.push([inode(both), inode(both >> 32)]);
        }
        Ok(())
    }

    /// Stops a thread that sleeps. Returns the registers with which it goes back to its sleep.
    pub fn pause(&mut self, index: usize) -> nix::Result<Registers> {
        let thread = &mut self.threads[index];
        let (id, watched_call) = (thread.id, thread.call);
        if let Some(registers) = thread.held {
            return Ok(registers);
        }
        ptrace::interrupt(id)?;

        match (inject::next_stop(id)?, watched_call) {
            (Stop::Call, Some((at_start, _))) => {
                self.end_call(index)?;
                match self.threads[index].interrupted_wait {
                    Some(_) => Ok(at_start.repeating_call()),
                    None => Registers::of(id),
                }
            }
            (Stop::Paused, _) => {
                Registers::of(id).map(|registers| match registers.is_in_interrupted_call() {
                    true => registers.repeating_call(),
                    false => registers,
                })
            }
            // It was not asleep after all.
            (other, _) => {
                kernel::put_back(id, other);
                Err(Errno::EBUSY)
            }
        }
    }
}

/// The random stream of a process. Only a process that is being killed has none.
fn stream(all: &mut HashMap<Pid, ChaCha8Rng>, process: Pid) -> nix::Result<&mut ChaCha8Rng> {
    all.get_mut(&process).ok_or(Errno::ESRCH)
}

fn has_handler(thread: Pid, signal: i32) -> bool {
    let status = Process::new(thread.as_raw()).and_then(|process| process.status());
    status.is_ok_and(|status| status.sigcgt >> (signal - 1) & 1 == 1)
}
