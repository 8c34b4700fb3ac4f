//! The search's choices, from situations that are written out and need no database.

use std::time::Duration;

use super::budget::{Budget, Used};
use super::choice::{self, Choice};
use super::node::Node;
use super::plan::Plan;
use super::reduction;
use super::situation::Situation;
use crate::engine::sim::{ActorStatus, NextStatement};
use crate::explore::{BoundFlags, Options, Restoring};
use crate::format::design::{Design, StepKind};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Target;
use crate::util::text;

fn plan(design: &str, faults: u8) -> Plan {
    let design = Design::open(design).unwrap();
    let flags =
        format!("--producers 0 --claims 1 --expiries 1 --stops 0 --depth 0 --faults {faults}");
    let bound = flags
        .parse::<BoundFlags>()
        .unwrap()
        .for_sql(&design, &Target::default());
    let options = Options {
        bound,
        outside: None,
        prunes: true,
        first_only: false,
        seed: 0,
        time_limit: Duration::ZERO,
        overtime: Duration::ZERO,
        time_limit_after_finding: Duration::ZERO,
        schedules_after_finding: None,
    };
    Plan::new(&design, options, Restoring::Snapshot)
}

fn about_to(op: Op, kind: StepKind) -> ActorStatus {
    ActorStatus {
        can_move: true,
        is_idle: op == Op::Claim,
        next: Some(NextStatement {
            op,
            index: 0,
            kind,
            commits: kind == StepKind::Query,
        }),
        ..ActorStatus::default()
    }
}

fn situation(a: ActorStatus, b: ActorStatus) -> Situation {
    Situation {
        has_begun: true,
        actors: vec![
            ("A".into(), Budget::Claim(0), a),
            ("B".into(), Budget::Claim(1), b),
        ],
        end_of_leases: Some(Millis::secs(1)),
        deadlines: vec![Millis::secs(1)],
        ..Situation::default()
    }
}

fn all_after(plan: &Plan, situation: &Situation, used: Used) -> Vec<Choice> {
    choice::all(
        plan,
        situation,
        &Node {
            used,
            ..Node::default()
        },
    )
}

fn lines(choices: &[Choice]) -> Vec<String> {
    choices
        .iter()
        .map(|choice| text::list(&choice.commands))
        .collect()
}

#[test]
fn a_busy_worker_can_be_faulted_while_the_budget_lasts() {
    let situation = situation(
        about_to(Op::Complete, StepKind::Query),
        ActorStatus {
            is_idle: true,
            ..ActorStatus::default()
        },
    );
    let choices = |faults| {
        lines(&all_after(
            &plan("fenced", faults),
            &situation,
            Used::default(),
        ))
    };

    assert_eq!(choices(0), ["step A", "expire"]);
    assert_eq!(
        choices(1),
        ["kill A", "step A", "drop-ack A, step A", "expire"]
    );
}

#[test]
fn a_claim_needs_its_budget_but_its_retry_does_not() {
    let plan = plan("fenced", 0);
    let idle = about_to(Op::Claim, StepKind::Query);
    let situation = situation(
        idle.clone(),
        ActorStatus {
            is_retrying: true,
            ..idle
        },
    );
    let used = Used::default().plus(
        &[Budget::Claim(0), Budget::Claim(1), Budget::Expiry],
        &plan.bound,
    );

    assert_eq!(
        lines(&all_after(&plan, &situation, used.unwrap())),
        ["step B"]
    );
}

#[test]
fn a_clock_is_skewed_only_for_sql_that_reads_it() {
    let is_tried = |design| {
        let casts = all_after(&plan(design, 1), &Situation::default(), Used::default());
        lines(&casts).concat().contains("skew")
    };

    assert!(is_tried("worker-clock"));
    assert!(!is_tried("fenced"));
}

#[test]
fn after_a_begin_only_its_sender_or_the_clock_moves() {
    let plan = plan("locked-gate", 0);
    let situation = situation(
        about_to(Op::Complete, StepKind::Query),
        about_to(Op::Claim, StepKind::Query),
    );
    let used = Used::default()
        .plus(&[Budget::Claim(0)], &plan.bound)
        .unwrap();
    let after = |openers: &[(ActorName, Op)]| {
        let mut choices = all_after(&plan, &situation, used);
        let node = Node {
            used,
            openers: openers.to_vec(),
            ..Node::default()
        };
        reduction::prune(&plan, &node, &situation, &mut choices);
        lines(&choices)
    };

    assert_eq!(after(&[]), ["step A", "step B", "expire"]);

    // This design's `fail` reads `now()`, and its `complete` only `clock_timestamp()`.
    assert_eq!(after(&[("A".into(), Op::Fail)]), ["step A", "expire"]);
    assert_eq!(after(&[("A".into(), Op::Complete)]), ["step A"]);
}

#[test]
fn a_rare_time_or_a_stop_is_tried_only_within_the_depth() {
    let mut plan = plan("fenced", 1);
    plan.bound.stops = 1;
    plan.bound.depth = 2;
    let situation = situation(
        about_to(Op::Claim, StepKind::Query),
        ActorStatus {
            is_idle: true,
            ..ActorStatus::default()
        },
    );
    let after = |spent: &[Budget]| {
        lines(&all_after(
            &plan,
            &situation,
            Used::default().plus(spent, &plan.bound).unwrap(),
        ))
    };

    assert_eq!(
        after(&[]),
        [
            "step A",
            "drop-ack A, step A",
            "step A into",
            "expire",
            "jump 1s",
            "jump 8640001s"
        ]
    );
    assert_eq!(after(&[Budget::Fault]), ["step A", "step A into", "expire"]);
}

#[test]
fn workers_start_in_any_order_if_the_sql_may_order_their_names() {
    let mut plan = plan("fenced", 0);
    let idle = about_to(Op::Claim, StepKind::Query);
    let situation = situation(idle.clone(), idle);

    for may_order in [true, false] {
        plan.treats_names_alike = !may_order;
        let mut choices = all_after(&plan, &situation, Used::default());
        reduction::prune(&plan, &Node::default(), &situation, &mut choices);

        assert_eq!(lines(&choices).contains(&"step B".into()), may_order);
    }
}

#[test]
fn overtime_is_granted_only_to_a_search_that_will_end_within_it() {
    use crate::explore::WorkLeft::{About, AtLeast};
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let options = Options {
        time_limit: minutes(5),
        overtime: minutes(5),
        ..plan("fenced", 0).options
    };

    for (left, allowed) in [
        (About(minutes(2)), 10),
        (About(minutes(7)), 5),
        (AtLeast(minutes(2)), 5),
    ] {
        assert_eq!(
            options.time_allowed(minutes(4), Some(left)),
            minutes(allowed)
        );
    }
}
