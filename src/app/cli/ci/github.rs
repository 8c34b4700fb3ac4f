//! Annotations, which GitHub Actions shows beside the line at fault.

use std::path::Path;

use super::Reported;

use crate::util::text;

pub fn is_active() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The runner's command for a finding that counts.
pub fn annotation(reported: &Reported) -> Option<String> {
    if !is_active() || reported.is_allowed {
        return None;
    }

    // A built-in's SQL is in no file of the repository.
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

/// Keeps the runner from taking a user's text for a command, in either of its two syntaxes.
pub fn escape_commands(lines: &str) -> String {
    let defuse_line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ": :", 1),
        false => line.into(),
    };
    let lines: Vec<String> = lines.split('\n').map(defuse_line).collect();

    lines.join("\n").replace("##[", "## [")
}

/// GitHub matches a path only if it is plain, and starts at the repository's root.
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
