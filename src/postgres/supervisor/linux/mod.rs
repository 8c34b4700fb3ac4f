//! The supervisor on Linux.
//!
//! A seccomp filter stops a thread at the few system calls that concern the lab, and lets all others
//! through at full speed. `tree` takes each stop and hands it to the module in `calls` that knows the call.
//! Reading the clock needs no stop: `exec` points the vDSO at a counter in shared memory.
//!
//! Only the thread that attached to a process may use `ptrace` on it. The lab's own thread traces the
//! programs, so they get past a stop only while the lab lets them run. The server has a tracing thread to
//! itself, because it must answer while the lab waits for it.
//!
//! - Entry points: `program` (a user's program) and `server` (PostgreSQL).
//! - Processes: `spawn` (starting one), `exec` (preparing it), `tree` and `thread` (their stops),
//!   `activity` (whether they sleep) and `stack` (their call stacks).
//! - Time: `clock` and `timers`.
//! - System calls: `filter` and `calls`. To take over another call, see `calls/mod.rs`.
//! - Copies of a loaded program: `copies`.
//! - The kernel's interface: `kernel`, `memory`, `inject` and `arch`.

mod activity;
mod arch;
mod calls;
mod clock;
mod copies;
mod exec;
mod filter;
mod inject;
mod kernel;
mod memory;
mod program;
mod server;
mod spawn;
mod stack;
mod thread;
mod timers;
mod tree;

pub use program::{Supervised, check};
pub use server::SupervisedServer;
