//! Groups a client's protocol messages into batches, which are the units that the lab schedules.
//!
//! A batch is everything that the client sends before it waits for an answer: one `Query`, one
//! `FunctionCall`, or extended-protocol messages up to a `Sync` or a `Flush`. For example, `Parse`, `Bind`,
//! `Execute`, `Sync` is one batch. Each `Link` has a `Batcher`, which tracks the connection's prepared
//! statements and portals so that it can tell what SQL a batch executes.
//!
//! The batcher changes SQL in two cases. A `--setup` program's statements about extensions are made
//! optional. And where the clock is made of SQL functions (`--setup` without `--worker`),
//! `CURRENT_TIMESTAMP` and similar keywords are rewritten to call those functions. The program can see that
//! in the text of column defaults and in the positions of errors.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use bytes::{Buf, Bytes};

use super::secrets::Secrets;
use super::typed::{Description, Portal, Request, SharedDescription, TypedValues};
use super::upstream::Upstream;
use super::wire::{Message, take_string};
use crate::format::design::{self, Prepared};

/// The SQL that a batch executes. Several statements are joined into one text. A lone `BEGIN` or
/// `DEALLOCATE` and an ORM's lookups in the catalog are left out.
#[derive(Debug, Clone, Default)]
pub struct Statement {
    pub sql: String,
    /// "$1 = 7, $2 = pay". Bound values are added once the reply has come.
    pub values: String,
    /// The SQL without its literal values, so that every use of one statement has the same shape.
    pub shape: String,
}

/// The messages that a client sends before it waits for an answer.
#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Message>,
    /// `None` if the batch executes nothing that the lab records, as when it only prepares a statement.
    pub statement: Option<Statement>,
    pub(super) exchange: TypedValues,
    /// The values that it binds, as they were sent.
    pub(super) parameters: Vec<Bytes>,
    /// Whether the batch opens a transaction.
    pub begins: bool,
    /// The index in `messages` of the `Query` or `Execute` that starts `statement`.
    first_execute: Option<usize>,
}

impl Batch {
    fn last_tag(&self) -> Option<u8> {
        self.messages.last().map(|message| message.tag)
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
    /// Whether to rewrite SQL so that it reads the lab's clock. See `Upstream::has_clock_functions`.
    rewrites_clock: bool,
    /// Whether to turn a failure to install an extension into a warning.
    makes_extensions_optional: bool,
    credentials: Rc<Secrets>,
    /// Each prepared statement's SQL and types, by name. A later `Bind` gives only the name.
    prepared: HashMap<Bytes, (String, SharedDescription)>,
    /// The SQL of each statement that the SQL command `PREPARE` has made, by name.
    named: HashMap<String, String>,
    portals: HashMap<Bytes, (String, Portal)>,
    /// The messages that have arrived so far of the next batch.
    partial: Batch,
    /// Whether the batch executes a `COPY`. The server then asks for data without waiting for a `Flush`, so
    /// the client may send neither that nor a `Sync`.
    has_copy: bool,
}

impl Batcher {
    pub fn new(upstream: &Upstream) -> Self {
        Self {
            rewrites_clock: upstream.has_clock_functions,
            makes_extensions_optional: upstream.is_setup,
            credentials: upstream.secrets.credentials().into(),
            ..Self::default()
        }
    }

    /// Takes messages off the front of `messages`, and returns a batch once all of it has arrived.
    ///
    /// If the client `has_left`, or waits to start a `COPY`, no closing message will come. The batch is
    /// then closed with a `Flush` of the lab's own.
    pub fn take(&mut self, messages: &mut VecDeque<Message>, has_left: bool) -> Option<Batch> {
        let mut batch = std::mem::take(&mut self.partial);
        if batch.messages.is_empty() {
            batch.exchange = TypedValues::new(self.credentials.clone());
        }

        while !batch.last_tag().is_some_and(|tag| b"QSFH".contains(&tag)) {
            match messages.pop_front() {
                // Data that is left over from a `COPY` that failed. The server would ignore it too.
                Some(message) if batch.messages.is_empty() && b"dcf".contains(&message.tag) => {}
                Some(mut message) => {
                    self.read(&mut message, &mut batch);
                    batch.messages.push(message);
                }
                None if has_left && batch.statement.is_some()
                    || self.has_copy && batch.last_tag() == Some(b'E') =>
                {
                    batch.messages.push(Message::new(b'H', Bytes::new()))
                }
                None => {
                    self.partial = batch;
                    return None;
                }
            }
        }
        self.has_copy = false;
        if let Some(statement) = &mut batch.statement {
            self.credentials.hide(&mut statement.sql);
            self.credentials.hide(&mut statement.values);
        }
        Some(batch)
    }

