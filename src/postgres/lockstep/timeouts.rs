//! PostgreSQL's four timeouts, as the lab applies them on the run's clock.
//!
//! `Sessions::timeouts` lists those that are running. When the clock reaches one, the scheduler passes
//! it to `Sessions::time_out`, which cancels the statement and gives it the failure that PostgreSQL
//! would have. The two timeouts on transactions end the whole session.

use tokio_postgres::error::SqlState;

use super::request::SessionId;
use crate::postgres::Failure;

/// One timeout of one session. The order of the fields sorts those that fire at the same instant:
/// sessions are ended before statements are cancelled, and older lock waits come before newer ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timeout {
    pub(super) is_cancel: bool,
    /// The session's position among those that wait for a lock, oldest first.
    pub(super) place: usize,
    pub session: SessionId,
    pub setting: Setting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "these are PostgreSQL's names")]
pub enum Setting {
    TransactionTimeout,
    IdleInTransactionSessionTimeout,
    StatementTimeout,
    LockTimeout,
}

impl Timeout {
    pub(super) fn new(session: SessionId, setting: Setting, place: usize) -> Self {
        let is_cancel = matches!(setting, Setting::StatementTimeout | Setting::LockTimeout);
        Self {
            is_cancel,
            place,
            session,
            setting,
        }
    }

    /// The failure that the pending statement gets.
    pub(super) fn failure(self) -> Failure {
        match self.setting {
            Setting::LockTimeout => Failure::raised(
                SqlState::LOCK_NOT_AVAILABLE,
                "canceling statement due to lock timeout",
            ),
            Setting::StatementTimeout => Failure::raised(
                SqlState::QUERY_CANCELED,
                "canceling statement due to statement timeout",
            ),
            Setting::TransactionTimeout | Setting::IdleInTransactionSessionTimeout => {
                Failure::LinkLost
            }
        }
    }
}
