//! Works out which parts of a schema a design's SQL can reach.
//!
//! A company's dump has hundreds of tables that the queue never touches. A search should not spend time
//! restoring them, nor turn an optimisation off because of SQL in them that never runs.
//!
//! The analysis starts with the words of the operations and queries. A definition is reached if its
//! name is among the words, and then adds its own words, until nothing changes. Names are compared
//! without their schemas and also inside strings, which can only make more count as reached. If
//! `EXECUTE` is reached, everything is.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::default_schema;
use super::definition::{Design, Reach};
use super::lex::{self, Lexeme, words};
use super::section::Section;
use super::step::Step;

/// The functions, keywords and date strings through which SQL can read the clock.
pub const CLOCK_WORDS: [&str; 15] = [
    "now",
    "age",
    "today",
    "tomorrow",
    "yesterday",
    "timeofday",
    "uuidv7",
    "clock_timestamp",
    "statement_timestamp",
    "transaction_timestamp",
    "current_timestamp",
    "current_date",
    "current_time",
    "localtimestamp",
    "localtime",
];
const DEFINING: [Section; 2] = [Section::Schema, Section::Setup];

/// One statement of `schema` or `setup`.
struct Definition {
    /// The object that the statement defines or fills. If `None`, the statement always counts as
    /// reached.
    subject: Option<String>,
    words: HashSet<String>,
    adds_rows: bool,
}

impl Design {
    /// The design as a search should analyse it. The definitions that `--setup` has `installed` are
    /// added, and those that no operation or query can reach are removed. What is installed in the
    /// database is still the whole design, [`Self::as_written`].
    pub fn for_search(self: &Arc<Self>, installed: Vec<Step>) -> Arc<Self> {
        let mut design = Self::clone(self);
        Arc::make_mut(design.sections.entry(Section::Setup).or_default()).extend(installed);
        let running = design
            .sections()
            .filter(|section| !DEFINING.contains(section));
        let reach = Reach::of(&design, running, false);

        for section in DEFINING {
            let steps = Arc::make_mut(design.sections.entry(section).or_default());
            steps.retain(|step| {
                subject(&lex::code(&step.text))
                    .is_none_or(|name| reach.unreached.binary_search(&name).is_err())
            });
        }
        design.analysed = Some(Arc::new((Self::clone(self), reach)));
        Arc::new(design)
    }

    pub fn as_written(&self) -> &Self {
        self.analysed.as_ref().map_or(self, |analysed| &analysed.0)
    }

    /// What these sections alone can reach. `None` unless the design came from `for_search`.
    pub fn reach_of(&self, sections: impl IntoIterator<Item = Section>) -> Option<Reach> {
        self.analysed
            .as_ref()
            .map(|_| Reach::of(self, sections.into_iter(), true))
    }

    /// Outside a search everything counts as reached.
    pub fn reach(&self) -> &Reach {
        static ALL: Reach = Reach {
            unreached: Vec::new(),
            words: Vec::new(),
        };
        self.analysed.as_ref().map_or(&ALL, |analysed| &analysed.1)
    }
}

impl Reach {
    pub fn may_read_clock(&self) -> bool {
        self.words.is_empty()
            || self
                .words
                .iter()
                .any(|word| CLOCK_WORDS.contains(&word.as_str()))
    }

    /// What the `running` sections can reach. `any_may_be_filled` says that other sections may have put
    /// rows in any table. Without it, a table that is not reached has rows only if the schema inserts
    /// them.
    fn of(
        design: &Design,
        running: impl Iterator<Item = Section>,
        any_may_be_filled: bool,
    ) -> Self {
        let mut reached: HashSet<String> = running
            .flat_map(|section| design.steps(section))
            .flat_map(|step| words(&step.text))
            .collect();
        let defining = DEFINING.iter().flat_map(|section| design.steps(*section));
        let mut unread: Vec<Definition> = defining.map(Definition::of).collect();
        let filled: HashSet<String> = unread
            .iter()
            .filter(|next| next.adds_rows)
            .filter_map(|next| next.subject.clone())
            .collect();
        let subjects: HashSet<String> = unread
            .iter()
            .filter_map(|next| next.subject.clone())
            .collect();

        loop {
            // A table with a foreign key to a reached table is reached too, if it can have rows: a
            // delete would cascade to them, or be refused because of them.
            let refers_to_reached = |next: &Definition, subject: &String| {
                (any_may_be_filled || filled.contains(subject))
                    && next.words.contains("references")
                    && next
                        .words
                        .iter()
                        .any(|word| subjects.contains(word) && reached.contains(word))
            };
            let is_reached = |next: &mut Definition| {
                next.subject.as_ref().is_none_or(|subject| {
                    reached.contains(subject) || refers_to_reached(next, subject)
                })
            };
            let found: Vec<Definition> = unread.extract_if(.., is_reached).collect();
            if found.is_empty() {
                break;
            }
            reached.extend(found.into_iter().flat_map(|next| next.words));
        }

        // SQL that is built at run time could name anything.
        if reached.contains("execute") {
            return Self::default();
        }
        let unreached: BTreeSet<String> =
            unread.into_iter().filter_map(|next| next.subject).collect();
        Self {
            unreached: unreached.into_iter().collect(),
            words: reached.into_iter().collect(),
        }
    }
}

