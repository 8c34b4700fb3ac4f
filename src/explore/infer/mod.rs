//! Works out a design for real programs by watching them, for a user who has written none.
//!
//! [`infer`] plays a few runs and records every change to every table:
//!
//! | Run | Shows |
//! | --- | --- |
//! | Idle: a worker with no job | Which tables the queue writes for its own sake |
//! | Healthy: two jobs, one after the other | The jobs table, its states, and what one job leaves behind |
//! | Takeover: a worker dies in its job | The owner, the token and the lease |
//! | Failing: a job that always fails | The states of a retry and of giving up, and which tables are logs |
//!
//! The result is the text of an ordinary design, and nothing else in the lab knows that it was inferred. No
//! library is known by name. Where the runs allow two readings, inference stops with an error that names
//! both, because a wrong reading could turn into a false pass.
//!
//! Comparing a disturbed job with an undisturbed one is the idea of Sieve (Sun and others, OSDI 2022).
//!
//! A job's *work* is here the first statement or call that produces its effect. Its *subject* is an
//! application row that is submitted with it and that it refers to, such as an order. `read` calls the
//! files below in about this order:
//!
//! | File | Holds |
//! | --- | --- |
//! | `runs`, `history` | Plays the runs, and keeps what each did |
//! | `jobs_table` | Which table is the queue |
//! | `job_view`, `key` | One job's columns over time, and how other rows refer to it |
//! | `effects`, `table_effects` | What a job must do exactly once |
//! | `lives` | The state of the job at each commit, where the run makes that certain |
//! | `holder`, `states`, `lease` | The owner and token, the SQL for the state, and the lease |
//! | `last_failure` | What happens to a job that has used up its attempts |
//! | `write` | The design's text, and a summary for the user |
//!
//! To infer a new fact, write a `find` function over the watched runs, call it from `read`, and keep its
//! result in `Reading`. In `write.rs`, put it in both the design and the summary, so that the user can
//! check it. Tests go in `tests/it/explore/inference.rs`.

mod effects;
mod evidence;
mod history;
mod holder;
mod job_view;
mod jobs_table;
mod key;
mod last_failure;
mod lease;
mod lives;
mod runs;
mod states;
mod table_effects;
mod write;

use std::time::{Duration, Instant};

use self::effects::Effects;
use self::holder::Holder;
use self::job_view::JobView;
use self::last_failure::LastFailure;
use self::lease::Lease;
use self::lives::Lives;
use self::runs::Runs;
use self::states::States;
use self::write::Reading;
use crate::postgres::Target;
use crate::util::error::{Error, Result};
use crate::util::signals;

pub struct Inferred {
    /// The design, as a file would hold it.
    pub text: String,
    /// How the tables were read, a sentence or two for each part of the design.
    pub summary: Vec<String>,
    pub took: Duration,
}

pub fn infer(target: &Target) -> Result<Inferred> {
    if target.programs.submit.is_none() {
        return Err(Error::input(
            "with no design, the lab needs --submit CMD: a command that adds one job to the queue",
        ));
    }

    let began = Instant::now();
    let reading = signals::block_on(signals::or_interrupted(read(target)))?;
    Ok(Inferred {
        text: reading.design(),
        summary: reading.summary(),
        took: began.elapsed(),
    })
}

async fn read(target: &Target) -> Result<Reading> {
    let mut runs = Runs::start(target).await?;
    let tables = runs.tables.clone();
    let idle = runs.idle().await?;
    let healthy = runs.healthy().await?;

    let jobs_table = jobs_table::find(&tables, &idle, &healthy)?;
    let mut view = JobView::new(tables, jobs_table, &idle, &healthy)?;
    let mut effects = Effects::find(&view, &idle, &healthy)?;
    if !effects.calls.is_empty() {
        effects.keep_calls_of_each_job(&runs.two_at_once(&view).await?);
    }
    let work = effects.first_operation(&view, &healthy[0])?;

    jobs_table::check_does_work(&view, &idle, &healthy[0], &work)?;

    let (takeover, killed_at) = runs.takeover(&view, &idle, &healthy[0], &work).await?;
    let (failing, has_given_up) = runs.failing(&view, &work).await?;
    view.include(&healthy, [&takeover, &failing])?;

    let lives = Lives::new(&view, &work, &healthy, &takeover, &failing, has_given_up);
    let holder = Holder::find(&view, &lives);
    let states = States::find(&view, &lives, &holder)?;
    effects.leave_out_logs(&view, &lives, &failing)?;

    Ok(Reading {
        lease: Lease::find(&view, &holder, &lives, &takeover, killed_at, &work),
        last_failure: LastFailure::find(&view, &lives, &healthy, &failing),
        seeded_subjects: view.subjects_in(&healthy[0].start),
        view,
        states,
        holder,
        effects,
    })
}
