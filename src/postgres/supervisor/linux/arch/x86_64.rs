//! The registers, the system call numbers and the clock's machine code for x86-64.
//!
//! The assembly reads the `Page` of `clock.rs` by offset: 0 is `counter`, 8 is `date_offset`, 16 is
//! `reading_time`, 24 is `traps_dates` and 32 is `rounding`.
#![allow(unsafe_code)]

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::super::clock::{DATE_CLOCKS, LAB_CLOCKS, PAGE_ADDRESS};
use super::super::kernel;

/// The calls that newer processors have only in a more general form.
pub mod old {
    use nix::libc;

    pub const ALARM: i64 = libc::SYS_alarm;
    pub const EPOLL_WAIT: i64 = libc::SYS_epoll_wait;
    pub const OPEN: i64 = libc::SYS_open;
    pub const POLL: i64 = libc::SYS_poll;
    pub const SELECT: i64 = libc::SYS_select;
    pub const TIME: i64 = libc::SYS_time;
}

pub const SYSCALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];
pub const VDSO_PREFIX: &str = "__vdso_";
/// `NT_X86_XSTATE`, the set that holds every register but the general ones.
pub const VECTOR_STATE: Option<usize> = Some(0x202);

// The entries are 64 bytes apart, in the order that `exec.rs` lists them.
std::arch::global_asm!(
    ".pushsection .rodata.leaselab_code, \"a\"",
    ".globl leaselab_code",
    "leaselab_code:",
    "   syscall",
    ".org leaselab_code + 64", // getrandom
    "   mov rax, -{enosys}",
    "   ret",
    ".org leaselab_code + 128", // time
    "   mov eax, {time}",
    "   cmp dword ptr [{page} + 24], 0",
    "   jne 9f",
    "   mov ecx, 1",
    "   call 8f",
    "   test rdi, rdi",
    "   jz 2f",
    "   mov [rdi], rax",
    "2: ret",
    ".org leaselab_code + 192", // gettimeofday
    "   mov eax, {gettimeofday}",
    "   cmp dword ptr [{page} + 24], 0",
    "   jne 9f",
    "   test rdi, rdi",
    "   jz 2f",
    "   mov ecx, 1",
    "   call 8f",
    "   mov [rdi], rax",
    "   mov eax, edx",
    "   xor edx, edx",
    "   mov ecx, 1000",
    "   div ecx",
    "   mov [rdi + 8], rax",
    "2: xor eax, eax",
    "   test rsi, rsi",
    "   jz 3f",
    "   mov [rsi], rax",
    "3: ret",
    ".org leaselab_code + 256", // clock_gettime
    "   cmp edi, 31",
    "   ja 2f",
    "   mov eax, {lab_clocks}",
    "   bt eax, edi",
    "   jnc 2f",
    "   xor ecx, ecx",
    "   mov eax, {date_clocks}",
    "   bt eax, edi",
    "   setc cl",
    "   test [{page} + 24], ecx",
    "   jnz 2f",
    "   call 8f",
    "   mov [rsi], rax",
    "   mov [rsi + 8], rdx",
    "   xor eax, eax",
    "   ret",
    "2: mov eax, {clock_gettime}",
    "9: syscall",
    "   ret",
    // One reading, of the date if rcx is 1. Seconds go to rax, and nanoseconds to rdx.
    "8: mov edx, {page}",
    "   mov rax, [rdx + 16]",
    "   lock xadd [rdx], rax",
    "   or rax, [rdx + 32]",
    "   imul rcx, [rdx + 8]",
    "   add rax, rcx",
    "   mov ecx, 1000000000",
    "   cqo",
    "   idiv rcx",
    "   ret",
    ".org leaselab_code + 400",
    ".popsection",
    enosys = const libc::ENOSYS,
    lab_clocks = const LAB_CLOCKS,
    date_clocks = const DATE_CLOCKS,
    clock_gettime = const libc::SYS_clock_gettime,
    gettimeofday = const libc::SYS_gettimeofday,
    time = const libc::SYS_time,
    page = const PAGE_ADDRESS,
);

// SAFETY: the assembly above defines exactly this many constant bytes under this name.
unsafe extern "C" {
    #[link_name = "leaselab_code"]
    pub safe static CODE: [u8; 400];
}

/// `mov eax, address; jmp rax`
pub fn jump_to(address: u32) -> Vec<u8> {
    [&[0xb8][..], &address.to_le_bytes(), &[0xff, 0xe0]].concat()
}

#[derive(Clone, Copy)]
pub struct Registers(user_regs_struct);

impl Registers {
    const NO_CALL: u64 = u64::MAX;

    pub fn of(thread: Pid) -> nix::Result<Self> {
        ptrace::getregs(thread).map(Self)
    }

    pub fn store(&self, thread: Pid) -> nix::Result<()> {
        ptrace::setregs(thread, self.0)
    }

    pub fn instruction(&self) -> u64 {
        self.0.rip
    }

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    pub fn call(&self) -> i64 {
        self.0.orig_rax as i64
    }

    pub fn arguments(&self) -> [u64; 6] {
        let all = &self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]
    }

    pub fn with_arguments(mut self, arguments: [u64; 6]) -> Self {
        let all = &mut self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9] = arguments;
        self
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0.rax = result as u64;
        self
    }

    /// Ends the trapped call with `result`, without making it.
    pub fn answer(mut self, thread: Pid, result: i64) -> nix::Result<()> {
        self.0.orig_rax = Self::NO_CALL;
        self.with_result(result).store(thread)
    }

    /// Registers that make the call `number` with the instruction at `address`.
    pub fn calling(mut self, address: u64, number: i64, arguments: [u64; 6]) -> Self {
        (self.0.rip, self.0.rax, self.0.orig_rax) = (address, number as u64, Self::NO_CALL);
        self.with_arguments(arguments)
    }

    /// Registers that repeat the call during which `self` was read.
    pub fn repeating_call(self) -> Self {
        let address = self.0.rip - SYSCALL_INSTRUCTION.len() as u64;
        self.calling(address, self.call(), self.arguments())
    }

    /// Whether pausing the thread interrupted a call, which the kernel has yet to restart.
    pub fn is_in_interrupted_call(&self) -> bool {
        self.0.orig_rax != Self::NO_CALL && kernel::means_interrupted(self.result())
    }
}
