//! The download, from a mirror on loopback whose archive wraps the PostgreSQL that is installed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sha2::{Digest, Sha256};

use crate::support::{Home, PG_BIN};

#[derive(Clone, Copy, PartialEq)]
enum Mirror {
    Honest,
    WrongChecksum,
    BreaksOffOnce,
    LacksLibrary,
}

/// A home with no PostgreSQL in sight, and a count of the requests for the archive.
fn bare_home(mirror: Mirror) -> (Home, Arc<AtomicUsize>) {
    let home = Home::new()
        .without("LEASELAB_PG_BIN")
        .without("XDG_CACHE_HOME")
        .with("LEASELAB_PG_SEARCH", "/nowhere");
    std::fs::create_dir_all(home.path("postgresql/bin")).unwrap();
    for program in ["postgres", "initdb"] {
        let script = format!("postgresql/bin/{program}");
        let body = match mirror {
            Mirror::LacksLibrary => "echo 'postgres: error while loading shared libraries: libxml2.so.2: cannot open' >&2; exit 127".into(),
            _ => format!("exec '{}' \"$@\"", PG_BIN.join(program).display()),
        };
        home.write(&script, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(home.path(&script), std::fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let archive = home
        .command("tar")
        .args(["czf", "-", "postgresql"])
        .output()
        .unwrap()
        .stdout;
    let published = if mirror == Mirror::WrongChecksum {
        &[][..]
    } else {
        &archive
    };
    let checksum: String = Sha256::digest(published)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let (listener, requests) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let (address, counter) = (listener.local_addr().unwrap(), requests.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_archive = request[0].contains(".tar.gz ");
            let body = if is_archive {
                &archive[..]
            } else {
                checksum.as_bytes()
            };
            let breaks_off = is_archive
                && counter.fetch_add(1, Ordering::SeqCst) == 0
                && mirror == Mirror::BreaksOffOnce;
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream
                .write_all(&body[..body.len() / if breaks_off { 2 } else { 1 }])
                .unwrap();
        }
    });
    (
        home.with("LEASELAB_PG_MIRROR", format!("http://{address}")),
        requests,
    )
}

#[test]
fn two_first_runs_share_one_download_and_later_ones_need_none() {
    let (home, requests) = bare_home(Mirror::Honest);
    std::thread::scope(|scope| {
        (0..2).for_each(|_| drop(scope.spawn(|| home.run(&["run", "lease-race"]).exits(0))))
    });
    home.run(&["doctor", "--offline"])
        .exits(0)
        .says(".cache/leaselab/downloads/postgresql-");
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[test]
fn a_wrong_checksum_is_refused_with_the_install_command() {
    let (home, _) = bare_home(Mirror::WrongChecksum);
    home.run(&["doctor"])
        .exits(3)
        .says("checksum")
        .says("Install it with: ");
    home.run(&["doctor", "--offline"]).exits(3);
}

#[test]
fn a_download_that_breaks_off_does_not_spoil_the_next() {
    let (home, _) = bare_home(Mirror::BreaksOffOnce);
    home.run(&["doctor"]).exits(3).says("the connection broke");
    home.run(&["doctor"]).exits(0);
}

#[test]
fn a_download_that_lacks_a_library_says_which_and_is_not_fetched_again() {
    let (home, requests) = bare_home(Mirror::LacksLibrary);
    for _ in 0..2 {
        home.run(&["doctor"])
            .exits(3)
            .says("needs the system library libxml2.so.2");
    }
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[test]
fn offline_and_a_wrong_pg_bin_download_nothing() {
    let (home, requests) = bare_home(Mirror::Honest);
    home.run(&["run", "lease-race", "--offline"])
        .exits(3)
        .says("--offline forbids")
        .says("Install it with: ");
    home.run(&["run", "lease-race", "--pg-bin", "tmp"])
        .exits(3)
        .says("--pg-bin tmp: there is no `postgres`");
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn every_missing_library_is_named_at_once() {
    let home = Home::new();
    home.write("main.c", "int main(void) { return 0; }");
    let build = "for name in libxml2.so.99 libuuid.so.99; do cc -shared main.c -Wl,-soname,$name -o $name; done
                 mkdir bin && cc main.c -Wl,--no-as-needed lib*.so.99 -o bin/postgres && cp bin/postgres bin/initdb";
    assert!(
        home.command("sh")
            .args(["-ec", build])
            .status()
            .unwrap()
            .success()
    );

    home.run(&["doctor", "--pg-bin", "bin"])
        .exits(3)
        .says("library libxml2.so.99")
        .says("library libuuid.so.99");
}
