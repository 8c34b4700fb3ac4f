//! Runs a process and all its descendants under the lab's control, whatever language they are in.
//!
//! The supervisor stands between the processes and the Linux kernel, with `ptrace` and a seccomp
//! filter. It gives them the lab's clock, random numbers from a seed, and a closed network. The kernel
//! kills them when the lab ends. It can also copy a program that has loaded, which saves its start-up.
//!
//! Start a user's program as a [`Supervised`], and the private server as a [`SupervisedServer`].
//! [`check`] says whether this machine allows either. Nothing here knows of SQL or of jobs.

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
