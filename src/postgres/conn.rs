//! One connection to PostgreSQL, with its cache of prepared statements.
//!
//! `Conn::run` sends a step of the design. `batch`, `first_value` and `for_each_row` send the lab's own
//! SQL. Errors of `tokio_postgres` become a `Failure` in `Conn::failure`, which removes what differs
//! between runs.
//!
//! Where the scheduler applies the timeouts, the server's own are switched off, because they count real
//! time. A design's `SET lock_timeout` is redirected to `leaselab.lock_timeout`, and so on for the
//! others, and `Conn::timeouts` reads those settings back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use lean_string::LeanString;
use tokio_postgres::error::{ErrorPosition, Severity, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, Statement};

use super::backend::BackendId;
use super::host::{Host, Role};
use super::reply::{Failure, Reply, Rows};
use crate::format::design::{Mode, Step, TIMEOUTS, read_timeout};
use crate::model::value::Value;
use crate::model::{Millis, Op};
use crate::util::error::{Context, Error, Result};
use crate::util::waiting;

/// Rows beyond this are counted but not kept.
const MAX_ROWS: usize = 100_000;

/// Cheap to clone; the connection closes when the last clone goes.
#[derive(Clone)]
pub struct Conn(Rc<Inner>);

struct Inner {
    client: Client,
    backend: BackendId,
    mode: Mode,
    schema: String,
    /// How long a statement may go unanswered. Only the observer has this limit, because an actor's
    /// statement may wait for a lock for as long as the scheduler wants.
    reply_timeout: Option<Duration>,
    prepared: RefCell<HashMap<(Op, usize), Prepared>>,
    own_queries: RefCell<HashMap<String, Prepared>>,
}

#[derive(Clone)]
pub(super) struct Prepared {
    statement: Statement,
    pub columns: Arc<[(LeanString, Type)]>,
}

/// The timeouts that a design has set on a connection. The scheduler applies them on the run's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Timeouts {
    pub idle_in_transaction: Option<Millis>,
    pub lock: Option<Millis>,
    pub statement: Option<Millis>,
    pub transaction: Option<Millis>,
}

impl Conn {
    pub(super) async fn open(host: &Host, role: Role) -> Result<Self> {
        let opened = waiting::within(host.reply_timeout(), Self::start(host, role)).await;
        opened.unwrap_or_else(|| {
            Err(Error::Environment(
                "timed out while connecting to the PostgreSQL server".into(),
            ))
        })
    }

    async fn start(host: &Host, role: Role) -> Result<Self> {
        let sql = format!("{}; SELECT pg_backend_pid()", Self::settings(host));
        Self::set_up(host, host.connect(role).await?, role, &sql).await
    }

    /// A connection through a program's proxy, which answers only when the lab lets it.
    pub(super) async fn open_through(host: &Host, url: &str) -> Result<Self> {
        let connected = tokio_postgres::connect(url, NoTls).await;
        let (client, connection) = connected.context("cannot connect to the lab's own proxy")?;
        tokio::spawn(connection);
        // The proxy knows the backend's id, so it is not queried here, and `backend` returns 0.
        Self::set_up(host, client, Role::Lab, &Self::settings(host)).await
    }

    async fn set_up(host: &Host, client: Client, role: Role, sql: &str) -> Result<Self> {
        let messages = client
            .simple_query(sql)
            .await
            .context("cannot set up a connection")?;
        let backend = BackendId(
            texts(&messages)
                .last()
                .and_then(|pid| pid.parse().ok())
                .unwrap_or_default(),
        );
        Ok(Self(Rc::new(Inner {
            client,
            backend,
            mode: host.mode,
            schema: host.schema().into(),
            reply_timeout: matches!(role, Role::Observer).then(|| host.reply_timeout()),
            prepared: RefCell::default(),
            own_queries: RefCell::default(),
        })))
    }

