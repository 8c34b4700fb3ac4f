//! `--database-url`, against a server that the test starts to stand for the user's own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};

use crate::support::pty::Pty;
use crate::support::server::{PASSWORD, Server};
use crate::support::{Home, design, eventually, names};

#[test]
fn nothing_outside_the_scratch_schema_is_touched() {
    let (server, home) = (
        Server::start(&[]),
        Home::new().with("LEASELAB_PG_BIN", "/nowhere"),
    );
    server.admin().sql("GRANT ALL ON SCHEMA public TO ann");
    let bystander = server.session("ann");
    bystander.sql(
        "CREATE TABLE jobs (id int); CREATE TABLE ledger (job_id int); INSERT INTO jobs VALUES (1)",
    );
    let url = server.url();
    let run = |args: &[&str]| home.run(&[args, &["--database-url", &url]].concat());

    run(&["run", "dead-worker-writes", "--repeat", "2"])
        .exits(0)
        .says("1 distinct trace");
    run(&["run", "lease-race", "--design", "naive", "--repeat", "2"])
        .exits(1)
        .says("1 distinct trace");
    run(&["load", "--chaos", "--jobs", "300", "--workers", "4"])
        .exits(0)
        .says("(0 of them crashes)");
    let explored = run(&[
        "explore",
        "unfenced-fail",
        "--claims",
        "1",
        "--renewals",
        "0",
        "--expiries",
        "1",
        "--producers",
        "0",
        "--json",
    ])
    .exits(1)
    .json();
    assert!(names(&explored["broken"]).contains(&"no_stale_write"));

    run(&["run", "database-crash"])
        .exits(2)
        .says("`crash-db` is refused");
    run(&["run", "lease-race", "--design", &design("receipts")])
        .exits(2)
        .says("receipts-install.sql:2: `CREATE SCHEMA`");
    for sql in [
        "DELETE FROM public.jobs",
        "SET search_path = public",
        "RESET ALL",
        "DO $$ BEGIN TRUNCATE \"public\".jobs; END $$",
        "SELECT pg_terminate_backend(0)",
    ] {
        home.scenario("", &format!("sql {sql}"));
        run(&["run", "s.toml"]).exits(2).says("s.toml:3: ");
    }
    home.scenario(
        &format!("design = {:?}", design("attempt-fence")),
        "sql DELETE FROM jobs",
    );
    run(&["run", "s.toml"])
        .exits(2)
        .says("\"jobs\" does not exist");

    assert_eq!(
        bystander.sql("SELECT count(*) FROM jobs UNION ALL SELECT count(*) FROM ledger"),
        ["1", "0"]
    );
    assert_eq!(
        server
            .admin()
            .sql("SELECT count(*) FROM pg_class WHERE relowner = 'ann'::regrole"),
        ["2"]
    );
    assert!(server.scratch_schemas().is_empty());
}

