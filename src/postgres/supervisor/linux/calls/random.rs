//! Random bytes from the run's seed: `getrandom`, and reads of `/dev/urandom` and `/dev/random`.
//!
//! A filter cannot know which file a `read` is for, and trapping every read would be slow. So a
//! descriptor for one of the devices is moved to a range of high numbers, and only reads there are trapped.

use nix::libc;
use rand::Rng;

use super::super::arch::{Registers, old};
use super::super::filter::{Rule, on};
use super::super::inject::Injector;
use super::super::memory;
use super::outcome::{AfterCall, Call, Outcome};

const DEVICES: [&str; 2] = ["/dev/urandom", "/dev/random"];
/// Below 1024, which is a common limit on descriptors, and the most that `select` can watch.
const FIRST_DESCRIPTOR: i32 = 992;
const LAST_DESCRIPTOR: i32 = 1023;
/// A longer request gets a short answer, as the kernel too may give.
const MAX_BYTES: u64 = 1 << 20;

pub fn rules() -> [Rule; 4] {
    // An `open` with any of these flags is not trapped, for speed: Ruby tries tens of thousands of files as
    // it loads, each with `O_NONBLOCK`. A random device that is opened that way gives real random bytes.
    let not_for_devices = libc::O_CREAT | libc::O_DIRECTORY | libc::O_NONBLOCK;
    [
        on(libc::SYS_getrandom),
        on(libc::SYS_read).with_range(0, FIRST_DESCRIPTOR, LAST_DESCRIPTOR),
        on(old::OPEN).with_bits(1, not_for_devices, 0),
        on(libc::SYS_openat).with_bits(2, not_for_devices, 0),
    ]
}

pub fn handle(call: &Call, random: &mut impl Rng) -> nix::Result<Option<Outcome>> {
    let [first, second, third, ..] = call.arguments;
    let (buffer, length) = match call.number {
        libc::SYS_getrandom => (first, second),
        libc::SYS_read if is_open_device(call, first) => (second, third),
        old::OPEN => return Ok(watch_opening(call, first)),
        libc::SYS_openat => return Ok(watch_opening(call, second)),
        _ => return Ok(None),
    };

    let mut bytes = vec![0; length.min(MAX_BYTES) as usize];
    random.fill_bytes(&mut bytes);
    memory::write(call.thread, buffer, &bytes)?;
    Ok(Some(Outcome::Answer(bytes.len() as i64)))
}

fn is_open_device(call: &Call, descriptor: u64) -> bool {
    let file = std::fs::read_link(format!("/proc/{}/fd/{descriptor}", call.thread));
    file.is_ok_and(|file| DEVICES.iter().any(|device| file == **device))
}

fn watch_opening(call: &Call, path: u64) -> Option<Outcome> {
    let starts_with =
        |text: &[u8]| memory::read(call.thread, path, text.len()).is_ok_and(|own| own == text);
    let is_named = |device: &&str| starts_with(&[device.as_bytes(), b"\0"].concat());

    (starts_with(b"/dev") && DEVICES.iter().any(is_named))
        .then_some(Outcome::Change(call.arguments, AfterCall::MoveRandomDevice))
}

/// Moves a random device that has just been opened to the trapped range, and returns its new descriptor.
/// `registers` are those at the end of the call that opened it.
pub fn move_device(call: &Call, registers: Registers) -> nix::Result<i64> {
    let opened = registers.result();
    // The call failed, or reopened a standard stream, in which case the program relies on that number.
    if opened <= 2 {
        return Ok(opened);
    }
    let flags = call.arguments[if call.number == old::OPEN { 1 } else { 2 }] as i32;
    let duplicate = match flags & libc::O_CLOEXEC {
        0 => libc::F_DUPFD,
        _ => libc::F_DUPFD_CLOEXEC,
    };

    let mut injector = Injector::new(call.thread, registers)?;
    let request = [opened as u64, duplicate as u64, FIRST_DESCRIPTOR as u64];
    let moved = injector.call(libc::SYS_fcntl, &request);
    if moved.is_ok() {
        injector.call(libc::SYS_close, &[opened as u64])?;
    }
    injector.finish()?;
    Ok(moved.map_or(opened, |moved| moved as i64))
}