    /// The SQL that sets up a new connection, or one that has just run `RESET ALL`.
    pub(super) fn settings(host: &Host) -> String {
        // Unlike UTC, GMT needs no time zone files.
        let mut sql = format!(
            "SET search_path = {}; SET timezone = 'GMT'; SET client_min_messages = error; SET idle_session_timeout = 0",
            host.search_path()
        );
        if host.mode.has_lab_timeouts() {
            // Servers before 17 have no `transaction_timeout` to switch off.
            sql.extend(TIMEOUTS.map(|timeout| {
                format!(
                    "; SET leaselab.{timeout} = 0; SELECT set_config('{timeout}', '0', false) \
                     WHERE current_setting('{timeout}', true) <> '0'"
                )
            }));
        }
        sql
    }

    pub fn backend(&self) -> BackendId {
        self.0.backend
    }

    pub fn is_closed(&self) -> bool {
        self.0.client.is_closed()
    }

    pub(super) fn client(&self) -> &Client {
        &self.0.client
    }

    /// Runs SQL that has no parameters, and discards its rows.
    pub async fn batch(&self, sql: &str) -> Result<(), Failure> {
        self.answer(self.0.client.batch_execute(sql)).await
    }

    /// The first value that one of the lab's own queries returns. The query is prepared only once.
    pub(super) async fn first_value(
        &self,
        sql: &str,
        values: &[Value],
    ) -> Result<Option<Value>, Failure> {
        let known = self.0.own_queries.borrow().get(sql).cloned();
        let prepared = match known {
            Some(prepared) => prepared,
            None => {
                let types: Vec<_> = values.iter().map(|value| value.ty.clone()).collect();
                let prepared = self.prepare(sql, &types).await?;
                self.0
                    .own_queries
                    .borrow_mut()
                    .insert(sql.into(), prepared.clone());
                prepared
            }
        };

        let mut first = None;
        let take = |row: Vec<Value>| first = first.take().or(row.into_iter().next());
        self.for_each_row(&prepared, values, take).await?;
        Ok(first)
    }

    async fn answer<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Failure> {
        let answer = match self.0.reply_timeout {
            Some(limit) => waiting::within(limit, work).await,
            None => Some(work.await),
        };

        let timed_out = || Failure::raised(SqlState::CONNECTION_FAILURE, "no answer came");
        answer
            .ok_or_else(timed_out)?
            .map_err(|error| self.failure(&error))
    }

    /// Runs a `COPY ... FROM stdin`. A failure comes with the line of `rows` at fault, if any is.
    pub(super) async fn copy_in(
        &self,
        sql: &str,
        rows: &str,
    ) -> Result<(), (Failure, Option<usize>)> {
        let copy = async {
            let mut sink = pin!(self.0.client.copy_in(sql).await?);
            sink.send(Bytes::copy_from_slice(rows.as_bytes())).await?;
            sink.finish().await
        };

        copy.await
            .map(drop)
            .map_err(|error| (self.failure(&error), copied_line(&error)))
    }

    /// Runs a step with its values bound. With a `key` (the operation and the step's index), the
    /// prepared statement is reused for as long as the types of the values stay the same.
    pub async fn run(&self, key: Option<(Op, usize)>, step: &Step, values: &[Value]) -> Reply {
        let types = || values.iter().map(|value| &value.ty);
        let known = key.and_then(|key| self.0.prepared.borrow().get(&key).cloned());
        let prepared = match known.filter(|known| known.statement.params().iter().eq(types())) {
            Some(prepared) => prepared,
            None => {
                let prepared = self
                    .prepare(
                        &step.sql(self.0.mode),
                        &types().cloned().collect::<Vec<_>>(),
                    )
                    .await?;
                self.0
                    .prepared
                    .borrow_mut()
                    .extend(key.map(|key| (key, prepared.clone())));
                prepared
            }
        };
        let mut rows = Vec::new();
        let count = self
            .for_each_row(&prepared, values, |row| {
                rows.extend((rows.len() < MAX_ROWS).then_some(row))
            })
            .await?;
        Ok(Rows {
            columns: prepared.columns,
            rows,
            count,
        })
    }

