//! Takes a template of a process, and makes copies of it.
//!
//! `Template::take` pauses every thread and saves its registers and signal state. `fork` copies only the
//! calling thread, so `make_copy` forks the main thread (the *leader*), creates the other threads with
//! `clone`, and gives each its saved state. It also restores the alarms, the random stream and the shared
//! memory, so that every copy starts in the same state. Where that cannot be done, `take` says why.

use std::io;
use std::os::unix::fs::FileExt;
use std::process::ExitStatus;
use std::sync::LazyLock;

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, Process};
use rand_chacha::ChaCha8Rng;

use super::super::arch::{Registers, VECTOR_STATE};
use super::super::calls::alarms::Alarms;
use super::super::calls::ids::{self, Ids};
use super::super::clock::{Nanos, PAGE_ADDRESS, SCRATCH};
use super::super::inject::{self, Injector};
use super::super::kernel::{self, Resume};
use super::super::thread::Thread;
use super::super::tree::Tree;
use super::super::{filter, memory, timers};
use super::files::Files;

/// Shared mappings are restored before each copy, which takes time. A program with more than this is not
/// copied.
const MAX_SHARED_BYTES: u64 = 1 << 20;
const MAX_VECTOR_BYTES: usize = 1 << 15;
const NEW_THREAD: i32 = libc::CLONE_VM
    | libc::CLONE_FS
    | libc::CLONE_FILES
    | libc::CLONE_SIGHAND
    | libc::CLONE_THREAD
    | libc::CLONE_SYSVSEM;

/// The `sock_fprog` for the filter that copies have, followed by its instructions.
static FILTER_OF_COPIES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let program = filter::trapping(ids::rules());
    let instructions = program.iter().map(|step| {
        u64::from(step.code)
            | u64::from(step.jt) << 16
            | u64::from(step.jf) << 24
            | u64::from(step.k) << 32
    });
    let words = [program.len() as u64, SCRATCH + 16]
        .into_iter()
        .chain(instructions);
    words.flat_map(u64::to_ne_bytes).collect()
});

pub struct Template {
    /// Holds the leader, which makes the copies.
    leader: Injector,
    /// The leader comes first.
    threads: Vec<SavedThread>,
    files: Files,
    shared_memory: Vec<(u64, Vec<u8>)>,
    alarms: Alarms,
    random: ChaCha8Rng,
    /// The processes between the lab and the program, such as a shell, nearest first. They wait for the
    /// template to end.
    ancestors: Vec<Pid>,
    /// Whether the ancestors have been sent a signal. Their state may have changed, so the template is not
    /// used again.
    is_disturbed: bool,
    copy: Option<Pid>,
    taken_at: Nanos,
    pub bytes: u64,
}

struct SavedThread {
    id: Pid,
    registers: Registers,
    vector_state: Vec<u8>,
    signal_mask: u64,
    /// Its `stack_t` for signal handlers, if it has such a stack.
    signal_stack: Option<Vec<u8>>,
    /// The word that the kernel clears when the thread ends, which is how another thread joins it.
    id_address: u64,
    interrupted_wait: Option<Nanos>,
}

fn refuse<T>(why: &str) -> io::Result<T> {
    Err(io::Error::other(why))
}

