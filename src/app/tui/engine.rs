//! The handle of the engine thread, which plays live runs so that the screen never waits for PostgreSQL.
//!
//! `tui::run` starts one `Engine`, sends it `Request`s, and stops it on exit. The thread runs an
//! `EngineLoop`, and answers on the main loop's message channel.

use std::sync::mpsc;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::engine_loop::{EngineLoop, FINAL_DRAIN_TIMEOUT};
use super::protocol::{Message, Request};
use crate::postgres::Target;
use crate::util::error::{Error, Result};
use crate::util::signals;

/// Dropping it ends the run, closes the traces and stops the server.
pub struct Engine {
    requests: Option<UnboundedSender<Request>>,
    ended: mpsc::Receiver<Result<()>>,
}

impl Engine {
    pub fn start(target: Target, messages: mpsc::Sender<Message>) -> Self {
        let (requests, inbox) = unbounded_channel();
        let (end, ended) = mpsc::channel();

        std::thread::spawn(move || {
            let mut engine_loop = EngineLoop::new(target, messages);
            let closed = signals::block_on(async move {
                // An interruption is not reported here: the screen receives the same signal and handles
                // it.
                _ = signals::or_interrupted(engine_loop.serve(inbox)).await;
                engine_loop.close()
            });
            _ = end.send(closed);
        });
        Self {
            requests: Some(requests),
            ended,
        }
    }

    pub fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            _ = requests.send(request);
        }
    }

    /// Ends the runs and waits for the thread. Fails if a trace could not be written to its end.
    pub fn stop(&mut self) -> Result<()> {
        if self.requests.take().is_none() {
            return Ok(());
        }
        self.ended
            .recv_timeout(FINAL_DRAIN_TIMEOUT * 2)
            .unwrap_or_else(|_| {
                // The thread is still inside a long statement, and the signal interrupts that.
                signals::raise(signal_hook::consts::SIGINT);
                self.ended.recv().unwrap_or_else(|_| {
                    Err(Error::Environment("the engine stopped with a panic".into()))
                })
            })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        _ = self.stop();
    }
}
