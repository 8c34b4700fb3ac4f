//! What a search wants to know of each statement when it plays a finding again in order to explain it.
//!
//! In such a run every statement gets a `step` event, also an idle poll, and [`Details::statements`] has
//! an entry for each of those events, in the same order.

use std::collections::{BTreeSet, HashSet};

use lean_string::LeanString;

use super::actor::Actor;
use crate::model::{ActorName, TransactionNumber};
use crate::postgres::program::{LinkId, LockMode, Reply};
use crate::postgres::supervisor::Stack;
use crate::postgres::{Relation, Relations};

/// Reading a stack takes tens of milliseconds, so for a repeated statement it is read only this many times.
const MAX_READS_OF_ONE_STATEMENT: usize = 3;

#[derive(Default)]
pub struct Details {
    /// The statements whose sender's stack is to be read: who sends each, and its shape.
    pub wanted_stacks: Vec<(ActorName, String)>,
    pub statements: Vec<StatementDetails>,
    /// The transactions that wrote or locked a row, and then committed.
    pub committed: HashSet<TransactionNumber>,
}

#[derive(Default, Clone)]
pub struct StatementDetails {
    pub actor: ActorName,
    pub shape: String,
    /// Every table that its transaction has used so far, through any view, function or trigger.
    pub used: BTreeSet<LeanString>,
    /// Those among them in which the transaction has asked for row locks without writing.
    pub locked: BTreeSet<LeanString>,
    /// The tables that this statement set out to write.
    pub written: BTreeSet<LeanString>,
    pub stacks: Vec<Stack>,
}

impl Details {
    /// Call once for each batch, after its statement has been recorded and while its sender still waits.
    pub fn note(
        &mut self,
        (actor, link): (&Actor, LinkId),
        reply: &Reply,
        relations: &Relations,
        is_recorded: bool,
        has_written: bool,
    ) {
        let is_undone =
            reply.error.is_some() || reply.commands.iter().any(|command| command == "ROLLBACK");
        let transaction = actor.sessions[&link].recorded_as;
        self.committed
            .extend(transaction.filter(|_| has_written && !is_undone));

        let Some(statement) = reply.statement.as_ref().filter(|_| is_recorded) else {
            return;
        };
        let table = |id| match relations.get(id) {
            Relation::Table(name) => Some(name.clone()),
            _ => None,
        };
        let locks = || reply.locks.iter().flat_map(|locks| &locks.relations);

        let is_same =
            |name: &ActorName, shape: &String| *name == actor.name && *shape == statement.shape;
        let reads = self
            .statements
            .iter()
            .filter(|other| is_same(&other.actor, &other.shape))
            .count();
        let is_wanted = reads < MAX_READS_OF_ONE_STATEMENT
            && self
                .wanted_stacks
                .iter()
                .any(|(name, shape)| is_same(name, shape));
        let port = actor
            .proxy
            .links
            .get(&link)
            .and_then(|link| link.client_port());
        let sender = actor.program().zip(port).filter(|_| is_wanted);

        self.statements.push(StatementDetails {
            actor: actor.name.clone(),
            shape: statement.shape.clone(),
            used: locks().filter_map(|(id, _)| table(*id)).collect(),
            locked: locks()
                .filter(|(_, mode)| *mode == LockMode::RowShare)
                .filter_map(|(id, _)| table(*id))
                .collect(),
            written: reply
                .writes
                .iter()
                .filter_map(|write| table(write.table))
                .collect(),
            stacks: sender
                .map(|(program, port)| program.processes.stacks(port))
                .unwrap_or_default(),
        });
    }
}
