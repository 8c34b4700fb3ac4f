//! Owns design files: the SQL of one queue, in named sections.
//!
//! [`Design::open`] parses and validates a file, and [`Step::sql`] gives the text to send for a
//! step. The other functions scan the SQL for what a run or a search must know about it.

mod allows;
mod confine;
mod copy;
mod default_schema;
mod definition;
mod dump;
mod extension;
mod foreign;
mod gate;
mod hidden_state;
mod interval;
pub mod lex;
mod mode;
mod names;
mod outside;
mod parse;
mod reach;
mod redirect;
mod relative_time;
mod routine_timeout;
mod section;
mod split;
mod start_time;
mod step;
#[cfg(test)]
mod tests;
mod timeout;
mod validate;
mod write;
mod writes;

pub use confine::Confinement;
pub use definition::{Design, Reach, Steps, mentions};
pub use dump::{InstallAction, install_actions};
pub use extension::with_optional_extensions;
pub use foreign::{Prepared, is_catalog_lookup, on_lab_clock, prepared, shape};
pub use gate::GateSql;
pub use hidden_state::{
    SESSION_READERS, changes_timeouts, keeps_session_state, reads_transaction_ids,
};
pub use interval::{intervals, intervals_in};
pub use mode::Mode;
pub use names::treats_names_alike;
pub use reach::CLOCK_WORDS;
pub use section::{Rule, RuleKind, Section};
pub use split::statements;
pub use start_time::StartTime;
pub use step::{Guard, Step, StepKind};
pub use timeout::{TIMEOUTS, read_timeout};
