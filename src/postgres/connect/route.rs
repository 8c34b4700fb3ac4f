//! The ways to a server that a connection string allows, in the order that psql would try them.

use std::time::Duration;

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::util::error::{Error, Result, with_causes};
use crate::util::waiting;

/// For a `connect_timeout` of zero.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// One host, with TLS or without.
#[derive(Clone)]
pub struct Route {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// It is the same host's second way, as under `prefer` and `allow`.
    pub is_fallback: bool,
}

struct Refusal {
    error: Error,
    /// The host answered, so the same host is worth its second way.
    allows_fallback: bool,
}

impl Route {
    /// The first that works. Every later connection takes it too, and so reaches the same server.
    pub async fn choose(routes: Vec<Self>) -> Result<(Self, Client)> {
        let mut causes: Vec<String> = Vec::new();
        let mut allows_fallback = false;

        for route in routes {
            if route.is_fallback && !allows_fallback {
                continue;
            }
            match route.attempt().await {
                Ok(client) => return Ok((route, client)),
                Err(refusal) => {
                    allows_fallback = refusal.allows_fallback;
                    causes.push(refusal.error.to_string());
                }
            }
        }

        causes.dedup();
        Err(Error::Environment(causes.join("\n")))
    }

    pub async fn connect(&self) -> Result<Client> {
        self.attempt().await.map_err(|refusal| refusal.error)
    }

    async fn attempt(&self) -> Result<Client, Refusal> {
        // The driver's own limit covers only the socket, not a server that then says nothing.
        let limit = self
            .config
            .get_connect_timeout()
            .copied()
            .unwrap_or(LONGEST_WAIT);

        match waiting::within(limit, self.config.connect(self.tls.clone())).await {
            Some(Ok((client, connection))) => {
                tokio::spawn(connection);
                Ok(client)
            }
            Some(Err(error)) => Err(refusal(&error)),
            None => Err(Refusal {
                error: Error::Environment(format!(
                    "cannot connect to --database-url: no answer within {limit:?}"
                )),
                allows_fallback: false,
            }),
        }
    }
}

fn refusal(error: &tokio_postgres::Error) -> Refusal {
    let cause = with_causes(error);
    let doing = match error.code() {
        Some(&SqlState::TOO_MANY_CONNECTIONS) => {
            "the server has too few free connections; a run needs one for each worker and heartbeat, and five more"
        }
        _ => "cannot connect to --database-url",
    };

    // psql takes both of these, so neither is a reason to go on in plain text.
    let advice = if cause.contains("UnsupportedCertVersion") {
        "; the server's certificate is X.509 version 1, which leaselab cannot read: make it again with a subjectAltName"
    } else if cause.contains("not valid for any names") {
        "; the certificate names its host only in its CN, and leaselab reads only subjectAltName: add one, or use verify-ca"
    } else {
        ""
    };

    Refusal {
        allows_fallback: advice.is_empty()
            && (error.as_db_error().is_some() || cause.contains("TLS")),
        error: Error::Environment(format!("{doing}: {cause}{advice}")),
    }
}
