//! Design files: the SQL of one queue, in named sections.

mod confine;
mod definition;
mod lex;
mod mode;
mod parse;
mod redirect;
mod section;
mod split;
mod step;
#[cfg(test)]
mod tests;
mod write;

pub use confine::Confinement;
pub use definition::{Design, Steps, mentions};
pub use mode::Mode;
pub use parse::statements;
pub use redirect::TIMEOUTS;
pub use section::Section;
pub use step::{Guard, Step, StepKind};
