//! Keeps a run and its server on one processor core, on Linux.
//!
//! In lockstep the lab and its server take turns, so one core serves both. Waking each other across two
//! cores can cost more than the statements do, above all in a virtual machine. `Server::start` calls
//! this before it starts the server, whose processes inherit the setting.

/// Keeps this thread, and the processes that it starts, on one core. The first caller stays on the core
/// that it is running on. Each later caller gets the next allowed core, so that parallel runs spread
/// out.
#[cfg(target_os = "linux")]
pub fn keep_to_one_core() -> nix::Result<()> {
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    use nix::unistd::Pid;

    const THIS_THREAD: Pid = Pid::from_raw(0);
    static FIRST: OnceLock<usize> = OnceLock::new();
    static CALLERS: AtomicUsize = AtomicUsize::new(0);

    let (allowed, here) = (sched_getaffinity(THIS_THREAD)?, sched_getcpu()?);
    let cores = (0..CpuSet::count())
        .cycle()
        .skip(*FIRST.get_or_init(|| here));
    let mut chosen = CpuSet::new();
    let core = cores
        .filter(|core| allowed.is_set(*core) == Ok(true))
        .nth(CALLERS.fetch_add(1, Ordering::Relaxed));
    chosen.set(core.unwrap_or(here))?;
    sched_setaffinity(THIS_THREAD, &chosen)
}

#[cfg(not(target_os = "linux"))]
pub fn keep_to_one_core() -> nix::Result<()> {
    Ok(())
}
