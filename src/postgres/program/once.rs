//! Runs one program by itself, with no faults and no scheduling.
//!
//! This is how `--setup` makes the tables (`postgres/lab.rs`), and how `--submit` enqueues a job
//! (`engine/proxied/submit.rs`). Every statement and reply passes at once. The program is still on the
//! lab's clock: when it and its backends only wait, the clock jumps to the earliest timer, so a migration
//! that sleeps for a minute does not take one.

use std::time::{Duration, Instant};

use super::instance::{Instance, Launch, NEVER_CONNECTED};
use super::outside::Call;
use super::proxy::Proxy;
use super::upstream::Upstream;
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::supervisor::Copying;
use crate::util::error::Result;
use crate::util::waiting::Stopwatch;

const MAX_RUN_TIME: Duration = Duration::from_secs(120);
const NAP: Duration = Duration::from_micros(200);
/// While a statement runs, or an allowed service may answer, this much real time passes before the clock
/// moves.
const GRACE: Duration = Duration::from_millis(250);

/// How long a program runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    End,
    /// Until it ends, or until it first sleeps after connecting, as a worker does once it has made its
    /// tables and found no job.
    Idle,
}

/// Starts the program at the lab's time `now`, and returns the lab's time at which it ended. `serve`
/// answers its calls to the outside service.
pub async fn run_alone(
    launch: &Launch,
    upstream: Upstream,
    mut now: Timestamp,
    until: Until,
    mut serve: impl AsyncFnMut(Call, Timestamp) -> Result<()>,
) -> Result<Timestamp> {
    let server = upstream.server.clone();
    let mut proxy = Proxy::open(upstream, &launch.name, launch.seed)?;
    let mut program = Instance::start(launch, &proxy, now, Copying::Never)?;
    let mut stopwatch = Stopwatch::start();
    let mut last_news = Instant::now();

    loop {
        // The status is read before the sockets, so that everything that the program sent before it ended
        // is passed on.
        let status = program.processes.exit_status();
        program.settle(&mut proxy)?;
        if status.is_none() && program.processes.exit_status().is_some() {
            continue;
        }
        let mut has_news = pass_on(&mut proxy)?;
        while let Some(call) = proxy.outside.take_call() {
            serve(call, now).await?;
            has_news = true;
        }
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
                program.processes.expect_work();
                last_news = Instant::now();
                continue;
            }
            _ => std::thread::sleep(NAP),
        }

        let backends: Vec<_> = proxy.links.values().map(|link| link.backend()).collect();
        // A server that is not on the lab's clock may be asleep in a statement that will end by itself.
        let is_working = program.is_computing()
            || proxy.links.values().any(|link| link.is_backend_running())
            || is_in_flight && server.is_none();
        let mut timers: Vec<_> = server.iter().flat_map(|server| server.timers()).collect();
        let own_timer = program.processes.timers().into_iter().next();
        // An idle backend has timers too, for its statistics, and they are no reason to move the clock.
        let mut active = proxy.links.values();
        let is_active = active.any(|link| link.is_in_flight() || link.is_in_transaction());
        timers.retain(|timer| {
            backends
                .iter()
                .any(|backend| backend.pid() == timer.process)
        });
        if !is_active && own_timer.is_none() && last_news.elapsed() < GRACE {
            continue;
        }
        let next = timers.iter().chain(&own_timer).map(|timer| timer.deadline);

        let must_wait = is_working || program.processes.has_other_peer();
        let waited = last_news.elapsed();
        if must_wait && waited < GRACE {
            continue;
        }
        // A backend that has fallen asleep may have sent its reply just before.
        if proxy.exchange()? || proxy.links.values().any(|link| link.has_reply()) {
            program.processes.expect_work();
            continue;
        }
        if until == Until::Idle && proxy.was_reached() && !is_working && !is_active {
            return Ok(now);
        }
        now = match next.min() {
            _ if is_working => now.plus(Millis::from(waited)),
            Some(next) => now.max(next),
            None => continue,
        };
        last_news = Instant::now();

        program.processes.set_time(now);
        if let Some(server) = &server {
            server.set_time(now);
            let mut due = timers.iter().filter(|timer| timer.deadline <= now);
            due.try_for_each(|timer| server.fire(timer))?;
        }
        if let Some(timer) = own_timer.filter(|timer| timer.deadline <= now) {
            program.processes.fire(&timer)?;
        }
    }
}

/// Lets every statement, cancel and reply through. Returns whether there was any.
fn pass_on(proxy: &mut Proxy) -> Result<bool> {
    let mut has_news = false;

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
    let closed = proxy.links.extract_if(.., |_, link| link.is_over()).count();
    Ok(has_news || closed > 0)
}
