//! One running copy of a user's program: its processes, its clock and its timers.

use std::fmt::Display;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};

use super::activity::{self, Activity};
use super::fork_server::{ForkServer, Offer};
use super::network::Sockets;
use super::process::{CommandLine, Process, Variables};
use super::proxy::Proxy;
use super::real_timers;
use super::upstream::Upstream;
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::preload::{self, ForkPoint, SharedClock, Timer};
use crate::util::error::{Context, Error, Result};
use crate::util::signals;
use crate::util::waiting::Stopwatch;

/// A program that has connected, and then works for this long without a pause, is not waited for.
const MAX_BURST: Duration = Duration::from_secs(1);
const MAX_START_TIME: Duration = Duration::from_secs(120);
const MIN_NAP: Duration = Duration::from_micros(20);
const MAX_NAP: Duration = Duration::from_millis(2);
/// A timer that is still there after this many signals is given up on.
const MAX_SIGNALS: usize = 3;

pub const NEVER_CONNECTED: &str = "never connected to the lab's database. It must use the DATABASE_URL or the PG… variables that it is given, and not a .env file of its own. Any other connection is refused, unless --allow names it";

pub struct Instance {
    line: CommandLine,
    process: Process,
    sockets: Option<Sockets>,
    /// `None` if it keeps its real timers.
    clock: Option<SharedClock>,
    /// The group that is the program. Under a fork server it is a child's, and `None` between two.
    group: Option<Pid>,
    activity: Activity,
    started: Timestamp,
    offer: Option<Offer>,
    fork_server: Option<ForkServer>,
    /// It has been computing for so long that the lab goes on beside it.
    is_computing: bool,
    /// One entry for each signal sent for a timer that is still there.
    signalled: Vec<Timer>,
}

impl Instance {
    /// `more` is added to the environment that leads it to `proxy`.
    pub fn start(
        line: &CommandLine,
        proxy: &Proxy,
        more: Variables,
        now: Timestamp,
        fork_point: Option<ForkPoint>,
    ) -> Result<Self> {
        let mut variables = [proxy.variables(), more].concat();
        let (mut clock, mut offer, mut sockets) = (None, None, None);
        let Upstream {
            preload,
            library,
            programs,
            secrets,
            ..
        } = &proxy.upstream;

        if let Some(library) = library {
            let ports = [proxy.port(), proxy.outside.address().port()];
            let sockets = sockets.insert(Sockets::create(library.folder(), &programs.refused)?);
            variables.extend(sockets.variables(ports, &programs.allow));

            if preload.is_some() && preload::is_offered_to_programs() {
                let own = clock.insert(SharedClock::for_program(library.folder(), now, ports)?);
                if let Some(point) = fork_point {
                    offer = Offer::at(own.ask_for_fork_server(point)?);
                }
            }
            variables.extend(library.variables(clock.as_ref()));
        }

        let process = Process::start(line, &variables, secrets.clone())?;
        Ok(Self {
            line: line.clone(),
            activity: Activity::of_group(process.group()),
            group: Some(process.group()),
            started: now,
            offer,
            fork_server: None,
            process,
            sockets,
            clock,
            is_computing: false,
            signalled: Vec::new(),
        })
    }

    /// Also reaches the processes that have left its group, if they have loaded the library.
    pub fn signal(&mut self, signal: Signal) {
        let Some(group) = self.group else { return };
        _ = killpg(group, signal);
        for member in self.activity.members() {
            if getpgid(Some(member.process)).is_ok_and(|own| own != group) {
                _ = kill(member.process, signal);
            }
        }
        self.activity.expect_work();
    }

    /// Call after closing one of its connections, which wakes it as bytes would.
    pub fn expect_work(&mut self) {
        self.activity.expect_work();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        match &mut self.fork_server {
            // A child that has ended is reported a moment later, which must not pass for a sleep.
            Some(server) => server.child_status(self.group.is_some_and(activity::has_ended)),
            None => self.process.exit_status(),
        }
    }

    pub(super) fn could_fork_at(&self) -> Option<ForkPoint> {
        let point = self.clock.as_ref()?.could_fork_at();
        (point != ForkPoint::default()).then_some(point)
    }

    /// Its fork server has read the clock, so a copy of it cannot start any earlier.
    pub(super) fn can_fork_at(&self, now: Timestamp) -> bool {
        self.started <= now
    }

    pub(super) fn fork_again(&mut self, now: Timestamp) -> Result<()> {
        self.process.output.restart();
        self.clock.iter().try_for_each(|clock| clock.restart(now))?;
        self.fork()
    }

    fn fork(&mut self) -> Result<()> {
        let Some(server) = &mut self.fork_server else {
            return Ok(());
        };
        let group = server
            .fork()
            .context("a program's fork server has stopped")?;

        self.process.also_guard(Some(group));
        self.group = Some(group);
        self.activity = Activity::of_group(group);
        self.is_computing = false;
        self.signalled.clear();
        Ok(())
    }

    /// Kills the program. Returns whether a fork server is left that can start it again.
    pub(super) fn end_child(&mut self) -> bool {
        self.signal(Signal::SIGKILL);
        self.sockets.iter().for_each(Sockets::collect);
        self.group = None;
        self.process.also_guard(None);
        self.fork_server
            .as_mut()
            .is_some_and(|server| server.child_status(true).is_some())
    }

