//! Lets a real program's migration continue when the private server cannot install an extension.
//!
//! Applications often create extensions that their queue does not use. The proxy passes such SQL
//! through `with_optional_extensions`, which turns the failure into a warning. SQL that really needs
//! the extension still fails later. `dump.rs` does the same for a design's own schema.

use super::lex;

/// The errors that are tolerated, in this order: only a superuser may install the extension; the server
/// lacks it (as older and as newer versions report that); an earlier statement failed to create it.
const TOLERATED_ERRORS: &str =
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
                "DO $leaselab$ BEGIN {}; EXCEPTION WHEN {TOLERATED_ERRORS} THEN RAISE WARNING 'left out by leaselab: %', SQLERRM; END $leaselab$",
                &sql[range.clone()]
            );
            wrapped.replace_range(range, &block);
        }
    }
    wrapped
}
