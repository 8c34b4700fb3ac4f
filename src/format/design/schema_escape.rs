//! Recognises SQL that could act outside the run's scratch schema, on the user's own server.
//!
//! `confine.rs` refuses whatever is found here. There are two kinds. Some SQL has effects that a
//! rollback does not undo or that belong to no schema, such as `dblink` or `COPY ... TO PROGRAM`. Other
//! SQL cannot be checked by reading it, such as `EXECUTE` of a string that is built at run time.
//! Despite the file's name, this has nothing to do with the outside service that jobs call.

use super::lex::{self, Kind, Lexeme};

/// The prefixes of the `pg_` functions that only read, lock or wait. Any other might act on the server.
#[rustfmt::skip]
const HARMLESS_FUNCTIONS: &[&str] = &[
    "pg_advisory_", "pg_try_advisory_", "pg_sleep", "pg_backend_pid", "pg_blocking_pids", "pg_typeof", "pg_current_",
    "pg_snapshot_", "pg_visible_in_snapshot", "pg_xact_", "pg_get_", "pg_is_", "pg_has_", "pg_input_", "pg_stat_get_",
    "pg_column_", "pg_relation_", "pg_table_", "pg_total_", "pg_size_", "pg_trigger_depth", "pg_my_temp_schema",
    "pg_postmaster_start_time", "pg_stat_clear_snapshot", "pg_wal_lsn_diff", "pg_last_",
];
/// The prefixes of other functions that run a string as SQL, or can write outside the schema.
#[rustfmt::skip]
const ACTING_FUNCTIONS: &[&str] = &[
    "dblink", "lo_", "lowrite", "query_to_xml", "cursor_to_xml", "table_to_xml", "schema_to_xml", "database_to_xml",
    "ts_stat", "ts_rewrite", "brin_", "gin_clean_",
];

/// Describes the SQL at the start of `rest` for an error message, if it could act outside the schema.
/// `is_quoted` says that the SQL is inside a string, such as a function's body.
pub fn acting_outside(before: &[Lexeme], rest: &[Lexeme], is_quoted: bool) -> Option<String> {
    let previous = before.last();
    let starts_statement = lex::starts_statement(before);
    // A string that starts with a word such as "load" is usually prose, so quoted text counts as a
    // statement only if a semicolon follows.
    let is_statement = starts_statement && (!is_quoted || rest.iter().any(|token| token.is(";")));
    let own = rest.split(|token| token.is(";")).next().unwrap_or_default();
    let is_text = |token: &Lexeme| token.contents().is_some();

    let what = match own {
        [verb, next, ..]
            if verb.is("execute")
                && is_quoted
                && !next.is_any(&["function", "procedure", "on"])
                && previous.is_some_and(|token| {
                    starts_statement || token.is_any(&["in", "for", "query"])
                }) =>
        {
            "SQL that `EXECUTE` builds at run time"
        }
        [function, open, arguments @ ..]
            if open.is("(")
                && let Some(name) = function.identifier()
                && acts(&name, arguments) =>
        {
            return Some(format!("`{name}`"));
        }
        [word, name, ..]
            if word.is("language")
                && !is_quoted
                && is_routine(before)
                && !is_trusted_language(name) =>
        {
            "a routine in another language than SQL or PL/pgSQL"
        }
        [prefix, and, ..]
            if prefix.is("u") && and.is("&") && prefix.range.end == and.range.start =>
        {
            "a name or string with Unicode escapes"
        }
        [token, ..]
            if token
                .text
                .get(..2)
                .is_some_and(|start| start.eq_ignore_ascii_case("u&")) =>
        {
            "a name or string with Unicode escapes"
        }
        [word, body, more @ ..]
            if word.is_any(&["as", "do", "plpgsql"])
                && body.kind == Kind::Text
                && (body.text.starts_with(['e', 'E']) && body.text.contains('\\')
                    || more.first().is_some_and(is_text)) =>
        {
            "a routine's body with escapes, or in several parts"
        }
        [verb, table, ..] if verb.is_any(&["update", "into", "truncate"]) && is_catalog(table) => {
            "a write to the catalog"
        }
        [verb, from, table, ..] if verb.is("delete") && from.is("from") && is_catalog(table) => {
            "a write to the catalog"
        }
        [verb, ..] if is_statement && verb.is_any(&["notify", "checkpoint", "load", "import"]) => {
            return Some(format!("`{}`", verb.text.to_uppercase()));
        }
        [verb, ..]
            if is_statement && verb.is_any(&["grant", "revoke"]) && !lex::has_any(own, &["on"]) =>
        {
            "a change to a role"
        }
        [verb, what, ..] if is_statement && verb.is("prepare") && what.is("transaction") => {
            "`PREPARE TRANSACTION`"
        }
        [verb, ..]
            if is_statement
                && verb.is("copy")
                && own.windows(2).any(|pair| {
                    pair[0].is_any(&["to", "from"]) && (is_text(&pair[1]) || pair[1].is("program"))
                }) =>
        {
            "`COPY` with a file or a program"
        }
        [verb, ..]
            if is_statement
                && verb.is_any(&["vacuum", "analyze", "analyse", "cluster", "reindex"])
                && names_no_table(own) =>
        {
            "maintenance of the whole database"
        }
        _ => return None,
    };
    Some(what.into())
}

fn acts(function: &str, arguments: &[Lexeme]) -> bool {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| function.starts_with(start));
    let names_setting = matches!(arguments, [name, comma, ..] if comma.is(",") && name.text.starts_with('\'') && !name.is("'search_path'"));

    starts_with_any(ACTING_FUNCTIONS)
        || function.starts_with("pg_") && !starts_with_any(HARMLESS_FUNCTIONS)
        || function == "set_config" && !names_setting
}

fn is_routine(before: &[Lexeme]) -> bool {
    let statement = lex::statement(before);
    lex::has_any(statement, &["function", "procedure", "do"])
        && lex::depth(statement) == 0
        && !lex::has_any(statement, &["insert"])
}

fn is_trusted_language(name: &Lexeme) -> bool {
    let name = name.text.trim_matches(['\'', '"']);
    name.eq_ignore_ascii_case("sql") || name.eq_ignore_ascii_case("plpgsql")
}

fn is_catalog(table: &Lexeme) -> bool {
    table
        .identifier()
        .is_some_and(|name| name.starts_with("pg_") && name != "pg_temp")
}

fn names_no_table(statement: &[Lexeme]) -> bool {
    const OPTIONS: &[&str] = &["full", "freeze", "verbose", "analyze", "analyse", "(", ")"];
    let outer = (1..statement.len()).filter(|index| lex::depth(&statement[..*index]) == 0);
    let first = outer
        .map(|index| &statement[index])
        .find(|token| !token.is_any(OPTIONS));

    first.is_none_or(|token| token.is_any(&["database", "system"]))
}
