//! Starts programs, from a fork server where one is waiting.

use std::collections::HashMap;

use super::instance::Instance;
use super::process::CommandLine;
use super::proxy::Proxy;
use super::upstream::Upstream;
use crate::model::value::Timestamp;
use crate::postgres::preload::ForkPoint;
use crate::util::error::Result;

/// The oldest makes room for the next.
const MAX_FORK_SERVERS: usize = 12;

/// All that a program reads from its environment and that differs between its copies.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub line: CommandLine,
    pub name: String,
    pub job: Option<String>,
}

#[derive(Default)]
pub struct Launcher {
    /// Whether programs are asked to become fork servers. Only a search asks, and not to confirm a finding.
    pub forks: bool,
    fork_points: HashMap<CommandLine, ForkPoint>,
    /// What each running program was started as, by its proxy's port.
    running: Vec<(u16, Launch)>,
    /// A fork server keeps its proxy, since it has read the address from its environment.
    idle: Vec<(Launch, Instance, Proxy)>,
}

impl Launcher {
    pub fn start(
        &mut self,
        launch: &Launch,
        upstream: Upstream,
        now: Timestamp,
    ) -> Result<(Instance, Proxy)> {
        let suits = |(own, instance, _): &(Launch, Instance, Proxy)| {
            own == launch && instance.can_fork_at(now)
        };
        let idle = self.idle.iter().position(suits).filter(|_| self.forks);

        let (instance, proxy) = match idle.map(|index| self.idle.remove(index)) {
            Some((_, mut instance, proxy)) => {
                instance.fork_again(now).map(|()| (instance, proxy))?
            }
            None => {
                let proxy = Proxy::open(upstream, &launch.name)?;
                let point = self.fork_points.get(&launch.line).copied();
                let point = self.forks.then(|| point.unwrap_or_default());
                let job = launch.job.iter().map(|job| ("LEASELAB_JOB", job.into()));
                (
                    Instance::start(&launch.line, &proxy, job.collect(), now, point)?,
                    proxy,
                )
            }
        };
        self.running.retain(|(port, _)| *port != proxy.port());
        self.running.push((proxy.port(), launch.clone()));
        Ok((instance, proxy))
    }

    /// Ends a program, and keeps its fork server if it has one.
    pub fn retire(&mut self, mut instance: Instance, mut proxy: Proxy) {
        let own = self
            .running
            .iter()
            .position(|(port, _)| *port == proxy.port());
        let Some((_, launch)) = own.map(|index| self.running.swap_remove(index)) else {
            return;
        };
        self.fork_points.extend(
            instance
                .could_fork_at()
                .map(|point| (launch.line.clone(), point)),
        );

        if instance.end_child() {
            proxy.clear();
            self.idle
                .drain(..self.idle.len().saturating_sub(MAX_FORK_SERVERS - 1));
            self.idle.push((launch, instance, proxy));
        }
    }
}
