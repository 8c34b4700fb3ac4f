//! The HTTP port that stands in for an outside service, such as a payment provider.
//!
//! Each program has an [`Outside`] port of its own. A whole request waits there as a [`Call`] until
//! the lab gives it an [`Answer`]: one of its own, or that of the user's [`Mock`].
//! Nothing here knows of jobs, or remembers an earlier call.

mod answer;
mod framing;
mod mock;
mod port;
mod request;

pub use answer::Answer;
pub use mock::Mock;
pub use port::{Call, Outside};
pub use request::Request;
