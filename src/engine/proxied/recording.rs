//! Records what programs do to all their tables, so that a design can be inferred from it.
//!
//! Such a run has no `jobs` query yet. So a run with a [`Recording`] reads every table after each commit,
//! and lists the statements, outside calls and row changes in order. It can also make one statement, or one
//! route of the outside service, fail each time, which shows how the program handles a failed job.

use std::rc::Rc;

use tokio_postgres::types::Oid;

use crate::format::trace::fields::Fields;
use crate::model::{ActorName, Millis, Route};
use crate::postgres::program::Reply;
use crate::postgres::{Contents, Lab, RowChange, Tables};
use crate::util::error::Result;

pub struct Recording {
    tables: Rc<Tables>,
    /// The rows as the latest commit left them.
    pub contents: Rc<Contents>,
    pub entries: Vec<Entry>,
    /// The operation that is to fail each time that it is sent.
    pub failing: Option<Operation>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    /// Any statement of this shape.
    Statement(String),
    Call(Route),
}

pub struct Entry {
    pub time: Millis,
    /// `None` for a submission.
    pub actor: Option<ActorName>,
    pub kind: EntryKind,
}

pub enum EntryKind {
    Statement(RecordedStatement),
    /// A call that counts as a delivery.
    Call(Route),
    /// Its changes, and all the rows after it. It comes just after the statement that ended the transaction.
    Commit(Vec<RowChange>, Rc<Contents>),
}

pub struct RecordedStatement {
    pub sql: String,
    pub shape: String,
    pub params: Fields,
    /// The tables that it set out to write, through any function or trigger.
    pub writes: Vec<Oid>,
    pub error: Option<String>,
}

impl Recording {
    pub async fn start(tables: Rc<Tables>, lab: &Lab) -> Result<Self> {
        Ok(Self {
            contents: tables.contents(lab).await?.into(),
            tables,
            entries: Vec::new(),
            failing: None,
        })
    }

    pub(super) fn add(&mut self, time: Millis, actor: Option<&ActorName>, kind: EntryKind) {
        self.entries.push(Entry {
            time,
            actor: actor.cloned(),
            kind,
        });
    }

    pub(super) fn add_statement(&mut self, time: Millis, actor: &ActorName, reply: &Reply) {
        if let Some(statement) = &reply.statement {
            let statement = RecordedStatement {
                sql: statement.sql.clone(),
                shape: statement.shape.clone(),
                params: reply.exchange.params(),
                writes: reply.writes.iter().map(|write| write.table).collect(),
                error: reply.error.clone(),
            };
            self.add(time, Some(actor), EntryKind::Statement(statement));
        }
    }

    pub(super) async fn add_commit(
        &mut self,
        lab: &Lab,
        time: Millis,
        actor: Option<&ActorName>,
    ) -> Result<()> {
        let mut contents = self.tables.contents(lab).await?;
        contents.share_with(&self.contents);
        let changes = self.tables.changes(&self.contents, &contents);

        if !changes.is_empty() {
            self.contents = contents.into();
            self.add(
                time,
                actor,
                EntryKind::Commit(changes, self.contents.clone()),
            );
        }
        Ok(())
    }

    pub(super) fn has_commit(&self) -> bool {
        self.entries.iter().any(|entry| entry.contents().is_some())
    }
}

impl Entry {
    /// Empty unless it is a commit.
    pub fn changes(&self) -> &[RowChange] {
        match &self.kind {
            EntryKind::Commit(changes, _) => changes,
            _ => &[],
        }
    }

    /// All the rows after it, if it is a commit.
    pub fn contents(&self) -> Option<&Rc<Contents>> {
        match &self.kind {
            EntryKind::Commit(_, contents) => Some(contents),
            _ => None,
        }
    }

    pub fn operation(&self) -> Option<Operation> {
        match &self.kind {
            EntryKind::Statement(statement) => Some(Operation::Statement(statement.shape.clone())),
            EntryKind::Call(route) => Some(Operation::Call(*route)),
            EntryKind::Commit(..) => None,
        }
    }

    pub fn statement(&self) -> Option<&RecordedStatement> {
        match &self.kind {
            EntryKind::Statement(statement) => Some(statement),
            _ => None,
        }
    }
}
