//! Safe wrappers for `waitpid`, and for the `ptrace` and signal requests that `nix` lacks. `nix` also knows
//! only the signals below 32, and runtimes use higher ones.
//!
//! One thread of the lab traces several programs, and `waitpid` may report a stop of any of them. So
//! `fetch_stop` stores each stop under its thread's id, and the `Tree` that owns the thread claims it with
//! `take_stop`.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::unistd::Pid;

/// Why a traced thread is not running.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Ended(ExitStatus),
    /// The filter has caught a call that the thread is about to make.
    Trapped,
    /// It enters or leaves a call, and was resumed with [`Resume::UntilCall`].
    Call,
    /// It has made a thread or a process.
    Cloned,
    /// It has loaded a new program with `exec`.
    Executed,
    /// It is about to be given this signal.
    Signal(c_int),
    /// Its process has been stopped by a signal.
    Suspended,
    /// It is new, has been continued, or was interrupted by the supervisor.
    Paused,
}

#[derive(Clone, Copy)]
pub enum Resume {
    Freely,
    UntilCall,
    WithSignal(c_int),
    /// It stays stopped until its process gets `SIGCONT`.
    WhenContinued,
}

thread_local! {
    /// The latest stop of each thread that this thread traces, until its owner takes it.
    static STOPS: RefCell<HashMap<Pid, Stop>> = RefCell::default();
}

/// Fetches one stop from the kernel. Returns whether there was one.
pub fn fetch_stop(waits: bool) -> nix::Result<bool> {
    // These leave out other threads' children, and ordinary children that are not traced.
    let traced_here = libc::__WCLONE | libc::__WNOTHREAD;
    let flags = traced_here | if waits { 0 } else { libc::WNOHANG };
    let mut status = 0;

    // SAFETY: the kernel writes one integer, to `status`.
    match Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) }) {
        Ok(0) | Err(Errno::EINTR) => Ok(false),
        Ok(thread) => {
            put_back(Pid::from_raw(thread), decode(status));
            Ok(true)
        }
        Err(error) => Err(error),
    }
}

pub fn take_stop(thread: Pid) -> Option<Stop> {
    STOPS.with_borrow_mut(|stops| stops.remove(&thread))
}

pub fn put_back(thread: Pid, stop: Stop) {
    STOPS.with_borrow_mut(|stops| stops.insert(thread, stop));
}

/// The living threads whose stop has been fetched but not yet taken.
pub fn stopped_threads() -> Vec<Pid> {
    let is_alive =
        |(thread, stop): (&Pid, &Stop)| (!matches!(stop, Stop::Ended(_))).then_some(*thread);
    STOPS.with_borrow(|stops| stops.iter().filter_map(is_alive).collect())
}

pub fn has_stops() -> bool {
    STOPS.with_borrow(|stops| !stops.is_empty())
}

fn decode(status: c_int) -> Stop {
    if !libc::WIFSTOPPED(status) {
        return Stop::Ended(ExitStatus::from_raw(status));
    }
    match (status >> 16, libc::WSTOPSIG(status)) {
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Call,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Trapped,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Executed,
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Paused,
        (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
        _ => Stop::Cloned,
    }
}

pub fn resume(thread: Pid, how: Resume) -> nix::Result<()> {
    let (request, signal) = match how {
        Resume::Freely => (libc::PTRACE_CONT, 0),
        Resume::UntilCall => (libc::PTRACE_SYSCALL, 0),
        Resume::WithSignal(signal) => (libc::PTRACE_CONT, signal as usize),
        Resume::WhenContinued => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these requests touch no memory of this process.
    Errno::result(unsafe { libc::ptrace(request, thread.as_raw(), 0_usize, signal) }).map(drop)
}

/// Sets the signals that a stopped thread blocks, and returns those that it blocked before.
pub fn swap_signal_mask(thread: Pid, mut mask: u64) -> nix::Result<u64> {
    let mut before = 0_u64;
    for (request, word) in [
        (libc::PTRACE_GETSIGMASK, &mut before),
        (libc::PTRACE_SETSIGMASK, &mut mask),
    ] {
        let (size, word) = (size_of::<u64>(), std::ptr::from_mut(word));
        // SAFETY: the kernel reads or writes `size` bytes at `word`, which is that large.
        Errno::result(unsafe { libc::ptrace(request, thread.as_raw(), size, word) })?;
    }
    Ok(before)
}

/// Reads the set of registers that has this ELF note type into `bytes`. Returns its length.
pub fn read_register_set(thread: Pid, set: usize, bytes: &mut [u8]) -> nix::Result<usize> {
    let mut buffer = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: the kernel writes to `buffer`, and at most `iov_len` bytes at `iov_base`.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread.as_raw(), set, &mut buffer) };
    Errno::result(result).map(|_| buffer.iov_len)
}

pub fn write_register_set(thread: Pid, set: usize, bytes: &[u8]) -> nix::Result<()> {
    let mut buffer = libc::iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: the kernel writes to `buffer`, and only reads the `iov_len` bytes at `iov_base`.
    let result = unsafe { libc::ptrace(libc::PTRACE_SETREGSET, thread.as_raw(), set, &mut buffer) };
    Errno::result(result).map(drop)
}

pub fn signal_thread(process: Pid, thread: Pid, signal: c_int) -> nix::Result<()> {
    // SAFETY: the call takes only numbers.
    let result =
        unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw(), thread.as_raw(), signal) };
    Errno::result(result).map(drop)
}

/// Sends a signal that says it comes from the POSIX timer `timer`, and carries `value`.
pub fn signal_from_timer(
    (process, thread): (Pid, Option<Pid>),
    signal: c_int,
    timer: i32,
    value: u64,
) -> nix::Result<()> {
    // The words of a `siginfo_t`: signal and errno; code; timer and overruns; value.
    let mut info = [0_u64; 16];
    info[..4].copy_from_slice(&[
        signal as u64,
        u64::from(libc::SI_TIMER as u32),
        timer as u64,
        value,
    ]);

    let (process, info) = (process.as_raw(), info.as_ptr());
    // SAFETY: the kernel reads 128 bytes at `info`, which is that large.
    let result = unsafe {
        match thread.map(Pid::as_raw) {
            Some(id) => libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, id, signal, info),
            None => libc::syscall(libc::SYS_rt_sigqueueinfo, process, signal, info),
        }
    };
    Errno::result(result).map(drop)
}

/// Whether a system call's result is `EINTR`, or one of the codes by which the kernel tells itself to
/// restart the call. Only a tracer ever sees those.
pub fn means_interrupted(result: i64) -> bool {
    matches!(-result, 4 | 512..=516)
}
