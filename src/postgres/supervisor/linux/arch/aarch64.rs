//! The registers, the system call numbers and the clock's machine code for aarch64.
//!
//! Programs cannot be copied on this processor, so its clock code ignores `traps_dates` (see `clock.rs`),
//! which serves only to find the point at which to copy.
#![allow(unsafe_code)]

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::super::clock::{DATE_CLOCKS, LAB_CLOCKS, PAGE_ADDRESS};
use super::super::kernel;

/// aarch64 does not have these older calls. Each gets a negative number, which `filter.rs` leaves out.
pub mod old {
    pub const ALARM: i64 = -2;
    pub const EPOLL_WAIT: i64 = -3;
    pub const OPEN: i64 = -4;
    pub const POLL: i64 = -5;
    pub const SELECT: i64 = -6;
    pub const TIME: i64 = -7;
}

/// `svc 0`
pub const SYSCALL_INSTRUCTION: &[u8] = &0xd400_0001_u32.to_le_bytes();
pub const VDSO_PREFIX: &str = "__kernel_";
/// `None` means that programs are not copied. A thread here also has pointer authentication keys and
/// scalable vector registers, which the supervisor does not save.
pub const VECTOR_STATE: Option<usize> = None;
const NT_ARM_SYSTEM_CALL: usize = 0x404;

// The entries are 64 bytes apart, in the order that `exec.rs` lists them. This vDSO has no `time`.
std::arch::global_asm!(
    ".pushsection .rodata.leaselab_code, \"a\"",
    ".balign 4",
    ".globl leaselab_code",
    "leaselab_code:",
    "   svc 0",
    ".org leaselab_code + 64", // getrandom
    "   mov x0, -{enosys}",
    "   ret",
    ".org leaselab_code + 192", // gettimeofday
    "   cbz x1, 2f",
    "   str xzr, [x1]",
    "2: cbz x0, 9f",
    "   mov x1, x0",
    "   mov x9, 1",
    "   mov x10, 1000",
    "   b 8f",
    ".org leaselab_code + 256", // clock_gettime
    "   cmp w0, 31",
    "   b.hi 2f",
    "   mov w9, {lab_clocks}",
    "   lsr w9, w9, w0",
    "   tbz w9, 0, 2f",
    "   mov w9, {date_clocks}",
    "   lsr w9, w9, w0",
    "   and x9, x9, 1",
    "   mov x10, 1",
    // Stores one reading at x1: of the date if x9 is 1, and with its fraction in units of x10 nanoseconds.
    "8: mov x11, {page}",
    "   ldp x12, x13, [x11, 8]",
    "3: ldxr x14, [x11]",
    "   add x15, x14, x13",
    "   stxr w2, x15, [x11]",
    "   cbnz w2, 3b",
    "   ldr x15, [x11, 32]",
    "   orr x14, x14, x15",
    "   madd x14, x9, x12, x14",
    "   mov x12, 0xca00",
    "   movk x12, 0x3b9a, lsl 16",
    "   sdiv x13, x14, x12",
    "   msub x14, x13, x12, x14",
    "   sdiv x14, x14, x10",
    "   stp x13, x14, [x1]",
    "9: mov x0, 0",
    "   ret",
    "2: mov x8, {clock_gettime}",
    "   svc 0",
    "   ret",
    ".org leaselab_code + 400",
    ".popsection",
    enosys = const libc::ENOSYS,
    lab_clocks = const LAB_CLOCKS,
    date_clocks = const DATE_CLOCKS,
    clock_gettime = const libc::SYS_clock_gettime,
    page = const PAGE_ADDRESS,
);

// SAFETY: the assembly above defines exactly this many constant bytes under this name.
unsafe extern "C" {
    #[link_name = "leaselab_code"]
    pub safe static CODE: [u8; 400];
}

/// `bti c; movz x16, high half; movk x16, low half; br x16`
pub fn jump_to(address: u32) -> Vec<u8> {
    let instructions = [
        0xd503_245f,
        0xd2a0_0010 | (address >> 16) << 5,
        0xf280_0010 | (address & 0xffff) << 5,
        0xd61f_0200,
    ];
    instructions.map(u32::to_le_bytes).concat()
}

#[derive(Clone, Copy)]
pub struct Registers(user_regs_struct);

impl Registers {
    pub fn of(thread: Pid) -> nix::Result<Self> {
        ptrace::getregs(thread).map(Self)
    }

    pub fn store(&self, thread: Pid) -> nix::Result<()> {
        ptrace::setregs(thread, self.0)
    }

    pub fn instruction(&self) -> u64 {
        self.0.pc
    }

    pub fn stack(&self) -> u64 {
        self.0.sp
    }

    pub fn call(&self) -> i64 {
        self.0.regs[8] as i64
    }

    pub fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.0.regs[index])
    }

    pub fn with_arguments(mut self, arguments: [u64; 6]) -> Self {
        self.0.regs[..6].copy_from_slice(&arguments);
        self
    }

    pub fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0.regs[0] = result as u64;
        self
    }

    /// Ends the trapped call with `result`, without making it.
    pub fn answer(self, thread: Pid, result: i64) -> nix::Result<()> {
        kernel::write_register_set(thread, NT_ARM_SYSTEM_CALL, &(-1_i32).to_ne_bytes())?;
        self.with_result(result).store(thread)
    }

    /// Registers that make the call `number` with the instruction at `address`.
    pub fn calling(mut self, address: u64, number: i64, arguments: [u64; 6]) -> Self {
        (self.0.pc, self.0.regs[8]) = (address, number as u64);
        self.with_arguments(arguments)
    }

    /// Registers that repeat the current call. `self` must have been read at the start of that call.
    pub fn repeating_call(mut self) -> Self {
        self.0.pc -= SYSCALL_INSTRUCTION.len() as u64;
        self
    }

    /// Always false: on aarch64 the kernel prepares an interrupted call for its restart before it pauses
    /// the thread.
    pub fn is_in_interrupted_call(&self) -> bool {
        false
    }
}
