//! The default schema: the lab's own migrations, which a design gets if it has no `schema` section.
//!
//! The files are in `migrations/`, and `parse.rs` adds their statements to the design. Other modules
//! ask `has` whether a statement is one of them, because these are trusted where a user's SQL is not.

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

/// Whether `step` is a statement of the lab's migrations. The text is compared, not the origin, because
/// a design from a trace or an editor holds the migrations in its own `schema` section.
pub fn has(step: &Step) -> bool {
    static ALL: LazyLock<HashSet<String>> = LazyLock::new(|| steps().iter().map(plain).collect());
    ALL.contains(&plain(step))
}

fn plain(step: &Step) -> String {
    lex::one_line(&lex::code(&lex::without_comments(&step.text)))
}

impl Design {
    /// Whether the design has the default schema, but its SQL is written for other tables. The default
    /// `jobs` and `schema_migrations` would then clash with the tables that an application creates.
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
