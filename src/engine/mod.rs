//! Turns commands into events: it runs workers against PostgreSQL and records what they commit.
//!
//! | Runner | Its workers | Its clock |
//! | --- | --- | --- |
//! | `sim` | The design's SQL, one statement at a time | Simulated, so a run repeats exactly |
//! | `proxied` | The user's own programs, behind a proxy | The lab's, which the programs follow |
//! | `load` | The design's SQL, all at once | Real time |
//!
//! A caller gives a runner a scenario and an installed `Lab`, feeds it script lines, and takes its
//! events. The runners share `script` (what a line is to achieve), `worker` (which step a worker sends next), `client` (the actors with
//! their faults and timers) and `queue` (what a commit meant for the jobs).

pub mod client;
pub mod load;
pub mod proxied;
pub mod queue;
pub mod script;
pub mod sim;
pub mod worker;
