//! The lab's own connection, which reads what the actors have committed.
//!
//! The engine calls `observe` after commits to run the design's `jobs` and `effects` queries. Verdicts
//! rest on these rows, so they never depend on a change that is later rolled back. `lockstep` also uses
//! the observer to ask who blocks a statement, to cancel one, and to hold the locks that stop one
//! halfway.
//!
//! The observer must not change the run, so its own commits do not flush the WAL. With simulated
//! workers it gives up on a locked table, because the lock's holder cannot move until the observer has
//! returned.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join;
use lean_string::LeanString;
use tokio_postgres::types::Type;

use super::backend::BackendId;
use super::catalog::{self, internal_error, mistake};
use super::conn::{Conn, Prepared};
use super::escape::EscapeCheck;
use super::host::{Host, Role};
use super::program_queries::ProgramQueries;
use super::queue_id::QueueId;
use super::read_query::{OutsideCalls, Reader};
use super::reply::Failure;
use super::rules::RuleQueries;
use crate::format::design::{Design, Mode, Section, Step};
use crate::model::value::{Timestamp, Value};
use crate::model::{BuiltinParams, JobState, Scope, Token};
use crate::util::error::{Error, Result};
use crate::util::waiting::Stopwatch;

/// How long to poll without a pause for a backend's exit, which is normally quicker than this.
const EAGER_WAIT: Duration = Duration::from_millis(10);

/// One row of the `jobs` query.
#[derive(Debug, Clone, PartialEq)]
pub struct JobRow {
    pub id: Value,
    pub state: JobState,
    pub owner: Option<LeanString>,
    pub expires_at: Option<Timestamp>,
    pub due_at: Option<Timestamp>,
    pub token: Option<Token>,
}

/// The results of the `jobs` and `effects` queries. Each is `None` if a table lock blocked it.
#[derive(Debug, Clone)]
pub struct Observation {
    pub jobs: Option<BTreeMap<QueueId, JobRow>>,
    pub effects: Option<BTreeMap<QueueId, u32>>,
}

pub struct Observer {
    pub(super) conn: Conn,
    mode: Mode,
    /// A design that has only tasks and rules may lack these two queries.
    jobs: Option<Query>,
    effects: Option<Query>,
    pub rules: RuleQueries,
    /// The queries of a run with real programs, in which `effects` above is `None`.
    pub for_programs: ProgramQueries,
    pub outside_calls: OutsideCalls,
    /// The type of the `job` column in the `jobs` query.
    pub job_type: Type,
    blockers: Prepared,

    step_timeout: Duration,
    /// `None` on the private server.
    pub escape: Option<EscapeCheck>,
}

struct Query {
    step: Step,
    values: Vec<Value>,
    whole: Prepared,
    /// The query narrowed to the ids in its last parameter. `None` if the ids' type has no exact
    /// text form.
    narrowed: Option<Prepared>,
}

