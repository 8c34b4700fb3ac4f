//! The search of a design's own SQL. The lab plays the actors, so it can go back to any state, and
//! try every choice from there.

mod backend;
mod baseline;
mod budget;
mod choice;
mod clock;
mod due;
mod node;
mod plan;
mod reduction;
mod runner;
mod setup;
mod shrink;
mod situation;
#[cfg(test)]
mod tests;
mod unconfirmed;

pub use backend::{explore, installed};
