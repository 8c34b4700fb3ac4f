//! The system calls that the supervisor takes over. Each module has the rules that trap its calls, and
//! the code that handles them. To take over another call, add both there.

pub mod alarms;
pub mod copy_point;
pub mod ids;
pub mod network;
mod outcome;
pub mod random;
pub mod readings;
pub mod waits;

pub use outcome::{AfterCall, Call, Outcome};
