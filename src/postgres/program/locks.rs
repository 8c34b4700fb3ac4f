//! The call is added only after a query or a write. After any other statement it could change the outcome:
//! `VACUUM` cannot share a batch, and `LOCK TABLE` must come before the first snapshot. Only a search adds
//! the call, and it confirms each finding without it.

use bytes::{BufMut, Bytes, BytesMut};
use tokio_postgres::types::Oid;

use super::wire::Message;

/// The code of the notice that `leaselab_report_locks` raises.
pub(super) const NOTICE: &str = "LL002";

const CALL: &[u8] = b"CALL pg_catalog.leaselab_report_locks()\0";
/// The name of the call's prepared statement and of its portal. The unnamed ones are the program's.
const NAME: &[u8] = b"leaselab_report_locks\0";
const QUERY_VERBS: [&str; 9] = [
    "select", "with", "insert", "update", "delete", "merge", "values", "table", "(",
];

/// How the call was added to a batch, which decides what answers it gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Request {
    /// As one more statement in the text of a simple query.
    InQuery,
    /// As `Parse`, `Bind`, `Execute` and two `Close` messages.
    AsMessages,
}

impl Request {
    /// Adds the call to a batch whose statements have this shape, if it is safe there.
    pub fn add(messages: &mut Vec<Message>, shape: &str) -> Option<Self> {
        let verb = shape.rsplit(" ; ").next()?.split(' ').next()?;
        let last = messages
            .last_mut()
            .filter(|_| QUERY_VERBS.contains(&verb))?;

        if last.tag == b'Q' {
            // The line break ends a comment that the query may finish with.
            last.body = [last.body.strip_suffix(b"\0")?, b"\n;", CALL]
                .concat()
                .into();
            return Some(Self::InQuery);
        }
        if !b"SH".contains(&last.tag) {
            return None;
        }

        let message = |tag, parts: &[&[u8]], zeros| {
            let mut body = BytesMut::from(&parts.concat()[..]);
            body.put_bytes(0, zeros);
            Message::new(tag, Bytes::from(body))
        };
        let end = messages.len() - 1;
        let call = [
            message(b'P', &[NAME, CALL], 2),
            message(b'B', &[NAME, NAME], 6),
            message(b'E', &[NAME], 4),
            message(b'C', &[b"P", NAME], 0),
            message(b'C', &[b"S", NAME], 0),
        ];
        messages.splice(end..end, call);
        Some(Self::AsMessages)
    }

    /// How many bytes of answers come just before the notice: `ParseComplete` and `BindComplete`.
    pub fn bytes_before_notice(self) -> usize {
        match self {
            Self::InQuery => 0,
            Self::AsMessages => 10,
        }
    }

    /// The tags of the answers that follow the notice.
    pub fn answers_after_notice(self) -> &'static [u8] {
        match self {
            Self::InQuery => b"C",
            Self::AsMessages => b"C33",
        }
    }
}

/// All the locks of a session at the end of a query, those of its transaction's earlier ones included.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Locks {
    pub relations: Vec<(Oid, LockMode)>,
    /// A transaction gets an id when it first writes or locks a row.
    pub has_transaction_id: bool,
    pub has_advisory_lock: bool,
    /// Whether the isolation level is above `READ COMMITTED`, so that every query of the transaction uses
    /// the snapshot of its first.
    pub keeps_snapshot: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LockMode {
    /// A plain read.
    AccessShare,
    /// `SELECT ... FOR UPDATE` and the like, whether or not it found a row.
    RowShare,
    /// `INSERT`, `UPDATE` or `DELETE`, whether or not it found a row; or `nextval`.
    RowExclusive,
    /// A lock on the whole relation.
    Stronger,
}

impl Locks {
    /// Parses the notice. `list` is like "relation RowShareLock 16390,advisory ExclusiveLock", and
    /// `isolation` is the value of `transaction_isolation`.
    pub(super) fn parse(list: &str, isolation: &str) -> Self {
        let mut locks = Self {
            keeps_snapshot: !isolation.starts_with("read "),
            ..Self::default()
        };

        for lock in list.split(',') {
            match lock.split(' ').collect::<Vec<_>>()[..] {
                ["relation", mode, relation] if let Ok(relation) = relation.parse() => {
                    let mode = match mode {
                        "AccessShareLock" => LockMode::AccessShare,
                        "RowShareLock" => LockMode::RowShare,
                        "RowExclusiveLock" => LockMode::RowExclusive,
                        _ => LockMode::Stronger,
                    };
                    locks.relations.push((relation, mode));
                }
                ["transactionid", ..] => locks.has_transaction_id = true,
                ["advisory", ..] => locks.has_advisory_lock = true,
                _ => {}
            }
        }
        locks
    }
}
