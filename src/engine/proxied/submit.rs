//! New jobs for real workers: by the design's `enqueue`, or else by `--submit`.

use super::crew::Crew;
use crate::engine::worker::Operation;
use crate::model::value::Value;
use crate::model::{BuiltinParams, Op, Scope};
use crate::postgres::SessionKind;
use crate::postgres::program::{self, FakeTime};
use crate::util::error::{Error, Result};

pub async fn enqueue(crew: &mut Crew, count: u32) -> Result<()> {
    for _ in 0..count {
        crew.sync_clock().await?;
        let known = crew.queue.jobs.all().len();

        match crew.scenario.design.has(Op::Enqueue) {
            true => by_design(crew, known as i64 + 1).await?,
            false => by_program(crew)?,
        }

        crew.audit().await?;
        if crew.queue.jobs.all().len() == known {
            return Err(Error::input(
                "a job was submitted, but the `jobs` query shows no new one",
            ));
        }
        crew.pace.note_news(crew.journal.now);
    }
    Ok(())
}

fn by_program(crew: &mut Crew) -> Result<()> {
    let host = &crew.lab.host;
    let Some(line) = &host.programs.submit else {
        return Err(Error::input(
            "nothing can enqueue a job: give --submit CMD, or add a `-- name: enqueue` section to the design",
        ));
    };

    crew.clock.go_on()?;
    let variables: Vec<_> = crew
        .clock
        .fake_time
        .iter()
        .flat_map(FakeTime::variables)
        .collect();
    let done = program::run_to_end(
        line,
        "submit",
        host.upstream()?,
        crew.clock.in_database(crew.journal.now),
        &variables,
    );
    crew.clock.stop();
    done
}

async fn by_design(crew: &mut Crew, number: i64) -> Result<()> {
    let params = BuiltinParams {
        job: Some(Value::bigint(number)),
        worker_now: crew.queue.origin.plus(crew.journal.now),
        ..crew.scenario.params()
    };
    let lab = &mut crew.lab;
    let conn = lab.connect(SessionKind::Plain, &params).await?;
    let mut operation = Operation::new(
        Op::Enqueue,
        lab.design.shared_steps(Op::Enqueue),
        Scope::default(),
        false,
    );

    loop {
        let step = operation.step();
        let values = lab.catalog.bind(step, operation.scope(), &params);
        let reply =
            tokio::time::timeout(lab.host.step_timeout, conn.run(None, step, &values)).await;
        let reply = reply.map_err(|_| lab.host.too_slow(step, "`enqueue`"))?;

        if let Err(failure) = &reply {
            return Err(lab.connector().mistake(step, failure));
        }
        if !operation.take(&reply).goes_on() {
            return lab.release(SessionKind::Plain, conn, true).await;
        }
    }
}
