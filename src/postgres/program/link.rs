//! One connection of a program's. Its batches go to the server, and replies come back, only when the lab says so.

use std::collections::VecDeque;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;

use super::batch::{Batch, Batcher, Copying, Statement};
use super::wire::{Message, Wire, take_text};
use crate::model::Millis;

/// The name of the statement and portal that the lab slips in, which leave the client's own alone.
const OWN: &str = "leaselab_pin";
const CANCELLED: &str = "DO $$BEGIN RAISE query_canceled USING MESSAGE = 'canceling statement due to user request'; END$$";

pub struct Link {
    client: Wire<TcpStream>,
    server: Wire<UnixStream>,
    batcher: Batcher,
    held: VecDeque<Batch>,
    /// The batch that the server is working on, and what it has said so far.
    sent: Option<(Batch, Reply)>,
    /// The backend's id and key, once it is ready.
    key: Option<Bytes>,
    is_ready: bool,
    /// The server's answers to the lab's own statement are still to be skipped.
    skips_answers: bool,
    /// After an error, the server answers nothing until the next `Sync`.
    awaits_sync: bool,
    in_transaction: bool,
}

#[derive(Default)]
pub struct Reply {
    bytes: BytesMut,
    pub statement: Option<Statement>,
    /// "UPDATE 1".
    pub tag: String,
    /// "23505: duplicate key…".
    pub error: Option<String>,
    /// It leaves no transaction open, so whatever was to be committed has been.
    pub ends_transaction: bool,
    /// It has just opened one.
    begins_transaction: bool,
    is_whole: bool,
}

impl Link {
    pub(super) fn new(
        client: Wire<TcpStream>,
        server: UnixStream,
        startup: BytesMut,
        has_lab_clock: bool,
    ) -> Self {
        let mut server = Wire::new(server);
        server.outgoing = startup;

        Self {
            client,
            server,
            batcher: Batcher::new(has_lab_clock),
            held: VecDeque::new(),
            sent: None,
            key: None,
            is_ready: false,
            skips_answers: false,
            awaits_sync: false,
            in_transaction: false,
        }
    }

    pub fn backend(&self) -> Option<i32> {
        self.key.clone()?.try_get_i32().ok()
    }

    pub fn is_connecting(&self) -> bool {
        !self.is_ready
    }

    pub fn is_in_flight(&self) -> bool {
        self.sent.is_some()
    }

    /// What a client sent before it hung up still reaches the server.
    pub fn is_over(&self) -> bool {
        self.sent.is_none()
            && (self.server.is_closed || self.client.is_closed && self.held.is_empty())
    }

    /// When the batch that is next to go arrived, and what it executes.
    pub fn next_batch(&self) -> Option<(Instant, Option<&Statement>)> {
        let batch = self
            .held
            .front()
            .filter(|_| self.is_ready && self.sent.is_none())?;
        Some((batch.arrived?, batch.statement.as_ref()))
    }

    pub fn statement_in_flight(&self) -> Option<&Statement> {
        self.sent.as_ref()?.0.statement.as_ref()
    }

    /// Moves bytes. Returns whether any came.
    pub fn poll(&mut self) -> bool {
        let has_news = self.client.exchange() | self.server.exchange();

        while let Some(message) = self.client.next_message() {
            match message.tag {
                b'X' => self.client.is_closed = true,
                _ => self.held.extend(self.batcher.add(message)),
            }
        }
        while self.sent.as_ref().is_none_or(|(_, reply)| !reply.is_whole)
            && let Some(message) = self.server.next_message()
        {
            self.take_from_server(message);
        }

        self.client.exchange();
        has_news
    }

    pub fn send_next(&mut self) {
        let Some(batch) = self.held.pop_front() else {
            return;
        };
        self.server.outgoing.extend_from_slice(&batch.bytes);
        self.server.exchange();

        let is_whole = batch
            .answers
            .is_some_and(|answers| answers == 0 || self.awaits_sync);
        self.sent = Some((
            batch,
            Reply {
                is_whole,
                ..Reply::default()
            },
        ));
    }

