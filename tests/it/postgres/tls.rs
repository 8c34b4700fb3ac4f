//! Connection strings, each tried with psql and with leaselab.

use std::net::TcpListener;
use std::process::Command;

use crate::support::server::{PASSWORD, Server};
use crate::support::{Home, PG_BIN, Ran, eventually};

const QUESTION: &str = "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

/// Strings with one of these are refused as bad input. Any other that fails does so on connecting.
const BAD_INPUT: [&str; 3] = [
    "gssencmode=require",
    "hostaddr=127.0.0.1 sslmode=verify-full",
    "sslmode=verify-ca",
];

/// Whether the link is encrypted, if there is one.
fn outcome(ran: &Ran) -> Option<bool> {
    (ran.code == Some(0)).then(|| {
        let is_encrypted = ran.stdout.contains("true");
        assert_ne!(is_encrypted, ran.stdout.contains("false"), "{}", ran.stdout);
        is_encrypted
    })
}

/// Before version 15 it takes the home folder from the password database, whatever `HOME` says.
fn psql_reads_home() -> bool {
    let version = Command::new(PG_BIN.join("psql")).arg("-V").output();
    !Ran::from(version.unwrap()).stdout.contains(") 14.")
}

#[test]
fn each_string_connects_as_it_does_in_psql() {
    let server = Server::start(&[]);
    server
        .admin()
        .sql("CREATE ROLE plain LOGIN; GRANT CREATE ON DATABASE postgres TO plain, bob");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, mute) = (server.port, silent.local_addr().unwrap().port());
    let (socket, root) = (
        server.socket_folder().display(),
        server.certificate().display().to_string(),
    );
    let stranger = rcgen::generate_simple_self_signed(["other".into()])
        .unwrap()
        .cert
        .pem();

    let no_variable = ("PGAPPNAME", "test");
    let cases = [
        (Some(true), "host=localhost".into(), no_variable, None),
        (
            Some(false),
            "host=localhost sslmode=allow".into(),
            no_variable,
            None,
        ),
        (
            None,
            "host=/none,localhost sslmode=verify-full".into(),
            no_variable,
            None,
        ),
        (
            Some(true),
            format!("host=/none,localhost sslmode=verify-full sslrootcert={root}"),
            no_variable,
            None,
        ),
        (
            Some(true),
            format!("host={socket} hostaddr=127.0.0.1 sslmode=require"),
            no_variable,
            None,
        ),
        (
            None,
            format!("host={socket} hostaddr=127.0.0.1 sslmode=verify-full sslrootcert={root}"),
            no_variable,
            None,
        ),
        (
            Some(false),
            format!("host={socket} sslmode=require"),
            no_variable,
            None,
        ),
        (
            None,
            "host=localhost sslmode=require".into(),
            no_variable,
            Some(&stranger),
        ),
        (
            Some(false),
            "host=localhost sslmode=prefer".into(),
            no_variable,
            Some(&stranger),
        ),
        (
            None,
            "host=localhost sslmode=verify-ca".into(),
            ("SSL_CERT_FILE", root.as_str()),
            None,
        ),
        (
            None,
            "host=localhost user=bob".into(),
            ("PGCHANNELBINDING", "require"),
            None,
        ),
        (
            None,
            "host=localhost sslmode=disable".into(),
            ("PGCHANNELBINDING", "require"),
            None,
        ),
        (
            Some(true),
            "host=localhost".into(),
            ("PGCHANNELBINDING", "require"),
            None,
        ),
        (
            None,
            "host=localhost gssencmode=require".into(),
            no_variable,
            None,
        ),
        (Some(true), "hostaddr=127.0.0.1".into(), no_variable, None),
        (
            Some(false),
            "host=localhost user=plain".into(),
            no_variable,
            None,
        ),
        (
            None,
            "host=localhost user=plain sslmode=require".into(),
            no_variable,
            None,
        ),
        (
            Some(true),
            "host=localhost target_session_attrs=primary".into(),
            no_variable,
            None,
        ),
        (
            Some(true),
            format!("host=127.0.0.1,localhost port={mute},{port} connect_timeout=2"),
            no_variable,
            None,
        ),
    ];

    for (expected, keys, (variable, value), usual_root) in cases {
        let home = Home::new()
            .with("PGPASSWORD", PASSWORD)
            .with(variable, value);
        if let Some(pem) = usual_root {
            std::fs::create_dir(home.path(".postgresql")).unwrap();
            home.write(".postgresql/root.crt", pem);
        }
        home.scenario("", &format!("sql {QUESTION}"));
        let string = format!("port={port} user=ann dbname=postgres {keys}");

        let mut psql = home.command(PG_BIN.join("psql"));
        if usual_root.is_some() && !psql_reads_home() {
            psql.env("PGSSLROOTCERT", home.path(".postgresql/root.crt"));
        }
        let psql = Ran::from(psql.args(["-XAtwc", QUESTION, &string]).output().unwrap());
        let ours = home.run(&["run", "s.toml", "--database-url", &string]);
        assert_eq!(outcome(&psql), expected, "psql, {keys}: {}", psql.stderr);
        assert_eq!(outcome(&ours), expected, "{keys}: {}", ours.stderr);
        if expected.is_none() {
            let is_bad_input = BAD_INPUT.iter().any(|bad| keys.contains(bad));
            let code = if is_bad_input { 2 } else { 3 };
            let is_blamed = ours.stderr.starts_with("error: --database-url: ");
            assert_eq!(is_blamed, is_bad_input, "{keys}: {}", ours.stderr);
            assert_eq!(ours.code, Some(code), "{keys}: {}", ours.stderr);
        }
    }
}

#[test]
fn a_server_that_is_its_own_root_is_refused_once_that_has_expired() {
    let (server, home) = (Server::start(&[]), Home::new().with("PGPASSWORD", PASSWORD));
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);

    let root = server.certificate();
    std::fs::write(&root, params.self_signed(&key).unwrap().pem()).unwrap();
    std::fs::write(root.with_extension("key"), key.serialize_pem()).unwrap();
    server.admin().sql("SELECT pg_reload_conf()::text");

    let string = format!(
        "host=localhost port={} user=ann dbname=postgres sslmode=verify-full sslrootcert={}",
        server.port,
        root.display()
    );
    eventually("the expiry is named", || {
        let ran = home.run(&["run", "lease-race", "--database-url", &string]);
        assert_eq!(ran.code, Some(3));
        ran.stderr.contains("expired")
    });
}

#[test]
fn direct_negotiation_is_refused_where_it_could_end_in_plain_text() {
    Home::new()
        .run(&[
            "run",
            "lease-race",
            "--database-url",
            "host=localhost port=1 sslnegotiation=direct",
        ])
        .exits(2)
        .says("needs an sslmode of require");
}
