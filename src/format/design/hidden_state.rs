//! Detects state that a design keeps outside its rows: on a connection, or in the server.
//!
//! The lab reuses connections, and a search restores a state by copying rows back. Both are right only
//! if the rows are all that the SQL can depend on. A session setting, a temporary table or a
//! transaction id breaks that assumption, and the functions here look for such things.
//!
//! A true answer turns an optimisation off. A needless true costs time, but a wrong false can hide a
//! finding, so the answer is true when in doubt.

use super::definition::{Design, mentions};
use super::lex::{self, Kind, Lexeme};
use super::section::Section;
use super::timeout;

/// The prefixes of functions and views whose results cannot be restored by copying rows back.
const SERVER_STATE_PREFIXES: &[&str] = &[
    "txid_",
    "pg_current_",
    "pg_snapshot_",
    "pg_visible_in_snapshot",
    "pg_export_snapshot",
    "pg_xact_",
    "pg_last_",
    "pg_wal",
    "pg_stat_",
    "pg_locks",
    "pg_backend_pid",
    "pg_blocking_pids",
];

/// The two ways to ask about sessions that a search can make repeatable, by substituting backend ids
/// that are the same in every run. See `postgres/sql/sessions.sql`.
pub const SESSION_READERS: [&str; 2] = ["pg_backend_pid", "pg_stat_activity"];

/// Whether an operation, or a routine that it could call, can leave something on its
/// connection that outlasts the transaction.
pub fn keeps_session_state(design: &Design) -> bool {
    any_token(design, |site, before, rest| match site {
        Site::Running => {
            command_keeps_state(before, rest) || call_keeps_state(rest) || is_temporary(rest)
        }
        // A sequence with a cache hands each session a range of its own.
        Site::Definition => call_keeps_state(rest) || caches_sequence(rest),
        // What operations write to a temporary table stays on their connection.
        Site::Connect => is_temporary(rest),
        Site::Install => false,
    })
}

/// Whether a connection's timeouts can differ from what `connect` left.
pub fn changes_timeouts(design: &Design) -> bool {
    any_token(design, |site, before, rest| match site {
        Site::Running => {
            timeout::is_named_by(&rest[0]) || resets_all(before, rest) || may_set_timeout(rest)
        }
        Site::Definition => may_set_timeout(rest),
        Site::Connect | Site::Install => false,
    })
}

/// Whether results can depend on server state that a copy of the rows does not hold: transaction ids,
/// but also row addresses, WAL positions, locks and statistics. `SESSION_READERS` count only if the
/// queries that judge the run use them.
pub fn reads_server_state(design: &Design) -> bool {
    let mut queries = design
        .sections()
        .filter(|section| matches!(section, Section::Jobs | Section::Effects | Section::Rule(_)));
    let observer_reads_sessions =
        queries.any(|query| mentions(&design.steps(query)[0], &SESSION_READERS));

    any_token(design, |_, before, rest| {
        match rest[0].identifier().as_deref() {
            Some(name) if SESSION_READERS.contains(&name) => observer_reads_sessions,
            Some("xmin" | "cmin" | "cmax") => true,
            Some("xmax") => !is_compared_with_zero(&rest[1..]),
            Some("ctid") => !only_finds_row(before, &rest[1..]),
            Some(name) => SERVER_STATE_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix)),
            None => false,
        }
    })
}

/// Whether `test` holds for any token. It gets the tokens before that one, and those from it on.
fn any_token(design: &Design, test: impl Fn(Site, &[Lexeme], &[Lexeme]) -> bool) -> bool {
    design.sections.iter().any(|(section, steps)| {
        steps.iter().any(|step| {
            lex::any_piece(&step.text, |piece| {
                let site = Site::of(*section, piece);
                piece
                    .splits()
                    .any(|(before, rest)| test(site, before, rest))
            })
        })
    })
}