impl Observer {
    pub async fn open(host: &Host, design: &Design, params: &BuiltinParams) -> Result<Self> {
        let conn = Conn::open(host, Role::Observer).await?;
        // The observer must not flush the WAL, or it would save a design's asynchronous commits.
        let mut settings =
            "SET synchronous_commit = off; SET default_transaction_isolation = 'read committed'; SET jit = off"
                .to_owned();
        if host.mode.has_lab_timeouts() {
            // The observer must not wait for an actor's table lock, which is held until the
            // scheduler moves on. On the user's server it waits long enough for a vacuum's.
            let lock_timeout_ms = if host.is_private() { 5 } else { 200 };
            settings += &format!(
                "; SET lock_timeout = {lock_timeout_ms}; SET statement_timeout = {}",
                host.step_timeout.as_millis()
            );
        }
        conn.batch(&settings).await.map_err(internal_error)?;
        let query = async |section, needs| match design.steps(section).first() {
            Some(step) => Query::prepare(&conn, step, needs, params, host.mode)
                .await
                .map(Some),
            None => Ok(None),
        };
        let jobs = query(Section::Jobs, &["job", "state"][..]).await?;
        let mut columns = jobs.iter().flat_map(|jobs| &*jobs.whole.columns);
        let job_column = columns.find(|(name, _)| name == "job");
        let reader = Reader {
            conn: conn.clone(),
            mode: host.mode,
            params: params.clone(),
            job_type: job_column.map_or(Type::TEXT, |(_, ty)| ty.clone()),
            calls: OutsideCalls::new("[]".to_owned().into()),
        };
        let (effects, for_programs) = match (host.mode, design.steps(Section::Effects)) {
            (Mode::Programs, _) => (None, ProgramQueries::prepare(&reader, design).await?),
            (_, [_, second, ..]) => {
                return Err(second
                    .place
                    .error("without --worker, the `effects` section must be a single query"));
            }
            _ => (
                query(Section::Effects, &["job"][..]).await?,
                ProgramQueries::default(),
            ),
        };
        let rules = RuleQueries::prepare(&reader, design).await?;

        let blockers = conn
            .prepare("SELECT unnest(pg_blocking_pids($1))", &[Type::INT4])
            .await
            .map_err(internal_error)?;
        Ok(Self {
            escape: (!host.is_private()).then(|| EscapeCheck::beside(host, conn.clone())),
            step_timeout: host.step_timeout,
            conn,
            mode: host.mode,
            jobs,
            effects,
            rules,
            for_programs,
            outside_calls: reader.calls,
            job_type: reader.job_type,
            blockers,
        })
    }

    pub fn reads_outside_calls(&self) -> bool {
        self.rules.read_outside_calls() || self.for_programs.read_outside_calls()
    }

    /// Reads the given jobs and their effects, or all of them.
    pub async fn observe(&self, only: Option<&[&QueueId]>) -> Result<Observation> {
        let (mut jobs, mut effects) = (BTreeMap::new(), BTreeMap::new());
        let each_job = |row: JobRow| _ = jobs.insert(QueueId::of(&row.id), row);
        let each_effect = |job| *effects.entry(job).or_default() += 1;
        let [saw_jobs, saw_effects] = self.scan(only, each_job, each_effect).await?;
        Ok(Observation {
            jobs: saw_jobs.then_some(jobs),
            effects: saw_effects.then_some(effects),
        })
    }

    /// Like `observe`, but streams the rows, so that an audit of millions needs no memory for them.
    /// Returns whether `jobs` and `effects` could each be read, which a table lock prevents.
    pub async fn scan(
        &self,
        only: Option<&[&QueueId]>,
        mut each_job: impl FnMut(JobRow),
        mut each_effect: impl FnMut(QueueId),
    ) -> Result<[bool; 2]> {
        let quoted =
            |id: &&QueueId| format!("\"{}\"", id.0.replace('\\', "\\\\").replace('"', "\\\""));
        let only = only.map(|ids| {
            Value::text(&format!(
                "{{{}}}",
                ids.iter().map(quoted).collect::<Vec<_>>().join(",")
            ))
        });
        let mut wrong = None;
        let jobs = async {
            let Some(query) = &self.jobs else {
                return Ok(0);
            };
            let take = |row: Vec<Value>| match query.job_row(&row) {
                Ok(row) => each_job(row),
                Err(error) => wrong = Some(error),
            };
            query.run(&self.conn, &only, take).await
        };
        let effects = async {
            let Some(query) = &self.effects else {
                return Ok(0);
            };
            let take = |row: Vec<Value>| {
                if let Some(job) = query.cell(&row, "job") {
                    each_effect(QueueId::of(job));
                }
            };
            query.run(&self.conn, &only, take).await
        };

        let (jobs, effects) = join(jobs, effects).await;
        let could_run = |ran: Result<u64, (&Step, Failure)>| match ran {
            Err((step, failure)) if !failure.is_lock_timeout() => {
                Err(mistake(step, &failure, self.mode))
            }
            ran => Ok(ran.is_ok()),
        };
        wrong.map_or(Ok([could_run(jobs)?, could_run(effects)?]), Err)
    }

