//! Scenario files: a design to run, some settings, and a script of workers and faults.
//!
//! ```text
//! design = "fenced"
//! script = ["spawn A", "pause A at complete", "spawn B", "wait 2s", "resume A"]
//! ```
//!
//! [`Scenario::open`] reads and lints a file, and [`Scenario::save`] writes one. Each script [`Line`]
//! parses to a [`Command`], which a runner in `engine` plays. `docs/scenarios.md` is the user's
//! reference.
//!
//! - `definition.rs` and `settings.rs`: a parsed scenario.
//! - `command.rs`: the commands, and how each prints as a script line. `line.rs` parses such a line.
//! - `file.rs`: reads and writes the TOML. `save.rs` chooses the file names.
//! - `lint.rs`: finds mistakes in a script without running it.
//! - `scale.rs`: scales all durations to another length of lease.
//!
//! To add a setting, give it a field in `settings.rs`, then add it to `KEYS`, `set` and `to_toml` in
//! `file.rs`, and to `scale.rs` if it is a duration.
//!
//! To add a command, add its `Verb` (`model/verb.rs`), its `Command` and printed form (`command.rs`),
//! its row of `USAGE` and its arm in `Words::command` (`line.rs`), and scale any duration (`scale.rs`).
//! Then play it in `engine/sim/command.rs`, and play or refuse it in `engine/proxied`. For a fault,
//! follow the list in `model/fault_kind.rs` instead.

mod command;
mod definition;
mod file;
mod line;
mod lint;
mod save;
mod scale;
mod settings;
#[cfg(test)]
mod tests;

pub use command::{ActorFault, Command, Enqueue, Fault, Line, Point, Spawn, TaskRun, newcomers};
pub use definition::Scenario;
pub use line::USAGE;
pub use lint::check_names;
pub use settings::{Outside, Settings};
