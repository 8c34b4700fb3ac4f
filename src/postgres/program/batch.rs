//! The unit that the lab holds back: a client's messages, up to where it waits for an answer.

use std::collections::{HashMap, VecDeque};

use bytes::{Buf, Bytes};

use super::values;
use super::wire::{Message, take_string};
use crate::format::design;

/// What a batch executes, less a `BEGIN` that opens it.
#[derive(Debug, Clone, Default)]
pub struct Statement {
    pub sql: String,
    /// "$1 = 7, $2 = pay".
    pub values: String,
    /// The same for each use of this statement, whatever values are written into it.
    pub shape: String,
}

#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Message>,
    pub statement: Option<Statement>,
    /// Which message begins to execute `statement`.
    first_execute: Option<usize>,
    /// How many answers end it, if it ends with `Flush`. Otherwise `ReadyForQuery` does.
    pub answers: Option<usize>,
}

impl Batch {
    pub fn is_simple(&self) -> bool {
        self.messages
            .last()
            .is_some_and(|message| message.tag == b'Q')
    }

    /// Makes the server raise an error in place of the statement, which aborts its transaction.
    /// The other messages stay, since the client counts on what it has prepared.
    pub fn spoil(&mut self) {
        if let Some(message) = self.first_execute.map(|index| &mut self.messages[index]) {
            message.body = Bytes::from_static(match message.tag {
                b'Q' => b"SELECT 1/0\0",
                _ => b"no such portal\0\0\0\0\0",
            });
        }
    }
}

/// Cuts a client's messages into batches, and knows what each executes.
#[derive(Default)]
pub struct Batcher {
    respells_clock: bool,
    /// A later use of a prepared statement carries no SQL.
    prepared: HashMap<Bytes, String>,
    portals: HashMap<Bytes, (String, String)>,
}

impl Batcher {
    pub fn new(respells_clock: bool) -> Self {
        Self {
            respells_clock,
            ..Self::default()
        }
    }

    /// Takes a batch off the front of `messages`, once all of it is there.
    pub fn take(&mut self, messages: &mut VecDeque<Message>) -> Option<Batch> {
        let last = messages
            .iter()
            .position(|message| b"QSFH".contains(&message.tag))?;
        let mut batch = Batch::default();
        let mut requests = 0;

        for mut message in messages.drain(..=last) {
            self.read(&mut message, &mut batch);
            requests += usize::from(b"PBDEC".contains(&message.tag));
            batch.answers = (message.tag == b'H').then_some(requests);
            batch.messages.push(message);
        }
        Some(batch)
    }

    fn respelled(&self, sql: &[u8]) -> Vec<u8> {
        match str::from_utf8(sql) {
            Ok(sql) if self.respells_clock => design::on_lab_clock(sql).into(),
            _ => sql.into(),
        }
    }

    /// A message that makes no sense goes on as it is, for the server to refuse.
    fn read(&mut self, message: &mut Message, batch: &mut Batch) -> Option<()> {
        let mut body = message.body.clone();

        match message.tag {
            b'Q' => {
                let sql = take_string(&mut body)?;
                add_statement(batch, &String::from_utf8_lossy(&sql), "");
                message.body = [&self.respelled(&sql)[..], b"\0"].concat().into();
            }
            b'P' => {
                let (name, sql) = (take_string(&mut body)?, take_string(&mut body)?);
                message.body = [&name[..], b"\0", &self.respelled(&sql), b"\0", &body]
                    .concat()
                    .into();
                self.prepared
                    .insert(name, String::from_utf8_lossy(&sql).into());
            }
            b'B' => {
                let (portal, name) = (take_string(&mut body)?, take_string(&mut body)?);
                let sql = self.prepared.get(&name)?.clone();
                self.portals
                    .insert(portal, (sql, values::bound(body).unwrap_or_default()));
            }
            b'E' => {
                let (sql, values) = self.portals.remove(&take_string(&mut body)?)?;
                add_statement(batch, &sql, &values);
            }
            b'C' if body.try_get_u8().ok()? == b'S' => {
                _ = self.prepared.remove(&take_string(&mut body)?)
            }
            _ => {}
        }
        Some(())
    }
}

fn add_statement(batch: &mut Batch, sql: &str, values: &str) {
    let shape = design::shape(sql);
    let mut words = shape.split(' ');
    let opens = matches!(words.next(), Some("" | "begin" | "start" | "deallocate"));
    if opens && !words.any(|word| word == ";") {
        return;
    }

    batch.first_execute.get_or_insert(batch.messages.len());
    let statement = batch.statement.get_or_insert_default();
    for (whole, more, separator) in [
        (&mut statement.sql, sql.trim(), "; "),
        (&mut statement.values, values, "; "),
        (&mut statement.shape, &shape, " ; "),
    ] {
        if !whole.is_empty() && !more.is_empty() {
            whole.push_str(separator);
        }
        whole.push_str(more);
    }
}