    /// How many jobs have not ended.
    pub async fn count_open(&self) -> Result<u64> {
        let Some(Query { step, values, .. }) = &self.jobs else {
            return Ok(0);
        };
        let sql = format!(
            "SELECT count(*) FROM ({}) AS seen WHERE lower(state::text) NOT IN ('succeeded', 'failed')",
            step.sql(self.mode)
        );
        let count = self.conn.first_value(&sql, values).await;
        let count = count.map_err(|failure| mistake(step, &failure, self.mode))?;
        Ok(count.and_then(|count| count.as_integer()).unwrap_or(0) as u64)
    }

    /// The backends that this one waits for; none if it is not waiting for a lock.
    pub async fn blockers(&self, backend: BackendId) -> Result<Vec<BackendId>> {
        let mut blockers = Vec::new();
        let take =
            |row: Vec<Value>| blockers.extend(row[0].as_integer().map(|pid| BackendId(pid as i32)));
        self.conn
            .for_each_row(&self.blockers, &[Value::integer(backend.0)], take)
            .await
            .map_err(internal_error)?;
        Ok(blockers)
    }

    /// Whether `query` returns a row, given a backend's process id as its parameter.
    async fn finds_row(&self, query: &str, backend: BackendId) -> Result<bool> {
        let pid = [Value::integer(backend.0)];
        let found = self.conn.first_value(query, &pid).await;
        Ok(found.map_err(internal_error)?.is_some())
    }

    pub async fn terminate(&self, backend: BackendId) -> Result<()> {
        let backend = [Value::integer(backend.0)];
        let ended = self
            .conn
            .first_value("SELECT pg_terminate_backend($1)", &backend)
            .await;
        ended.map(drop).map_err(internal_error)
    }

    pub async fn cancel(&self, backend: BackendId) -> Result<()> {
        self.finds_row("SELECT pg_cancel_backend($1)", backend)
            .await?;
        Ok(())
    }

