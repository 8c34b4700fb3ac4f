//! `include_dir!` does not tell Cargo what it read, so a new lesson or design would go unnoticed.

fn main() {
    for folder in ["migrations", "scenarios", "assets/designs"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