impl Template {
    /// Every thread must be asleep, except for one that is held at the copy point. On success, that
    /// thread's process is removed from the tree. On failure, the error says why it cannot be copied, and
    /// any number of its threads may be left held for the caller to resume.
    pub fn take(tree: &mut Tree) -> io::Result<Self> {
        let held = tree.threads.iter().find(|thread| thread.held.is_some());
        let id = held.expect("the caller has seen one").process;
        let ancestors = ancestors(tree, id)?;
        if tree
            .guard
            .as_ref()
            .is_some_and(|guard| guard.has_other_peer)
        {
            return refuse("it has connected to another service");
        }
        let process = Process::new(id.as_raw()).map_err(io::Error::other)?;
        if process.stat().map_err(io::Error::other)?.state == 'Z' {
            return refuse("its first thread has ended");
        }
        let shared_memory = shared_memory(&process)?;

        let mut threads = Vec::new();
        for index in 0..tree.threads.len() {
            if tree.threads[index].process == id {
                tree.threads[index].held = Some(tree.pause(index)?);
                threads.push(SavedThread::of(&tree.threads[index])?);
            }
        }

        let mut leader = Injector::new(id, threads[0].registers)?;
        let mut prepare = || {
            let adding = [libc::SECCOMP_SET_MODE_FILTER.into(), 0, SCRATCH];
            let files = Files::of(&process, &mut leader, &tree.socket_pairs)?;
            leader.call_with(&FILTER_OF_COPIES, libc::SYS_seccomp, &adding)?;
            Ok(files)
        };
        let files = match prepare() {
            Ok(files) => files,
            Err(error) => return leader.finish().map_err(io::Error::from).and(Err(error)),
        };

        tree.threads.retain(|thread| thread.process != id);
        Ok(Self {
            leader,
            threads,
            files,
            shared_memory,
            alarms: std::mem::take(&mut tree.alarms),
            random: tree.random[&id].clone(),
            ancestors,
            is_disturbed: false,
            copy: None,
            taken_at: tree.clock.counter(),
            bytes: process
                .statm()
                .map_or(0, |memory| memory.resident * procfs::page_size()),
        })
    }

    /// Adds a running copy to the tree.
    pub fn make_copy(&mut self, tree: &mut Tree) -> io::Result<()> {
        if !self.shared_memory.is_empty() {
            let path = format!("/proc/{}/mem", self.leader.thread);
            let memory = std::fs::File::options().write(true).open(path)?;
            for (address, bytes) in &self.shared_memory {
                memory.write_all_at(bytes, *address)?;
            }
        }

        // The template never runs, so it could not reap a child. `CLONE_PARENT` makes the copy its sibling.
        let (first, others) = self.threads.split_first().expect("a process has a thread");
        let mut leader = first.revive(&mut self.leader, libc::CLONE_PARENT)?;
        let process = leader.thread;
        let parent = self.ancestors.first().copied();
        self.copy = Some(process);
        tree.ids = Ids::default();
        tree.random.insert(process, self.random.clone());
        first.add_to(tree, process, process, parent);
        self.files.rebuild(&mut leader)?;

        let mut revived = Vec::new();
        for saved in others {
            let thread = saved.revive(&mut leader, NEW_THREAD)?;
            saved.add_to(tree, thread.thread, process, parent);
            revived.push(thread);
        }

        tree.clock.advance_to(self.taken_at);
        tree.alarms = self.alarms.clone();
        tree.alarms
            .all
            .iter_mut()
            .for_each(|alarm| alarm.process = tree.ids.real(alarm.process));
        for thread in [leader].into_iter().chain(revived) {
            let id = thread.thread;
            thread.finish()?;
            kernel::resume(id, Resume::Freely)?;
        }
        Ok(())
    }

    /// Its latest copy.
    pub fn copy(&self) -> Option<Pid> {
        self.copy
    }

    pub fn ancestors(&self) -> &[Pid] {
        &self.ancestors
    }

    pub fn has_ancestors(&self) -> bool {
        !self.ancestors.is_empty()
    }

    pub fn note_signal(&mut self) {
        self.is_disturbed = self.has_ancestors();
    }

    pub fn is_reusable(&self) -> bool {
        !self.is_disturbed
    }

    /// Ends the template's process, and returns its threads to the tree so that their end is collected. If
    /// `status` has a copy's exit code, the template exits with it, so that a waiting shell sees that code.
    pub fn end(mut self, tree: &mut Tree, status: Option<ExitStatus>) {
        let process = self.leader.thread;
        if let Some(code) = status.and_then(|status| status.code()) {
            _ = self.leader.call(libc::SYS_exit_group, &[code as u64]);
        } else {
            _ = kill(process, Signal::SIGKILL);
        }

        let parent = self.ancestors.first().copied();
        let threads = self.threads.into_iter();
        tree.threads
            .extend(threads.map(|saved| Thread::new(saved.id, process, parent)));
    }
}

