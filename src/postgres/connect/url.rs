//! Parses a connection string as psql does, either as a URL or as `key=value` pairs.
//!
//! `routes` gathers the keys, fills the gaps from `PGHOST` and the other variables, and returns the
//! `Route`s to try. A key is used, ignored as harmless, or refused, according to the lists below.
//!
//! No error message may repeat a part of the string, because in a malformed one any part may be the
//! password.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode as DriverMode};

use super::route::Route;
use super::tls::{self, SslMode, TlsSettings};
use crate::util::error::{Error, Result, with_causes};

const ENVIRONMENT: [(&str, &str); 17] = [
    ("hostaddr", "PGHOSTADDR"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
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

/// libpq variables that can demand checks which leaselab does not make, and so are refused.
const UNSUPPORTED_VARIABLES: [&str; 4] =
    ["PGSERVICE", "PGREQUIREAUTH", "PGREQUIREPEER", "PGSSLCRLDIR"];

/// Keys that psql knows and that change nothing here.
const IGNORED: [&str; 8] = [
    "load_balance_hosts",
    "client_encoding",
    "fallback_application_name",
    "gssencmode",
    "sslcompression",
    "sslsni",
    "keepalives_count",
    "application_name",
];

/// Further keys that go to the driver as they are, besides those that start with `keepalives`.
const PASSED_ON: [&str; 2] = ["options", "tcp_user_timeout"];

const MALFORMED_URL: &str =
    "the URL is malformed; a `/`, `?` or `#` in a password must be percent-encoded";

/// The driver's `Config` refuses keys that it does not know, and cannot replace a host or a port.
/// So the settings are gathered here first.
type Settings = BTreeMap<String, String>;

/// The routes that a connection string allows. Each sets `application_name` to `name`.
pub fn routes(text: &str, name: &str) -> Result<Vec<Route>> {
    read(text.trim(), name).map_err(|why| Error::input(format!("--database-url: {why}")))
}

fn read(text: &str, name: &str) -> Result<Vec<Route>, String> {
    let mut settings = settings(text)?;
    settings.retain(|_, value| !value.is_empty());
    add_defaults(&mut settings);
    refuse_unmet_demands(&settings)?;
    settings.retain(|key, _| !IGNORED.contains(&key.as_str()));
    settings.insert("application_name".into(), name.into());

    // The lab needs a server that it can write to, whichever of these is asked for.
    settings
        .entry("target_session_attrs".into())
        .and_modify(|wanted| match wanted.as_str() {
            "primary" | "prefer-standby" => *wanted = "read-write".into(),
            "standby" => *wanted = "read-only".into(),
            _ => {}
        });

    let tls = take_tls(&mut settings)?;
    let is_direct = settings
        .get("sslnegotiation")
        .is_some_and(|way| way == "direct");
    if is_direct && tls.mode < SslMode::Require {
        return Err(
            "sslnegotiation=direct needs an sslmode of require, verify-ca or verify-full".into(),
        );
    }

    let mut routes = Vec::new();
    for host in each_host(&settings)? {
        routes.extend(routes_to(host, &tls)?);
    }
    Ok(routes)
}

/// Refuses a setting that psql would enforce and leaselab cannot, rather than ignoring it.
fn refuse_unmet_demands(settings: &Settings) -> Result<(), String> {
    let is_set = |name: &&&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if let Some(name) = UNSUPPORTED_VARIABLES.iter().find(is_set) {
        return Err(format!(
            "{name} is set, and leaselab does not support it; unset it for this command"
        ));
    }

    match settings.get("gssencmode").map(String::as_str) {
        Some("require") => Err("leaselab does not support gssencmode=require".into()),
        _ => Ok(()),
    }
}

/// Splits a list of hosts into one set of settings for each.
fn each_host(settings: &Settings) -> Result<Vec<Settings>, String> {
    const LISTS: [&str; 3] = ["host", "hostaddr", "port"];
    let list = |key| {
        settings
            .get(key)
            .map_or_else(Vec::new, |list| list.split(',').collect())
    };
    let count = list("host").len().max(list("hostaddr").len());

    let mut hosts = vec![settings.clone(); count];
    for key in LISTS {
        let items = match list(key) {
            items if items.is_empty() || items.len() == count => items,
            items if items.len() == 1 && key == "port" => items.repeat(count),
            _ => {
                return Err(format!(
                    "`{key}` must list one item for each of the {count} hosts"
                ));
            }
        };
        for (host, item) in hosts.iter_mut().zip(items) {
            host.insert(key.into(), item.trim().into());
            host.retain(|_, value| !value.is_empty());
        }
    }
    Ok(hosts)
}

fn routes_to(mut host: Settings, tls: &TlsSettings) -> Result<Vec<Route>, String> {
    let has_name = host.get("host").is_some_and(|name| !name.starts_with('/'));
    let mut mode = tls.mode;

    match host.get("hostaddr").cloned() {
        _ if has_name => {}
        Some(_) if mode == SslMode::VerifyFull => {
            return Err("sslmode=verify-full needs a host's name beside `hostaddr`".into());
        }
        Some(address) => _ = host.insert("host".into(), address),
        // A socket stays on this machine, and PostgreSQL speaks no TLS on one.
        None => {
            host.entry("host".into())
                .or_insert_with(usual_socket_folder);
            mode = SslMode::Disable;
        }
    }

    let (config, connector) = (driver_config(&host)?, tls::connector(mode, tls)?);
    let route = |(index, attempt): (usize, &DriverMode)| {
        let mut config = config.clone();
        config.ssl_mode(*attempt);
        Route {
            config,
            tls: connector.clone(),
            is_fallback: index > 0,
        }
    };
    Ok(mode.attempts().iter().enumerate().map(route).collect())
}

fn usual_socket_folder() -> String {
    let debian = "/var/run/postgresql";
    if Path::new(debian).is_dir() {
        debian
    } else {
        "/tmp"
    }
    .into()
}

fn add_defaults(settings: &mut Settings) {
    for (key, variable) in ENVIRONMENT {
        if let Ok(value) = std::env::var(variable)
            && !value.is_empty()
        {
            settings.entry(key.into()).or_insert(value);
        }
    }

    if !settings.contains_key("hostaddr") {
        settings
            .entry("host".into())
            .or_insert_with(usual_socket_folder);
    }

    settings
        .entry("connect_timeout".into())
        .or_insert_with(|| "10".into());
}

/// Removes the keys about TLS, which the driver does not know.
fn take_tls(settings: &mut Settings) -> Result<TlsSettings, String> {
    let mut file = |key: &str, usual: &str| {
        let usual = || {
            Some(std::env::home_dir()?.join(".postgresql").join(usual))
                .filter(|path| path.is_file())
        };
        settings.remove(key).map(PathBuf::from).or_else(usual)
    };
    let mut tls = TlsSettings {
        root: file("sslrootcert", "root.crt"),
        revoked: file("sslcrl", "root.crl"),
        certificate: file("sslcert", "postgresql.crt"),
        key: file("sslkey", "postgresql.key"),
        needs_version_1_3: settings
            .remove("ssl_min_protocol_version")
            .is_some_and(|version| version.ends_with("1.3")),
        mode: SslMode::Prefer,
    };

    tls.mode = match settings.remove("sslmode") {
        Some(mode) => mode.parse().or(Err(
            "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
        ))?,
        None if tls.trusts_system() => SslMode::VerifyFull,
        None if std::env::var("PGREQUIRESSL").is_ok_and(|value| value.starts_with('1')) => {
            SslMode::Require
        }
        None => SslMode::Prefer,
    };
    Ok(tls)
}

fn driver_config(settings: &Settings) -> Result<Config, String> {
    let pair = |(key, value): (&String, &String)| {
        format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
    };
    let pairs: Vec<_> = settings.iter().map(pair).collect();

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

/// Parses `user:password@host:port/database` with the driver's own parser.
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
        let config = driver_config(&each_host(&settings).unwrap()[1]).unwrap();

        assert_eq!(config.get_password(), Some(&b"p@s&s%"[..]));
        assert_eq!(config.get_ports(), [2]);
        assert_eq!(config.get_hosts(), [Host::Unix("/sockets".into())]);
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
