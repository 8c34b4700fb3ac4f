use proptest::prelude::*;

use super::*;
use crate::util::seeded;

const SAMPLE: &str = include_str!("../../../tests/samples/v1/trace.jsonl");

fn events(bytes: &[u8]) -> crate::util::error::Result<(Vec<Event>, Reading)> {
    let mut events = Vec::new();
    read::parse(bytes, "test", |event| events.push(event)).map(|reading| (events, reading))
}

#[test]
fn what_is_read_is_written_back_the_same() {
    let mut bytes = Vec::new();
    (0..)
        .zip(events(SAMPLE.as_bytes()).unwrap().0)
        .for_each(|(seq, event)| encode(&event, seq, &mut bytes));
    let text = String::from_utf8(bytes).unwrap();
    assert_eq!(text.lines().count(), SAMPLE.lines().count());
    for (written, stored) in text.lines().zip(SAMPLE.lines()) {
        let [written, stored] = [written, stored]
            .map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).unwrap());
        assert!(
            stored
                .iter()
                .all(|(key, value)| written.get(key) == Some(value)),
            "{stored:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_trace_cut_anywhere_keeps_its_whole_lines(end in SAMPLE.find('\n').unwrap()..SAMPLE.len()) {
        let kept = &SAMPLE.as_bytes()[..end];
        let is_whole = kept.ends_with(b"\n") || SAMPLE.as_bytes()[end] == b'\n';
        let (events, reading) = events(kept).unwrap();
        prop_assert_eq!(events.len(), SAMPLE.as_bytes()[..=end].iter().filter(|byte| **byte == b'\n').count());
        prop_assert_eq!(reading.warnings.is_empty(), is_whole);
    }
}
