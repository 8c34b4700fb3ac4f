//! Turns the signals that would end the program into a request to stop, so that clean-up always runs.
//!
//! After `catch`, a signal such as Ctrl-C is only recorded. Blocking code notices it by calling `check`,
//! and async code by running inside `or_interrupted`. Both give `Error::Interrupted`, and as that error
//! travels up, destructors stop the servers and remove their files. The request is never cleared.
//!
//! A command's async work is usually run as `block_on(or_interrupted(work))`.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Instant;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tokio::sync::watch;

use crate::util::error::{Context, Error, Result};

static RECEIVED: LazyLock<watch::Sender<Option<i32>>> = LazyLock::new(|| watch::Sender::new(None));

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes [`check`] fail on this thread from `deadline` on. Every long wait calls `check`, so the thread
/// cannot stay blocked past the deadline.
pub fn stop_thread_at(deadline: Instant) {
    DEADLINE.set(Some(deadline));
}

/// Starts catching signals. Call it before starting anything that must be cleaned up.
pub fn catch() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ])
        .context("cannot catch signals")?;
    std::thread::spawn(move || {
        // `SIGXFSZ` is caught and ignored, so that an oversized file gives an ordinary write error.
        for signal in signals.forever().filter(|signal| *signal != SIGXFSZ) {
            raise(signal);
        }
    });
    Ok(())
}

/// Requests a stop, as if `signal` had arrived. No real signal is sent.
pub fn raise(signal: i32) {
    RECEIVED.send_replace(Some(signal));
}

/// Fails if a signal has arrived, or if this thread's deadline has passed.
pub fn check() -> Result<()> {
    if DEADLINE
        .get()
        .is_some_and(|deadline| Instant::now() >= deadline)
    {
        return Err(Error::OutOfTime);
    }
    RECEIVED
        .borrow()
        .map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))
}

/// Runs `work`, but drops it when a signal comes.
pub async fn or_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut received = RECEIVED.subscribe();
    tokio::select! {
        biased;
        signal = async { received.wait_for(Option::is_some).await.ok().and_then(|signal| *signal) } => {
            Err(Error::Interrupted(signal.unwrap_or(SIGINT)))
        }
        done = work => done,
    }
}

/// Waits for a thread and returns its result. If it panicked, the panic continues on this thread, so that
/// this thread's destructors run too.
pub fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let done = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    done
}
