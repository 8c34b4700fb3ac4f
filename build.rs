//! Builds the library that is preloaded into programs, and tells Cargo what the crate embeds.

use std::env;
use std::path::Path;

const PRELOAD: &str = "src/postgres/preload";

fn main() {
    // The name under which a build of PostgreSQL for this machine is published.
    let target = env::var("TARGET").expect("Cargo sets it");
    println!("cargo::rustc-env=TARGET={target}");

    // `include_dir!` does not tell Cargo what it read, so a new lesson or design would go unnoticed.
    for folder in ["migrations", "scenarios", "assets", PRELOAD] {
        println!("cargo::rerun-if-changed={folder}");
    }

    let library = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("preload.so");
    if target.contains("-linux-gnu") {
        build_library(&library);
    } else {
        std::fs::write(library, "").expect("OUT_DIR is writable");
    }
}

fn build_library(library: &Path) {
    let files = std::fs::read_dir(PRELOAD).expect("the sources are part of the package");
    let mut sources: Vec<_> = files.flatten().map(|file| file.path()).collect();
    sources.retain(|path| path.extension().is_some_and(|ending| ending == "c"));
    sources.sort();

    let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
    let status = compiler
        .to_command()
        .args(["-shared", "-std=gnu11", "-fvisibility=hidden"])
        // The library defines the very functions that fortifying would replace with inline ones.
        .args(["-U_FORTIFY_SOURCE", "-fno-delete-null-pointer-checks"])
        .args(sources)
        .args(["-ldl", "-lpthread", "-o"])
        .arg(library)
        .status()
        .expect("a C compiler is needed");
    assert!(status.success(), "cannot build {PRELOAD}");
}
