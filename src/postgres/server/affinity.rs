//! Keeps a run and its server on one processor core, on Linux.
//!
//! In lockstep the lab and its server take turns, so one core serves both. Waking each other across two
//! cores can cost more than the statements do, above all in a virtual machine. `Server::start` calls
//! this before it starts the server, whose processes inherit the setting.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

/// Keeps its thread, and the processes that the thread starts, on one core. The thread's servers share
/// one. When the last has ended, the thread gets all its cores back, which a search that follows needs.
pub struct OneCore {
    #[cfg(target_os = "linux")]
    allowed: nix::sched::CpuSet,
}

thread_local! {
    static CURRENT: RefCell<Weak<OneCore>> = const { RefCell::new(Weak::new()) };
}

impl OneCore {
    pub fn keep() -> nix::Result<Rc<Self>> {
        if let Some(current) = CURRENT.with_borrow(Weak::upgrade) {
            return Ok(current);
        }
        let own = Rc::new(Self::choose()?);
        CURRENT.set(Rc::downgrade(&own));
        Ok(own)
    }

    #[cfg(not(target_os = "linux"))]
    fn choose() -> nix::Result<Self> {
        Ok(Self {})
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    use nix::unistd::Pid;

    const THIS_THREAD: Pid = Pid::from_raw(0);

    impl super::OneCore {
        /// The first caller stays on the core that it is running on. Each later caller gets the next
        /// allowed core, so that parallel runs spread out.
        pub(super) fn choose() -> nix::Result<Self> {
            static FIRST: OnceLock<usize> = OnceLock::new();
            static CALLERS: AtomicUsize = AtomicUsize::new(0);

            let (allowed, here) = (sched_getaffinity(THIS_THREAD)?, sched_getcpu()?);
            let cores = (0..CpuSet::count())
                .cycle()
                .skip(*FIRST.get_or_init(|| here));
            let core = cores
                .filter(|core| allowed.is_set(*core) == Ok(true))
                .nth(CALLERS.fetch_add(1, Ordering::Relaxed));

            let mut chosen = CpuSet::new();
            chosen.set(core.unwrap_or(here))?;
            sched_setaffinity(THIS_THREAD, &chosen)?;
            Ok(Self { allowed })
        }
    }

    impl Drop for super::OneCore {
        fn drop(&mut self) {
            _ = sched_setaffinity(THIS_THREAD, &self.allowed);
        }
    }

    #[test]
    fn a_thread_gets_its_cores_back_after_its_last_server() {
        let cores = || std::thread::available_parallelism().unwrap().get();
        let before = cores();

        let (first, second) = (
            super::OneCore::keep().unwrap(),
            super::OneCore::keep().unwrap(),
        );
        drop(first);
        assert_eq!(cores(), 1);
        drop(second);
        assert_eq!(cores(), before);
    }
}
