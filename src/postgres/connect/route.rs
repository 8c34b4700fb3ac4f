//! Tries the ways to a server that a connection string allows, in the order that psql would.
//!
//! A `Route` is one host, with TLS or without. For example, `host=a,b sslmode=prefer` gives four: `a`
//! with TLS, `a` without, and the same for `b`. The second route to a host is tried only if the host
//! answered the first. `url.rs` builds the list, and `Route::choose` picks the one that the whole run
//! then uses.

use std::time::Duration;

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::util::error::{Error, Result, with_causes};
use crate::util::waiting;

/// The limit that is used when `connect_timeout` is zero, which means no limit.
const MAX_CONNECT_TIME: Duration = Duration::from_secs(3600);

/// One host, with TLS or without.
#[derive(Clone)]
pub struct Route {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// This is the second try at the same host, as under `sslmode=prefer` and `allow`.
    pub is_fallback: bool,
}

struct ConnectFailure {
    error: Error,
    /// The host answered, so its fallback route is worth trying.
    allows_fallback: bool,
}

impl Route {
    /// Returns the first route that works. Later connections use it too, and so reach the same
    /// server.
    pub async fn choose(routes: Vec<Self>) -> Result<(Self, Client)> {
        let mut causes: Vec<String> = Vec::new();
        let mut allows_fallback = false;

        for route in routes {
            if route.is_fallback && !allows_fallback {
                continue;
            }
            match route.attempt().await {
                Ok(client) => return Ok((route, client)),
                Err(connect_failure) => {
                    allows_fallback = connect_failure.allows_fallback;
                    causes.push(connect_failure.error.to_string());
                }
            }
        }

        causes.dedup();
        Err(Error::Environment(causes.join("\n")))
    }

    pub async fn connect(&self) -> Result<Client> {
        self.attempt()
            .await
            .map_err(|connect_failure| connect_failure.error)
    }

    async fn attempt(&self) -> Result<Client, ConnectFailure> {
        // The driver's own limit covers only the socket, not a server that then says nothing.
        let limit = self
            .config
            .get_connect_timeout()
            .copied()
            .unwrap_or(MAX_CONNECT_TIME);

        match waiting::within(limit, self.config.connect(self.tls.clone())).await {
            Some(Ok((client, connection))) => {
                tokio::spawn(connection);
                Ok(client)
            }
            Some(Err(error)) => Err(connect_failure(&error)),
            None => Err(ConnectFailure {
                error: Error::Environment(format!(
                    "cannot connect to --database-url: no answer within {limit:?}"
                )),
                allows_fallback: false,
            }),
        }
    }
}

fn connect_failure(error: &tokio_postgres::Error) -> ConnectFailure {
    let cause = with_causes(error);
    let doing = match error.code() {
        Some(&SqlState::TOO_MANY_CONNECTIONS) => {
            "the server has too few free connections; a run needs one for each worker and heartbeat, and five more"
        }
        _ => "cannot connect to --database-url",
    };

    // psql would use TLS with either of these certificates, so leaselab's failure to read one must not
    // cause a fallback to plain text.
    let advice = if cause.contains("UnsupportedCertVersion") {
        "; the server's certificate is X.509 version 1, which leaselab cannot read: make it again with a subjectAltName"
    } else if cause.contains("not valid for any names") {
        "; the certificate names its host only in its CN, and leaselab reads only subjectAltName: add one, or use verify-ca"
    } else {
        ""
    };

    ConnectFailure {
        allows_fallback: advice.is_empty()
            && (error.as_db_error().is_some() || cause.contains("TLS")),
        error: Error::Environment(format!("{doing}: {cause}{advice}")),
    }
}
