//! Writes the install commands that error messages suggest.
//!
//! `postgres` gives the command that installs a recent enough PostgreSQL on this operating system.
//! `with_missing_library` explains why a PostgreSQL program could not start, which for a downloaded
//! build is usually a missing shared library. The commands are only printed, and never run.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// This system's id, the ids of those that it resembles, and its version: "rocky rhel fedora 9.4".
fn system() -> String {
    if cfg!(target_os = "macos") {
        return "macos".into();
    }
    system_of(&std::fs::read_to_string("/etc/os-release").unwrap_or_default())
}

fn system_of(release: &str) -> String {
    let value = |key| {
        release
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap_or_default()
    };
    ["ID=", "ID_LIKE=", "VERSION_ID="]
        .map(|key| value(key).trim_matches('"'))
        .join(" ")
}

pub fn postgres() -> &'static str {
    postgres_on(&system())
}

fn postgres_on(system: &str) -> &'static str {
    let is = |name| system.contains(name);
    let version = system.rsplit(' ').next().unwrap_or_default();
    let major = version
        .split('.')
        .next()
        .and_then(|major| major.parse().ok())
        .unwrap_or(u32::MAX);

    match () {
        () if is("macos") => "brew install postgresql@18",
        // Before 10, Red Hat's plain package is PostgreSQL 13 or older.
        () if is("rhel") && (8..10).contains(&major) => {
            "sudo dnf module install postgresql:16/server"
        }
        () if is("amzn") => "sudo dnf install postgresql16-server",
        () if is("fedora") && major > 9 => "sudo dnf install postgresql-server",
        () if is("ubuntu") && major >= 22 => "sudo apt-get install postgresql",
        () if is("debian") && !is("ubuntu") && major >= 12 => "sudo apt-get install postgresql",
        () if is("suse") => "sudo zypper install postgresql-server",
        () if is("arch") => "sudo pacman -S postgresql",
        () if is("alpine") => "apk add postgresql",
        () => "conda install -c conda-forge postgresql",
    }
}

/// Rewrites the output of a program that could not start, to name the missing libraries if any.
pub fn with_missing_library(program: &Path, output: &str) -> String {
    let output = output.trim();
    let leads = [
        "error while loading shared libraries: ",
        "Library not loaded: ",
        "Error loading shared library ",
    ];
    let first = leads
        .iter()
        .find_map(|lead| output.split_once(lead)?.1.split([':', '\n']).next());
    let Some(first) = first.map(|path| path.rsplit('/').next().unwrap_or(path)) else {
        return output.into();
    };

    // The loader names only the first missing library. With this variable set, glibc's loader lists
    // them all.
    let listing = Command::new(program)
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .output();
    let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let others = listing
        .lines()
        .filter_map(|line| line.trim().strip_suffix(" => not found"));
    let libraries: BTreeSet<_> = others.chain([first]).collect();

    let advice = |library: &&str| advice_on(&system(), library);
    let advice: Vec<_> = libraries.iter().map(advice).collect();
    format!("it needs {}", advice.join("\nand "))
}

fn advice_on(system: &str, library: &str) -> String {
    match library_on(system, library) {
        Some(command) => format!("the system library {library}; install that with: {command}"),
        None => format!(
            "the system library {library}; your system's own PostgreSQL runs without it: {}",
            postgres_on(system)
        ),
    }
}

/// Whether the system has no package with `libxml2.so.2`, as from Ubuntu 25.10 and Debian 14 on. A
/// Debian without a version number is the testing branch, and counts as new.
fn lacks_old_libxml2(system: &str) -> bool {
    let version = system
        .rsplit(' ')
        .next()
        .and_then(|version| version.parse::<f32>().ok());
    match system.contains("ubuntu") {
        true => version.is_some_and(|version| version > 25.05),
        false => system.starts_with("debian") && version.is_none_or(|version| version >= 14.0),
    }
}

fn library_on(system: &str, library: &str) -> Option<String> {
    // For each prefix of a library's file name, the package in Debian, Red Hat and Homebrew.
    const PACKAGES: [(&str, [&str; 3]); 11] = [
        ("libxml2", ["libxml2", "libxml2", "libxml2"]),
        ("libuuid", ["libuuid1", "libuuid", "util-linux"]),
        ("libossp-uuid", ["libossp-uuid16", "uuid", "ossp-uuid"]),
        ("libxslt", ["libxslt1.1", "libxslt", "libxslt"]),
        ("libssl", ["libssl3", "openssl-libs", "openssl@3"]),
        ("libcrypto", ["libssl3", "openssl-libs", "openssl@3"]),
        ("libgssapi", ["libgssapi-krb5-2", "krb5-libs", "krb5"]),
        ("liblz4", ["liblz4-1", "lz4-libs", "lz4"]),
        ("libzstd", ["libzstd1", "libzstd", "zstd"]),
        ("libicu", ["libicu-dev", "libicu", "icu4c"]),
        ("libz.", ["zlib1g", "zlib", "zlib"]),
    ];
    let (_, [debian, red_hat, homebrew]) = PACKAGES
        .iter()
        .find(|(start, _)| library.starts_with(start))?;

    // These systems have moved on to a libxml2 with another file name, so their plain package is no help.
    if library == "libxml2.so.2" && system.contains("arch") {
        return Some("sudo pacman -S libxml2-legacy".into());
    }
    if library == "libxml2.so.2" && lacks_old_libxml2(system) {
        return None;
    }

    let commands = [
        ("debian", format!("sudo apt-get install {debian}")),
        ("fedora", format!("sudo dnf install {red_hat}")),
        ("macos", format!("brew install {homebrew}")),
    ];
    commands
        .into_iter()
        .find(|(name, _)| system.contains(name))
        .map(|(_, command)| command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_system_is_told_to_install_a_version_that_is_too_old() {
        for (release, command) in [
            (
                "ID=\"rhel\"\nID_LIKE=\"fedora\"\nVERSION_ID=\"9.4\"",
                "postgresql:16",
            ),
            (
                "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"8.10\"",
                "postgresql:16",
            ),
            (
                "ID=\"rhel\"\nID_LIKE=\"centos fedora\"\nVERSION_ID=\"10.0\"",
                "dnf install",
            ),
            ("ID=debian\nVERSION_ID=\"12\"", "apt-get"),
            ("ID=debian\nVERSION_ID=\"11\"", "conda"),
            ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"20.04\"", "conda"),
        ] {
            assert!(
                postgres_on(&system_of(release)).contains(command),
                "{release}"
            );
        }
    }

    #[test]
    fn a_system_without_the_old_libxml2_gets_advice_that_works_there() {
        for (release, command) in [
            (
                "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"24.04\"",
                "install libxml2",
            ),
            (
                "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"25.10\"",
                "apt-get install postgresql",
            ),
            ("ID=debian\nVERSION_ID=\"13\"", "install libxml2"),
            ("ID=arch", "pacman -S libxml2-legacy"),
        ] {
            let advice = advice_on(&system_of(release), "libxml2.so.2");
            assert!(advice.ends_with(command), "{release}: {advice}");
        }
    }

    #[test]
    fn homebrews_openssl_is_named() {
        let output = "dyld[1]: Library not loaded: /opt/homebrew/opt/openssl@3/lib/libssl.3.dylib\n  Referenced from: x";

        assert!(with_missing_library(Path::new(""), output).contains("library libssl.3.dylib"));
        assert_eq!(
            library_on("macos", "libssl.3.dylib").unwrap(),
            "brew install openssl@3"
        );
    }
}