    /// Whether some process of it catches or blocks `SIGTERM`. If that cannot be seen, it may.
    pub fn handles_termination(&self) -> bool {
        let members = self.activity.members();
        members.is_empty()
            || members
                .iter()
                .any(|member| activity::handles(member.process, Signal::SIGTERM))
    }

    pub fn take_output(&mut self) -> Vec<String> {
        self.process.output.take_lines()
    }

    pub fn is_computing(&self) -> bool {
        self.is_computing
    }

    /// Waits until all its threads sleep and it has nothing more to say or to hear.
    ///
    /// Bytes are moved only while it sleeps. So it sees the same things in the same order in every
    /// run, however busy the machine is.
    pub fn settle(&mut self, proxy: &mut Proxy) -> Result<()> {
        let mut stopwatch = Stopwatch::start();
        let mut burst_began = None;

        loop {
            signals::check()?;
            let clock = &self.clock;
            let is_asleep = self.activity.is_asleep(|| announced(clock));

            if is_asleep && let Some(server) = self.offer.as_ref().and_then(Offer::taker) {
                (self.offer, self.fork_server) = (None, Some(server));
                self.started = self.started.max(self.latest_reading().unwrap_or_default());
                self.fork()?;
                continue;
            }
            if is_asleep || self.is_computing {
                let has_moved = proxy.exchange()? | self.process.output.read();
                self.is_computing = !is_asleep;
                if has_moved {
                    self.activity.expect_work();
                }
                if !has_moved || self.is_computing {
                    return Ok(());
                }
            }

            let waited = stopwatch.read();
            if proxy.was_reached() {
                let used = self.activity.processor_time();
                let burst = used.saturating_sub(*burst_began.get_or_insert(used));
                self.is_computing = burst > MAX_BURST || waited > MAX_BURST * 10;
            } else if waited > MAX_BURST && proxy.exchange()? {
                // It has connected, although some thread of it never sleeps.
                self.activity.expect_work();
            } else if waited > MAX_START_TIME {
                let limit = Millis::from(MAX_START_TIME);
                return Err(self.complaint(format_args!("was still starting after {limit}")));
            }
            std::thread::sleep((waited / 8).clamp(MIN_NAP, MAX_NAP));
        }
    }

    pub fn set_time(&self, now: Timestamp) -> Result<()> {
        self.clock.as_ref().map_or(Ok(()), |clock| clock.set(now))
    }

    /// See [`SharedClock::latest_reading`].
    pub fn latest_reading(&self) -> Option<Timestamp> {
        self.clock.as_ref().map(SharedClock::latest_reading)
    }

    /// Its pending timers. The table also holds those of threads that have ended.
    fn timers(&self) -> impl Iterator<Item = Timer> {
        let is_live = move |timer: &Timer| {
            let mut threads = self
                .activity
                .members()
                .iter()
                .flat_map(|member| &member.threads);
            let signals = self.signalled.iter().filter(|sent| *sent == timer).count();
            signals < MAX_SIGNALS && threads.any(|(thread, _)| *thread == timer.thread)
        };
        let timers = self.clock.iter().flat_map(SharedClock::timers);
        timers.filter(move |timer| timer.deadline().is_some() && is_live(timer))
    }

    fn next_timer(&self) -> Option<Timer> {
        self.timers()
            .min_by_key(|timer| (timer.deadline(), timer.thread))
    }

    /// Each thread that sleeps until some time, with that time.
    pub fn sleeps(&self) -> impl Iterator<Item = (Pid, Timestamp)> {
        self.timers()
            .filter_map(|timer| Some((timer.thread, timer.deadline()?)))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.next_timer()?.deadline()
    }

    /// Fires its earliest timer, if that is due. One at a time, so that its threads do not race.
    /// Returns the thread that it woke, and the time until which that had meant to sleep.
    pub fn fire_timer(&mut self, now: Timestamp) -> Result<Option<(Pid, Timestamp)>> {
        let due = self
            .next_timer()
            .filter(|timer| timer.deadline() <= Some(now));
        let (Some(timer), Some(clock)) = (due, &self.clock) else {
            return Ok(None);
        };

        let present = clock.timers();
        self.signalled.retain(|sent| present.contains(sent));
        self.signalled.push(timer);
        clock.fire(&timer, now)?;
        self.activity.expect_work();
        Ok(timer.deadline().map(|deadline| (timer.thread, deadline)))
    }

    /// Whether every wait that it now stands in ends by the lab's clock.
    pub fn follows_clock(&self) -> bool {
        self.clock.as_ref().is_some_and(|clock| {
            let timers = clock.timers();
            let mut members = self.activity.members().iter();
            !clock.has_real_timer() && !members.any(|member| real_timers::has_any(member, &timers))
        })
    }

    /// Whether it has connected to something other than the lab, which answers in real time.
    pub fn has_other_peer(&self) -> bool {
        self.clock.as_ref().is_some_and(SharedClock::has_other_peer)
    }

    /// An error that says `what` the program did, and shows its last output.
    pub fn complaint(&mut self, what: impl Display) -> Error {
        let output = self.process.output.tail();
        Error::input(format!("{} {what}. {output}", self.line))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

fn announced(clock: &Option<SharedClock>) -> Vec<Pid> {
    let timers = clock.iter().flat_map(SharedClock::timers);
    timers.map(|timer| timer.process).collect()
}
