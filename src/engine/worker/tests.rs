use std::sync::Arc;

use tokio_postgres::types::Type;

use super::*;
use crate::format::source::Source;
use crate::model::value::Value;
use crate::postgres::{Failure, Rows};

fn design(sections: &str) -> Arc<Design> {
    Design::parse(&Source::embedded(
        "test",
        &format!("-- extends: fenced\n{sections}"),
    ))
    .unwrap()
}

fn jobs(ids: &[i64]) -> Reply {
    Ok(Rows {
        columns: [("job".into(), Type::INT8)].into(),
        rows: ids.iter().map(|id| vec![Value::bigint(*id)]).collect(),
        count: ids.len() as u64,
    })
}

fn done() -> Reply {
    Ok(Rows::default())
}

/// The steps that a reaper pass sends, each with its job, when it gets these replies.
fn pass(reap: &str, replies: &[Reply]) -> (Vec<String>, Progress) {
    let mut pass = Operation::new(
        Op::Reap,
        design(&format!("-- name: reap\n{reap}")).shared_steps(Op::Reap),
        Scope::default(),
        false,
    );
    let (mut sent, mut progress) = (Vec::new(), Progress::Continues);
    for reply in replies {
        sent.push(format!(
            "{}{}",
            pass.step().text,
            pass.scope()
                .job()
                .map(|job| format!(" {job}"))
                .unwrap_or_default()
        ));
        progress = pass.take(reply);
    }
    (sent, progress)
}

#[test]
fn rows_that_share_a_transaction_share_its_commit() {
    let (sent, progress) = pass(
        "BEGIN; list; fix; COMMIT; tell",
        &[
            done(),
            jobs(&[1, 2]),
            done(),
            done(),
            done(),
            done(),
            done(),
        ],
    );
    assert_eq!(
        sent,
        [
            "BEGIN", "list", "fix 1", "fix 2", "COMMIT 2", "tell 2", "tell 1"
        ]
    );
    assert!(matches!(progress, Progress::Done(scopes) if scopes.len() == 2));
}

#[test]
fn a_refusal_ends_only_its_own_row() {
    let (sent, progress) = pass(
        "list; BEGIN; fix; COMMIT",
        &[jobs(&[1, 2]), done(), jobs(&[]), done(), done(), done()],
    );
    assert_eq!(
        sent,
        ["list", "BEGIN 1", "fix 1", "BEGIN 2", "fix 2", "COMMIT 2"]
    );
    assert!(matches!(progress, Progress::Done(scopes) if scopes.len() == 1));
}

#[test]
fn tries_are_bounded() {
    assert!(matches!(
        pass("a", &vec![Err(Failure::LinkLost); 7]).1,
        Progress::Repeats(_)
    ));
    assert!(matches!(
        pass("a", &vec![Err(Failure::LinkLost); 8]).1,
        Progress::GivenUp(_)
    ));
}

#[test]
fn a_job_is_given_up_with_the_transaction_that_held_it() {
    let design = design("-- name: claim\nBEGIN; lock;\n-- name: complete\nwrite; COMMIT;");
    let mut worker = Worker::new(&design, false, false);
    assert_eq!(
        [
            worker.take(&design, &done()),
            worker.take(&design, &jobs(&[1]))
        ],
        [Outcome::Stepped, Outcome::Claimed]
    );
    worker.succeed(&design);
    assert!(matches!(
        worker.take(&design, &Err(Failure::LinkLost)),
        Outcome::Ended(_, Ending::Abandoned(_))
    ));
    assert!(worker.is_idle() && !worker.in_transaction());
}
