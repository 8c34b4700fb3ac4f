//! Finds the `SET lock_timeout` clauses of functions and procedures.
//!
//! The scheduler applies timeouts itself (see `timeout.rs`), but it cannot read a routine's setting
//! from outside while the routine runs. So the value is taken from the SQL, and is applied to the whole
//! of each step that calls the routine. The other timeouts have no effect in such a clause, because
//! their timers start before or after the routine.

use std::collections::BTreeMap;

use super::definition::Design;
use super::lex::{self, words};
use super::reach::subject;
use super::section::Section;
use super::step::Step;
use super::timeout::{read_timeout, unquoted};
use crate::model::{Millis, Op};

impl Design {
    /// The lock timeout of each step that calls such a routine, directly or through other routines. The
    /// key is the operation and the step's index. Zero means off.
    pub fn routine_lock_timeouts(&self) -> BTreeMap<(Op, usize), Millis> {
        let defining = [Section::Schema, Section::Setup].into_iter();
        let mut callers: Vec<(String, &Step)> = defining
            .flat_map(|section| self.steps(section))
            .filter_map(|step| Some((routine_name(step)?, step)))
            .collect();
        let mut timeouts: BTreeMap<String, Millis> = callers
            .iter()
            .filter_map(|(name, step)| Some((name.clone(), own_timeout(step)?)))
            .collect();
        let called = |timeouts: &BTreeMap<_, Millis>, step: &Step| {
            words(&step.text).find_map(|word| timeouts.get(&word).copied())
        };

        while let Some((index, timeout)) =
            (0..callers.len()).find_map(|index| Some((index, called(&timeouts, callers[index].1)?)))
        {
            timeouts
                .entry(callers.swap_remove(index).0)
                .or_insert(timeout);
        }

        let steps = self.operations().flat_map(|op| {
            let own = self.steps(op).iter().enumerate();
            own.map(move |(index, step)| ((op, index), step))
        });
        steps
            .filter_map(|(place, step)| Some((place, called(&timeouts, step)?)))
            .collect()
    }
}

fn routine_name(step: &Step) -> Option<String> {
    let code = lex::code(&step.text);
    let mut head = code.iter().take(4);
    head.any(|token| token.is_any(&["function", "procedure"]))
        .then(|| subject(&code))?
}

fn own_timeout(step: &Step) -> Option<Millis> {
    lex::code(&step.text).windows(4).find_map(|clause| {
        let is_timeout = clause[0].is("set") && clause[1].names("lock_timeout");
        is_timeout.then(|| read_timeout(unquoted(&clause[3])).ok())?
    })
}