    /// The server's whole answer to the batch in flight. The client has not seen it.
    pub fn take_reply(&mut self) -> Option<Reply> {
        let (batch, reply) = self
            .sent
            .take_if(|(_, reply)| reply.is_whole || self.server.is_closed)?;
        Some(Reply {
            statement: batch.statement,
            ..reply
        })
    }

    /// `clock` is what `now()` must go on showing, if the batch has opened a transaction.
    pub fn release(&mut self, reply: Reply, clock: Millis) {
        self.client.outgoing.extend_from_slice(&reply.bytes);
        self.client.exchange();

        if reply.begins_transaction {
            self.skips_answers = self.pin_clock(clock).is_some();
        }
    }

    fn pin_clock(&mut self, clock: Millis) -> Option<()> {
        let sql = format!("SET LOCAL leaselab.transaction_ms = {}", clock.0);
        let out = &mut self.server.outgoing;
        let no_value = |(): (), _: &mut BytesMut| Ok(postgres_protocol::IsNull::Yes);

        frontend::parse(OWN, &sql, [], out).ok()?;
        frontend::bind(OWN, OWN, [], [], no_value, [], out).ok()?;
        frontend::execute(OWN, 0, out).ok()?;
        frontend::close(b'P', OWN, out).ok()?;
        frontend::close(b'S', OWN, out).ok()?;
        frontend::sync(out);
        Some(())
    }

    pub(super) fn has_key(&self, key: &Bytes) -> bool {
        self.key.as_ref() == Some(key)
    }

    /// The server has not seen a batch that is held, so it is made to refuse one in its place.
    pub(super) fn cancel_held(&mut self) {
        if let Some(batch) = self
            .held
            .front_mut()
            .filter(|batch| batch.answers.is_none())
        {
            batch.bytes.clear();
            _ = frontend::query(CANCELLED, &mut batch.bytes);
        }
    }

    fn take_from_server(&mut self, message: Message) {
        let is_notification = message.tag == b'A';
        if self.skips_answers && !is_notification {
            self.skips_answers = message.tag != b'Z';
            return;
        }

        let Some((batch, reply)) = &mut self.sent else {
            match message.tag {
                b'K' => self.key = Some(message.body.clone()),
                b'Z' => self.is_ready = true,
                _ => {}
            }
            return message.write_to(&mut self.client.outgoing);
        };

        message.write_to(&mut reply.bytes);
        let mut body = message.body;
        match message.tag {
            b'C' => reply.tag = take_text(&mut body).unwrap_or_default(),
            b'E' => {
                reply.error = Some(error_text(body.clone()));
                self.awaits_sync = true;
                self.batcher.copying = None;
                reply.is_whole = batch.answers.is_some();
            }
            b'G' => {
                self.batcher.copying = Some(if batch.is_simple {
                    Copying::Simple
                } else {
                    Copying::Extended
                });
                reply.is_whole = true;
            }
            b'Z' => {
                let status = body.first().copied();
                reply.begins_transaction = status == Some(b'T') && !self.in_transaction;
                reply.ends_transaction = status == Some(b'I');
                reply.is_whole = true;
                self.in_transaction = !reply.ends_transaction;
                self.awaits_sync = false;
            }
            _ => {}
        }

        // Each of these is the last answer to a Parse, Bind, Close, Describe or Execute.
        if let Some(left) = batch
            .answers
            .as_mut()
            .filter(|_| b"123TnCIs".contains(&message.tag))
        {
            *left = left.saturating_sub(1);
            reply.is_whole |= *left == 0;
        }
    }
}

fn error_text(mut body: Bytes) -> String {
    let fields: Vec<String> = std::iter::from_fn(|| take_text(&mut body)).collect();
    let field = |kind| {
        fields
            .iter()
            .find_map(|field| field.strip_prefix(kind))
            .unwrap_or_default()
    };

    format!("{}: {}", field('C'), field('M'))
}