    /// Waits until a closed connection's locks are free. The backend keeps them for a moment after its
    /// socket has closed, and the next statement must not race with that.
    pub async fn wait_until_gone(&self, backend: BackendId) -> Result<()> {
        // On the user's server a pooler may keep the backend alive, so only its locks are awaited.
        let query = match self.escape {
            Some(_) => "SELECT 1 FROM pg_locks WHERE pid = $1",
            None => {
                "SELECT 1 FROM pg_locks WHERE pid = $1 UNION ALL SELECT 1 FROM pg_stat_get_activity($1)"
            }
        };
        let mut stopwatch = Stopwatch::start();
        while self.finds_row(query, backend).await? {
            match stopwatch.read() {
                waited if waited > self.step_timeout => {
                    return Err(Error::Environment(
                        "a closed connection still holds its locks; if there is a pooler, have it run DISCARD ALL when a client leaves".into(),
                    ));
                }
                waited if waited > EAGER_WAIT => tokio::time::sleep(EAGER_WAIT).await,
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether a backend has written or locked a row in its open transaction. This is cheaper than
    /// [`Self::holds_locks`].
    pub async fn has_transaction_id(&self, backend: BackendId) -> Result<bool> {
        let query = "SELECT 1 FROM pg_stat_get_activity($1) WHERE backend_xid IS NOT NULL";
        self.finds_row(query, backend).await
    }

    /// Whether a backend has written or locked a row in its open transaction, or holds an advisory lock.
    pub async fn holds_locks(&self, backend: BackendId) -> Result<bool> {
        let query = "SELECT 1 FROM pg_locks WHERE pid = $1 AND granted AND locktype IN ('transactionid', 'advisory')";
        self.finds_row(query, backend).await
    }

    /// Changes the write before which a backend's statement stops. Before each write, a trigger waits
    /// for an advisory lock whose key is made of the backend's id and the write's number
    /// (`sql/stops.sql`). The observer takes the lock for `to` before it frees the one for `from`, so
    /// the statement cannot slip past.
    pub async fn move_stop(
        &self,
        backend: BackendId,
        from: Option<u8>,
        to: Option<u8>,
    ) -> Result<()> {
        let key = |write: Option<u8>| match write {
            Some(write) => {
                Value::bigint((27756 << 48) + (i64::from(backend.0) << 16) + i64::from(write))
            }
            None => Value::null(Type::INT8),
        };

        let query = "SELECT pg_advisory_lock($1), pg_advisory_unlock($2)";
        let moved = self.conn.first_value(query, &[key(to), key(from)]).await;
        moved.map(drop).map_err(internal_error)
    }

    pub fn backend(&self) -> BackendId {
        self.conn.backend()
    }

    pub async fn real_time(&self) -> Result<Timestamp> {
        let now = self
            .conn
            .first_value("SELECT pg_catalog.clock_timestamp()", &[])
            .await;
        Ok(now
            .map_err(internal_error)?
            .and_then(|now| now.as_timestamp())
            .unwrap_or_default())
    }

    pub fn is_closed(&self) -> bool {
        self.conn.is_closed()
    }
}

impl Query {
    async fn prepare(
        conn: &Conn,
        step: &Step,
        needs: &[&str],
        params: &BuiltinParams,
        mode: Mode,
    ) -> Result<Self> {
        let values = catalog::values(step, &Scope::default(), params)?;
        let mut types: Vec<Type> = values.iter().map(|value| value.ty.clone()).collect();
        let sql = step.sql(mode);
        let whole = conn
            .prepare(&sql, &types)
            .await
            .map_err(|failure| mistake(step, &failure, mode))?;
        let type_of = |name: &str| {
            whole
                .columns
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, ty)| ty)
        };
        if let Some(missing) = needs.iter().find(|name| type_of(name).is_none()) {
            return Err(step.place.error(format!(
                "this query must return a column named `{missing}`; name it with `AS {missing}`"
            )));
        }
        let mut narrowed = None;
        if let Some(id) = type_of("job").filter(|ty| Value::displays_exactly(ty)) {
            types.push(Type::TEXT);
            // Outside a sub-select, the list would be parsed again for each row.
            let sql = format!(
                "SELECT * FROM ({sql}) AS seen WHERE job = ANY ((SELECT ${}::{id}[])::{id}[])",
                types.len()
            );
            narrowed = conn.prepare(&sql, &types).await.ok();
        }
        Ok(Self {
            step: step.clone(),
            values,
            whole,
            narrowed,
        })
    }

    async fn run(
        &self,
        conn: &Conn,
        only: &Option<Value>,
        take: impl FnMut(Vec<Value>),
    ) -> Result<u64, (&Step, Failure)> {
        let ran = match self.narrowed.as_ref().zip(only.clone()) {
            Some((narrowed, ids)) => {
                conn.for_each_row(narrowed, &[&self.values[..], &[ids]].concat(), take)
                    .await
            }
            None => conn.for_each_row(&self.whole, &self.values, take).await,
        };
        ran.map_err(|failure| (&self.step, failure))
    }

    fn job_row(&self, row: &[Value]) -> Result<JobRow> {
        let cell = |name| self.cell(row, name);
        let wrong = |message: String| self.step.place.error(message);
        let time = |name| match cell(name) {
            None => Ok(None),
            Some(value) => value
                .as_timestamp()
                .map(Some)
                .ok_or_else(|| wrong(format!("`{name}` must be a timestamp, not {}", value.ty))),
        };
        let state = cell("state")
            .and_then(Value::as_text)
            .unwrap_or_else(|| "null".into());
        Ok(JobRow {
            id: cell("job").cloned().ok_or_else(|| wrong("the `jobs` query gave a null `job`".into()))?,
            state: state.parse().map_err(|_| {
                wrong(format!(
                    "the `jobs` query gave the state `{state}`; map it to queued, running, succeeded or failed"
                ))
            })?,
            owner: cell("owner").and_then(Value::as_text),
            expires_at: time("expires_at")?,
            due_at: time("due_at")?,
            token: cell("token").and_then(Value::as_token),
        })
    }

    fn cell<'a>(&self, row: &'a [Value], name: &str) -> Option<&'a Value> {
        let column = self
            .whole
            .columns
            .iter()
            .position(|(known, _)| known == name)?;
        row.get(column).filter(|value| !value.is_null())
    }
}
