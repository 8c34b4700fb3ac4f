//! Puts the system calls that wait with a timeout on the lab's clock.
//!
//! `begin` notes the deadline and removes the timeout, so the kernel waits without limit. The call can
//! still return as usual, for example when a socket becomes readable. If the lab fires the timer first, the
//! thread is interrupted, and `end` gives the call the result that a timeout has. So `poll(fds, 1, 5000)`
//! returns 0 when five seconds have passed on the lab's clock, however long that takes in real time.

use nix::libc;

use super::super::arch::old;
use super::super::clock::{Base, Clock, FAR_AHEAD, MILLISECOND, Nanos, ZERO_TIME};
use super::super::filter::{Rule, on};
use super::super::{kernel, memory};
use super::outcome::{AfterCall, Call, Outcome, Unit, Wait};

/// The kernel's own code for "fail with `EINTR` if a signal handler has run, and otherwise start again".
const RESTART_UNLESS_HANDLED: i64 = -514;

/// The futex operations whose fourth argument is a timeout.
const FUTEX_WAITS: [i32; 5] = [
    libc::FUTEX_WAIT,
    libc::FUTEX_WAIT_BITSET,
    libc::FUTEX_WAIT_REQUEUE_PI,
    libc::FUTEX_LOCK_PI,
    libc::FUTEX_LOCK_PI2,
];

/// How a call gives its timeout.
#[derive(Clone, Copy)]
enum Form {
    Millis,
    /// A pointer to a length of time.
    Span,
    /// A pointer to a length of time, which the kernel overwrites with the time that is left.
    Countdown(Unit),
    /// A pointer to an absolute time.
    Until(Base),
}

/// Each row has a call, the index of its timeout argument, the timeout's form, and the error that the call
/// returns when it times out (0 for none).
const WAITS: &[(i64, usize, Form, i32)] = &[
    (old::EPOLL_WAIT, 3, Form::Millis, 0),
    (libc::SYS_epoll_pwait, 3, Form::Millis, 0),
    (libc::SYS_epoll_pwait2, 3, Form::Span, 0),
    (old::POLL, 2, Form::Millis, 0),
    (libc::SYS_ppoll, 2, Form::Countdown(Unit::Nanos), 0),
    (old::SELECT, 4, Form::Countdown(Unit::Micros), 0),
    (libc::SYS_pselect6, 4, Form::Countdown(Unit::Nanos), 0),
    (libc::SYS_nanosleep, 0, Form::Span, 0),
    (libc::SYS_clock_nanosleep, 2, Form::Span, 0),
    (libc::SYS_futex, 3, Form::Span, libc::ETIMEDOUT),
    (libc::SYS_rt_sigtimedwait, 2, Form::Span, libc::EAGAIN),
    (libc::SYS_semtimedop, 3, Form::Span, libc::EAGAIN),
    (
        libc::SYS_mq_timedreceive,
        4,
        Form::Until(Base::Date),
        libc::ETIMEDOUT,
    ),
    (
        libc::SYS_mq_timedsend,
        4,
        Form::Until(Base::Date),
        libc::ETIMEDOUT,
    ),
];

pub fn rules() -> Vec<Rule> {
    let rules = WAITS
        .iter()
        .flat_map(|&(call, timeout, form, _)| match form {
            Form::Millis => vec![on(call).with_range(timeout, 1, i32::MAX)],
            _ if call == libc::SYS_futex => {
                let rule = |kind| on(call).with_bits(1, libc::FUTEX_CMD_MASK, kind);
                Vec::from(FUTEX_WAITS.map(|kind| rule(kind).with_pointer(timeout)))
            }
            _ => vec![on(call).with_pointer(timeout)],
        });
    rules.collect()
}

/// The server waits for its timeouts in `epoll`, so only that is trapped. Its other sleeps, such as the
/// back-off from a spinlock, stay in real time.
pub fn server_rules() -> [Rule; 2] {
    [old::EPOLL_WAIT, libc::SYS_epoll_pwait].map(|call| on(call).with_range(3, 1, i32::MAX))
}

