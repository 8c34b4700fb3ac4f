//! A lab for lease-based job queues and fencing tokens, on a real PostgreSQL.
//!
//! The product is the `leaselab` command; its flags, exit codes, JSON and file formats are the stable
//! interface. This library exposes only its entry point.
//!
//! Commands go in and events come out:
//!
//! | Module | Its one job |
//! | --- | --- |
//! | `cli` | A file for each subcommand |
//! | `tui` | The screen, drawn from `history` alone |
//! | `explore` | Search over schedules within a bound; shrinking and confirming what breaks |
//! | `load` | Free-running workers on the real clock |
//! | `export`, `frames` | A file for each format; recorded screens |
//! | `sim` | The scheduler: commands and steps in one order |
//! | `proxied` | The same for real workers: whose batch goes next, and what its commit meant |
//! | `program` | The user's processes and their proxy, with no word of jobs |
//! | `client` | The actors: what each believes, and what it does next |
//! | `queue` | What commits mean: jobs, epochs, blame, and when the drain gives up |
//! | `lockstep` | Sessions, lock waits, stops and remembered answers, with no word of jobs |
//! | `journal` | A run's clock and events |
//! | `worker` | A state machine with no I/O |
//! | `postgres` | Servers, scratch schemas, connections, the observer |
//! | `history`, `check` | Folds over events: the state at any moment, and the verdict |
//! | `steps` | The step view's rows and lines |
//! | `challenge` | A challenge's file, its rules of play, and saved progress |
//! | `design`, `scenario`, `playlist`, `trace` | The other file formats |
//! | `model`, `value` | Ids, tokens, times, and values from the database |

mod builtin;
mod challenge;
mod check;
mod cli;
mod client;
mod design;
mod digest;
mod dirs;
mod error;
mod explore;
mod export;
mod frames;
mod history;
mod journal;
mod limits;
mod load;
mod lockstep;
mod model;
mod playlist;
mod postgres;
mod program;
mod proxied;
mod queue;
mod scenario;
mod signals;
mod sim;
mod source;
mod steps;
mod text;
mod trace;
mod tui;
mod value;
mod waiting;
mod worker;

/// Runs `leaselab` with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// The same cases in every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases: 512,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