/// When a piece of SQL runs, which decides whether the state that it leaves matters.
#[derive(Clone, Copy)]
enum Site {
    /// During a run: an operation, or the body of a routine.
    Running,
    /// A `CREATE` or `ALTER`, whose defaults, views and unquoted bodies are evaluated during a run.
    Definition,
    /// Once on each new connection.
    Connect,
    /// Once while the schema is installed, before any run.
    Install,
}

impl Site {
    fn of(section: Section, piece: &lex::Piece) -> Self {
        let first = piece.code.first();
        let defines = first.is_some_and(|first| first.is_any(&["create", "alter"]));

        match section {
            _ if piece.is_quoted => Self::Running,
            Section::Schema | Section::Setup if defines => Self::Definition,
            Section::Schema | Section::Setup => Self::Install,
            Section::Connect => Self::Connect,
            Section::Op(_)
            | Section::Jobs
            | Section::Effects
            | Section::Rule(_)
            | Section::Reply(_) => Self::Running,
        }
    }
}

fn command_keeps_state(before: &[Lexeme], rest: &[Lexeme]) -> bool {
    match rest {
        [with, hold, ..] if with.is("with") && hold.is("hold") => true,
        _ if !lex::starts_statement(before) => false,
        [set, scope, ..] if set.is("set") => {
            !scope.is_any(&["local", "transaction", "constraints"])
        }
        [verb, ..] => verb.is_any(&[
            "set",
            "reset",
            "discard",
            "prepare",
            "deallocate",
            "listen",
            "unlisten",
            "load",
        ]),
        [] => false,
    }
}

fn call_keeps_state(rest: &[Lexeme]) -> bool {
    match rest[0].identifier().as_deref() {
        Some("currval" | "lastval" | "setseed") => true,
        Some("set_config") => {
            !matches!(lex::arguments(&rest[1..])[..], [_, _, [is_local]] if is_local.is("true"))
        }
        _ => false,
    }
}

fn is_temporary(rest: &[Lexeme]) -> bool {
    match rest {
        [first, ..] if first.names("pg_temp") => true,
        [verb, temp, ..] => {
            verb.is_any(&["create", "replace", "global", "local", "into"])
                && temp.is_any(&["temp", "temporary"])
        }
        _ => false,
    }
}

fn caches_sequence(rest: &[Lexeme]) -> bool {
    matches!(rest, [cache, size, ..] if cache.is("cache") && size.number() > Some(1.0))
}

pub(super) fn resets_all(before: &[Lexeme], rest: &[Lexeme]) -> bool {
    lex::starts_statement(before)
        && matches!(rest, [verb, all, ..] if verb.is_any(&["reset", "discard"]) && all.is("all"))
}

/// A `set_config` of a timeout, or of a name that is worked out when it runs.
fn may_set_timeout(rest: &[Lexeme]) -> bool {
    rest[0].names("set_config")
        && match lex::arguments(&rest[1..]).first() {
            Some([name]) if name.kind == Kind::Text => timeout::is_named_by(name),
            _ => true,
        }
}

/// `xmax = 0` is the usual way to tell whether an upsert inserted or updated. Its result does not
/// depend on the value of any transaction id.
fn is_compared_with_zero(after: &[Lexeme]) -> bool {
    let signs = after
        .iter()
        .take_while(|sign| sign.is_any(&["=", "<", ">", "!"]))
        .count();

    signs > 0 && after.get(signs).is_some_and(|zero| zero.is("0"))
}

/// Whether a `ctid` is one side of `ctid = (SELECT ctid ...)`, and so never leaves the statement.
fn only_finds_row(before: &[Lexeme], after: &[Lexeme]) -> bool {
    if after.first().is_some_and(|next| next.is_any(&["=", "in"])) {
        return true;
    }

    let unqualified = match before {
        [before @ .., _, dot] if dot.is(".") => before,
        _ => before,
    };
    unqualified
        .iter()
        .rfind(|token| !token.is_any(&["select", "(", "array", "any", "=", "in"]))
        .is_some_and(|other_side| other_side.names("ctid"))
}
