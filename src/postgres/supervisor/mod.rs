//! Runs a process and all its descendants under the lab's control, whatever language they are in.
//!
//! The supervisor stands between the processes and the Linux kernel, with `ptrace` and a seccomp
//! filter. It gives them the lab's clock, random numbers from a seed, and a closed network. The kernel
//! kills them when the lab ends. It can also copy a program that has loaded, which saves its start-up.
//!
//! Start a user's program as a [`Supervised`], and the private server as a [`SupervisedServer`].
//! [`check`] says whether this machine allows either. Nothing here knows of SQL or of jobs.
//!
//! - `terms`: the types that callers pass in and get back.
//! - `state`: whether a thread is running, as `/proc` shows it.
//! - `linux`: the implementation, with a map of its own files.
//! - `unsupported`: the same interface for other systems, where starting anything fails.
//!
//! A public method that is added to `linux/program.rs` or `linux/server.rs` needs a line in
//! `unsupported.rs` too, or the crate does not compile on other systems.

mod state;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[path = "unsupported.rs"]
mod system;
mod terms;

pub use state::{State, StateFile};
pub use system::{Supervised, SupervisedServer, check};
pub use terms::{
    Access, Copying, DateReading, Destination, Frame, Network, Seed, Settings, Stack, Timer,
};
