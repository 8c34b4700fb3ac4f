//! Decides how to install each statement of a schema that was written for another server.
//!
//! The output of `pg_dump` names roles, tablespaces and settings that the lab's server lacks. The lab
//! runs everything as one role, so the statements that only concern those are left out. A run therefore
//! cannot find a problem with privileges. `postgres/schema.rs` carries out the actions.

use super::lex::{self, Lexeme};
use super::step::Step;

/// The comment that ends a dump. It is kept as a statement, so that the end of the dump is still marked
/// when the design is written out as one file.
pub(super) const END_COMMENT: &str = "-- PostgreSQL database dump complete";

/// How a statement of `schema` or `setup` is installed.
#[derive(Debug, Clone)]
pub enum InstallAction {
    Run,
    /// Runs a dump's `INSERT` with no rewriting. It holds only literals, and a `'now'` among them is
    /// data.
    RunVerbatim,
    /// Runs this in its place.
    RunAs(Step),
    /// A dump's `CREATE EXTENSION`, which runs if the server can install it.
    Extension(String),
    /// Resets the settings that a dump made.
    EndDump,
    Skip,
}

/// The actions for one section's statements, in their order.
pub fn install_actions(steps: &[Step]) -> Vec<InstallAction> {
    let mut in_dump = false;
    let action = |step: &Step| {
        let code = lex::code(&step.text);

        if step.text == END_COMMENT {
            in_dump = false;
            InstallAction::EndDump
        } else if starts_dump(&code) {
            // The dump's empty search path is skipped. The lab's finds the same objects, since a
            // dump qualifies every name.
            in_dump = true;
            InstallAction::Skip
        } else if is_foreign_setting(&code)
            || is_about_roles(&code)
            || is_about_database(&code)
            || in_dump && is_administrative(&code)
        {
            InstallAction::Skip
        } else if let Some(policy) = policy_for_everyone(step, &code) {
            InstallAction::RunAs(policy)
        } else if in_dump && starts(&code, "insert into") && is_literal_insert(&code) {
            InstallAction::RunVerbatim
        } else if in_dump && starts(&code, "create extension if not exists") {
            let name = code.get(5).and_then(Lexeme::identifier);
            name.map_or(InstallAction::Run, InstallAction::Extension)
        } else {
            InstallAction::Run
        }
    };

    steps.iter().map(action).collect()
}

/// Every `pg_dump` since 10.3 empties the search path before it makes anything.
pub(super) fn starts_dump(code: &[Lexeme]) -> bool {
    starts(
        code,
        "select pg_catalog . set_config ( 'search_path' , '' , false )",
    )
}

/// Whether a comment is one such as `-- Name: jobs; Type: TABLE; Schema: public; Owner: app`.
pub(super) fn is_heading(comment: &str) -> bool {
    comment.contains("; Type: ")
}

fn starts(code: &[Lexeme], words: &str) -> bool {
    let mut tokens = code.iter();
    words
        .split(' ')
        .all(|word| tokens.next().is_some_and(|token| token.is(word)))
}

fn starts_any(code: &[Lexeme], phrases: &[&str]) -> bool {
    phrases.iter().any(|words| starts(code, words))
}

/// Whether this is one of a dump's `SET` lines that could fail or do harm on the lab's server.
fn is_foreign_setting(code: &[Lexeme]) -> bool {
    starts_any(
        code,
        &[
            // Unknown before PostgreSQL 17.
            "set transaction_timeout = 0",
            // The file has been read as Unicode, and is sent as UTF-8.
            "set client_encoding",
            "set default_tablespace",
            "set row_security = off",
        ],
    )
}

/// Whether the statement only concerns roles. The lab has one role, which owns and runs everything.
fn is_about_roles(code: &[Lexeme]) -> bool {
    let changes_owner = matches!(code, [alter, .., before, owner, to, _]
        if alter.is("alter") && owner.is("owner") && to.is("to")
            // `RENAME COLUMN owner TO holder` and `ADD COLUMN n int, OWNER TO app` do more.
            && !before.is(",") && !code.iter().any(|word| word.is("rename")));
    let grantees = code.rsplit(|word| word.is_any(&["to", "from"])).next();
    let grants_to_others = starts_any(code, &["grant", "revoke", "alter default privileges"])
        && grantees.is_some_and(names_only_other_roles);

    changes_owner
        || grants_to_others
        || starts_any(
            code,
            &["set session authorization", "reset session authorization"],
        )
}

fn names_only_other_roles(list: &[Lexeme]) -> bool {
    const OWN: [&str; 5] = [
        "public",
        "current_user",
        "current_role",
        "session_user",
        "leaselab",
    ];
    !list.iter().any(|role| role.is_any(&OWN))
}

/// Whether the statement creates or drops the database or `public`, which exist already.
fn is_about_database(code: &[Lexeme]) -> bool {
    let is_public = code.last().is_some_and(|name| name.names("public"));

    starts_any(code, &["create database", "drop database"])
        || is_public && starts_any(code, &["create schema", "drop schema"])
}

/// Whether the statement is about rights, replication, DDL hooks or planner statistics. These do
/// not affect a race, and most need a superuser.
fn is_administrative(code: &[Lexeme]) -> bool {
    const OBJECTS: &[&str] = &["publication", "subscription", "event trigger"];
    let after = |verbs: &str, objects| {
        starts(code, verbs) && starts_any(&code[verbs.split(' ').count()..], objects)
    };

    ["create", "alter", "drop", "comment on"]
        .iter()
        .any(|verbs| after(verbs, OBJECTS))
        || after("comment on", &["extension", "schema", "database"])
        || after(
            "select * from pg_catalog .",
            &["pg_restore_relation_stats", "pg_restore_attribute_stats"],
        )
        || starts_any(
            code,
            &[
                "grant",
                "revoke",
                "alter default privileges",
                "security label",
            ],
        )
}

/// Whether this looks like `pg_dump --inserts`: a qualified table, and only literals.
fn is_literal_insert(code: &[Lexeme]) -> bool {
    const WORDS: &[&str] = &[
        "null", "true", "false", "default", "on", "conflict", "do", "nothing",
    ];
    let is_literal = |token: &Lexeme| token.kind != lex::Kind::Word || token.is_any(WORDS);
    let values = code.iter().position(|word| word.is("values"));

    code.get(3).is_some_and(|dot| dot.is("."))
        && values.is_some_and(|at| code[at + 1..].iter().all(is_literal))
}

/// Rewrites a `CREATE POLICY` to apply to `PUBLIC`, because the roles that it names do not exist.
fn policy_for_everyone(step: &Step, code: &[Lexeme]) -> Option<Step> {
    if !starts(code, "create policy") {
        return None;
    }
    let head = code.split(|word| word.is_any(&["using", "with"])).next()?;
    let roles = &head[head.iter().position(|word| word.is("to"))? + 1..];
    let range = roles.first()?.range.start..roles.last()?.range.end;

    let text = lex::edited(&step.text, vec![(range, "PUBLIC".into())]);
    Some(Step::plain(&text, step.place.clone()))
}