impl SavedThread {
    fn of(thread: &Thread) -> io::Result<Self> {
        let (id, registers) = (thread.id, thread.held.expect("it has been paused"));
        let Some(vectors) = VECTOR_STATE else {
            return refuse("that is not supported on this processor");
        };
        // `restart_syscall` continues from state that only the kernel has, and a new thread would lack it.
        if registers.result() == libc::SYS_restart_syscall {
            return refuse("one of its threads is in a call that has been restarted");
        }
        let mut vector_state = vec![0; MAX_VECTOR_BYTES];
        let length = kernel::read_register_set(id, vectors, &mut vector_state)?;
        vector_state.truncate(length);

        let mut injector = Injector::new(id, registers)?;
        let signal_mask = injector.signal_mask;
        let asked = injector
            .call(libc::SYS_sigaltstack, &[0, SCRATCH + 8])
            .and_then(|_| {
                injector.call(libc::SYS_prctl, &[libc::PR_GET_TID_ADDRESS as u64, SCRATCH])
            });
        injector.finish().and(asked)?;

        let [id_address, stack, _, stack_bytes] = memory::read_words(id, SCRATCH)?;
        Ok(Self {
            id,
            registers,
            vector_state,
            signal_mask,
            signal_stack: (stack_bytes > 0)
                .then(|| [stack, 0, stack_bytes].map(u64::to_ne_bytes).concat()),
            id_address,
            interrupted_wait: thread.interrupted_wait,
        })
    }

    /// Makes `maker` call `clone`, and gives the new thread this saved state. The new thread runs only
    /// after the caller has finished its `Injector` and resumed it.
    fn revive(&self, maker: &mut Injector, flags: i32) -> nix::Result<Injector> {
        let flags = (flags | libc::CLONE_CHILD_CLEARTID) as u64;
        let id = maker.call(libc::SYS_clone, &[flags, 0, 0, self.id_address])?;
        let id = Pid::from_raw(id as i32);
        inject::first_stop(id)?;

        let mut thread = Injector::new(id, self.registers)?;
        thread.signal_mask = self.signal_mask;
        if let Some(stack) = &self.signal_stack {
            thread.call_with(stack, libc::SYS_sigaltstack, &[SCRATCH])?;
        }
        if let Some(vectors) = VECTOR_STATE {
            kernel::write_register_set(id, vectors, &self.vector_state)?;
        }
        Ok(thread)
    }

    fn add_to(&self, tree: &mut Tree, id: Pid, process: Pid, parent: Option<Pid>) {
        let mut thread = Thread::new(id, process, parent);
        thread.interrupted_wait = self.interrupted_wait;
        tree.threads.push(thread);
        tree.ids.0.push((self.id, id));
    }
}

/// The processes between the lab and `process`, nearest first. Only `process` is copied, so this fails if
/// the tree has any other process, or if an ancestor has a timer.
fn ancestors(tree: &Tree, process: Pid) -> io::Result<Vec<Pid>> {
    let parent = |id: &Pid| tree.threads.iter().find(|thread| thread.id == *id)?.parent;
    let ancestors: Vec<_> = std::iter::successors(parent(&process), parent).collect();

    if !tree
        .processes()
        .all(|other| other == process || ancestors.contains(&other))
        || tree.processes().count() != ancestors.len() + 1
    {
        return refuse("it has several processes");
    }
    if timers::pending(tree)
        .iter()
        .any(|timer| timer.process != process)
    {
        return refuse("the process that started it has a timer");
    }
    Ok(ancestors)
}

/// The contents of each mapping through which a copy would write to its template.
fn shared_memory(process: &Process) -> io::Result<Vec<(u64, Vec<u8>)>> {
    let maps = process.maps().map_err(io::Error::other)?.into_iter();
    let shared = maps.filter(|map| {
        map.perms
            .contains(MMPermissions::SHARED | MMPermissions::WRITE)
    });
    let ranges: Vec<_> = shared
        .map(|map| map.address)
        .filter(|(start, _)| *start != PAGE_ADDRESS)
        .collect();
    if ranges.iter().map(|(start, end)| end - start).sum::<u64>() > MAX_SHARED_BYTES {
        return refuse("it has too much shared memory");
    }

    let memory = process.mem().map_err(io::Error::other)?;
    let read = |(start, end): (u64, u64)| {
        let mut bytes = vec![0; (end - start) as usize];
        memory
            .read_exact_at(&mut bytes, start)
            .map(|()| (start, bytes))
    };
    ranges.into_iter().map(read).collect()
}
