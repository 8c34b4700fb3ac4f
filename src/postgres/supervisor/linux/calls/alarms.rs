//! Timers that run while the program does something else: `alarm` and `setitimer`, POSIX timers, and
//! timerfds.
//!
//! The supervisor keeps their settings, and the kernel's own timers stay disarmed.
//!
//! An armed `Alarm` is listed by `timers.rs`, which delivers its signal or makes its descriptor readable
//! when the lab fires it. So an alarm follows the lab's clock, and never goes off by itself.

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use super::super::arch::old;
use super::super::clock::{Base, Clock, Nanos, SECOND, ZERO_TIME};
use super::super::filter::{Rule, on};
use super::super::memory;
use super::outcome::{AfterCall, Call, Outcome, Unit};

/// The supervisor's ids for POSIX timers start here, far above the kernel's, which start at zero. Timers
/// that count processor time are left to the kernel.
const FIRST_POSIX_ID: i32 = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Sends `SIGALRM`. A process has one.
    Interval,
    Posix(i32),
    /// Makes this descriptor readable.
    File(i32),
}

#[derive(Clone)]
pub struct Alarm {
    pub process: Pid,
    pub kind: Kind,
    /// `None` while it is disarmed.
    pub deadline: Option<Nanos>,
    pub interval: Nanos,
    base: Base,
    /// The signal that a POSIX timer sends, if any.
    pub notice: Option<Notice>,
}

#[derive(Clone, Copy)]
pub struct Notice {
    pub signal: i32,
    pub value: u64,
    pub thread: Option<Pid>,
}

#[derive(Clone, Default)]
pub struct Alarms {
    pub all: Vec<Alarm>,
    posix_timers_made: i32,
}

pub fn rules() -> Vec<Rule> {
    let calls = [
        libc::SYS_timer_create,
        libc::SYS_timer_settime,
        libc::SYS_timer_gettime,
        libc::SYS_timer_getoverrun,
        libc::SYS_timer_delete,
        libc::SYS_timerfd_create,
        libc::SYS_timerfd_settime,
        libc::SYS_timerfd_gettime,
        old::ALARM,
    ];
    calls.map(on).into_iter().chain(server_rules()).collect()
}

/// PostgreSQL builds all its timeouts on `setitimer`.
pub fn server_rules() -> [Rule; 2] {
    [libc::SYS_setitimer, libc::SYS_getitimer].map(|call| on(call).with_value(0, libc::ITIMER_REAL))
}

impl Alarms {
    pub fn handle(&mut self, call: &Call, clock: &Clock) -> nix::Result<Option<Outcome>> {
        let [first, second, third, fourth, ..] = call.arguments;
        let (posix, file) = (Kind::Posix(first as i32), Kind::File(first as i32));
        let is_ours = self.position(call.process, posix).is_some();
        let is_absolute = second as i32 & libc::TIMER_ABSTIME != 0;

        let (kind, unit, new, old) = match call.number {
            libc::SYS_setitimer => (Kind::Interval, Unit::Micros, Some(second), third),
            libc::SYS_getitimer => (Kind::Interval, Unit::Micros, None, second),
            libc::SYS_timer_settime if is_ours => (posix, Unit::Nanos, Some(third), fourth),
            libc::SYS_timer_gettime if is_ours => (posix, Unit::Nanos, None, second),
            libc::SYS_timerfd_settime => (file, Unit::Nanos, Some(third), fourth),
            libc::SYS_timerfd_gettime => (file, Unit::Nanos, None, second),
            _ => return self.handle_other(call, clock, is_ours),
        };

        let alarm = self.entry(call.process, kind);
        let setting = match new {
            None => None,
            Some(0) => Some((Some(0), Some(0))),
            Some(new) => Some((call.read_time(new, unit)?, call.read_time(new + 16, unit)?)),
        };
        if old != 0 {
            call.write_time(old, unit, alarm.interval)?;
            call.write_time(old + 16, unit, alarm.time_left(clock))?;
        }
        match setting {
            None => return Ok(Some(Outcome::Answer(0))),
            Some((Some(interval), Some(time))) => {
                alarm.set(clock, time, interval, is_absolute && kind != Kind::Interval);
            }
            Some(_) => return Ok(Some(Outcome::error(Errno::EINVAL))),
        }

        Ok(Some(match kind {
            // Disarming the kernel's timer also clears the ticks that have not been read.
            Kind::File(_) => Outcome::Change([first, 0, ZERO_TIME, 0, 0, 0], AfterCall::Nothing),
            _ => Outcome::Answer(0),
        }))
    }

