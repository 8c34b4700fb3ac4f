//! Annotations for GitHub Actions, which shows them beside the line at fault.
//!
//! The Actions runner reads a job's output, and treats a line such as
//! `::error file=queue.sql,line=7,title=…::message` as a command. `annotation` builds such a line for a
//! finding. `escape_commands` keeps ordinary output, which may quote a user's text, from being read as
//! one.

use std::path::Path;

use super::FindingReport;

use crate::util::text;

pub fn is_active() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The `::error` line for a finding. Returns `None` outside GitHub Actions, or if the design allows the
/// finding.
pub fn annotation(reported: &FindingReport) -> Option<String> {
    if !is_active() || reported.is_allowed {
        return None;
    }

    // A built-in design has no file in the repository, so its annotation has no location.
    let mut properties = String::new();
    if let Some(place) = &reported.place
        && let Some(path) = &place.source.path
    {
        let file = property(&from_workspace(path));
        properties = format!("file={file},line={},", place.location().line);
    }

    let title = property(&reported.finding.to_string());
    Some(format!(
        "::error {properties}title={title}::{}",
        message(&reported.details(&reported.flags))
    ))
}

/// Breaks up `::command` and `##[command]`, the two forms that the runner would act on.
pub fn escape_commands(lines: &str) -> String {
    let defuse_line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ": :", 1),
        false => line.into(),
    };
    let lines: Vec<String> = lines.split('\n').map(defuse_line).collect();

    lines.join("\n").replace("##[", "## [")
}

/// `path` relative to the repository's root and without `..` or links, which is the only form that GitHub
/// matches to a file. A path outside the repository is returned as it is.
fn from_workspace(path: &Path) -> String {
    let root = std::env::var_os("GITHUB_WORKSPACE").unwrap_or_else(|| ".".into());
    let inside = || {
        let root = Path::new(&root).canonicalize().ok()?;
        Some(
            path.canonicalize()
                .ok()?
                .strip_prefix(root)
                .ok()?
                .to_owned(),
        )
    };

    inside().as_deref().unwrap_or(path).display().to_string()
}

/// The runner decodes only these few escapes, so general percent-encoding would garble the text.
fn message(words: &str) -> String {
    text::printable_lines(words)
        .replace('%', "%25")
        .replace('\n', "%0A")
}

fn property(value: &str) -> String {
    message(value).replace(':', "%3A").replace(',', "%2C")
}
