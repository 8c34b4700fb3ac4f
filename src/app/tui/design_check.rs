//! The thread that searches a player's design, so that the screen never waits for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use super::protocol::{CheckUpdate, Message};
use crate::app::challenge::Challenge;
use crate::format::design::Design;
use crate::postgres::Target;

/// Dropping this cancels the search, and waits until its servers have stopped.
pub struct DesignCheck {
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl DesignCheck {
    /// Each update carries `number`, which tells it from those of an earlier check.
    pub fn start(
        (challenge, design): (Arc<Challenge>, Arc<Design>),
        number: u32,
        target: Target,
        messages: mpsc::Sender<Message>,
    ) -> Self {
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let cancelled = is_cancelled.clone();

        let thread = std::thread::spawn(move || {
            let send = |update| messages.send(Message::Check(number, update)).is_ok();
            let mut on_progress =
                |states| send(CheckUpdate::Progress(states)) && !cancelled.load(Ordering::Relaxed);

            let verdict = challenge.judge(&design, &target, &mut on_progress);
            send(CheckUpdate::Done(verdict));
        });
        Self {
            is_cancelled,
            thread: Some(thread),
        }
    }
}

impl Drop for DesignCheck {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}
