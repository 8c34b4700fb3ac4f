//! The HTTP port that stands in for an outside service, such as a payment provider.
//!
//! Each program has an [`Outside`] port of its own. A whole request waits there as a [`Call`] until
//! the lab gives it an [`Answer`]: one of its own, or that of the user's [`Mock`].
//! Nothing here knows of jobs, or remembers an earlier call.
//!
//! - `port`: accepts connections and queues the calls.
//! - `framing`: finds the end of a request.
//! - `request`: reads a request's idempotency key and body. Add a provider's name for its key to
//!   `KEY_NAMES` there.
//! - `answer`: the lab's own responses.
//! - `mock`: forwards a request to the user's server.

mod answer;
mod framing;
mod mock;
mod port;
mod request;

pub use answer::Answer;
pub use mock::Mock;
pub use port::{Call, Outside};
pub use request::Request;
