//! Readings of the clock that go to the kernel, past the vDSO.

use nix::libc;

use super::super::arch::old;
use super::super::clock::{Base, Clock, SECOND};
use super::super::filter::{Rule, on};
use super::super::memory;
use super::outcome::{Call, Outcome, Unit};

pub fn rules() -> Vec<Rule> {
    let clocks = (0..32).filter(|id| Base::of(*id as u64).is_some());
    let readings = clocks.map(|id| on(libc::SYS_clock_gettime).with_value(0, id));
    readings
        .chain([on(libc::SYS_gettimeofday), on(old::TIME)])
        .collect()
}

pub fn handle(call: &Call, clock: &Clock) -> nix::Result<Option<Outcome>> {
    let [first, second, ..] = call.arguments;
    let mut result = 0;

    match call.number {
        libc::SYS_clock_gettime if let Some(base) = Base::of(first) => {
            call.write_time(second, Unit::Nanos, clock.read(base))?;
        }
        libc::SYS_gettimeofday => call.write_time(first, Unit::Micros, clock.read(Base::Date))?,
        old::TIME => {
            result = clock.read(Base::Date) / SECOND;
            if first != 0 {
                memory::write_words(call.thread, first, &[result as u64])?;
            }
        }
        _ => return Ok(None),
    }
    Ok(Some(Outcome::Answer(result)))
}
