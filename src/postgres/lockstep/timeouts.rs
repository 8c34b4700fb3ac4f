//! The server's timeouts, which count the run's time and not real time.

use tokio_postgres::error::SqlState;

use super::request::SessionId;
use crate::postgres::Failure;

/// Within one instant, sessions are ended before statements are cancelled, and older waits before newer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timeout {
    pub(super) is_cancel: bool,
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
