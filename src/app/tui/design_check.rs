//! The thread that answers a `Question` about a challenge, so that keys keep working during the search.
//!
//! The main loop starts one for each `ExternalAction::Check`, after waiting for the previous one to stop,
//! so at most one runs at a time. Its progress and result come back as `Message::Check`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use super::intent::Question;
use super::protocol::{CheckUpdate, Message};
use crate::app::challenge::Challenge;
use crate::postgres::Target;

/// Dropping this cancels the search, and waits until its servers have stopped.
pub struct DesignCheck {
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl DesignCheck {
    /// Each update carries `number`, so that the screen can ignore late updates of an earlier check.
    pub fn start(
        challenge: Arc<Challenge>,
        question: Question,
        number: u32,
        target: Target,
        messages: mpsc::Sender<Message>,
    ) -> Self {
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let cancelled = is_cancelled.clone();

        let thread = std::thread::spawn(move || {
            let send = |update| messages.send(Message::Check(number, update)).is_ok();
            let is_wanted = || !cancelled.load(Ordering::Relaxed);

            match question {
                Question::IsMended(design) => {
                    let mut on_progress =
                        |states| send(CheckUpdate::Progress(states)) && is_wanted();
                    send(CheckUpdate::Done(challenge.judge(
                        &design,
                        &target,
                        &mut on_progress,
                    )));
                }
                Question::IsLost(script, moves) => {
                    match challenge.is_lost(&script, &target, &is_wanted) {
                        Ok(true) => _ = send(CheckUpdate::LostAfter(moves)),
                        Ok(false) => {}
                        Err(error) => {
                            tracing::warn!("cannot search the position: {}", error.headline())
                        }
                    }
                }
            }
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
