//! The private PostgreSQL server under the supervisor. Only its time is controlled.
//!
//! The server reads the lab's clock, so `now()` agrees with the programs. Its timeouts, such as
//! `statement_timeout`, are listed by `timers` and expire only when the lab calls `fire`. A thread of its
//! own traces the server, and shares the `Tree` with the lab's thread through a mutex.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};

use nix::libc;
use nix::unistd::{self, Gid, Pid, Uid};
use seccompiler::BpfProgram;

use super::calls::{alarms, waits};
use super::clock::Clock;
use super::tree::Tree;
use super::{filter, kernel, spawn, timers};
use crate::model::value::Timestamp;
use crate::postgres::supervisor::terms::{Seed, Timer};
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot start PostgreSQL on the lab's clock";

static FILTERS: LazyLock<[BpfProgram; 1]> = LazyLock::new(|| {
    let rules = waits::server_rules()
        .into_iter()
        .chain(alarms::server_rules());
    [filter::trapping(rules)]
});

pub struct SupervisedServer {
    postmaster: Pid,
    tree: Arc<Mutex<Tree>>,
}

impl SupervisedServer {
    /// Starts a thread that traces it until it has ended. `user` must be able to enter `folder`.
    pub fn start(command: Command, folder: &Path, user: Option<(Uid, Gid)>) -> Result<Self> {
        let clock = Clock::for_server(folder).context(FAILED)?;
        if let Some((uid, gid)) = user {
            unistd::chown(clock.path(), Some(uid), Some(gid)).context(FAILED)?;
        }

        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let server = spawn::traced(command, &*FILTERS, user).map(|postmaster| Self {
                postmaster,
                tree: Arc::new(Tree::new(postmaster, clock, Seed::default(), None).into()),
            });
            let tree = server.as_ref().ok().map(|server| server.tree.clone());
            _ = sender.send(server);
            tree.iter().for_each(|tree| trace(tree));
        });
        receiver.recv().context(FAILED)?.context(FAILED)
    }

    pub fn id(&self) -> Pid {
        self.postmaster
    }

    pub fn has_ended(&self) -> bool {
        !lock(&self.tree).ended.is_empty()
    }

    pub fn set_time(&self, now: Timestamp) {
        lock(&self.tree).clock.set(now);
    }

    pub fn timers(&self) -> Vec<Timer> {
        let tree = lock(&self.tree);
        let pending = timers::pending(&tree).into_iter();
        pending.map(|timer| timer.on_lab_clock(&tree)).collect()
    }

    pub fn fire(&self, timer: &Timer) -> Result<()> {
        // Only the tracing thread can use `ptrace::interrupt`. A signal that PostgreSQL ignores also ends
        // the wait.
        let wake = |thread| kernel::signal_thread(thread, thread, libc::SIGWINCH);
        timers::fire(&mut lock(&self.tree), timer, wake)
            .context("cannot fire a timer of the server's")
    }
}

/// When this returns the thread ends, and the kernel kills any process that is left.
fn trace(tree: &Mutex<Tree>) {
    while kernel::fetch_stop(true).is_ok() {
        let mut tree = lock(tree);
        tree.handle_stops();
        if !tree.ended.is_empty() {
            return;
        }
    }
}

fn lock(tree: &Mutex<Tree>) -> MutexGuard<'_, Tree> {
    tree.lock().unwrap_or_else(PoisonError::into_inner)
}
