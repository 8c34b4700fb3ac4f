//! A program that runs to its end with nobody else about: `--setup`, and `--submit` in `enqueue`.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::activity;
use super::instance::{Instance, NEVER_CONNECTED};
use super::process::CommandLine;
use super::proxy::Proxy;
use super::upstream::Upstream;
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::preload::Timer;
use crate::util::error::Result;
use crate::util::waiting::Stopwatch;

const MAX_RUN_TIME: Duration = Duration::from_secs(120);
const NAP: Duration = Duration::from_micros(200);
/// While a statement runs, or an answer may come from elsewhere, the clock waits this long for it.
const GRACE: Duration = Duration::from_millis(250);

/// Starts it at the lab's time `now`. Returns the time at which it ended: the clock skips its sleeps.
pub fn run_to_end(
    line: &CommandLine,
    name: &str,
    upstream: Upstream,
    mut now: Timestamp,
) -> Result<Timestamp> {
    let preload = upstream.preload.clone();
    let mut proxy = Proxy::open(upstream, name)?;
    let mut program = Instance::start(line, &proxy, Vec::new(), now, None)?;
    let mut stopwatch = Stopwatch::start();
    let mut last_news = Instant::now();

    loop {
        // Taken first, so that all that it sent before it ended is then read.
        let status = program.exit_status();
        program.settle(&mut proxy)?;
        if status.is_none() && program.exit_status().is_some() {
            continue;
        }
        let has_news = pass_on(&mut proxy)?;
        let is_in_flight = proxy.links.values().any(|link| link.is_in_flight());

        match status {
            Some(status) if !status.success() => {
                return Err(program.complaint(format_args!("failed ({status})")));
            }
            Some(_) if !proxy.was_reached() => return Err(program.complaint(NEVER_CONNECTED)),
            Some(_) if !is_in_flight && !has_news => return Ok(now),
            _ if stopwatch.read() > MAX_RUN_TIME => {
                let limit = Millis::from(MAX_RUN_TIME);
                return Err(
                    program.complaint(format_args!("did not end within {limit}, and was stopped"))
                );
            }
            _ if has_news => {
                last_news = Instant::now();
                continue;
            }
            _ => std::thread::sleep(NAP),
        }

        let Some(preload) = &preload else { continue };
        let backends: Vec<Pid> = proxy
            .links
            .values()
            .map(|link| link.backend().pid())
            .collect();
        let is_working =
            program.is_computing() || backends.iter().any(|id| activity::is_running(*id));
        let mut timers = preload.server_clock.timers();
        // An idle backend has timers too, for its statistics, and they are no reason to move the clock.
        let mut active = proxy.links.values();
        let is_active = active.any(|link| link.is_in_flight() || link.is_in_transaction());
        timers.retain(|timer| backends.contains(&timer.process) && timer.deadline().is_some());
        if !is_active && program.next_deadline().is_none() && last_news.elapsed() < GRACE {
            continue;
        }
        let next = timers
            .iter()
            .filter_map(Timer::deadline)
            .chain(program.next_deadline());

        let is_real = is_working || !program.follows_clock();
        let must_wait = is_real || program.has_other_peer();
        let waited = last_news.elapsed();
        if must_wait && waited < GRACE || proxy.exchange()? {
            continue;
        }
        now = match next.min() {
            _ if is_real => now.plus(Millis::from(waited)),
            Some(next) => now.max(next),
            None => continue,
        };
        last_news = Instant::now();

        preload.server_clock.set(now)?;
        program.set_time(now)?;
        for timer in timers.iter().filter(|timer| timer.deadline() <= Some(now)) {
            preload.server_clock.fire(timer, now)?;
        }
        program.fire_timer(now)?;
    }
}

/// Lets every statement, cancel and reply through. Returns whether there was any.
fn pass_on(proxy: &mut Proxy) -> Result<bool> {
    let mut has_news = false;
    while let Some(call) = proxy.outside.take_call() {
        has_news = call.serve(None, true, proxy.upstream.timeout)?;
    }

    for link in proxy.links.values_mut() {
        if link.next_batch().is_some() {
            link.send_next();
            has_news = true;
        }
        link.pass_on_cancel(&proxy.upstream)?;
        link.wait_for_server(NAP);
        if let Some(reply) = link.take_reply() {
            link.release(reply);
            has_news = true;
        }
        link.release_part();
    }
    proxy.links.retain(|_, link| !link.is_over());
    Ok(has_news)
}
