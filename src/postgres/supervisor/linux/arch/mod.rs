//! What differs between processors: the registers, the older system calls, and the code that reads the clock.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

pub use processor::{
    CODE, Registers, SYSCALL_INSTRUCTION, VDSO_PREFIX, VECTOR_STATE, jump_to, old,
};