    pub(super) async fn prepare(&self, sql: &str, types: &[Type]) -> Result<Prepared, Failure> {
        let statement = self.answer(self.0.client.prepare_typed(sql, types)).await?;
        let columns = statement
            .columns()
            .iter()
            .map(|column| (column.name().to_lowercase().into(), column.type_().clone()))
            .collect();
        Ok(Prepared { statement, columns })
    }

    /// Returns how many rows the statement changed or returned.
    pub(super) async fn for_each_row(
        &self,
        prepared: &Prepared,
        values: &[Value],
        mut take: impl FnMut(Vec<Value>),
    ) -> Result<u64, Failure> {
        let read = async {
            let mut stream = pin!(self.0.client.query_raw(&prepared.statement, values).await?);
            let mut returned = 0;
            while let Some(row) = stream.try_next().await? {
                take(
                    (0..row.len())
                        .map(|column| row.try_get(column))
                        .collect::<Result<_, _>>()?,
                );
                returned += 1;
            }
            Ok(stream.rows_affected().unwrap_or(0).max(returned))
        };
        self.answer(read).await
    }

    /// Whether its open transaction has written or locked a row.
    pub async fn has_transaction_id(&self) -> Result<bool, Failure> {
        let sql = "SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL";
        Ok(self
            .first_value(sql, &[])
            .await?
            .is_some_and(|has| !has.fails_guard()))
    }

    /// The timeouts that the design has set. They are read with `SHOW`, which takes no snapshot, so
    /// asking does not change what an open transaction will see.
    pub async fn timeouts(&self) -> Result<Timeouts, Failure> {
        let sql = TIMEOUTS
            .map(|timeout| format!("SHOW leaselab.{timeout}"))
            .join("; ");
        let messages = self
            .0
            .client
            .simple_query(&sql)
            .await
            .map_err(|error| self.failure(&error))?;

        let mut values = texts(&messages);
        let mut next = || match values.next() {
            // `RESET` and `SET TO DEFAULT` leave the lab's setting empty.
            None | Some("") => Ok(None),
            Some(text) => match read_timeout(text) {
                Ok(span) => Ok(Some(span).filter(|span| *span > Millis::ZERO)),
                Err(why) => Err(Failure::raised(SqlState::INVALID_PARAMETER_VALUE, &why)),
            },
        };

        Ok(Timeouts {
            idle_in_transaction: next()?,
            lock: next()?,
            statement: next()?,
            transaction: next()?,
        })
    }

    /// Converts a driver error. The detail is dropped, because it can hold process ids, which
    /// differ between runs.
    pub(super) fn failure(&self, error: &tokio_postgres::Error) -> Failure {
        match error.as_db_error() {
            Some(error) if error.parsed_severity() == Some(Severity::Error) => {
                let position = match error.position() {
                    Some(ErrorPosition::Original(position)) => Some(*position),
                    _ => None,
                };
                let hint = error
                    .hint()
                    .filter(|hint| hint.starts_with("Perhaps"))
                    .map(|hint| format!(". {hint}"));
                let message =
                    error.message().replace(&self.0.schema, "leaselab") + &hint.unwrap_or_default();
                Failure::Raised {
                    code: error.code().clone(),
                    message,
                    position,
                }
            }
            _ => Failure::LinkLost,
        }
    }
}

/// The line number in an error's context, such as `COPY jobs, line 3, column id: "x"`.
fn copied_line(error: &tokio_postgres::Error) -> Option<usize> {
    let (_, rest) = error.as_db_error()?.where_()?.split_once(", line ")?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

fn texts(messages: &[SimpleQueryMessage]) -> impl Iterator<Item = &str> {
    messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    })
}
