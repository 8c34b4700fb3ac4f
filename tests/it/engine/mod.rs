//! Runs: scripted workers and their faults, free-running load, and real programs as workers.

mod example_worker;
mod faults;
mod load;
mod producers_and_tasks;
mod race;
mod random_scripts;
mod real_verdicts;
mod real_workers;
mod stops;
