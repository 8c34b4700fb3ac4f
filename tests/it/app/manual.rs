//! The manual's links, and its tutorials. The one for applications needs Python, and is in `tests/corpus`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Home, project, tutorial};

#[test]
fn the_teachers_tutorial_shows_real_output() {
    tutorial::follow("docs/tutorial-teacher.md", Home::new(), &[]);
}

#[test]
fn the_trace_tutorial_shows_real_output() {
    tutorial::follow("docs/tutorial-trace.md", Home::new(), &[]);
}

#[test]
fn output_that_a_page_does_not_show_is_noticed() {
    assert!(tutorial::shows("a … c\n…\nz", "a b c\nx\ny\nz\n"));
    for other in ["a b d\nz", "a b c\nz\nmore", "first\na b c\nz"] {
        assert!(!tutorial::shows("a … c\n…\nz", other), "{other}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let pages = fs::read_dir(project("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());

    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| PathBuf::from(project(name))))
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());

        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(Path::new(file)),
            };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}
