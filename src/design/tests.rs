use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::builtin;
use crate::error::Result;
use crate::model::Op;
use crate::seeded;
use crate::source::Source;

fn parse(text: &str) -> Result<Arc<Design>> {
    Design::parse(&Source::embedded("test", text))
}

fn sent(sql: &str) -> String {
    parse(&format!("-- extends: fenced\n-- name: complete\n{sql}"))
        .unwrap()
        .steps(Op::Complete)[0]
        .sql(Mode::Simulated)
}

#[test]
fn only_real_parameters_are_replaced() {
    assert_eq!(
        sent("SELECT :job::text, x=:Token, xs[1:n], xs[:job], :job"),
        "SELECT $1::text, x=$2, xs[1:n], xs[$1], $1"
    );
    let untouched = "SELECT ':a;', E'\\':b;', \":c;\", $$:d;$$, $t$ $$ :e; $t$ /* :f; /* ; */ */, 'é' -- :g;\n, 'CURRENT_TIMESTAMP'";
    assert_eq!(sent(untouched), untouched);
}

#[test]
fn timeouts_are_redirected_but_columns_of_that_name_are_not() {
    assert_eq!(
        sent("SET LOCAL lock_timeout = '1s'"),
        "SET LOCAL leaselab.lock_timeout = '1s'"
    );
    assert_eq!(
        sent("SELECT set_config('lock_timeout', '1s', true)"),
        "SELECT set_config('leaselab.lock_timeout', '1s', true)"
    );
    assert_eq!(
        sent("UPDATE queues SET lock_timeout = 1"),
        "UPDATE queues SET lock_timeout = 1"
    );
}

#[test]
fn a_new_claim_does_not_inherit_the_claim_by_id() {
    assert!(parse("-- extends: fenced").unwrap().has(Op::ClaimById));
    assert!(
        !parse("-- extends: fenced\n-- name: claim\nSELECT 1 AS job")
            .unwrap()
            .has(Op::ClaimById)
    );
}

#[test]
fn a_guard_may_trail_its_statement() {
    let design =
        parse("-- extends: fenced\n-- name: complete\nDELETE FROM a; -- guard\nDELETE FROM b;")
            .unwrap();
    assert_eq!(
        design
            .steps(Op::Complete)
            .iter()
            .map(|step| &step.guard)
            .collect::<Vec<_>>(),
        [&Guard::ChangesRow, &Guard::ReturnsRow]
    );
}

#[test]
fn every_built_in_flattens_to_itself() {
    for name in builtin::DESIGNS.names() {
        let flat = Design::open(name).unwrap().flatten();
        assert_eq!(parse(&flat).unwrap().flatten(), flat, "{name}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn quoted_text_is_never_split_or_rewritten(text in "[a-z:;é工 \n#-]{0,20}", quote in select(&["'", "\"", "$$", "$q$"][..])) {
        let sql = format!("SELECT {quote}x{text}{quote}");
        prop_assert_eq!(sent(&format!("{sql}, :job;\nSELECT 2")), format!("{sql}, $1"));
    }

    #[test]
    fn any_text_gives_an_error_or_a_design_that_reads_back(pieces in proptest::collection::vec(select(&[
        "\n-- name: complete\n", "\n--name:setup\n", "\n-- step: a\n", "\n-- guard\n", "\n-- guard: é\n", "-- optional\n", "SELECT", "BEGIN", "COMMIT", "ATOMIC", "END",
        "DO", " ", "\n", ";", "'", "$$", "$1", ":", "::", "job", "(", ")", "[", "/*", "*/", "\\", "工", "CURRENT_TIMESTAMP",
    ][..]), 0..25)) {
        if let Ok(design) = parse(&format!("-- extends: fenced\n-- name: fail\n{}", pieces.concat())) {
            let sql = |design: &Design| design.all_steps().map(|step| step.sql(Mode::Simulated).split("--").next().map(String::from)).collect::<Vec<_>>();
            prop_assert_eq!(sql(&parse(&design.flatten()).unwrap()), sql(&design));
        }
    }
}
