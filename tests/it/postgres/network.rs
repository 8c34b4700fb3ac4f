//! A program reaches the lab, its own processes, and what `--allow` names. Every server here is the test's own.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use crate::support::{Home, PG_BIN, Ran};

/// Runs `command` as the start of `--setup`, which must then reach the lab.
fn set_up(home: &Home, command: &str, flags: &[&str]) -> Ran {
    let setup = format!("{command} && '{}/psql' -c 'SELECT 1'", PG_BIN.display());
    home.run(&[&["run", "lease-race", "--setup", &setup], flags].concat())
}

fn python(home: &Home, code: &str) -> &'static str {
    home.write("call.py", format!("from socket import *\n{code}"));
    "python3 call.py"
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_connection_is_refused_and_named_until_it_is_allowed() {
    // The second has no variable or library of the lab's.
    for start in ["", "env -i PATH=\"$PATH\" "] {
        let home = Home::new();
        let (server, port) = listener();
        let call = python(&home, &format!("create_connection(('localhost', {port}))"));
        let call = &format!("{start}{call}");

        set_up(&home, call, &[])
            .exits(2)
            .says(&format!("--allow 127.0.0.1:{port}"));
        assert!(server.accept().is_err());

        set_up(&home, call, &["--allow", &format!("localhost:{port}")]).exits(0);
        assert!(server.accept().is_ok());
    }
}

#[test]
fn a_unix_socket_and_a_datagram_are_refused_too() {
    let home = Home::new();
    let unix = UnixListener::bind(home.path("mail.sock")).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    unix.set_nonblocking(true)
        .and(udp.set_nonblocking(true))
        .unwrap();
    let port = udp.local_addr().unwrap().port();

    let call = python(&home, "socket(AF_UNIX).connect('mail.sock')");
    set_up(&home, call, &[])
        .exits(2)
        .says("mail.sock, and was refused");
    assert!(unix.accept().is_err());
    set_up(&home, call, &["--allow", "./mail.sock"]).exits(0);

    let call = python(
        &home,
        &format!("socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))"),
    );
    set_up(&home, call, &[])
        .exits(2)
        .says(&format!(":{port}, and was refused"));
    assert!(udp.recv(&mut [0]).is_err());
}

#[test]
fn a_socket_that_is_not_there_is_missing_and_not_refused() {
    let home = Home::new();
    let call = python(
        &home,
        "import errno\nassert socket(AF_UNIX).connect_ex(__file__ + '.sock') == errno.ENOENT",
    );

    assert!(!set_up(&home, call, &[]).exits(0).stdout.contains("--allow"));
}

#[test]
fn a_program_reaches_its_own_processes() {
    let home = Home::new();
    let call = python(
        &home,
        "own = create_server(('', 0))\ncreate_connection(('127.0.0.1', own.getsockname()[1]))",
    );

    assert!(!set_up(&home, call, &[]).exits(0).stdout.contains("--allow"));
}

#[test]
fn a_datagram_is_refused_however_it_is_addressed() {
    let home = Home::new();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let port = udp.local_addr().unwrap().port();

    for code in [
        format!("socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', {port}))"),
        format!("s = socket(type=SOCK_DGRAM); s.connect(('0.0.0.0', {port})); s.send(b'x')"),
    ] {
        set_up(&home, python(&home, &code), &[])
            .exits(2)
            .says(&format!("--allow 127.0.0.1:{port}"));
        assert!(udp.recv(&mut [0]).is_err());
    }
}

#[test]
fn a_migration_goes_on_without_an_untrusted_extension() {
    let home = Home::new();
    home.write(
        "migration.sql",
        "CREATE EXTENSION IF NOT EXISTS \"pg_stat_statements\" WITH SCHEMA public;
         COMMENT ON EXTENSION pg_stat_statements IS 'statistics';
         CREATE EXTENSION pgcrypto; SELECT digest('a', 'sha1');",
    );
    let migrate = format!(
        "'{}/psql' -1 -v ON_ERROR_STOP=1 -f migration.sql",
        PG_BIN.display()
    );

    set_up(&home, &migrate, &[]).exits(0);
}
