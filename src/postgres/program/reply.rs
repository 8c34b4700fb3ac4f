//! The server's answer to one batch, and what the lab reads from it.
//!
//! A `Link` passes each message to `Reply::add`, which keeps it for the client and notes row counts, errors
//! and the end of a transaction. Messages that only the lab caused are removed, so the client never sees
//! them. Those are the answers to the call of `locks.rs`, and the notices of *points*.
//!
//! A point is a place inside a statement where the lab can stop it. Each table has two statement-level
//! triggers, `leaselab_before` and `leaselab_after`, and the `pg_try_advisory_lock` and
//! `pg_try_advisory_xact_lock` functions are wrapped. Each of them raises a notice, and then waits if the
//! lab holds a certain advisory lock. See `postgres/sql/program_points.sql`.

use bytes::{Bytes, BytesMut};
use tokio_postgres::types::Oid;

use super::batch::Statement;
use super::locks::{self, Locks};
use super::typed::TypedValues;
use super::wire::{Message, take_text};
use crate::model::Stop;

/// The code of the notices that `sql/program_points.sql` raises. The client never sees them.
const STOP_NOTICE: &str = "LL001";
/// What a client is told of a statement that [`super::batch::Batch::spoil`] replaced.
const MADE_TO_FAIL: &[u8] = b"SERROR\0VERROR\0CP0001\0Mleaselab made this statement fail\0\0";

#[derive(Default)]
pub struct Reply {
    /// The part that the client has not been given.
    pub(super) bytes: BytesMut,
    pub(super) is_spoiled: bool,
    pub statement: Option<Statement>,
    /// Whether the client had already asked to cancel the batch when the batch was sent.
    pub was_cancelled_early: bool,
    /// Whether any command tag had a row count, as that of `UPDATE` has and that of `COMMIT` or `SET` has
    /// not.
    pub counts_rows: bool,
    /// How many rows its statements returned or changed.
    pub rows: u64,
    /// Its parameters and its first rows, with their types.
    pub exchange: TypedValues,
    /// The SQLSTATE and the message, as in "23505: duplicate key…".
    pub error: Option<String>,
    /// Whether the batch had a `COMMIT`, or left the session outside a transaction. After
    /// `COMMIT AND CHAIN`, another transaction is already open.
    pub ends_transaction: bool,
    /// The points inside the statement that it has reached, in order.
    pub stops: Vec<Stop>,
    /// Whether the batch is one statement outside a transaction, and so has a point just before its commit.
    pub(super) commits_itself: bool,
    /// The first word of each command tag: `SELECT`, `COMMIT`.
    pub commands: Vec<String>,
    /// Each write that the batch began, whether or not it changed a row.
    pub writes: Vec<Write>,
    /// The session's locks at its end, if the lab asked for them and no error came first.
    pub locks: Option<Locks>,
    pub(super) locks_request: Option<locks::Request>,
    /// The tags of the answers to that request that are still to come, and that the client must not see.
    hidden_answers: &'static [u8],
    /// The length of the last `CommandComplete` message, if nothing has been added after it.
    last_tag_bytes: usize,
    has_tried_advisory_lock: bool,
    last_notice: String,
}

#[derive(Debug, Clone, Copy)]
pub struct Write {
    pub table: Oid,
    pub is_insert: bool,
}

impl Reply {
    /// Whether the batch may have used an advisory lock. [`Self::locks`] cannot tell, because it lacks a
    /// lock that was refused, or released again at once.
    pub fn may_try_advisory_lock(&self) -> bool {
        let names_one = |statement: &Statement| statement.shape.contains("advisory");
        self.has_tried_advisory_lock || self.statement.as_ref().is_some_and(names_one)
    }

