//! Turns commands into events: it runs workers against PostgreSQL and records what they commit.
//!
//! | Runner | Its workers | Its clock |
//! | --- | --- | --- |
//! | `sim` | The design's SQL, one statement at a time | Simulated, so a run repeats exactly |
//! | `proxied` | The user's own programs, behind a proxy | The lab's, which the programs follow |
//! | `load` | The design's SQL, all at once | Real time |
//!
//! A caller gives `sim` or `proxied` a scenario and a `Lab` (a database with the design installed), feeds
//! it script lines, and takes its events. `load` plays no script. The other folders are their parts:
//!
//! | Folder | Holds | Used by |
//! | --- | --- | --- |
//! | `script` | The interface of a run, and the goal of a script line | `sim`, `proxied` |
//! | `queue` | The jobs as last read, and what a commit meant for them | `sim`, `proxied` |
//! | `client` | The simulated actors, with their faults and timers | `sim` |
//! | `worker` | Which step of the design's SQL is sent next | All three |
//!
//! An *actor* is anything that holds a connection, such as a worker or a reaper. The *observer* is the
//! lab's own connection, which reads what has been committed. An *epoch* is one claim of one job. A *point*
//! is a place where a script can stop an actor. The *drain* ends a run: faults stop, and the queue must
//! finish.

pub mod client;
pub mod load;
pub mod proxied;
pub mod queue;
pub mod script;
pub mod sim;
pub mod worker;