impl Definition {
    fn of(step: &Step) -> Self {
        let code = lex::code(&step.text);
        let starts_with = |verbs: &[&str]| code.first().is_some_and(|verb| verb.is_any(verbs));
        let mut words: HashSet<String> = words(&step.text).collect();

        // `GRANT`, `COMMENT` and the like name objects without making them run, so their words do not
        // count. Nor does the `EXECUTE` in a trigger's definition or in the lab's own migrations, since
        // neither can lead to an object that the text does not name.
        if starts_with(&["grant", "revoke", "comment"])
            || code.iter().any(|token| token.is_any(&["setval", "owned"]))
                && subject(&code).is_none()
        {
            words.clear();
        } else if code.iter().take(4).any(|token| token.is("trigger"))
            || starts_with(&["do"]) && default_schema::has(step)
        {
            words.remove("execute");
        }

        Self {
            subject: subject(&code),
            adds_rows: starts_with(&["insert", "copy"]),
            words,
        }
    }
}

/// The name of the object that a statement defines, alters or fills. For an index, a trigger or a
/// policy, that is its table. `None` if it is unclear, or if the table is a partition or a child, since
/// those can be used through their parent without being named.
pub(super) fn subject(code: &[Lexeme]) -> Option<String> {
    const OWN_NAME: &[&str] = &[
        "table",
        "view",
        "function",
        "procedure",
        "sequence",
        "into",
        "copy",
    ];
    const ON_TABLE: &[&str] = &["index", "trigger", "policy"];

    let is_part_of_another = code
        .windows(2)
        .any(|pair| pair[0].is("partition") && pair[1].is("of") || pair[0].is("inherits"));
    if !code.first()?.is_any(&["create", "alter", "insert", "copy"]) || is_part_of_another {
        return None;
    }
    let kind = code
        .iter()
        .take(5)
        .position(|token| token.is_any(OWN_NAME) || token.is_any(ON_TABLE))?;
    let start = match code[kind].is_any(ON_TABLE) {
        true => code.iter().position(|token| token.is("on"))?,
        false => kind,
    };

    let rest = code[start + 1..]
        .iter()
        .skip_while(|token| token.is_any(&["if", "not", "exists", "only"]));
    let name = match rest.take(3).collect::<Vec<_>>()[..] {
        [_, dot, name] if dot.is(".") => name,
        [name, ..] => name,
        [] => return None,
    };
    // Reached names are collected by `words`, which would never produce a name such as "My Table".
    name.identifier()
        .filter(|name| words(name).eq([name.clone()]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::source::Source;

    fn unreached(schema: &str) -> Vec<String> {
        let text = format!(
            "-- name: schema\n{schema}\n-- name: task t\nSELECT app.take();\n-- name: invariant i\nSELECT FROM jobs;"
        );
        let design = Design::parse(&Source::embedded("d", &text)).unwrap();
        design.for_search(Vec::new()).reach().unreached.clone()
    }

    #[test]
    fn routines_triggers_and_rows_that_refer_lead_to_tables() {
        let schema = "
            CREATE TABLE jobs (id int PRIMARY KEY);
            CREATE TABLE taken (id int);
            CREATE TABLE audit (id int);
            CREATE TABLE IF NOT EXISTS public.notes (job int REFERENCES jobs ON DELETE CASCADE);
            CREATE TABLE tags (job int REFERENCES jobs);
            CREATE TABLE users (seen timestamptz DEFAULT now());
            CREATE INDEX ON users (seen);
            GRANT SELECT ON users TO PUBLIC;
            INSERT INTO notes VALUES (NULL);
            CREATE FUNCTION app.take() RETURNS void LANGUAGE sql AS 'DELETE FROM taken';
            CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM audit; END $$;
            CREATE TRIGGER logs AFTER DELETE ON taken EXECUTE FUNCTION log();";

        assert_eq!(unreached(schema), ["tags", "users"]);
        assert_eq!(
            unreached(&schema.replace("DELETE FROM audit", "EXECUTE 'x'")),
            [""; 0]
        );
    }

    #[test]
    fn the_default_schema_leaves_other_tables_unreached() {
        let text = "-- extends: fenced
-- name: setup
CREATE TABLE users (id int);";
        let design = Design::parse(&Source::embedded("d", text)).unwrap();
        let design = design.for_search(Vec::new());

        assert!(design.reach().unreached.contains(&"users".into()));
    }
}
