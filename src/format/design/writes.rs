//! Decides from its text whether a statement can write or take locks.
//!
//! The main use is `Design::polls_may_write`. At the end of a run the lab skips idle time, and with it
//! the polls that idle workers would have sent. That loses nothing if a poll which finds no job changes
//! nothing. So when in doubt, a statement counts as a write.

use super::definition::Design;
use super::lex::{self, Lexeme};
use super::step::{Guard, Step};
use crate::model::Op;

impl Step {
    /// Whether the statement's own text writes. The functions that it calls are not considered.
    pub fn writes(&self) -> bool {
        let code = lex::code(&self.text);
        lex::write_verbs(&code).next().is_some() || code.iter().any(|token| token.is("into"))
    }
    /// Whether PostgreSQL may return its rows in any order, so that the lab can sort them to keep runs
    /// repeatable. Rows that come from a function are assumed to be in a deliberate order.
    pub fn leaves_order_open(&self) -> bool {
        let code = lex::code(&self.text);
        let outer = || (0..code.len()).filter(|index| lex::depth(&code[..*index]) == 0);
        let has_outer = |word| outer().any(|index| code[index].is(word));
        let reads_function = || {
            let source = outer().find(|index| code[*index].is("from"));
            let mut name = code[source.map_or(0, |from| from + 1)..].iter();
            let end = name.find(|token| token.is_any(&["(", "where", ",", "join"]));
            end.is_some_and(|end| end.is("("))
        };

        has_outer("returning") || !has_outer("order") && !reads_function()
    }

    /// Whether it is a query that changes nothing itself, but takes row locks or advisory locks.
    pub fn only_locks(&self) -> bool {
        let code = lex::code(&self.text);
        let first = code.iter().find(|token| !token.is("("));
        let is_query = first.is_some_and(|first| first.is_any(&["select", "with"]));

        is_query && !self.writes() && code.windows(2).any(|pair| locks(&pair[0], &pair[1]))
    }
}

impl Design {
    /// Whether skipping an idle worker's polls could lose a write.
    ///
    /// That is so if a claim can write without returning a job. Skipped `beat`s are harmless, because
    /// the next one makes up for them, unless it may be refused for being late. A `beat` with `<`, `>`
    /// or `BETWEEN` in its `WHERE`, or one that calls a routine, is assumed to be of that kind.
    pub fn polls_may_write(&self) -> bool {
        let may_come_too_late = |step: &Step| {
            let code = lex::code(&step.text);
            let mut condition = code.iter().skip_while(|token| !token.is("where"));
            condition.any(|token| token.is_any(&["<", ">", "between"])) || self.calls_routine(step)
        };

        self.steps(Op::Beat).iter().any(may_come_too_late)
            || [Op::Claim, Op::ClaimById].into_iter().any(|op| {
                let working: Vec<_> = self.steps(op).iter().filter(|s| s.does_work()).collect();
                match working[..] {
                    [] => false,
                    [step] => self.may_write_and_return_nothing(step),
                    _ => true,
                }
            })
    }

    /// Whether `step` writes, or calls something of the design's that might.
    pub fn may_write(&self, step: &Step) -> bool {
        let code = lex::code(&step.text);
        lex::write_verbs(&code).next().is_some() || self.calls_own_routine(&code)
    }

    /// Whether `step` calls a function or procedure of the design's, which may write many times.
    pub fn calls_routine(&self, step: &Step) -> bool {
        self.calls_own_routine(&lex::code(&step.text))
    }

    /// Whether a step can write although it returns no row. A plain `UPDATE` or `DELETE` cannot,
    /// because it returns each row that it changes.
    fn may_write_and_return_nothing(&self, step: &Step) -> bool {
        let code = lex::code(&step.text);
        let is_unseen = |index: usize| {
            code[index].is_any(&["insert", "merge"])
                || lex::depth(&code[..index]) > 0
                || matches!(step.guard, Guard::Column(_))
        };
        let moves_sequence = code.iter().any(|f| f.names("nextval") || f.names("setval"));

        lex::write_verbs(&code).any(is_unseen)
            || moves_sequence
            || self.calls_own_routine(&code)
            || self.any_definition(&["rule"], |_| true)
            || self.any_definition(&["trigger"], |trigger| fires_unseen(trigger, &code))
    }

    /// Whether `code` may call a routine that the design defines. A view can hide a call, so using any
    /// of the design's views counts too, if the design has a routine at all.
    fn calls_own_routine(&self, code: &[Lexeme]) -> bool {
        const ROUTINES: &[&str] = &["function", "procedure"];
        let is_used = |definition: &[Lexeme]| is_named_in(defined_name(definition), code);

        let is_call = |first: &Lexeme| first.is_any(&["call", "do"]);
        let through_view =
            || self.any_definition(&["view"], is_used) && self.any_definition(ROUTINES, |_| true);

        code.first().is_some_and(is_call)
            || self.any_definition(ROUTINES, is_used)
            || through_view()
    }

    /// Whether `test` holds for any `CREATE` of one of these kinds of object. It is given the tokens
    /// from the object's name to the end of the statement.
    fn any_definition(&self, kinds: &[&str], test: impl Fn(&[Lexeme]) -> bool) -> bool {
        let passes = |(before, rest): (&[Lexeme], &[Lexeme])| {
            let is_created = before
                .last()
                .is_some_and(|word| word.is_any(&["create", "replace", "constraint", "recursive"]));

            is_created
                && rest[0].is_any(kinds)
                && rest[1..].split(|end| end.is(";")).next().is_some_and(&test)
        };

        self.all_steps()
            .any(|step| lex::any_piece(&step.text, |piece| piece.splits().any(passes)))
    }
}

fn locks(first: &Lexeme, second: &Lexeme) -> bool {
    let is_advisory = |name: String| {
        (name.starts_with("pg_advisory_") || name.starts_with("pg_try_advisory_"))
            && !name.contains("unlock")
    };

    (first.is("for") && second.is_any(&["update", "share", "no", "key"]))
        || (second.is("(") && first.identifier().is_some_and(is_advisory))
}

/// Whether a trigger can write although the claim returns no row. A statement-level trigger fires
/// with no row, and one that runs before a row's write can cancel that write.
fn fires_unseen(trigger: &[Lexeme], claim: &[Lexeme]) -> bool {
    let has = |words| lex::has_any(trigger, words);
    let table = trigger.split(|token| token.is("on")).nth(1);

    !has(&["row"])
        || (has(&["before", "instead"]) && is_named_in(table.and_then(defined_name), claim))
}

/// The name that `tokens` start with, without its schema. `None` if it is not a plain name, as when
/// `format` fills it in.
fn defined_name(tokens: &[Lexeme]) -> Option<String> {
    let end = tokens
        .iter()
        .position(|token| token.is_any(&["(", "as", "for", "with", "referencing"]))?;

    match &tokens[..end] {
        [name] => name.identifier(),
        [.., dot, name] if dot.is(".") => name.identifier(),
        _ => None,
    }
}

/// Whether `code` mentions `name`. An unknown name is assumed to be mentioned.
fn is_named_in(name: Option<String>, code: &[Lexeme]) -> bool {
    name.is_none_or(|name| code.iter().any(|token| token.names(&name)))
}
