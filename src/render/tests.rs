//! Checks that a trace whose lines are shuffled, and whose numbers are absurd, can still be indexed and
//! exported.

use proptest::prelude::*;

use super::export;
use super::history::History;
use crate::format::trace;
use crate::util::seeded;

const SAMPLE: &str = include_str!("../../tests/samples/v1/trace.jsonl");

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_in_any_order_with_any_numbers_make_a_history(picks in proptest::collection::vec((0..500_usize, any::<i64>()), 1..30)) {
        let lines: Vec<_> = SAMPLE.lines().collect();
        let edit = |(pick, number): &(usize, i64)| lines[pick % lines.len()].replace(":1000,", &format!(":{number},")).replace(":0}", &format!(":{number}}}"));
        let text = picks.iter().map(edit).collect::<Vec<_>>().join("\n");
        let mut history = History::default();
        let reading = trace::parse(text.as_bytes(), "test", |event| history.push(event)).unwrap();
        prop_assert_eq!(reading.known_lines, picks.len());
        prop_assert!(history.end().0 as usize >= picks.len());
        prop_assert!(history.events_until(history.end()).is_sorted_by_key(|(_, event)| event.t));
        prop_assert!(export::render(history, export::Format::Html, false).is_ok());
    }
}
