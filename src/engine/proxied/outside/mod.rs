//! The outside service of a run with real programs: what it answers, and which calls count.
//!
//! | File | Holds |
//! | --- | --- |
//! | `service` | The service itself, which acts once for each key, and its record of calls |
//! | `habits` | How often an undisturbed job calls each route |
//! | `calls` | One call's turn: its faults, its job, and its event in the trace |

mod calls;
mod habits;
mod service;

pub use calls::answer;
pub use habits::Habits;
pub use service::{Caller, Service};
