//! A thread for a search or a challenge's check, so that keys never wait for it.
//!
//! Each kind of work has at most one thread that is still wanted. Starting the next cancels the one before,
//! and it is the new thread, not the screen, that waits for the old one's servers to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

/// Dropping this cancels the work, and waits until it has ended.
pub struct Background {
    cancellation: Cancellation,
    thread: Option<JoinHandle<()>>,
}

/// Tells the work that nobody wants its result any more.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Background {
    /// `work` gets the `earlier` thread, already cancelled, and must drop it before it needs all the cores.
    pub fn start(
        earlier: Option<Self>,
        work: impl FnOnce(Cancellation, Option<Self>) + Send + 'static,
    ) -> Self {
        earlier.iter().for_each(Self::cancel);
        let cancellation = Cancellation::default();
        let own = cancellation.clone();

        Self {
            cancellation,
            thread: Some(std::thread::spawn(move || work(own, earlier))),
        }
    }

    pub fn cancel(&self) {
        self.cancellation.0.store(true, Ordering::Relaxed);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.cancel();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
