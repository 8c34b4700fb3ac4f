//! Starts a process that is traced, and has its seccomp filters, before it runs any code of its own.
//!
//! Between `fork` and `exec`, the child sends its id over a socket and waits. The lab attaches to it and
//! answers. The child then changes its user if asked to, installs the filters, and calls `exec`. The order
//! matters, because a trapped call fails if the process has no tracer.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::personality::{self, Persona};
use nix::sys::ptrace::{self, Options};
use nix::unistd::{self, Gid, Pid, Uid};
use seccompiler::BpfProgram;

/// `EXITKILL` passes to every descendant, so none outlives the thread that traces it.
const OPTIONS: Options = Options::PTRACE_O_EXITKILL
    .union(Options::PTRACE_O_TRACESYSGOOD)
    .union(Options::PTRACE_O_TRACESECCOMP)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK);

/// The calling thread becomes the tracer. The process changes to `user` only after that, because root
/// in a container may not begin to trace another user's process.
pub fn traced(
    mut command: Command,
    filters: &'static [BpfProgram],
    user: Option<(Uid, Gid)>,
) -> io::Result<Pid> {
    let (mut lab_end, mut child_end) = UnixStream::pair()?;
    let inherited_lab_end = lab_end.as_raw_fd();

    let before_exec = move || {
        // With this closed, the read below fails if the lab gives up or dies.
        unistd::close(inherited_lab_end)?;
        child_end.write_all(&unistd::getpid().as_raw().to_ne_bytes())?;
        child_end.read_exact(&mut [0])?;

        if let Some((uid, gid)) = user {
            _ = unistd::setgroups(&[]);
            unistd::setgid(gid).and_then(|()| unistd::setuid(uid))?;
        }
        // Some runtimes order their objects by address, which should be the same in every run.
        _ = personality::set(Persona::ADDR_NO_RANDOMIZE);
        let mut applied = filters
            .iter()
            .map(|filter| seccompiler::apply_filter(filter));
        applied.try_for_each(|result| result.map_err(|_| io::Error::last_os_error()))
    };
    // SAFETY: the closure only makes system calls. It takes no lock and allocates nothing, as is
    // required after `fork`.
    unsafe { command.pre_exec(before_exec) };

    // `spawn` returns only at the `exec`, and before that the child waits for this thread to attach. So
    // `spawn` must run on another thread.
    std::thread::scope(|scope| {
        let spawner = scope.spawn(move || command.spawn().map(drop));
        let attached = attach(&mut lab_end);
        _ = lab_end.shutdown(std::net::Shutdown::Both);

        match (attached, spawner.join().expect("spawning does not panic")) {
            (Err(error), _) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            (attached, spawned) => spawned.and(attached),
        }
    })
}

fn attach(child: &mut UnixStream) -> io::Result<Pid> {
    let mut id = [0; 4];
    child.read_exact(&mut id)?;
    let process = Pid::from_raw(i32::from_ne_bytes(id));

    ptrace::seize(process, OPTIONS)?;
    child.write_all(&[0]).map(|()| process)
}
