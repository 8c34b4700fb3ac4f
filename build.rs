//! `include_dir!` does not tell Cargo what it read, so a new lesson or design would go unnoticed.

fn main() {
    // The name under which a build of PostgreSQL for this machine is published.
    let target = std::env::var("TARGET").expect("Cargo sets it");
    println!("cargo::rustc-env=TARGET={target}");
    for folder in ["migrations", "scenarios", "assets/designs"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
