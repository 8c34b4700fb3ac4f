//! Answers the readings of the clock that are made by a system call and not through the vDSO.
//!
//! Most readings never come here (see `exec.rs`). These do: those of a program that makes the call itself,
//! and readings of the date while `Clock::trap_dates` is on. `CopyPoint` may answer one of the latter with
//! a marked date, or hold the thread.

use nix::libc;

use super::super::arch::old;
use super::super::clock::{Base, Clock, SECOND};
use super::super::filter::{Rule, on};
use super::super::memory;
use super::copy_point::{CopyPoint, Reading};
use super::outcome::{Call, Outcome, Unit};

pub fn rules() -> Vec<Rule> {
    let clocks = (0..32).filter(|id| Base::of(*id as u64).is_some());
    let readings = clocks.map(|id| on(libc::SYS_clock_gettime).with_value(0, id));
    readings
        .chain([on(libc::SYS_gettimeofday), on(old::TIME)])
        .collect()
}

pub fn handle(
    call: &Call,
    clock: &Clock,
    copy_point: &mut CopyPoint,
) -> nix::Result<Option<Outcome>> {
    let [first, second, ..] = call.arguments;
    let base = match call.number {
        libc::SYS_clock_gettime if let Some(base) = Base::of(first) => base,
        libc::SYS_gettimeofday | old::TIME => Base::Date,
        _ => return Ok(None),
    };
    let time = match (base == Base::Date).then(|| copy_point.at_date_reading(call)) {
        None | Some(Reading::True) => clock.read(base),
        Some(Reading::Marked(date)) => date,
        Some(Reading::Held) => return Ok(Some(Outcome::Hold)),
    };

    match call.number {
        libc::SYS_clock_gettime => call.write_time(second, Unit::Nanos, time)?,
        libc::SYS_gettimeofday => call.write_time(first, Unit::Micros, time)?,
        _ if first != 0 => memory::write_words(call.thread, first, &[(time / SECOND) as u64])?,
        _ => {}
    }
    Ok(Some(Outcome::Answer(if call.number == old::TIME {
        time / SECOND
    } else {
        0
    })))
}