    fn handle_other(
        &mut self,
        call: &Call,
        clock: &Clock,
        is_ours: bool,
    ) -> nix::Result<Option<Outcome>> {
        let first = call.arguments[0];

        Ok(Some(match call.number {
            old::ALARM => {
                let alarm = self.entry(call.process, Kind::Interval);
                let left = (alarm.time_left(clock) + SECOND - 1) / SECOND;
                alarm.set(clock, i64::from(first as u32) * SECOND, 0, false);
                Outcome::Answer(left)
            }
            libc::SYS_timer_create if let Some(base) = Base::of(first) => {
                self.create_posix_timer(call, base)?;
                Outcome::Answer(0)
            }
            libc::SYS_timer_getoverrun if is_ours => Outcome::Answer(0),
            libc::SYS_timer_delete if is_ours => {
                self.forget(call.process, |kind| kind == Kind::Posix(first as i32));
                Outcome::Answer(0)
            }
            libc::SYS_timerfd_create => Outcome::Change(call.arguments, AfterCall::NoteTimerFile),
            _ => return Ok(None),
        }))
    }

    fn create_posix_timer(&mut self, call: &Call, base: Base) -> nix::Result<()> {
        let id = FIRST_POSIX_ID + self.posix_timers_made % FIRST_POSIX_ID;
        self.posix_timers_made += 1;

        // The words of a `sigevent`: the value; the signal and the way to notify; a thread.
        let [value, how, thread] = match call.arguments[1] {
            0 => [id as u64, libc::SIGALRM as u64, 0],
            event => memory::read_words(call.thread, event)?,
        };
        let way = (how >> 32) as i32;
        let alarm = self.entry(call.process, Kind::Posix(id));
        alarm.base = base;
        alarm.notice = (way != libc::SIGEV_NONE).then_some(Notice {
            signal: how as i32,
            value,
            thread: (way == libc::SIGEV_THREAD_ID).then_some(Pid::from_raw(thread as i32)),
        });
        memory::write(call.thread, call.arguments[2], &id.to_ne_bytes())
    }

    /// Records a new timerfd. Any alarm with the same descriptor belonged to a timerfd that has been
    /// closed, so it is dropped.
    pub fn note_timer_file(&mut self, call: &Call, descriptor: i32) {
        self.forget(call.process, |kind| kind == Kind::File(descriptor));
        let base = Base::of(call.arguments[0]).unwrap_or(Base::Uptime);
        self.entry(call.process, Kind::File(descriptor)).base = base;
    }

    pub fn forget(&mut self, process: Pid, is_gone: impl Fn(Kind) -> bool) {
        self.all
            .retain(|alarm| alarm.process != process || !is_gone(alarm.kind));
    }

    fn position(&self, process: Pid, kind: Kind) -> Option<usize> {
        let mut all = self.all.iter();
        all.position(|alarm| alarm.process == process && alarm.kind == kind)
    }

    fn entry(&mut self, process: Pid, kind: Kind) -> &mut Alarm {
        let index = self.position(process, kind).unwrap_or_else(|| {
            self.all.push(Alarm {
                process,
                kind,
                deadline: None,
                interval: 0,
                base: Base::Uptime,
                notice: None,
            });
            self.all.len() - 1
        });
        &mut self.all[index]
    }
}

impl Alarm {
    /// A `time` of zero disarms it.
    fn set(&mut self, clock: &Clock, time: Nanos, interval: Nanos, is_absolute: bool) {
        self.interval = interval;
        self.deadline = (time > 0).then(|| match is_absolute {
            true => clock.counter_for(self.base, time),
            false => clock.counter().saturating_add(time),
        });
    }

    /// At least a microsecond while the alarm is armed, since a program reads zero as disarmed.
    fn time_left(&self, clock: &Clock) -> Nanos {
        self.deadline
            .map_or(0, |deadline| (deadline - clock.counter()).max(1000))
    }

    pub fn note_firing(&mut self, clock: &Clock) {
        self.set(clock, self.interval, self.interval, false);
    }
}
