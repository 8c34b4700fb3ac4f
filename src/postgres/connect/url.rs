//! Connection strings as psql takes them. No message here repeats a value: it might be the password.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, SslMode, TlsFiles};
use crate::error::{Error, Result, with_causes};

const ENVIRONMENT: [(&str, &str); 10] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
];

/// Keys that psql knows and that change nothing here.
const IGNORED: [&str; 7] = [
    "client_encoding",
    "fallback_application_name",
    "gssencmode",
    "sslcompression",
    "sslsni",
    "keepalives_count",
    "application_name",
];

/// Keys that go to the driver as they are, besides those that start with `keepalives`.
const PASSED_ON: [&str; 7] = [
    "hostaddr",
    "options",
    "channel_binding",
    "target_session_attrs",
    "load_balance_hosts",
    "sslnegotiation",
    "tcp_user_timeout",
];

const MALFORMED_URL: &str =
    "the URL is malformed; a `/`, `?` or `#` in a password must be percent-encoded";

/// The driver's `Config` refuses keys that it does not know, and cannot replace a host or a port.
/// So the settings are gathered here first.
type Settings = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim()).map_err(|why| Error::input(format!("--database-url: {why}")))
    }

    fn read(text: &str) -> Result<Self, String> {
        let mut settings = settings(text)?;
        settings.retain(|key, value| !value.is_empty() && !IGNORED.contains(&key.as_str()));
        add_defaults(&mut settings);

        let (mode, files) = take_tls(&mut settings)?;
        let mut config = driver_config(&settings)?;
        config.ssl_mode(mode.for_driver());

        let tls = tls::connector(mode, &files)?;
        Ok(Self { config, tls })
    }
}

fn add_defaults(settings: &mut Settings) {
    for (key, variable) in ENVIRONMENT {
        if let Ok(value) = std::env::var(variable)
            && !value.is_empty()
        {
            settings.entry(key.into()).or_insert(value);
        }
    }

    if !settings.contains_key("host") && !settings.contains_key("hostaddr") {
        let sockets = ["/var/run/postgresql", "/tmp"]
            .into_iter()
            .find(|folder| Path::new(folder).is_dir());
        settings.insert("host".into(), sockets.unwrap_or("localhost").into());
    }

    settings
        .entry("connect_timeout".into())
        .or_insert_with(|| "10".into());
}

/// Removes the keys about certificates, which the driver does not know.
fn take_tls(settings: &mut Settings) -> Result<(SslMode, TlsFiles), String> {
    let mut file = |key: &str| settings.remove(key).map(PathBuf::from);
    let files = TlsFiles {
        root: file("sslrootcert"),
        certificate: file("sslcert"),
        key: file("sslkey"),
    };

    let mode = match settings.remove("sslmode") {
        Some(mode) => mode.parse().or(Err(
            "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
        ))?,
        None if files.trusts_system() => SslMode::VerifyFull,
        None => SslMode::Prefer,
    };

    let is_socket = settings
        .get("host")
        .is_some_and(|host| host.starts_with('/'));
    if is_socket {
        return Ok((SslMode::Disable, files));
    }
    Ok((mode, files))
}

fn driver_config(settings: &Settings) -> Result<Config, String> {
    let mut pairs = Vec::new();
    for (key, value) in settings {
        // The driver wants a list as one pair for each item.
        let is_list = ["host", "hostaddr", "port"].contains(&key.as_str());
        for item in value.split(|c| is_list && c == ',') {
            let item = utf8_percent_encode(item, NON_ALPHANUMERIC);
            pairs.push(format!("{key}={item}"));
        }
    }

    let url = format!("postgres://?{}", pairs.join("&"));
    url.parse().map_err(|error| with_causes(&error))
}

fn settings(text: &str) -> Result<Settings, String> {
    let settings = match text.split_once("://") {
        Some(("postgres" | "postgresql", rest)) => from_url(rest)?,
        _ if text.contains('=') => from_pairs(text)?,
        _ => {
            return Err(
                "expected postgres://user@host/database, or \"host=... dbname=...\"".into(),
            );
        }
    };

    // The driver would name an unknown key, which may be the tail of a password that lacked its quotes.
    if !settings.keys().all(|key| is_known(key)) {
        return Err(
            "it has a key that leaselab does not support; see docs/postgresql.md for the list"
                .into(),
        );
    }
    Ok(settings)
}

