//! Finds the waits of a sleeping program that do not follow the lab's clock.
//!
//! Having loaded the library is not enough: Go and some libraries call the kernel directly. So the
//! lab looks at the system call in which each thread stands.

use std::fs;
use std::io::Read;

use nix::unistd::Pid;

use super::activity::Member;
use crate::postgres::preload::{LIBRARY_NAME, Timer};

pub fn has_any(member: &Member, timers: &[Timer]) -> bool {
    let process = member.process;
    // A process that has ended has no maps, and no timers either.
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    if maps.is_empty() {
        return false;
    }

    let has_deadline = |thread| {
        let mut own = timers.iter().filter(|timer| timer.thread == thread);
        own.any(|timer| timer.deadline().is_some())
    };
    let mut threads = member.threads.iter().map(|(thread, _)| *thread);

    !String::from_utf8_lossy(&maps).contains(LIBRARY_NAME)
        || is_go(process)
        || has_armed_timerfd(process)
        || threads.any(|thread| !has_deadline(thread) && is_in_timed_call(process, thread))
}

fn is_go(process: Pid) -> bool {
    let mut start = Vec::new();
    let executable = fs::File::open(format!("/proc/{process}/exe"));
    _ = executable.and_then(|file| file.take(4096).read_to_end(&mut start));

    // The type and owner of the note that holds Go's build id.
    start.windows(8).any(|bytes| bytes == b"\x04\0\0\0Go\0\0")
}

/// One that follows the lab's clock is never armed in the kernel.
fn has_armed_timerfd(process: Pid) -> bool {
    let files = fs::read_dir(format!("/proc/{process}/fdinfo"));

    files.into_iter().flatten().flatten().any(|file| {
        let info = fs::read_to_string(file.path()).unwrap_or_default();
        info.contains("it_value:") && !info.contains("it_value: (0, 0)")
    })
}

#[cfg(target_os = "linux")]
fn is_in_timed_call(process: Pid, thread: Pid) -> bool {
    use nix::libc;

    // The call's number, and then its arguments in hexadecimal.
    let call = fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall"));
    let call = call.unwrap_or_default();
    let words: Vec<_> = call.split(' ').collect();
    let argument = |index: usize| {
        let digits = words
            .get(index + 1)
            .and_then(|word| word.strip_prefix("0x"));
        digits.map_or(0, |digits| u64::from_str_radix(digits, 16).unwrap_or(0))
    };
    let has_span = |index| argument(index) != 0;
    let has_millis = |index| argument(index) as i32 > 0;

    match words[0].parse().unwrap_or(-1) {
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_io_uring_enter => true,
        libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => has_span(2),
        libc::SYS_futex | libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => has_span(3),
        libc::SYS_pselect6 | libc::SYS_mq_timedreceive => has_span(4),
        libc::SYS_epoll_pwait => has_millis(3),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => has_millis(3),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => has_millis(2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => has_span(4),
        _ => false,
    }
}

#[cfg(not(target_os = "linux"))]
fn is_in_timed_call(_: Pid, _: Pid) -> bool {
    true
}
