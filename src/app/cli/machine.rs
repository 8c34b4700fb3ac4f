//! `leaselab clean` and `leaselab doctor`, the two commands that look after the user's machine.
//!
//! `clean` removes what a killed process could not: servers' folders, temporary files and, with
//! `--database-url`, scratch schemas. `doctor` starts a server and installs the playground's design, as a
//! real run would, and then reports the version and the paths in use.

use std::rc::Rc;

use serde_json::json;

use super::exit::Exit;
use super::output::Output;
use crate::format::design::Mode;
use crate::format::scenario::Scenario;
use crate::postgres::supervisor;
use crate::postgres::{self, Host, Lab, Target};
use crate::util::error::Result;
use crate::util::{dirs, log, replace, signals};

pub fn clean(target: &Target, out: &Output) -> Result<Exit> {
    let mut removed: Vec<String> = postgres::clean_folders()
        .into_iter()
        .chain(replace::clean())
        .map(|folder| folder.display().to_string())
        .collect();
    if let Some(url) = &target.database_url {
        let schemas = signals::block_on(signals::or_interrupted(postgres::clean_schemas(url)))?;
        removed.extend(schemas);
    }

    for name in &removed {
        out.line(format_args!("Removed {name}"))?;
    }
    if removed.is_empty() {
        out.line("Nothing was left behind.")?;
    }
    out.object(&json!({"removed": removed}))?;

    Ok(Exit::AsExpected)
}

pub fn doctor(target: &Target, out: &Output) -> Result<Exit> {
    signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, Mode::Simulated).await?);
        let lab = Lab::install(host, &Scenario::playground()?).await?;

        let bin = lab.host.bin().map(|bin| bin.display().to_string());
        let traces = dirs::traces()?.display().to_string();
        let log = log::path()?.display().to_string();
        let cache = dirs::cache()?.display().to_string();
        let supervisor = supervisor::check();

        out.line(format_args!(
            "PostgreSQL {} works: {}",
            lab.host.version(),
            bin.as_deref().unwrap_or("the server at --database-url")
        ))?;
        out.line(match &supervisor {
            Ok(()) => "Real programs (--worker) can run here, on the lab's clock.".into(),
            Err(why) => format!("Not available: {why}."),
        })?;
        out.line(format_args!(
            "Traces: {traces}\nLog:    {log}\nCache:  {cache}"
        ))?;
        out.object(&json!({
            "server_version": lab.host.version(),
            "pg_bin": bin,
            "supervisor": supervisor.is_ok(),
            "traces": traces,
            "log": log,
            "cache": cache,
        }))?;

        Ok(Exit::AsExpected)
    }))
}
