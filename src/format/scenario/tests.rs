use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::format::builtin;
use crate::model::Millis;
use crate::util::error::Result;
use crate::util::seeded;

const WORDS: &[&str] = &[
    "A",
    "b.HEARTBEAT",
    "reaper",
    "at",
    "done",
    "once",
    "poison",
    "on",
    "work",
    "complete.write",
    "claim",
    "1",
    "0s",
    "1.5",
    "s",
    "-2s",
    "500ms",
    "work=1s",
    "job=",
    "=",
    "name=工",
    "key=k",
    "fails=2",
    "moves=3",
    "99999999999999999999",
];

fn words() -> impl Strategy<Value = String> {
    (
        select(&USAGE[..]),
        proptest::collection::vec(select(WORDS), 0..4),
    )
        .prop_map(|((verb, _), words)| format!("{verb} {}", words.join(" ")))
}

fn reread(text: &str) -> Result<Scenario> {
    Scenario::from_stored("test", text, Arc::default())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_line_that_parses_prints_as_one_that_means_the_same(lines in proptest::collection::vec(words(), 20)) {
        let parsed: Vec<Line> = lines.iter().filter_map(|line| line.parse().ok()).collect();
        // If too few cases have a line that parses, proptest fails the test.
        prop_assume!(!parsed.is_empty());
        for line in parsed {
            prop_assert_eq!(line.command.to_string().parse::<Line>().map(|again| again.command), Ok(line.command));
        }
    }

    #[test]
    fn a_saved_scenario_reads_back_whatever_its_text(title in "\\PC{0,12}", caption in "(?s)x.{0,12}x", lease in 1..100_000_000_i64, seed: u64) {
        let settings = Settings { lease: Millis(lease), seed, outside: Some(Outside::Key), reaper: Some(Millis::ZERO), ..Settings::default() };
        let scenario = Scenario::new(title.trim(), Arc::default(), settings, vec![Command::Say(caption).into()]);
        let again = reread(&scenario.to_toml("fenced")).unwrap();
        prop_assert_eq!((again.title, again.settings, again.script), (scenario.title, scenario.settings, scenario.script));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line(at in 0..400_usize, cut in 0..9_usize, junk in "\\PC{0,4}") {
        let mut text = builtin::PLAYGROUND.to_owned();
        text.replace_range(at.min(text.len())..(at + cut).min(text.len()), &junk);
        prop_assert!(reread(&text).err().is_none_or(|error| error.to_string().starts_with("test:")));
    }
}
