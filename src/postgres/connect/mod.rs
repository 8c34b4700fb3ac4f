//! Uses the user's own server, given by `--database-url`, and leaves nothing behind on it.
//!
//! [`External::open`] checks that the server is suitable and picks a random name for a scratch schema.
//! That schema holds everything that the lab creates, and is dropped with the `External`. The run's
//! connections have the same name as their `application_name`, and no others are ever ended.
//!
//! A live run holds an advisory lock on its schema's name. If the run is killed the lock is freed, and
//! the next run or [`clean`] then knows that the schema is abandoned and drops it.
//!
//! `url.rs` parses the connection string, `route.rs` tries its hosts in turn, and `tls.rs` checks
//! certificates. To support another libpq key, start with the lists at the top of `url.rs`.

mod route;
pub(super) mod tls;
mod url;

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use self::route::Route;
use super::server::MIN_MAJOR;
use crate::util::error::{Context, Error, Result};
use crate::util::{signals, waiting};

/// The comment on a scratch schema. A schema without it is never dropped as abandoned.
const MARKER: &str = "leaselab scratch schema";
const POOLER: &str = "this looks like a pooler in transaction mode, but each worker needs a session of its own; \
                      connect to PostgreSQL directly, or through a pool in session mode";

const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

pub struct External {
    route: Route,
    /// The scratch schema. Its name is also the `application_name` of this run's connections.
    pub schema: String,
    pub version: String,
    pub other_schemas: Vec<String>,
    /// The thread that runs `hold_lock`. Dropping the sender tells it to drop the schema and end.
    lock_holder: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl External {
    pub async fn open(url: &str) -> Result<Self> {
        let schema = format!(
            "leaselab_{:016x}",
            RandomState::new().hash_one(std::process::id())
        );
        let (route, probe) = Route::choose(url::routes(url, &schema)?).await?;
        let version = inspect(&probe).await?;
        refuse_pooler(&probe, &route).await?;
        drop_abandoned(&probe).await?;

        let query = "SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'";
        let other_schemas = probe
            .query_typed(query, &[])
            .await
            .context("cannot list the schemas")?
            .iter()
            .map(|row| row.get(0))
            .collect();
        drop(probe);

        // A separate thread drops the schema, so that this works from `Drop`, even in a panic.
        let (stop, stopped) = oneshot::channel();
        let (ready, is_ready) = mpsc::channel();
        let kept_route = route.clone();
        let kept_schema = schema.clone();
        let lock_holder = std::thread::spawn(move || {
            if let Err(error) =
                signals::block_on(hold_lock(&kept_route, &kept_schema, ready, stopped))
            {
                tracing::warn!("{error}; `leaselab clean` removes {kept_schema}");
            }
        });

        let external = Self {
            route,
            schema,
            version,
            other_schemas,
            lock_holder: Some((stop, lock_holder)),
        };
        is_ready
            .recv()
            .context("the connection thread has stopped")??;
        Ok(external)
    }

    pub async fn connect(&self) -> Result<Client> {
        self.route.connect().await
    }

    /// Leaves an empty scratch schema.
    pub async fn wipe(&self) -> Result<()> {
        let Self { schema, .. } = self;
        let sql = format!(
            "DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; COMMENT ON SCHEMA {schema} IS '{MARKER}'; {}",
            include_str!("../sql/sequences.sql").replace("@schema", schema)
        );
        let client = self.connect().await?;
        end_connections(&client, schema).await?;
        client
            .batch_execute(&sql)
            .await
            .context("cannot create the scratch schema; the role needs CREATE on the database")
    }
}

impl Drop for External {
    fn drop(&mut self) {
        if let Some((stop, lock_holder)) = self.lock_holder.take() {
            drop(stop);
            _ = lock_holder.join();
        }
    }
}

/// Holds an advisory lock while the run lives, which tells other instances to leave its schema alone.
/// Drops the schema once `stopped` fires.
async fn hold_lock(
    route: &Route,
    schema: &str,
    ready: mpsc::Sender<Result<()>>,
    stopped: oneshot::Receiver<()>,
) -> Result<()> {
    let lock = async {
        let client = route.connect().await?;
        let sql = format!(
            "SET application_name = '{schema} keeper'; SET idle_session_timeout = 0; SELECT pg_advisory_lock(hashtextextended('{schema}', 0))"
        );
        client
            .batch_execute(&sql)
            .await
            .context("cannot take an advisory lock")?;
        Ok(client)
    };

    let locked = waiting::within(REPLY_TIMEOUT, lock)
        .await
        .unwrap_or_else(|| Err(Error::no_answer()));
    _ = ready.send(locked.as_ref().map(drop).map_err(Error::clone));
    let Ok(client) = locked else { return Ok(()) };

    _ = stopped.await;
    let cleanup = async {
        let client = if client.is_closed() {
            route.connect().await?
        } else {
            client
        };
        drop_schema(&client, schema).await
    };
    // After a signal the user is waiting for the exit, so the cleanup gets less time.
    let limit = if signals::check().is_ok() {
        REPLY_TIMEOUT
    } else {
        REPLY_TIMEOUT / 5
    };
    waiting::within(limit, cleanup)
        .await
        .unwrap_or_else(|| Err(Error::no_answer()))
}

/// Returns the server's version, or an error if it is too old or read-only.
async fn inspect(client: &Client) -> Result<String> {
    let query = "SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('server_version_num')::int / 10000, \
                 pg_is_in_recovery(), current_setting('transaction_read_only')::bool";
    let row = client
        .query_typed_one(query, &[])
        .await
        .context("cannot query the server")?;

    let version: String = row.get(0);
    let problem = match (row.get::<_, i32>(1), row.get(2), row.get(3)) {
        (major, ..) if major < MIN_MAJOR as i32 => {
            format!("the server is PostgreSQL {version}; leaselab needs {MIN_MAJOR} or newer")
        }
        (_, true, _) => {
            "the server is a read-only standby; point --database-url at the primary".into()
        }
        (_, _, true) => {
            "this role's transactions are read-only (default_transaction_read_only is on)".into()
        }
        _ => return Ok(version),
    };
    Err(Error::Environment(problem))
}

/// Detects a pooler in transaction mode, behind which two clients share a backend or one client
/// changes its backend.
async fn refuse_pooler(first: &Client, route: &Route) -> Result<()> {
    let backend = async |client: &Client| {
        let row = client
            .query_typed_one("SELECT pg_backend_pid()", &[])
            .await
            .context("cannot query the server")?;
        Ok::<i32, Error>(row.get(0))
    };

    let second = route.connect().await?;
    let own = backend(first).await?;
    let mut is_stable = true;
    for _ in 0..3 {
        is_stable &= backend(&second).await? != own && backend(first).await? == own;
    }
    if is_stable {
        Ok(())
    } else {
        Err(Error::Environment(POOLER.into()))
    }
}

/// Only connections that carry this run's random name, under this role, are ever ended.
async fn end_connections(client: &Client, schema: &str) -> Result<()> {
    let query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                 WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid()";
    client
        .query_typed(query, &[(&schema, Type::TEXT)])
        .await
        .map(drop)
        .context("cannot end this run's connections")
}

async fn drop_schema(client: &Client, schema: &str) -> Result<()> {
    end_connections(client, schema).await?;
    let sql = format!("SET LOCAL lock_timeout = '10s'; DROP SCHEMA IF EXISTS {schema} CASCADE");
    client
        .batch_execute(&sql)
        .await
        .context("cannot drop the scratch schema")
}

async fn drop_abandoned(client: &Client) -> Result<Vec<String>> {
    let query = "SELECT nspname::text FROM pg_namespace \
                 WHERE nspname ~ '^leaselab_[0-9a-f]{16}$' AND nspowner = (SELECT oid FROM pg_roles WHERE rolname = current_user) \
                   AND obj_description(oid, 'pg_namespace') = $1";

    let mut dropped = Vec::new();
    for row in client
        .query_typed(query, &[(&MARKER, Type::TEXT)])
        .await
        .context("cannot list the schemas")?
    {
        let schema: String = row.get(0);
        let free = client
            .query_typed_one(
                "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))",
                &[(&schema, Type::TEXT)],
            )
            .await;
        if free.context("cannot take an advisory lock")?.get(0)
            && drop_schema(client, &schema).await.is_ok()
        {
            dropped.push(schema);
        }
    }
    Ok(dropped)
}

/// Drops the scratch schemas of this role's runs that were killed, and says which.
pub async fn clean(url: &str) -> Result<Vec<String>> {
    let (_, client) = Route::choose(url::routes(url, "leaselab clean")?).await?;
    drop_abandoned(&client).await
}
