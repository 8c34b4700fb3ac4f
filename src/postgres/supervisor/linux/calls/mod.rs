//! The system calls that the supervisor takes over.
//!
//! A module here has `rules`, which say which calls the seccomp filter traps, and a handler, which turns a
//! trapped `Call` into an `Outcome`. A handler returns `None` for a call that is not its own.
//!
//! - `waits`: calls that wait with a timeout, such as `poll` and `nanosleep`.
//! - `alarms`: timers that run in the background, such as `setitimer`.
//! - `readings`: readings of the clock that bypass the vDSO.
//! - `random`: `getrandom` and `/dev/urandom`.
//! - `network`: `connect`, and sends that name an address.
//! - `ids`: process and thread ids in a copy.
//! - `copy_point`: the call at which a program is held to be copied. It traps nothing itself.
//! - `outcome`: the types that the handlers share.
//!
//! To take over another call:
//!
//! 1. Add it to the `rules` and to the handler of the module that it belongs to. If aarch64 lacks the call,
//!    give it a name in `old` in both files of `arch`.
//! 2. For a new module, add its rules to `FILTERS` in `linux/program.rs`, and its handler to
//!    `Tree::decide`.
//! 3. If there is work to do when the call returns, add an `AfterCall` and handle it in `Tree::end_call`.

pub mod alarms;
pub mod copy_point;
pub mod ids;
pub mod network;
mod outcome;
pub mod random;
pub mod readings;
pub mod waits;

pub use outcome::{AfterCall, Call, Outcome};
