//! Stands in for the supervisor on systems where it cannot run.
//!
//! It has the same interface as `linux`, so callers need no `cfg`. `check` and both `start` functions
//! return an error that tells the user what to do. No value can be made, so no other method is ever called.

use std::convert::Infallible;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::{Gid, Pid, Uid};

use super::terms::{Settings, Timer};
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::util::error::{Error, Result};

pub fn check() -> Result<()> {
    Err(refusal())
}

fn refusal() -> Error {
    Error::Environment(
        "real programs (--worker and --setup) need Linux on x86-64 or aarch64. Run leaselab in a Linux container or virtual machine. SQL designs, lessons and the screen work here".into(),
    )
}

macro_rules! never_called {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(pub fn $name(&self, $(_: $argument),*) -> $result {
            match self.0 {}
        })*
    };
}

pub struct Supervised(Infallible);

impl Supervised {
    pub fn start(_: Command, _: Settings) -> Result<Self> {
        Err(refusal())
    }

    never_called! {
        run_for_a_moment() -> Result<bool>;
        fire_short_timer() -> Result<bool>;
        expect_work() -> ();
        stacks(u16) -> Vec<super::terms::Stack>;
        processor_time() -> Duration;
        signal(Signal) -> ();
        handles(Signal) -> bool;
        exit_status() -> Option<ExitStatus>;
        has_other_peer() -> bool;
        set_time(Timestamp) -> ();
        set_date_alone(Timestamp) -> ();
        set_skew(Millis) -> ();
        latest_reading() -> Timestamp;
        timers() -> Vec<Timer>;
        fire(&Timer) -> Result<()>;
        end() -> ();
        times_from_dates_to_connection() -> &[Duration];
        template_bytes() -> Option<u64>;
        restart(Timestamp) -> ();
    }
}

pub struct SupervisedServer(Infallible);

impl SupervisedServer {
    pub fn start(_: Command, _: &Path, _: Option<(Uid, Gid)>) -> Result<Self> {
        Err(refusal())
    }

    never_called! {
        id() -> Pid;
        has_ended() -> bool;
        set_time(Timestamp) -> ();
        timers() -> Vec<Timer>;
        fire(&Timer) -> Result<()>;
    }
}