fn is_known(key: &str) -> bool {
    ENVIRONMENT.iter().any(|(known, _)| *known == key)
        || IGNORED.contains(&key)
        || PASSED_ON.contains(&key)
        || key.starts_with("keepalives")
}

fn from_url(rest: &str) -> Result<Settings, String> {
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut settings = from_address(address)?;

    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = match pair.split_once('=') {
            Some(("ssl", "true")) => ("sslmode", "require"),
            Some(pair) => pair,
            None => return Err("a parameter after `?` has no `=`".into()),
        };
        let value = percent_decode_str(value).decode_utf8_lossy();
        settings.insert(key.into(), value.into());
    }

    Ok(settings)
}

/// What the driver reads in `user:password@host:port/database`.
fn from_address(address: &str) -> Result<Settings, String> {
    let (credentials, server) = address.rsplit_once('@').unwrap_or(("", address));
    if credentials.contains('/') {
        return Err(MALFORMED_URL.into());
    }

    // The driver would end the password at its first `@`.
    let url = format!("postgres://{}@{server}", credentials.replace('@', "%40"));
    let config: Config = url.parse().or(Err(MALFORMED_URL))?;

    let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
    let hosts = config.get_hosts().iter().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    });
    let mut settings = Settings::from([
        ("user".into(), config.get_user().unwrap_or_default().into()),
        ("password".into(), password.into()),
        (
            "dbname".into(),
            config.get_dbname().unwrap_or_default().into(),
        ),
        ("host".into(), hosts.collect::<Vec<_>>().join(",")),
    ]);

    // The driver fills in 5432 for a missing port, which would hide PGPORT.
    if config.get_ports() != [5432] || server.contains(":5432") {
        let ports: Vec<_> = config.get_ports().iter().map(u16::to_string).collect();
        settings.insert("port".into(), ports.join(","));
    }

    Ok(settings)
}

fn from_pairs(mut text: &str) -> Result<Settings, String> {
    let mut settings = Settings::new();
    while !text.is_empty() {
        let (key, rest) = text
            .split_once('=')
            .ok_or("expected key=value; a value with spaces goes in single quotes")?;

        let rest = rest.trim_start();
        let quoted = rest.strip_prefix('\'');
        let mut letters = quoted.unwrap_or(rest).chars();
        let mut value = String::new();
        loop {
            match letters.next() {
                Some('\\') => value.extend(letters.next()),
                Some('\'') if quoted.is_some() => break,
                None if quoted.is_some() => return Err("a quote is not closed".into()),
                Some(c) if quoted.is_some() || !c.is_whitespace() => value.push(c),
                _ => break,
            }
        }

        settings.insert(key.trim().into(), value);
        text = letters.as_str().trim_start();
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_say_the_same() {
        let url =
            settings("postgresql://ann:p%40ss%20w'd@[::1]:6543/shop?sslmode=verify-full").unwrap();
        let pairs = settings(
            r"host=::1 port = 6543 user=ann password='p@ss w\'d' dbname=shop sslmode=verify-full",
        )
        .unwrap();
        assert_eq!(url, pairs);
        assert_eq!(url["password"], "p@ss w'd");
    }

    #[test]
    fn a_url_without_a_port_leaves_it_open() {
        assert!(!settings("postgres://h/db").unwrap().contains_key("port"));
        assert_eq!(settings("postgres://h:5432/db").unwrap()["port"], "5432");
        assert_eq!(settings("postgres://h/db?port=7").unwrap()["port"], "7");
    }

    #[test]
    fn the_driver_gets_lists_and_odd_passwords_whole() {
        let settings = settings("postgres://u:p@s&s%25@a:1,%2Fsockets:2/db").unwrap();
        let config = driver_config(&settings).unwrap();

        assert_eq!(config.get_password(), Some(&b"p@s&s%"[..]));
        assert_eq!(config.get_ports(), [1, 2]);
        assert_eq!(
            config.get_hosts(),
            [Host::Tcp("a".into()), Host::Unix("/sockets".into())]
        );
    }

    #[test]
    fn a_mangled_password_is_not_repeated() {
        for text in [
            "postgres://u:hunter/2@h/db",
            "password=x hunter=2",
            "password='hunter2",
            "hunter2",
            "postgres://u:hunter?2@h",
        ] {
            let message = settings(text).unwrap_err();
            assert!(!message.contains("hunter"), "{message}");
        }
    }
}
