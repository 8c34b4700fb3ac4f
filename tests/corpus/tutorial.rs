//! The pages that search `examples/shop`, followed from an empty home folder. They need `examples/install`.

use std::fs;
use std::path::Path;

use crate::support::{Home, project, tutorial};

fn follow(page: &str) {
    let python = project("examples/shop/.venv/bin");
    assert!(Path::new(&python).is_dir(), "run examples/install first");
    let home = Home::new();
    home.write(
        "shop.py",
        fs::read(project("examples/shop/shop.py")).unwrap(),
    );

    tutorial::follow(page, home, &[Path::new(&python)]);
}

#[test]
fn the_application_tutorial_shows_real_output() {
    follow("docs/tutorial-application.md");
}

#[test]
fn the_readmes_example_shows_real_output() {
    follow("README.md");
}
