//! Starts programs, and keeps their templates so that later runs of a search start faster.
//!
//! A template is a process that has loaded and is frozen; a copy of it skips the start-up (see
//! `supervisor/linux/copies`). Call `Launcher::start` for each program of a run, and `Launcher::retire`
//! when the run is done with it. A template is used only for an equal `Launch`, and never at a time before
//! its own start. Dropping a template loses only speed, since the program then starts afresh.

use super::instance::{Instance, Launch};
use super::proxy::Proxy;
use super::stale_dates;
use super::upstream::Upstream;
use crate::model::value::Timestamp;
use crate::postgres::supervisor::{Copying, DateReading};
use crate::util::error::Result;

/// The templates that wait on one server may take up this much memory, counting shared libraries each time.
const MAX_TEMPLATE_BYTES: u64 = 2 << 30;
const MAX_TEMPLATES: usize = 48;

#[derive(Default)]
pub struct Launcher {
    /// Whether to use templates. Searches and inference do, but a finding is confirmed without them.
    pub copies: bool,
    /// Whether a program has been given false dates, so that its run must be played again. See
    /// `stale_dates.rs`.
    pub has_probed: bool,
    /// The least recently used comes first. Each keeps its proxy, because the template has already read
    /// that proxy's address and password from its environment.
    templates: Vec<(Instance, Proxy)>,
}

impl Launcher {
    pub fn start(
        &mut self,
        launch: &Launch,
        upstream: Upstream,
        now: Timestamp,
    ) -> Result<(Instance, Proxy)> {
        let suits = |(instance, _): &(Instance, Proxy)| {
            self.copies && instance.launch == *launch && instance.first_started <= now
        };

        if let Some(index) = self.templates.iter().position(suits) {
            let (mut instance, proxy) = self.templates.remove(index);
            instance.restart(now);
            return Ok((instance, proxy));
        }
        let copying = match self.copies {
            true => upstream.programs.copy_points.of(&launch.line),
            false => Copying::Never,
        };
        tracing::debug!(?copying, "{} starts afresh", launch.name);
        self.has_probed |= copying == Copying::Probe;
        let proxy = Proxy::open(upstream, &launch.name, launch.seed)?;
        Ok((Instance::start(launch, &proxy, now, copying)?, proxy))
    }

    /// Ends a program, and keeps its template if it has one.
    pub fn retire(&mut self, mut instance: Instance, mut proxy: Proxy) {
        instance.processes.end();
        if instance.is_probe {
            let times = instance.processes.times_from_dates_to_connection();
            let leaked = match proxy.was_reached() {
                true => stale_dates::first_live_reading(
                    instance.leaked,
                    times,
                    instance.launch.is_worker,
                ),
                // The false dates may have kept it from connecting, so it is copied before it reads any.
                false => Some(DateReading(0)),
            };
            tracing::info!(
                ?leaked,
                "{} was probed for stale dates",
                instance.launch.line
            );
            proxy
                .upstream
                .programs
                .copy_points
                .note_probe(&instance.launch.line, leaked);
        }
        if instance.processes.template_bytes().is_none() {
            return;
        }
        proxy.clear();
        // One template is kept for each launch. A second is made only for a run that starts too early for
        // the first, so this one can serve every run that the other could.
        self.templates
            .retain(|(other, _)| other.launch != instance.launch);
        self.templates.push((instance, proxy));

        while self.templates.len() > MAX_TEMPLATES || self.template_bytes() > MAX_TEMPLATE_BYTES {
            self.templates.remove(0);
        }
    }

    fn template_bytes(&self) -> u64 {
        let all = self.templates.iter();
        all.filter_map(|(instance, _)| instance.processes.template_bytes())
            .sum()
    }
}
