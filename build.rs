//! Tells Cargo what the crate embeds.

use std::env;

fn main() {
    // The name under which a build of PostgreSQL for this machine is published.
    let target = env::var("TARGET").expect("Cargo sets it");
    println!("cargo::rustc-env=TARGET={target}");

    // `include_dir!` does not tell Cargo what it read, so a new lesson or design would go unnoticed.
    for folder in ["migrations", "scenarios", "assets"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
