//! The outside service: a stand-in for an HTTP API that jobs call, such as a payment provider.
//!
//! A *route* is a kind of request, told by its method and path. A call that makes the service act for a job
//! is a *delivery*, and `single_delivery` is broken if a job has more of them than in a run with no fault.
//! Calls are held like statements, and `answer` serves one when the scheduler picks it.
//!
//! | File | Holds |
//! | --- | --- |
//! | `service` | The service itself, which acts once for each idempotency key, and its record of calls |
//! | `habits` | How often a job calls each route when nothing goes wrong |
//! | `calls` | Serving one call: its faults, its job, and its events in the trace |

mod calls;
mod habits;
mod service;

pub use calls::answer;
pub use habits::Habits;
pub use service::{Caller, Service};
