//! The answers to the challenges, read from the teachers' page so that the page stays true.

use super::{Home, project};

/// What stands in backticks in the challenge's row, after its name.
fn quoted(challenge: &str) -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(project("docs/solutions.md")).unwrap();
    let row = page
        .lines()
        .find(|line| line.starts_with(&format!("| `{challenge}` |")));
    let cell = |cell: &str| cell.split('`').skip(1).step_by(2).map(Into::into).collect();

    row.unwrap_or_else(|| panic!("{challenge} has no solution"))
        .split('|')
        .skip(2)
        .map(cell)
        .collect()
}

pub fn moves(challenge: &str) -> Vec<String> {
    quoted(challenge).remove(0)
}

/// The design that the challenge hands to the player, as `--check` takes it.
pub fn unmended(home: &Home, challenge: &str) -> String {
    let file = home.run(&["show", challenge]).exits(0).stdout;
    let design = file.lines().find_map(|line| line.strip_prefix("design = "));

    home.run(&["show", design.unwrap().trim_matches('"')])
        .exits(0)
        .stdout
}

pub fn mended(challenge: &str, design: &str) -> String {
    let cells = quoted(challenge);
    let (section, old, new) = (&cells[0][0], &cells[1][0], &cells[2][0]);
    let (before, rest) = design.split_at(design.find(&format!("-- name: {section}\n")).unwrap());

    assert!(rest.contains(old.as_str()), "{challenge} has no `{old}`");
    format!("{before}{}", rest.replacen(old.as_str(), new, 1))
}