    fn respelled(&self, sql: &[u8]) -> Vec<u8> {
        let Ok(mut sql) = str::from_utf8(sql).map(String::from) else {
            return sql.into();
        };
        if self.makes_extensions_optional {
            sql = design::with_optional_extensions(&sql);
        }
        match self.rewrites_clock {
            true => design::on_lab_clock(&sql).into(),
            false => sql.into(),
        }
    }

    /// Records a simple query. `EXECUTE name` is recorded as the SQL that was prepared under that name,
    /// just as a `Bind` of a prepared statement is.
    fn add_query(&mut self, batch: &mut Batch, sql: &str) {
        match design::prepared(sql) {
            Some(Prepared::Definition { name, sql }) => _ = self.named.insert(name, sql.into()),
            Some(Prepared::Use { name, arguments }) if let Some(sql) = self.named.get(&name) => {
                add_statement(batch, sql, &design::shape(sql), arguments);
            }
            _ => _ = add_statement(batch, sql, &design::shape(sql), ""),
        }
    }

    /// Records in `batch` what the message does, and rewrites its SQL if needed. A malformed message is
    /// forwarded unchanged, for the server to refuse.
    fn read(&mut self, message: &mut Message, batch: &mut Batch) -> Option<()> {
        let mut body = message.body.clone();

        match message.tag {
            b'Q' => {
                let sql = take_string(&mut body)?;
                let text = String::from_utf8_lossy(&sql);
                self.add_query(batch, &text);
                batch.exchange.ask(Request::Query(Portal::default()));
                message.body = [&self.respelled(&sql)[..], b"\0"].concat().into();
            }
            b'P' => {
                let (name, sql) = (take_string(&mut body)?, take_string(&mut body)?);
                message.body = [&name[..], b"\0", &self.respelled(&sql), b"\0", &body]
                    .concat()
                    .into();
                let sql = String::from_utf8_lossy(&sql).into();
                self.prepared
                    .insert(name, (sql, Description::declared(body)));
            }
            b'B' => {
                let (portal, name) = (take_string(&mut body)?, take_string(&mut body)?);
                let (sql, description) = self.prepared.get(&name)?.clone();
                let bound = Portal::bind(description, body).unwrap_or_default();
                self.portals.insert(portal, (sql, bound));
            }
            b'D' => {
                let (kind, name) = (body.try_get_u8().ok()?, take_string(&mut body)?);
                let known = match kind {
                    b'S' => self.prepared.get(&name).map(|(_, description)| description),
                    _ => self
                        .portals
                        .get(&name)
                        .map(|(_, portal)| &portal.description),
                };
                batch
                    .exchange
                    .ask(Request::Describe(known.cloned().unwrap_or_default()));
            }
            b'E' => {
                // A portal that is executed again, for its next rows, is no new statement.
                let Some((sql, portal)) = self.portals.remove(&take_string(&mut body)?) else {
                    batch.exchange.ask(Request::ExecuteUnrecorded);
                    return None;
                };
                batch
                    .parameters
                    .extend(portal.params().iter().flatten().cloned());
                let shape = design::shape(&sql);
                self.has_copy = shape.starts_with("copy ");
                let request = match add_statement(batch, &sql, &shape, "") {
                    true => Request::Execute(portal),
                    false => Request::ExecuteUnrecorded,
                };
                batch.exchange.ask(request);
            }
            b'C' => match body.try_get_u8().ok()? {
                b'S' => _ = self.prepared.remove(&take_string(&mut body)?),
                _ => _ = self.portals.remove(&take_string(&mut body)?),
            },
            _ => {}
        }
        Some(())
    }
}

/// Appends `sql` to the batch's statement. Returns false if it is left out: an empty query, a lone `BEGIN`
/// or `DEALLOCATE`, or a lookup in the catalog.
fn add_statement(batch: &mut Batch, sql: &str, shape: &str, values: &str) -> bool {
    let mut words = shape.split(' ');
    batch.begins |= shape.starts_with("begin") || shape.starts_with("start ");
    let opens = matches!(words.next(), Some("" | "begin" | "start" | "deallocate"));
    if opens && !words.any(|word| word == ";") || design::is_catalog_lookup(shape) {
        return false;
    }

    batch.first_execute.get_or_insert(batch.messages.len());
    let statement = batch.statement.get_or_insert_default();
    for (whole, more, separator) in [
        (&mut statement.sql, sql.trim(), "; "),
        (&mut statement.values, values, "; "),
        (&mut statement.shape, shape, " ; "),
    ] {
        if !whole.is_empty() && !more.is_empty() {
            whole.push_str(separator);
        }
        whole.push_str(more);
    }
    true
}
