//! Lets a migration go on without an extension that the private server cannot install, as a dump does.

use super::lex;

/// Only a superuser may install it; the server lacks it, on old and new versions; it was left out before.
const EXCUSES: &str =
    "insufficient_privilege OR undefined_file OR feature_not_supported OR undefined_object";

/// Wraps each statement about an extension in a block that turns those errors into a warning.
pub fn with_optional_extensions(sql: &str) -> String {
    let code = lex::code(sql);
    let mut wrapped = sql.to_owned();

    for statement in code.split(|token| token.is(";")).rev() {
        let is_about_extension = match statement {
            [verb, on, what, ..] if verb.is("comment") && on.is("on") => what.is("extension"),
            [verb, what, ..] => verb.is_any(&["create", "alter", "drop"]) && what.is("extension"),
            _ => false,
        };
        if let (true, Some(first), Some(last)) =
            (is_about_extension, statement.first(), statement.last())
        {
            let range = first.range.start..last.range.end;
            let block = format!(
                "DO $leaselab$ BEGIN {}; EXCEPTION WHEN {EXCUSES} THEN RAISE WARNING 'left out by leaselab: %', SQLERRM; END $leaselab$",
                &sql[range.clone()]
            );
            wrapped.replace_range(range, &block);
        }
    }
    wrapped
}
