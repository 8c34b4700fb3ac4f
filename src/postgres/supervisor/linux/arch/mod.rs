//! What differs between processors: the registers, the older system calls, and the code that reads the
//! clock.
//!
//! `x86_64.rs` and `aarch64.rs` export the same names, and one of them is compiled. `CODE` is machine code
//! that `exec.rs` copies into each process. It begins with a system call instruction, which `inject.rs`
//! uses, followed by the replacements for the vDSO's functions. Those must compute what `Clock::read` does.
//!
//! To support another processor, add such a file and its `path` below, and name the processor in both `cfg`
//! conditions of `supervisor/mod.rs` and in the message of `supervisor/unsupported.rs`.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

pub use processor::{
    CODE, Registers, SYSCALL_INSTRUCTION, VDSO_PREFIX, VECTOR_STATE, jump_to, old,
};
