//! Connection strings as psql takes them. No message here repeats a value: it might be the password.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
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

type Settings = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |why: String| Error::input(format!("--database-url: {why}"));
        let mut settings = settings(text.trim()).map_err(bad)?;
        settings.retain(|key, value| !value.is_empty() && !IGNORED.contains(&key.as_str()));
        for (key, variable) in ENVIRONMENT {
            if let Some(value) = std::env::var(variable)
                .ok()
                .filter(|value| !value.is_empty())
            {
                settings.entry(key.into()).or_insert(value);
            }
        }
        if !settings.contains_key("hostaddr") {
            let sockets = ["/var/run/postgresql", "/tmp"]
                .into_iter()
                .find(|folder| Path::new(folder).is_dir());
            settings
                .entry("host".into())
                .or_insert_with(|| sockets.unwrap_or("localhost").into());
        }
        settings
            .entry("connect_timeout".into())
            .or_insert_with(|| "10".into());

        let mut file = |key: &str| settings.remove(key).map(PathBuf::from);
        let files = TlsFiles {
            root: file("sslrootcert"),
            certificate: file("sslcert"),
            key: file("sslkey"),
        };
        let mode = match settings.remove("sslmode") {
            Some(mode) => mode.parse().map_err(|_| {
                bad(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"
                        .into(),
                )
            })?,
            None if files.trusts_system() => SslMode::VerifyFull,
            None => SslMode::Prefer,
        };
        let is_socket = settings
            .get("host")
            .is_some_and(|host| host.starts_with('/'));
        let mode = if is_socket { SslMode::Disable } else { mode };
        // The driver takes lists in one value only in URLs.
        let mut config = Vec::new();
        for (key, value) in &settings {
            let is_list = ["host", "hostaddr", "port"].contains(&key.as_str());
            for value in value.split(|c| is_list && c == ',') {
                config.push(format!(
                    "{key}='{}'",
                    value.replace('\\', "\\\\").replace('\'', "\\'")
                ));
            }
        }
        let mut config: Config = config
            .join(" ")
            .parse()
            .map_err(|error| bad(with_causes(&error)))?;
        config.ssl_mode(mode.for_driver());
        Ok(Self {
            config,
            tls: tls::connector(mode, &files).map_err(bad)?,
        })
    }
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
    // Any other key may be the tail of a password that lacked its quotes.
    let is_known = |key: &String| {
        ENVIRONMENT.iter().any(|(known, _)| known == key)
            || IGNORED.contains(&key.as_str())
            || [
                "hostaddr",
                "options",
                "channel_binding",
                "target_session_attrs",
                "load_balance_hosts",
                "sslnegotiation",
                "tcp_user_timeout",
            ]
            .contains(&key.as_str())
            || key.starts_with("keepalives")
    };
    if !settings.keys().all(is_known) {
        return Err(
            "it has a key that leaselab does not support; see docs/postgresql.md for the list"
                .into(),
        );
    }
    Ok(settings)
}

fn from_url(rest: &str) -> Result<Settings, String> {
    let mut settings = Settings::new();
    let mut set = |key: &str, value: &str| {
        _ = settings.insert(
            key.into(),
            percent_decode_str(value).decode_utf8_lossy().into(),
        )
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts
        .split(',')
        .map(|host| {
            host.rsplit_once(':')
                .filter(|(_, port)| !port.contains(']'))
                .unwrap_or((host, ""))
        })
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    if database.contains('@')
        || ports
            .iter()
            .any(|port| !port.is_empty() && port.parse::<u16>().is_err())
    {
        return Err(
            "the URL is malformed; a `/`, `?` or `#` in a password must be percent-encoded".into(),
        );
    }
    for (key, value) in [
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
    ] {
        set(key, value);
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair
            .split_once('=')
            .ok_or("a parameter after `?` has no `=`")?
        {
            ("ssl", "true") => set("sslmode", "require"),
            (key, value) => set(key, value),
        }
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
