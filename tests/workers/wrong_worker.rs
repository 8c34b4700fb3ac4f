//! The example's queue with one deliberate flaw, for the tests. Do not copy it.
//!
//! usage: wrong_worker drop-guards | FLAW

use std::error::Error;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use strum::EnumString;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, NoTls, SimpleQueryMessage};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const POLL: Duration = Duration::from_millis(20);

const DROP_GUARDS: &str = "
    DROP TRIGGER ledger_fence ON ledger;
    ALTER TABLE ledger DROP CONSTRAINT ledger_one_per_job";

#[derive(Clone, Copy, PartialEq, EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Flaw {
    /// The control.
    None,
    NoTokenInGate,
    EffectBeforeGate,
    EffectAfterGate,
    IgnoresLeases,
    KeepsToken,
    NeverReclaims,
    RequeuesWhenRefused,
    /// No flaw either: it does its job only once `COPY`, `LISTEN` and a cancel have worked.
    TriesTheProtocol,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let argument = std::env::args().nth(1).ok_or("name a flaw")?;
    let url = std::env::var("DATABASE_URL")?;
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute("SET search_path = job_queue").await?;

    if argument == "drop-guards" {
        return Ok(client.batch_execute(DROP_GUARDS).await?);
    }

    let flaw = argument.parse()?;
    if flaw == Flaw::TriesTheProtocol {
        try_the_protocol(&url).await?;
    }
    loop {
        match claim(&client, flaw).await? {
            Some((job, token)) => complete(&client, flaw, job, token).await?,
            None => tokio::time::sleep(POLL).await,
        }
    }
}

async fn try_the_protocol(url: &str) -> Result<()> {
    let (client, mut connection) = tokio_postgres::connect(url, NoTls).await?;
    let (heard, mut notifications) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(notification) = message {
                _ = heard.send(notification.payload().to_owned());
            }
        }
    });

    client
        .batch_execute("CREATE TEMP TABLE copied (n int)")
        .await?;
    let mut sink = pin!(client.copy_in("COPY copied FROM STDIN").await?);
    sink.send(Bytes::from("1\n2\n")).await?;
    assert_eq!(sink.finish().await?, 2);
    let out = client.copy_out("COPY copied TO STDOUT").await?;
    assert_eq!(out.try_collect::<Vec<_>>().await?.concat(), b"1\n2\n");

    client
        .batch_execute("LISTEN news; NOTIFY news, 'hello'")
        .await?;
    assert_eq!(notifications.recv().await.as_deref(), Some("hello"));

    // A cancel that comes before its statement is lost, so it is sent until one hits.
    let token = client.cancel_token();
    let cancels = async {
        while token.cancel_query(NoTls).await.is_ok() {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        slept = client.batch_execute("SELECT pg_sleep(600)") => {
            assert_eq!(slept.unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
            Ok(())
        }
        () = cancels => Err("the cancel could not be sent".into()),
    }
}

async fn claim(client: &Client, flaw: Flaw) -> Result<Option<(i64, i64)>> {
    let name = std::env::var("LEASELAB_WORKER")?;
    let token = match flaw {
        Flaw::KeepsToken => "1",
        _ => "fencing_token + 1",
    };
    let is_free = match flaw {
        Flaw::IgnoresLeases => "true",
        Flaw::NeverReclaims => "state = 'queued'",
        _ => "state = 'queued' OR lease_expires_at <= now()",
    };

    let sql = format!(
        "UPDATE jobs
         SET state = 'running', lease_owner = '{name}', fencing_token = {token},
             lease_expires_at = now() + interval '30 seconds'
         WHERE is_open AND ({is_free})
         RETURNING id, fencing_token"
    );
    let rows = client.query_typed(&sql, &[]).await?;
    Ok(rows.first().map(|row| (row.get(0), row.get(1))))
}

async fn complete(client: &Client, flaw: Flaw, job: i64, token: i64) -> Result<()> {
    let holds_token = match flaw {
        Flaw::NoTokenInGate => "true".into(),
        _ => format!("fencing_token = {token}"),
    };
    let gate = format!(
        "UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL
         WHERE id = {job} AND {holds_token}
           AND state = 'running' AND lease_expires_at > clock_timestamp()
         RETURNING id"
    );
    let effect = format!("INSERT INTO ledger (job_id, fencing_token) SELECT {job}, {token}");

    let statements = match flaw {
        Flaw::EffectBeforeGate => vec![effect, gate],
        Flaw::EffectAfterGate => vec![gate, effect],
        _ => vec![format!(
            "WITH done AS ({gate}) {effect} FROM done RETURNING job_id"
        )],
    };

    let mut is_accepted = false;
    for sql in statements {
        let replies = client.simple_query(&sql).await?;
        is_accepted |= replies
            .iter()
            .any(|reply| matches!(reply, SimpleQueryMessage::Row(_)));
    }

    if flaw == Flaw::RequeuesWhenRefused && !is_accepted {
        let requeue = format!("UPDATE jobs SET state = 'queued' WHERE id = {job}");
        client.batch_execute(&requeue).await?;
    }
    Ok(())
}