/// The call's row of [`WAITS`], with the form that its flags choose.
fn timeout_of(call: &Call) -> Option<(usize, Form, i32)> {
    let &(_, argument, form, error) = WAITS.iter().find(|row| row.0 == call.number)?;
    let flags = call.arguments[1] as i32;

    let form = match call.number {
        libc::SYS_clock_nanosleep => match Base::of(call.arguments[0])? {
            base if flags & libc::TIMER_ABSTIME != 0 => Form::Until(base),
            _ => form,
        },
        libc::SYS_futex => match flags & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT => form,
            libc::FUTEX_LOCK_PI => Form::Until(Base::Date),
            _ if flags & libc::FUTEX_CLOCK_REALTIME != 0 => Form::Until(Base::Date),
            _ => Form::Until(Base::Uptime),
        },
        _ => form,
    };
    Some((argument, form, error))
}

/// Takes over the timeout of a wait. If the kernel is restarting the wait, `earlier` is its original
/// deadline.
pub fn begin(call: &Call, clock: &Clock, earlier: Option<Nanos>) -> nix::Result<Option<Outcome>> {
    let Some((argument, form, _)) = timeout_of(call) else {
        return Ok(None);
    };
    let (given, now) = (call.arguments[argument], clock.counter());
    let after = |span: Nanos| now.saturating_add(span);

    let deadline = match form {
        _ if earlier.is_some() => earlier,
        Form::Millis => Some(after(i64::from(given as i32) * MILLISECOND)),
        Form::Span => call.read_time(given, Unit::Nanos)?.map(after),
        Form::Countdown(unit) => call.read_time(given, unit)?.map(after),
        Form::Until(base) => {
            let time = call.read_time(given, Unit::Nanos)?;
            time.map(|time| clock.counter_for(base, time))
        }
    };

    Ok(Some(match deadline {
        Some(deadline) if deadline > now || earlier.is_some() => {
            let endless = match (call.number, form) {
                (libc::SYS_nanosleep | libc::SYS_clock_nanosleep, _) => FAR_AHEAD,
                (_, Form::Millis) => u64::MAX,
                _ => 0,
            };
            let wait = Wait {
                deadline,
                is_short: deadline - now < MILLISECOND,
                is_fired: false,
            };
            Outcome::Change(call.with(argument, endless), AfterCall::EndWait(wait))
        }
        // The time has passed on the lab's clock, but perhaps not on the kernel's.
        Some(_) if matches!(form, Form::Until(_)) => {
            Outcome::Change(call.with(argument, ZERO_TIME), AfterCall::Nothing)
        }
        _ => Outcome::Proceed,
    }))
}

/// Returns the result that the program sees, and the deadline again if the kernel may restart the wait.
pub fn end(
    call: &Call,
    clock: &Clock,
    wait: Wait,
    result: i64,
) -> nix::Result<(i64, Option<Nanos>)> {
    let (argument, form, timeout_error) = timeout_of(call).expect("the call began as a wait");
    let is_interrupted = kernel::means_interrupted(result);
    let left = (wait.deadline - clock.counter()).max(0);

    if let Form::Countdown(unit) = form {
        call.write_time(call.arguments[argument], unit, left)?;
    }
    if !is_interrupted {
        return Ok((result, None));
    }
    if wait.is_fired {
        if matches!(call.number, old::SELECT | libc::SYS_pselect6) {
            clear_descriptor_sets(call)?;
        }
        return Ok((-i64::from(timeout_error), None));
    }

    match (call.number, form) {
        (libc::SYS_rt_sigtimedwait, _) => return Ok((result, None)),
        (libc::SYS_nanosleep | libc::SYS_clock_nanosleep, Form::Span) => {
            call.write_time(call.arguments[argument + 1], Unit::Nanos, left)?;
        }
        _ => {}
    }
    // A traced thread is woken even by a signal that the program ignores. The program must not notice that,
    // so the wait restarts unless a handler runs.
    Ok((RESTART_UNLESS_HANDLED, Some(wait.deadline)))
}

fn clear_descriptor_sets(call: &Call) -> nix::Result<()> {
    let zeros = vec![0; (call.arguments[0] as u32).div_ceil(64) as usize];
    let mut sets = call.arguments[1..4].iter().filter(|set| **set != 0);
    sets.try_for_each(|set| memory::write_words(call.thread, *set, &zeros))
}
