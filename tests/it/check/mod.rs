//! Verdicts on the guarantees, for the lab's own runs and for other programs' logs.

mod foreign_logs;
mod verdicts;
