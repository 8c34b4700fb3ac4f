//! A lab for lease-based job queues and fencing tokens, on a real PostgreSQL.
//!
//! The product is the `leaselab` command; its flags, exit codes, JSON and file formats are the stable
//! interface. This library exposes only its entry point.
//!
//! Commands go in and events come out. Each module uses only those below it in this list.
//!
//! | To add | Start at |
//! | --- | --- |
//! | A fault | `model/fault_kind.rs` |
//! | A kind of finding | `explore/story/kind.rs` |
//! | A guarantee | `check/mod.rs` |
//! | A panel on the screen | `app/tui/view/mod.rs` |

mod app; // What a person types and sees

mod render; // Events into views

mod explore; // The search over schedules

mod engine; // Commands into events

mod postgres; // Servers, sessions and the proxy

mod check; // Events into a verdict

mod format; // Designs, scenarios and traces

mod model; // Ids, tokens and times

mod util; // Errors, limits, folders and the log

/// Runs `leaselab` with this process's arguments.
pub fn main() -> std::process::ExitCode {
    app::cli::main()
}
