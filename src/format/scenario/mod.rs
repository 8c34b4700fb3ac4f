//! Owns scenario files: settings, and a script of workers and faults.
//!
//! [`Scenario::open`] reads and lints a file, and [`Scenario::save`] writes one. Each script
//! [`Line`] parses to a [`Command`], which a runner in `engine` plays.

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
