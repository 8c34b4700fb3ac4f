//! A job queue to take home: the `fenced` design on tokio-postgres. See docs/example-worker.md.
//!
//! usage: worker [setup | submit [PAYLOAD [KEY]]]

use std::env;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, NoTls};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A schema of its own, because Rails and golang-migrate have a `schema_migrations` too.
const SCHEMA: &str = "job_queue";
const MIGRATIONS: [&str; 2] = [
    include_str!("../migrations/0001_queue.sql"),
    include_str!("../migrations/0002_ledger_fence.sql"),
];

const MAX_RUNTIME: Duration = Duration::from_secs(3600);
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);

/// The database chooses the id. A key that is already there adds nothing.
const ENQUEUE: &str = "
    INSERT INTO jobs (payload, idempotency_key) VALUES ($1::jsonb, $2)
    ON CONFLICT (idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
    RETURNING id";

const CLAIM: &str = "
    UPDATE jobs
    SET state = 'running', lease_owner = $1, started_at = now(),
        lease_expires_at = now() + make_interval(secs => $2),
        fencing_token = fencing_token + 1, -- from here on, every older token is stale
        attempts = attempts + 1
    WHERE id = (
        SELECT id FROM jobs
        WHERE is_open AND next_run_at <= now() AND attempts < $3
          AND (state = 'queued' OR lease_expires_at <= now())
        ORDER BY next_run_at, id
        LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING id, fencing_token, payload::text";

const RENEW: &str = "
    UPDATE jobs SET lease_expires_at = clock_timestamp() + make_interval(secs => $3)
    WHERE id = $1 AND fencing_token = $2
      AND state = 'running' AND lease_expires_at > clock_timestamp()
    RETURNING id";

/// One statement, so the job ends with its effect or not at all.
const COMPLETE: &str = "
    WITH done AS (
        UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
        WHERE id = $1 AND fencing_token = $2 -- the gate
          AND state = 'running' AND lease_expires_at > clock_timestamp()
        RETURNING id)
    INSERT INTO ledger (job_id, fencing_token, worker) SELECT id, $2, $3 FROM done
    RETURNING job_id";

/// The delay doubles with each attempt, from one second up to 64.
const FAIL: &str = "
    UPDATE jobs
    SET state = CASE WHEN attempts >= $4 THEN 'failed' ELSE 'queued' END,
        next_run_at = now() + make_interval(secs => 2 ^ least(attempts - 1, 6)),
        lease_owner = NULL, lease_expires_at = NULL, last_error = $3
    WHERE id = $1 AND fencing_token = $2
      AND state = 'running' AND lease_expires_at > clock_timestamp()
    RETURNING id";

/// Claims take over expired jobs by themselves. This sets aside those that no claim will take.
const REAP: &str = "
    UPDATE jobs
    SET state = 'failed', lease_owner = NULL, lease_expires_at = NULL,
        last_error = 'out of attempts'
    WHERE id IN (
        SELECT id FROM jobs
        WHERE is_open AND attempts >= $1 AND (state = 'queued' OR lease_expires_at <= now())
        FOR NO KEY UPDATE SKIP LOCKED)";

struct Job {
    id: i64,
    token: i64,
    payload: String,
}

/// Your work goes here. It may run more than once, so give outside services `job.id` as a key.
async fn perform(job: &Job) -> Result<()> {
    let payload: serde_json::Value = serde_json::from_str(&job.payload)?;
    let name = payload["name"].as_str().ok_or("the payload has no name")?;

    sleep(Duration::from_millis(100)).await; // in place of a call to some service
    println!("job {}: hello, {name}", job.id);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = env::var("DATABASE_URL").map_err(|_| "DATABASE_URL is not set")?;
    let config: Config = url.parse()?;
    let args: Vec<String> = env::args().skip(1).collect();

    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Worker::from_env()?.run(&config).await,
        ["setup"] => install(&config).await?,
        ["submit"] => enqueue(&config, r#"{"name": "world"}"#, None).await?,
        ["submit", payload] => enqueue(&config, payload, None).await?,
        ["submit", payload, key] => enqueue(&config, payload, Some(key)).await?,
        _ => return Err("usage: worker [setup | submit [PAYLOAD [KEY]]]".into()),
    }
    Ok(())
}

async fn connect(config: &Config) -> Result<Client> {
    // Without these, a link that goes silent would hold the worker for hours.
    let (client, connection) = config
        .clone()
        .connect_timeout(NETWORK_TIMEOUT)
        .tcp_user_timeout(NETWORK_TIMEOUT)
        .keepalives_idle(NETWORK_TIMEOUT)
        .connect(NoTls)
        .await?;
    tokio::spawn(connection);

    let settings = format!("SET search_path = {SCHEMA}; SET statement_timeout = '30s'");
    client.batch_execute(&settings).await?;
    Ok(client)
}

/// Safe to run again, and from several machines at once. The lock ends with the connection.
async fn install(config: &Config) -> Result<()> {
    let client = connect(config).await?;
    let lock = format!("SELECT pg_advisory_lock(hashtext('{SCHEMA}'))");
    let schema = format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA}");

    for sql in [lock.as_str(), &schema].into_iter().chain(MIGRATIONS) {
        client.batch_execute(sql).await?;
    }
    Ok(())
}

async fn enqueue(config: &Config, payload: &str, key: Option<&str>) -> Result<()> {
    let client = connect(config).await?;
    let rows = client
        .query_typed(ENQUEUE, &[(&payload, Type::TEXT), (&key, Type::TEXT)])
        .await?;

    match rows.first() {
        Some(row) => println!("job {}: enqueued", row.get::<_, i64>("id")),
        None => println!("a job with that key is already there"),
    }
    Ok(())
}

struct Worker {
    name: String,
    lease: Duration,
    poll: Duration,
    max_attempts: i32,
    stopping: Arc<AtomicBool>,
}

impl Worker {
    fn from_env() -> Result<Self> {
        // The first signal lets the job in hand finish. The second ends the process.
        let stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 1, stopping.clone())?;
            signal_hook::flag::register(signal, stopping.clone())?;
        }

        let host = env::var("HOSTNAME").unwrap_or_else(|_| "worker".into());
        Ok(Self {
            name: format!("{host}-{}", std::process::id()),
            lease: Duration::from_millis(setting("LEASE_MS", 30_000)?),
            poll: Duration::from_millis(setting("POLL_MS", 1000)?),
            max_attempts: setting("MAX_ATTEMPTS", 5)?.try_into()?,
            stopping,
        })
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// After an error the job in hand is let go: either its write landed, or its lease will run out.
    async fn run(&self, config: &Config) {
        while !self.is_stopping() {
            if let Err(error) = self.serve(config).await {
                eprintln!("connecting again: {}", error.source().unwrap_or(&*error));
                sleep(self.poll).await;
            }
        }
    }

    async fn serve(&self, config: &Config) -> Result<()> {
        let client = connect(config).await?;
        let mut next_reap = Instant::now();

        while !self.is_stopping() {
            if Instant::now() >= next_reap {
                client
                    .query_typed(REAP, &[(&self.max_attempts, Type::INT4)])
                    .await?;
                next_reap = Instant::now() + self.lease;
            }

            match self.claim(&client).await? {
                Some(job) => self.attempt(&client, &job).await?,
                None => sleep(self.poll).await,
            }
        }
        Ok(())
    }

    async fn claim(&self, client: &Client) -> Result<Option<Job>> {
        let rows = client
            .query_typed(
                CLAIM,
                &[
                    (&self.name, Type::TEXT),
                    (&self.lease.as_secs_f64(), Type::FLOAT8),
                    (&self.max_attempts, Type::INT4),
                ],
            )
            .await?;

        Ok(rows.first().map(|row| Job {
            id: row.get("id"),
            token: row.get("fencing_token"),
            payload: row.get("payload"),
        }))
    }

    async fn attempt(&self, client: &Client, job: &Job) -> Result<()> {
        let outcome = tokio::select! {
            biased;
            lost = self.renew_until_lost(client, job) => return lost,
            // The limit is what frees a job that hangs while its lease is renewed.
            outcome = timeout(MAX_RUNTIME, perform(job)) => {
                outcome.unwrap_or_else(|_| Err("it ran for too long".into()))
            }
        };

        let (id, token) = ((&job.id as _, Type::INT8), (&job.token as _, Type::INT8));
        let completed = match outcome {
            Ok(()) => {
                let values = [id.clone(), token.clone(), (&self.name as _, Type::TEXT)];
                client
                    .query_typed(COMPLETE, &values)
                    .await
                    .map_err(Into::into)
            }
            Err(error) => Err(error),
        };
        let written = match completed {
            Ok(rows) => rows,
            Err(error) => {
                let why = error.source().unwrap_or(&*error).to_string();
                eprintln!("job {}: failed: {why}", job.id);
                let limit = (&self.max_attempts as _, Type::INT4);
                let values = [id, token, (&why as _, Type::TEXT), limit];
                client.query_typed(FAIL, &values).await?
            }
        };

        if written.is_empty() {
            eprintln!("job {}: the lease is lost, so nothing was written", job.id);
        }
        Ok(())
    }

    async fn renew_until_lost(&self, client: &Client, job: &Job) -> Result<()> {
        loop {
            sleep(self.lease / 3).await;

            let renewed = client
                .query_typed(
                    RENEW,
                    &[
                        (&job.id, Type::INT8),
                        (&job.token, Type::INT8),
                        (&self.lease.as_secs_f64(), Type::FLOAT8),
                    ],
                )
                .await?;
            if renewed.is_empty() {
                eprintln!("job {}: the lease is lost, so the work was stopped", job.id);
                return Ok(());
            }
        }
    }
}

fn setting(name: &str, default: u64) -> Result<u64> {
    match env::var(name).map_or(Ok(default), |text| text.parse()) {
        Ok(number @ 1..) => Ok(number),
        _ => Err(format!("{name} must be a positive whole number").into()),
    }
}
