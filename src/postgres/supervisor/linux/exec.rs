//! Prepares a process that has just loaded a program, before it runs its first instruction.
//!
//! Programs read the time through the vDSO, a few functions that the kernel maps into each process.
//! Here they are made to jump to the supervisor's own, which read the lab's [`Clock`].
//!
//! `Tree` calls `prepare` at each `exec`. It maps the supervisor's code and the clock's page into the
//! process, patches the vDSO, and replaces the kernel's start-up random bytes with seeded ones. The vDSO's
//! `getrandom` is made to fail, so that the C library falls back on the system call, which is trapped.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use object::{Object, ObjectSymbol};
use procfs::process::{MMapPath, Process};
use rand::Rng;

use super::arch::{self, CODE, SYSCALL_INSTRUCTION, VDSO_PREFIX};
use super::clock::{CODE_ADDRESS, Clock, PAGE_ADDRESS, PAGE_BYTES, REGION_BYTES};
use super::inject::{self, Injector};
use super::memory;

/// The vDSO functions that are replaced. [`CODE`] has a system call instruction and then their
/// replacements, in this order, each `ENTRY_BYTES` after the last.
const REPLACED: [&str; 4] = ["getrandom", "time", "gettimeofday", "clock_gettime"];
const ENTRY_BYTES: u64 = 64;

/// Each function's offset in the vDSO, with the address of its replacement. All processes have the same vDSO.
static JUMPS: LazyLock<Option<Vec<(u64, u64)>>> = LazyLock::new(|| {
    let lab = Process::myself().ok()?;
    let mut maps = lab.maps().ok()?.into_iter();
    let (start, end) = maps.find(|map| map.pathname == MMapPath::Vdso)?.address;
    let mut image = vec![0; (end - start) as usize];
    lab.mem().ok()?.read_exact_at(&mut image, start).ok()?;

    let library = object::File::parse(&*image).ok()?;
    let jumps = library.dynamic_symbols().filter_map(|symbol| {
        let name = symbol.name().ok()?.strip_prefix(VDSO_PREFIX)?;
        let entry = REPLACED.iter().position(|replaced| *replaced == name)? as u64 + 1;
        Some((symbol.address(), CODE_ADDRESS + entry * ENTRY_BYTES))
    });
    Some(jumps.collect())
});

/// Leaves the thread stopped.
pub fn prepare(thread: Pid, clock: &Clock, random: &mut impl Rng) -> nix::Result<()> {
    let registers = inject::finish_call(thread)?;
    let start = registers.instruction();

    // The supervisor's code is not mapped yet, so the program's first instruction is overwritten with a
    // system call instruction, and restored afterwards.
    let borrowed = memory::read(thread, start, SYSCALL_INSTRUCTION.len())?;
    memory::write(thread, start, SYSCALL_INSTRUCTION)?;
    let mut injector = Injector::new(thread, registers)?;
    injector.instruction = start;
    map_code_and_clock(&mut injector, clock)?;
    injector.finish()?;
    memory::write(thread, start, &borrowed)?;

    for (kind, value) in auxiliary_vector(thread, registers.stack())? {
        match kind {
            libc::AT_SYSINFO_EHDR => redirect_vdso(thread, value)?,
            // Sixteen random bytes, with which C and Go seed themselves.
            libc::AT_RANDOM => {
                memory::write_words(thread, value, &[random.next_u64(), random.next_u64()])?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn map_code_and_clock(injector: &mut Injector, clock: &Clock) -> nix::Result<()> {
    let map = |injector: &mut Injector, address, bytes, rights: i32, kind: i32, file| {
        let flags = (kind | libc::MAP_FIXED_NOREPLACE) as u64;
        injector.call(
            libc::SYS_mmap,
            &[address, bytes, rights as u64, flags, file],
        )
    };

    let rights = libc::PROT_READ | libc::PROT_EXEC;
    let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    map(
        injector,
        CODE_ADDRESS,
        REGION_BYTES,
        rights,
        private,
        u64::MAX,
    )?;
    // The path of the clock's file goes after the code. The new mapping is all zeros, which ends the
    // string.
    let path = clock.path().as_os_str().as_bytes();
    memory::write(injector.thread, CODE_ADDRESS, &[&CODE[..], path].concat())?;

    let path = CODE_ADDRESS + CODE.len() as u64;
    let opening = [libc::AT_FDCWD as u64, path, libc::O_RDWR as u64];
    let file = injector.call(libc::SYS_openat, &opening)?;
    let rights = libc::PROT_READ | libc::PROT_WRITE;
    map(
        injector,
        PAGE_ADDRESS,
        PAGE_BYTES as u64,
        rights,
        libc::MAP_SHARED,
        file,
    )?;
    injector.call(libc::SYS_close, &[file]).map(drop)
}

fn redirect_vdso(thread: Pid, vdso: u64) -> nix::Result<()> {
    let mut jumps = JUMPS.as_ref().ok_or(Errno::ENOEXEC)?.iter();
    jumps.try_for_each(|(offset, to)| {
        memory::write(thread, vdso + offset, &arch::jump_to(*to as u32))
    })
}

/// What the kernel tells a new program. It lies on the stack, after the arguments and the environment.
fn auxiliary_vector(thread: Pid, stack: u64) -> nix::Result<Vec<(u64, u64)>> {
    let mut place = stack + (memory::read_word(thread, stack)? + 2) * 8;
    while memory::read_word(thread, place)? != 0 {
        place += 8;
    }

    let mut entries = Vec::new();
    loop {
        match memory::read_words(thread, place + 8 + entries.len() as u64 * 16)? {
            [libc::AT_NULL, _] => return Ok(entries),
            [kind, value] => entries.push((kind, value)),
        }
    }
}
