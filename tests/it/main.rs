//! Tests that drive the real binary against a real PostgreSQL. One crate, so that it links once.

mod cleanup;
mod clock;
mod designs;
#[cfg(feature = "download")]
mod download;
mod dumps;
mod example_worker;
mod explore;
mod exports;
mod faults;
mod files;
mod findings;
mod lessons;
mod load;
mod migrations;
mod model;
mod model_cases;
mod mutants;
mod own_server;
mod race;
mod random_scripts;
mod real_workers;
mod reductions;
mod screen;
mod screen_real_workers;
mod screen_tasks;
mod search_cases;
mod search_verdicts;
mod stops;
mod support;
mod traces;
mod verdicts;
