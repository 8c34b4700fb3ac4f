//! Owns the simulated run: it plays commands and steps in one order, so that a run repeats exactly.
//!
//! Start a [`Sim`] and feed it script lines through `Playable`, or call [`play`] for a whole
//! scenario. The search also uses [`Checkpoint`]s to go back.
//!
//! Every actor has its own real connection, and every lock, snapshot and constraint is
//! PostgreSQL's. The scheduler only decides whose statement goes next. `lockstep` sends it, `queue`
//! says what its commit meant, and `client` how the actor reacts to the reply.

mod chaos;
mod command;
mod drain;
mod fault;
mod probe;
mod record;
mod run;
mod running;
mod scheduler;
mod statement;
mod turns;
mod world;

pub use probe::{ActorStatus, Checkpoint, NextStatement};
pub use run::{Sim, header, play};
pub use scheduler::RunMode;
