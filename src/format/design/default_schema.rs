//! The lab's own migrations, which a design with no `schema` section gets.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::definition::Design;
use super::lex::{self, words};
use super::section::Section;
use super::split::statements;
use super::step::Step;
use crate::format::builtin;
use crate::format::source::Source;

pub fn steps() -> Vec<Step> {
    let migrations = builtin::MIGRATIONS.entries().into_iter();
    migrations
        .flat_map(|(name, sql)| {
            statements(&Source::embedded(&format!("migration {name}"), sql))
                .expect("the migrations are tested")
        })
        .collect()
}

/// Goes by the text, since a trace or an edited copy holds the migrations as its own `schema`.
pub fn has(step: &Step) -> bool {
    static ALL: LazyLock<HashSet<String>> = LazyLock::new(|| steps().iter().map(plain).collect());
    ALL.contains(&plain(step))
}

fn plain(step: &Step) -> String {
    lex::one_line(&lex::code(&lex::without_comments(&step.text)))
}

impl Design {
    /// Whether it has the default schema, but is written for other tables. That schema's `jobs` and
    /// `schema_migrations` would be in the way of an application's own.
    pub fn has_unused_default_schema(&self) -> bool {
        let own = self
            .sections()
            .filter(|section| *section != Section::Schema);
        let named: HashSet<String> = own
            .flat_map(|section| self.steps(section))
            .flat_map(|step| words(&step.text))
            .collect();
        let is_used = named.contains("ledger")
            && (named.contains("fencing_token") || named.contains("lease_expires_at"));

        !is_used && self.steps(Section::Schema).iter().all(has)
    }
}
