//! The simulated run: it plays a design's SQL one statement at a time, so that a run repeats exactly.
//!
//! Start a [`Sim`] and feed it script lines through `Playable`, or call [`play`] for a whole scenario. The
//! search also uses [`Checkpoint`]s to go back.
//!
//! The workers and the clock are simulated. But every actor has its own real connection, and every lock,
//! snapshot and constraint is PostgreSQL's. The scheduler only decides whose statement goes next.
//! `lockstep` sends it, `queue` says what its commit meant, and `client` how the actor reacts to the reply.
//!
//! | File | Subject |
//! | --- | --- |
//! | `run` | `Sim`, the entry point |
//! | `command`, `running` | The immediate effect of a script line, and the part of it that takes time |
//! | `state` | The state of the run, which can be copied |
//! | `turns`, `scheduler` | Choosing the next move, and making it |
//! | `statement`, `record` | Sending one statement, and writing it to the trace |
//! | `fault`, `chaos` | Applying faults, and drawing them at random |
//! | `drain` | The end of a run, when faults stop and the queue must finish |
//! | `probe` | What the search reads of a run, and its checkpoints |
//!
//! To add a script command, add a `Command` in `format/scenario` and apply it in `command.rs`. If it takes
//! time, map it to a `Goal` in `engine/script/goal.rs` and pursue that in `running.rs`. To add a fault,
//! apply it in `fault.rs`; if it lasts, keep it in `Faults` (`engine/client/actor.rs`). Any new state that
//! affects later moves of a search must be in `SimState`, and in the fingerprint in `probe.rs`.

mod chaos;
mod command;
mod drain;
mod fault;
mod probe;
mod record;
mod run;
mod running;
mod scheduler;
mod state;
mod statement;
mod turns;

pub use probe::{ActorStatus, Checkpoint, NextStatement};
pub use run::{Sim, header, play};
pub use scheduler::RunMode;
