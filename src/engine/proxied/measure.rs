//! Turns the locks that the server reported after a statement into its [`Footprint`], for `log.rs`.
//!
//! The report lists all the locks of the transaction so far, so a later statement seems to touch what the
//! earlier ones did. That claims too much, which only makes the search try more orders. One thing is
//! missed: a table that is only read inside a PL/pgSQL block whose error is caught, because the block's
//! locks are released when it is rolled back.

use tokio_postgres::types::Oid;

use super::footprint::{Access, Footprint, Resource};
use crate::postgres::program::{LockMode, Locks, Reply};
use crate::postgres::{Relation, Watcher};

/// The command tags of statements that touch nothing shared. A `NOTIFY` acts only at the commit.
const PRIVATE_COMMANDS: [&str; 9] = [
    "BEGIN",
    "START",
    "SET",
    "SHOW",
    "RESET",
    "SAVEPOINT",
    "RELEASE",
    "DEALLOCATE",
    "NOTIFY",
];
/// These give up locks, so a report that comes after them says too little.
const ENDING_COMMANDS: [&str; 2] = ["COMMIT", "ROLLBACK"];

/// What a connection held after its last statement.
#[derive(Default)]
pub struct HeldLocks {
    /// All that its open transaction has touched.
    transaction: Footprint,
    has_advisory_lock: bool,
}

impl HeldLocks {
    /// The footprint of the batch that got `reply`. `has_written` says that it committed a write.
    pub fn measure(&mut self, reply: &Reply, has_written: bool, watcher: &Watcher) -> Footprint {
        let follows_silent_kill = |command: &String| ENDING_COMMANDS.contains(&command.as_str());
        let is_known =
            |command| follows_silent_kill(command) || PRIVATE_COMMANDS.contains(&&**command);
        let has_ending = reply.commands.iter().any(follows_silent_kill);

        let mut footprint = match &reply.locks {
            _ if reply.error.is_some() => Footprint::UNKNOWN,
            Some(locks) if !has_ending => self.of_query(reply, locks, watcher),
            _ if reply.commands.iter().all(is_known) && reply.writes.is_empty() => {
                Footprint::default()
            }
            _ => Footprint::UNKNOWN,
        };
        self.transaction.merge(&footprint);

        if reply.ends_transaction || has_ending {
            footprint.merge(&ending(&self.transaction, has_written, watcher));
        }
        if reply.ends_transaction {
            self.transaction = Footprint::default();
        }
        footprint
    }

    fn of_query(&mut self, reply: &Reply, locks: &Locks, watcher: &Watcher) -> Footprint {
        if locks.keeps_snapshot {
            return Footprint::UNKNOWN;
        }

        // A write whose error was caught has released its table lock, but the lab's trigger has reported
        // it.
        let writes = reply.writes.iter();
        let writes = writes.map(|write| (write.table, LockMode::RowExclusive));
        let mut footprint = Footprint::default();
        for (relation, mode) in locks.relations.iter().copied().chain(writes) {
            let access = match mode {
                LockMode::AccessShare => Access::Read,
                LockMode::Stronger => Access::Write,
                _ if locks.has_transaction_id => Access::Lock,
                _ => Access::TryLock,
            };
            footprint.merge(&of_relation(relation, access, watcher));
        }

        let had_lock = std::mem::replace(&mut self.has_advisory_lock, locks.has_advisory_lock);
        if had_lock || locks.has_advisory_lock || reply.may_try_advisory_lock() {
            footprint.add(Resource::AdvisoryLocks, Access::Write);
        }
        footprint
    }
}

/// What a statement can have read by the time of its first write. A plain `INSERT` reads nothing.
pub fn reads_before_write(reply: &Reply, watcher: &Watcher) -> Footprint {
    let Some(locks) = reply.locks.as_ref().filter(|locks| !locks.keeps_snapshot) else {
        return Footprint::UNKNOWN;
    };
    let read = locks.relations.iter();
    let read = read.filter(|(_, mode)| *mode != LockMode::RowExclusive);
    let searched = reply.writes.iter().filter(|write| !write.is_insert);
    let relations = read.map(|(relation, _)| *relation);

    let mut footprint = Footprint::default();
    for relation in relations.chain(searched.map(|write| write.table)) {
        footprint.merge(&of_relation(relation, Access::Read, watcher));
    }
    footprint
}

fn of_relation(id: Oid, access: Access, watcher: &Watcher) -> Footprint {
    let (name, access) = match watcher.relations.get(id) {
        Relation::Table(name) => (name, access),
        // Others see a sequence move at once, whatever becomes of the transaction.
        Relation::Sequence(name) if access > Access::Read => (name, Access::Write),
        Relation::Sequence(name) => (name, access),
        Relation::Derived => return Footprint::default(),
        Relation::Catalog if access == Access::Read => return Footprint::default(),
        Relation::Catalog | Relation::Sessions | Relation::New => return Footprint::UNKNOWN,
    };
    Footprint::from_iter([(Resource::Relation(name.clone()), access)])
}

/// The end of a transaction gives up its locks, and shows its writes if it commits them.
fn ending(transaction: &Footprint, has_written: bool, watcher: &Watcher) -> Footprint {
    if transaction.is_unknown() {
        return Footprint::UNKNOWN;
    }
    let mut footprint = Footprint::default();

    for (resource, access) in transaction.accesses() {
        match resource {
            _ if access < Access::Lock => {}
            Resource::Relation(table) if has_written => {
                footprint.add(resource.clone(), Access::Write);
                if watcher.queue_names.are_used_by(table) {
                    footprint.add(Resource::Verdict, Access::Write);
                }
            }
            _ => footprint.add(resource.clone(), access),
        }
    }
    if has_written {
        footprint.add(Resource::Notifications, Access::Read);
    }
    footprint
}
