//! The server's answer to one batch, and what the lab reads from it.

use bytes::{Bytes, BytesMut};

use super::batch::Statement;
use super::typed::Exchange;
use super::values::{self, Column};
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
    /// Whether its statements are of a kind that meets rows, unlike `COMMIT` or `SET`.
    pub counts_rows: bool,
    /// How many rows its statements returned or changed.
    pub rows: u64,
    pub first_row: Option<String>,
    /// Its parameters and its first rows, with their types.
    pub exchange: Exchange,
    /// "23505: duplicate key…".
    pub error: Option<String>,
    /// A transaction ended in it, although another may have begun.
    pub ends_transaction: bool,
    /// The points inside it that it has come to.
    pub stops: Vec<Stop>,
    /// It is one statement outside a transaction, and so has a point just before its commit.
    pub(super) commits_itself: bool,
    /// What its points have shown of a lock that its text may not name.
    tried_lock: Option<AdvisoryLock>,
    last_notice: String,
    columns: Vec<Column>,
}

/// What a statement does with an advisory lock.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AdvisoryLock {
    ForSession,
    ForTransaction,
    Release,
}

impl AdvisoryLock {
    fn named_in(text: &str) -> Option<Self> {
        let kinds = [
            ("advisory_lock", Self::ForSession),
            ("advisory_xact_lock", Self::ForTransaction),
            ("advisory_unlock", Self::Release),
        ];
        let (_, kind) = kinds.into_iter().find(|(name, _)| text.contains(name))?;
        Some(kind)
    }
}

impl Reply {
    pub fn advisory_lock(&self) -> Option<AdvisoryLock> {
        self.tried_lock
            .or_else(|| AdvisoryLock::named_in(&self.statement.as_ref()?.shape))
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
        let body = message.body.clone();
        self.exchange.note_answer(&message);

        match message.tag {
            b'N' if field(&body, 'C') == STOP_NOTICE => return self.note_stop(field(&body, 'M')),
            b'T' => self.columns = values::columns(body).unwrap_or_default(),
            b'D' if self.first_row.is_none() => {
                self.first_row = values::row(body, &self.columns, self.exchange.credentials())
            }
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
    }

    fn note_tag(&mut self, tag: String) {
        let rows = tag.rsplit(' ').next().and_then(|rows| rows.parse().ok());
        self.rows += rows.unwrap_or(0);
        self.ends_transaction |= tag == "COMMIT";
        self.counts_rows |= rows.is_some();
    }

    /// The parts of one statement raise the same notice. They share a snapshot, and so are one point.
    fn note_stop(&mut self, notice: String) {
        if notice == self.last_notice {
            return;
        }
        if notice.starts_with("BEFORE") {
            let number = u8::try_from(self.stops.len() + 1).unwrap_or(u8::MAX);
            self.stops.push(Stop::Write(number));
        } else if self.commits_itself {
            self.stops.push(Stop::Commit);
        }
        self.tried_lock = self.tried_lock.or(AdvisoryLock::named_in(&notice));
        self.last_notice = notice;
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
