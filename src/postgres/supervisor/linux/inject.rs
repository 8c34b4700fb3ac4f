//! Makes a stopped thread perform system calls for the supervisor.
//!
//! Some things can be done only from inside a process, such as mapping memory or duplicating a descriptor.
//! An `Injector` points the thread's registers at a system call instruction, lets it run that one call, and
//! reads the result. Use `new`, then any number of `call`s, then `finish`. The program must not notice, so
//! its signals are blocked meanwhile, and its registers and signal mask are restored at the end.

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::arch::Registers;
use super::clock::{CODE_ADDRESS, SCRATCH};
use super::kernel::{self, Resume, Stop};
use super::memory;

/// Holds a thread with its signals blocked. End with [`Self::finish`], which gives it back as it was.
pub struct Injector {
    pub thread: Pid,
    /// The registers with which the thread continues after `finish`.
    pub registers: Registers,
    pub signal_mask: u64,
    /// The address of a system call instruction in the process.
    pub instruction: u64,
    /// Whether a `SIGSTOP`, which cannot be blocked, arrived meanwhile. `finish` sends it again.
    was_told_to_stop: bool,
}

impl Injector {
    /// The thread must be stopped, and not at the start of a call.
    pub fn new(thread: Pid, registers: Registers) -> nix::Result<Self> {
        Ok(Self {
            signal_mask: kernel::swap_signal_mask(thread, u64::MAX)?,
            thread,
            registers,
            instruction: CODE_ADDRESS,
            was_told_to_stop: false,
        })
    }

    /// The call must be one that does not block.
    pub fn call(&mut self, number: i64, given: &[u64]) -> nix::Result<u64> {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        let registers = self.registers.calling(self.instruction, number, arguments);
        registers.store(self.thread)?;

        // It stops once as it enters the call, and once as it leaves.
        let mut stops = 0;
        while stops < 2 {
            kernel::resume(self.thread, Resume::UntilCall)?;
            match next_stop(self.thread)? {
                Stop::Call => stops += 1,
                Stop::Signal(nix::libc::SIGSTOP) | Stop::Suspended => self.was_told_to_stop = true,
                // Every other signal is blocked, so this one comes from a fault.
                Stop::Signal(_) => return Err(Errno::EFAULT),
                _ => {}
            }
        }

        match Registers::of(self.thread)?.result() {
            error @ -4095..0 => Err(Errno::from_raw(-error as i32)),
            result => Ok(result as u64),
        }
    }

    /// Like `call`, but first writes `input` at [`SCRATCH`].
    pub fn call_with(&mut self, input: &[u8], number: i64, given: &[u64]) -> nix::Result<u64> {
        memory::write(self.thread, SCRATCH, input)?;
        self.call(number, given)
    }

    /// The thread stays stopped.
    pub fn finish(self) -> nix::Result<()> {
        self.registers.store(self.thread)?;
        kernel::swap_signal_mask(self.thread, self.signal_mask)?;
        match self.was_told_to_stop {
            true => ptrace::interrupt(self.thread).and(kill(self.thread, Signal::SIGSTOP)),
            false => Ok(()),
        }
    }
}

/// Waits for a thread that is certain to stop or to end at once. If it ends, this fails with `ESRCH`, and
/// leaves the exit status for its `Tree` to collect.
pub fn next_stop(thread: Pid) -> nix::Result<Stop> {
    loop {
        match kernel::take_stop(thread) {
            Some(end @ Stop::Ended(_)) => {
                kernel::put_back(thread, end);
                return Err(Errno::ESRCH);
            }
            Some(stop) => return Ok(stop),
            None => kernel::fetch_stop(true).map(drop)?,
        }
    }
}

/// Lets a thread finish a call that does not block, and returns its registers at the end of that call.
pub fn finish_call(thread: Pid) -> nix::Result<Registers> {
    kernel::resume(thread, Resume::UntilCall)?;
    next_stop(thread)?;
    Registers::of(thread)
}

/// Waits for the first stop of a thread that has just been created.
pub fn first_stop(thread: Pid) -> nix::Result<Stop> {
    forget_earlier_end(thread);
    next_stop(thread)
}

/// Drops an exit status left by an earlier thread with this id. Keeps it if the id no longer exists,
/// since the new thread itself has then exited.
pub fn forget_earlier_end(thread: Pid) {
    if let Some(stop) = kernel::take_stop(thread)
        && (!matches!(stop, Stop::Ended(_)) || kill(thread, None).is_err())
    {
        kernel::put_back(thread, stop);
    }
}
