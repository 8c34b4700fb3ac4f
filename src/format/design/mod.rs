//! Design files: the SQL of one job queue, in named sections.
//!
//! ```sql
//! -- extends: fenced
//! -- name: complete
//! UPDATE jobs SET state = 'succeeded' WHERE id = :job AND fencing_token = :token RETURNING id;
//! ```
//!
//! [`Design::open`] parses and validates a file. Each statement of a section is a `Step`, and
//! [`Step::sql`] gives the text to send for it. `docs/designs.md` is the user's reference. There is no
//! SQL parser here: everything works on the tokens from `lex.rs`, so each analysis is approximate, and
//! says which way it errs.
//!
//! Reading and writing a design:
//!
//! - `definition.rs`, `section.rs`, `step.rs`: a parsed design, its sections and its statements.
//! - `split.rs`, `parse.rs`, `validate.rs`: the three stages of reading. `flatten.rs` does the reverse.
//! - `allows.rs`, `start_time.rs`: two of the headers.
//! - `copy.rs`, `dump.rs`, `default_schema.rs`: where a schema can come from.
//!
//! Preparing SQL to be sent:
//!
//! - `redirect.rs`, `relative_time.rs`, `timeout.rs`: put SQL on the lab's clock, as `mode.rs` selects.
//! - `confine.rs`, `schema_escape.rs`: refuse SQL that would escape that clock or the run's own schema.
//! - `program_sql.rs`, `extension.rs`: handle the SQL that real programs send.
//!
//! Finding out what a run or a search must know:
//!
//! - `writes.rs`: whether a statement writes or locks.
//! - `hidden_state.rs`: whether the design keeps state outside its rows.
//! - `symmetry.rs`: whether workers are interchangeable.
//! - `reach.rs`: which tables and routines the SQL can reach.
//! - `interval.rs`, `routine_timeout.rs`: the intervals and lock timeouts that the SQL states.
//! - `gate.rs`: the separate conditions of a write's `WHERE`.
//!
//! To add a header, give `Design` a field (`definition.rs`). In `parse.rs`, read it in `File::note` or
//! `File::header`, and inherit it in `File::finish`. In `flatten.rs`, write it in `text_of`, or traces
//! lose it, and copy it in `judged_as` if it affects the verdict. For a new kind of section, start at
//! `Section` in `section.rs`.

mod allows;
mod confine;
mod copy;
mod default_schema;
mod definition;
mod dump;
mod extension;
mod flatten;
mod gate;
mod hidden_state;
mod interval;
pub mod lex;
mod mode;
mod parse;
mod program_sql;
mod reach;
mod redirect;
mod relative_time;
mod routine_timeout;
mod schema_escape;
mod section;
mod split;
mod start_time;
mod step;
mod symmetry;
#[cfg(test)]
mod tests;
mod timeout;
mod validate;
mod writes;

pub use confine::Confinement;
pub use definition::{Design, Reach, Steps, mentions};
pub use dump::{InstallAction, install_actions};
pub use extension::with_optional_extensions;
pub use gate::GateSql;
pub use hidden_state::{
    SESSION_READERS, changes_timeouts, keeps_session_state, reads_server_state,
};
pub use interval::{intervals, intervals_in};
pub use mode::Mode;
pub use program_sql::{Prepared, is_catalog_lookup, on_lab_clock, prepared, shape};
pub use reach::CLOCK_WORDS;
pub use section::{Rule, RuleKind, Section};
pub use split::statements;
pub use start_time::StartTime;
pub use step::{Guard, Step, StepKind};
pub use symmetry::treats_names_alike;
pub use timeout::{TIMEOUTS, read_timeout};