    /// The setting that cancelled its statement, if one did.
    pub fn timeout(&self) -> Option<&'static str> {
        match self
            .error
            .as_ref()?
            .strip_suffix(" timeout")?
            .rsplit_once("due to ")?
            .1
        {
            "statement" => Some("statement_timeout"),
            "lock" => Some("lock_timeout"),
            _ => None,
        }
    }

    pub(super) fn add(&mut self, mut message: Message) {
        if self.take_locks_answer(&message) {
            return;
        }
        let (body, length) = (message.body.clone(), self.bytes.len());
        self.exchange.note_answer(&message);

        match message.tag {
            b'N' if field(&body, 'C') == STOP_NOTICE => return self.note_stop(field(&body, 'M')),
            b'C' => self.note_tag(take_text(&mut body.clone()).unwrap_or_default()),
            b'E' => {
                if self.is_spoiled {
                    message.body = Bytes::from_static(MADE_TO_FAIL);
                }
                let error = self.error.insert(error_text(&message.body));
                self.exchange.credentials().hide(error);
            }
            b'Z' => self.ends_transaction |= body.first() == Some(&b'I'),
            _ => {}
        }
        message.write_to(&mut self.bytes);
        self.last_tag_bytes = (self.bytes.len() - length) * usize::from(message.tag == b'C');
    }

    /// Returns whether the message answers the lab's request for the locks, and so is not the client's.
    fn take_locks_answer(&mut self, message: &Message) -> bool {
        let Some(request) = self.locks_request else {
            return false;
        };
        let mut withhold =
            |count: usize| self.bytes.truncate(self.bytes.len().saturating_sub(count));

        match message.tag {
            b'N' if field(&message.body, 'C') == locks::NOTICE => {
                withhold(request.bytes_before_notice());
                let [list, isolation] = ['M', 'D'].map(|kind| field(&message.body, kind));
                self.locks = Some(Locks::parse(&list, &isolation));
                self.hidden_answers = request.answers_after_notice();
                true
            }
            // If a simple query fails at its commit, its last statement gets no `CommandComplete`. Here the
            // lab's call came last, so the program's own statement got one, which must be taken back.
            b'E' if request == locks::Request::InQuery && !self.hidden_answers.is_empty() => {
                withhold(self.last_tag_bytes);
                false
            }
            tag if self.hidden_answers.first() == Some(&tag) => {
                self.hidden_answers = &self.hidden_answers[1..];
                true
            }
            _ => false,
        }
    }

    fn note_tag(&mut self, tag: String) {
        let rows = tag.rsplit(' ').next().and_then(|rows| rows.parse().ok());
        self.rows += rows.unwrap_or(0);
        self.ends_transaction |= tag == "COMMIT";
        self.counts_rows |= rows.is_some();
        self.commands
            .extend(tag.split(' ').next().map(String::from));
    }

    /// Records the notice of a point. The parts of one statement, such as two writes in one `WITH`, raise
    /// the same notice. They share a snapshot, and so count as one point.
    fn note_stop(&mut self, notice: String) {
        // A trigger's notice ends with its write: "BEFORE 1234;UPDATE 16390".
        let (notice, write) = notice.split_once(';').unwrap_or((&notice, ""));
        if let Some((verb, table)) = write.split_once(' ')
            && let Ok(table) = table.parse()
        {
            let is_insert = verb == "INSERT";
            self.writes.push(Write { table, is_insert });
        }

        if notice == self.last_notice {
            return;
        }
        if notice.starts_with("BEFORE") {
            let number = u8::try_from(self.stops.len() + 1).unwrap_or(u8::MAX);
            self.stops.push(Stop::Write(number));
        } else if self.commits_itself {
            self.stops.push(Stop::Commit);
        }
        self.has_tried_advisory_lock |= notice.contains("advisory");
        self.last_notice = notice.into();
    }
}

pub(super) fn error_text(body: &Bytes) -> String {
    format!("{}: {}", field(body, 'C'), field(body, 'M'))
}

/// One field of an error or a notice.
fn field(body: &Bytes, kind: char) -> String {
    let mut body = body.clone();
    let mut fields = std::iter::from_fn(|| take_text(&mut body));
    let found = fields.find_map(|field| field.strip_prefix(kind).map(str::to_owned));
    found.unwrap_or_default()
}
