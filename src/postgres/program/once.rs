//! A program that runs to its end with nobody else about: `--setup` and `--submit`.

use std::time::{Duration, Instant};

use super::process::{CommandLine, Process};
use super::proxy::Proxy;
use super::upstream::Upstream;
use crate::model::Millis;
use crate::util::error::Result;
use crate::util::signals;

const MAX_RUN: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_micros(300);

/// `clock` is the database's time, and `more` is added to the program's environment.
pub fn run_to_end(
    line: &CommandLine,
    name: &str,
    upstream: Upstream,
    clock: Millis,
    more: &[(&'static str, String)],
) -> Result<()> {
    let mut proxy = Proxy::open(upstream)?;
    let mut process = Process::start(line, &[&proxy.variables(name)?, more].concat())?;
    let began = Instant::now();

    loop {
        signals::check()?;
        let status = process.exit_status();
        process.read_output();

        let mut is_busy = proxy.poll()?;
        for link in proxy.links.values_mut() {
            if let Some(reply) = link.take_reply() {
                link.release(reply, clock);
            }
            if link.next_batch().is_some() {
                link.send_next();
                is_busy = true;
            }
        }
        proxy.links.retain(|_, link| !link.is_over());

        match status {
            Some(status) if !status.success() => {
                return Err(process.complaint(format_args!("failed ({status})")));
            }
            Some(_) if !proxy.was_reached() => return Err(process.complaint(NEVER_CONNECTED)),
            Some(_) if !proxy.links.values().any(|link| link.is_in_flight()) => return Ok(()),
            _ if began.elapsed() > MAX_RUN => {
                return Err(process.complaint(format_args!(
                    "did not end within {}, and was stopped",
                    Millis::from(MAX_RUN)
                )));
            }
            _ if is_busy => {}
            _ => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

pub const NEVER_CONNECTED: &str = "never connected to the lab's database. It must use the DATABASE_URL or the PG… variables that it is given, and not a .env file of its own";