#[test]
fn connection_strings_and_tls_work_as_in_psql() {
    let (server, home) = (Server::start(&[]), Home::new().with("PGPASSWORD", PASSWORD));
    home.write(
        "other.crt",
        rcgen::generate_simple_self_signed(["localhost".into()])
            .unwrap()
            .cert
            .pem(),
    );
    home.scenario(
        "",
        "sql SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    );
    let (port, root) = (server.port, server.certificate().display().to_string());
    let run = |url: String| home.run(&["run", "s.toml", "--database-url", &url]);
    run(format!(
        "host=127.0.0.1 port={port} user=ann dbname=postgres sslmode=disable"
    ))
    .exits(0)
    .says("ssl = false");
    run(format!(
        "postgresql://ann@127.0.0.1:{port}/postgres?sslmode=require"
    ))
    .exits(0)
    .says("ssl = true");
    run(format!(
        "postgresql://ann@/postgres?host={}&port={port}",
        server.socket_folder().display()
    ))
    .exits(0);
    let named = format!(
        "host=localhost hostaddr=127.0.0.1 port={port} user=ann dbname=postgres sslmode=verify-full"
    );
    run(format!("{named} sslrootcert={root}"))
        .exits(0)
        .says("ssl = true");
    run(format!("{named} sslrootcert=other.crt"))
        .exits(3)
        .says("certificate");
    run(format!(
        "postgres://ann@127.0.0.1:{port}/postgres?sslmode=verify-full&sslrootcert={root}"
    ))
    .exits(3)
    .says("not valid for name");
    run(format!(
        "postgres://ann@127.0.0.1:{port}/postgres?sslmode=verify-ca&sslrootcert={root}"
    ))
    .exits(0);
}

#[test]
fn the_password_appears_nowhere() {
    let server = Server::start(&[]);
    let (url, home) = (
        server.url(),
        Home::new()
            .with("LEASELAB_DATABASE_URL", server.url())
            .with("LEASELAB_LOG", "debug"),
    );
    let mut pty = Pty::open(&home, &[]);
    pty.see_lane("A working").quit();
    let runs = [
        home.run(&["run", "lease-race"]).exits(0),
        home.run(&["--help"]).exits(0),
        home.run(&["doctor"]).exits(0),
        home.run(&["doctor", "--database-url", &url.replace("ann:", "nobody:")])
            .exits(3)
            .says("password authentication failed"),
        home.run(&["doctor", "--database-url", &format!("{url}?sslmode=what")])
            .exits(2),
        home.run(&["run", &url]).exits(2),
        home.run(&["list", &url]).exits(2),
    ];
    assert_eq!(home.stored("traces").len(), 2);
    assert!(!home.read(".local/state/leaselab/leaselab.log").is_empty());
    let files = home
        .stored("traces")
        .into_iter()
        .chain([home.path(".local/state/leaselab/leaselab.log")]);
    let texts = runs
        .into_iter()
        .map(|ran| ran.stdout + &ran.stderr)
        .chain(files.map(|file| std::fs::read_to_string(file).unwrap()));
    texts
        .chain([String::from_utf8_lossy(&pty.raw).into()])
        .for_each(|text| assert!(!text.contains(PASSWORD), "{text}"));
}

#[test]
fn plain_database_url_is_never_read() {
    Home::new()
        .with("DATABASE_URL", "not a connection string")
        .run(&["doctor"])
        .exits(0);
}

#[test]
fn each_unfit_server_is_named_for_what_it_is() {
    let (mut server, home) = (Server::start(&[]), Home::new());
    let run = |url: &str| {
        home.run(&["run", "lease-race", "--database-url", url])
            .exits(3)
    };
    run(&format!(
        "postgres://bob@127.0.0.1:{}/postgres",
        server.port
    ))
    .says("needs CREATE on the database");
    run(&format!(
        "postgres://bob@127.0.0.1:{}/postgres?sslmode=disable",
        pooler(server.port)
    ))
    .says("pooler in transaction mode");
    server.admin().sql("ALTER ROLE ann CONNECTION LIMIT 3");
    run(&server.url()).says("too few free connections");
    assert!(server.scratch_schemas().is_empty());
    server.restart_as_standby();
    run(&server.url()).says("read-only standby");
}

#[test]
fn a_killed_runs_schema_is_cleaned_and_a_live_ones_is_not() {
    let server = Server::start(&[]);
    let home = Home::new().with("LEASELAB_DATABASE_URL", server.url());
    let mut killed = Pty::open(&home, &[]);
    killed.see_lane("A working");
    let remains = server.scratch_schemas().remove(0);
    let mut alive = Pty::open(&home, &[]);
    alive.see_lane("A working");
    kill(killed.pid(), Signal::SIGKILL).unwrap();
    eventually("its connections close", || {
        server
            .admin()
            .sql(&format!(
                "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE '{remains}%'"
            ))
            .is_empty()
    });
    home.run(&["clean"]).exits(0).says(&remains);
    assert_eq!(server.scratch_schemas().len(), 1);
    kill(alive.pid(), Signal::SIGTERM).unwrap();
    assert_eq!(alive.exit_code(), 143);
    assert!(server.scratch_schemas().is_empty());
}

/// The smallest pooler in transaction mode: every client takes turns on one real backend.
fn pooler(port: u16) -> u16 {
    /// One message of the wire protocol, after a tag of this many bytes.
    fn message(stream: &mut TcpStream, tag: usize) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; tag + 4];
        stream.read_exact(&mut bytes)?;
        let length = u32::from_be_bytes(bytes[tag..].try_into().unwrap());
        stream
            .take(u64::from(length) - 4)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    }
    fn until(stream: &mut TcpStream, last: u8) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let next = message(stream, 1)?;
            bytes.extend(&next);
            if next[0] == last {
                return Ok(bytes);
            }
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (backend, mut greeting) = (
            Arc::new(Mutex::new(TcpStream::connect(("127.0.0.1", port)).unwrap())),
            Vec::new(),
        );
        for mut client in listener.incoming().flatten() {
            let startup = message(&mut client, 0).unwrap();
            if greeting.is_empty() {
                backend.lock().unwrap().write_all(&startup).unwrap();
                greeting = until(&mut backend.lock().unwrap(), b'Z').unwrap();
            }
            client.write_all(&greeting).unwrap();
            let backend = backend.clone();
            std::thread::spawn(move || {
                while let Ok(request) = until(&mut client, b'S') {
                    let mut backend = backend.lock().unwrap();
                    backend.write_all(&request).unwrap();
                    client
                        .write_all(&until(&mut backend, b'Z').unwrap())
                        .unwrap();
                }
            });
        }
    });
    own_port
}
