//! One connection of a program's: the client's socket, and the server session that it leads to.
//!
//! Nothing passes by itself. For each batch, the caller takes these steps:
//!
//! 1. `next_batch` shows what the client has sent, which the link is holding.
//! 2. `send_next`, `send_measured` or `send_spoiled` sends it to the server. It is then *in flight*.
//! 3. `wait_for_server` reads the answer, and `take_reply` returns it once it is complete.
//! 4. `release` gives it to the client. Before that, the caller can look at what was committed.
//!
//! At most one batch is in flight. Messages that the server sends between batches, such as notifications,
//! go straight to the client. The data of a `COPY FROM STDIN` passes as part of its batch.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};

use super::batch::{Batch, Batcher, Statement};
use super::handshake::CANCEL_REQUEST;
use super::locks;
use super::reply::{self, Reply};
use super::reply_tracker::ReplyTracker;
use super::session::{self, Session, SessionPool};
use super::upstream::Upstream;
use super::wire::{Message, Wire};
use crate::model::Stop;
use crate::postgres::backend::BackendId;
use crate::postgres::supervisor::Seed;
use crate::util::error::{Context, Result};
use crate::util::waiting::Stopwatch;

/// A backend ignores a cancel that comes before it has read its statement, so a cancel waits until
/// the backend sleeps, or has run for this long.
const CANCEL_DELAY: Duration = Duration::from_millis(100);

pub struct Link {
    client: Wire<TcpStream>,
    server: Session,
    spares: Rc<SessionPool>,
    batcher: Batcher,
    /// The client's messages after `held`. They are cut into batches later, since the answers to earlier
    /// ones decide whether they are the data of a `COPY`.
    unbatched: VecDeque<Message>,
    /// The next batch, which is complete but has not been sent to the server.
    held: Option<Batch>,
    /// The reply so far to the batch in flight.
    sent: Option<Reply>,
    turn: ReplyTracker,
    /// Whether the backend has consumed all the `COPY` data that the client has sent, and waits for more.
    awaits_copy_data: bool,
    in_transaction: bool,
    wants_cancel: bool,
    has_said_goodbye: bool,
    /// Whether the client has been given bytes since the last call of `exchange`.
    has_delivered: bool,
    /// The error with which the server ended the session between two statements, if it did.
    pub fatal_error: Option<String>,
    /// Whether a `NOTIFY` has arrived since the caller last cleared this.
    pub was_notified: bool,
}

impl Link {
    /// Returns once the server has taken the connection or refused it.
    pub(super) fn open(
        mut client: Wire<TcpStream>,
        startup: BytesMut,
        upstream: &Upstream,
        seed: Seed,
    ) -> Result<Self> {
        let spares = upstream.spares.clone();
        let server = spares.session(&upstream.socket, startup.freeze(), seed, upstream.timeout)?;
        client.outgoing.extend_from_slice(&server.greeting);

        Ok(Self {
            client,
            server,
            spares,
            batcher: Batcher::new(upstream),
            unbatched: VecDeque::new(),
            held: None,
            sent: None,
            turn: ReplyTracker::default(),
            awaits_copy_data: false,
            in_transaction: false,
            wants_cancel: false,
            has_said_goodbye: false,
            has_delivered: false,
            fatal_error: None,
            was_notified: false,
        })
    }

    /// Closes the connection, and returns whether the session's locks are already free. If not, the caller
    /// must wait for the backend to exit.
    pub fn close(self, timeout: Duration) -> Result<bool> {
        match self.sent.is_none() && !self.turn.is_unfinished() {
            true => self.spares.keep(self.server, self.in_transaction, timeout),
            false => Ok(false),
        }
    }

    /// The port at the program's end, by which the process that owns the connection can be found.
    pub fn client_port(&self) -> Option<u16> {
        Some(self.client.stream.peer_addr().ok()?.port())
    }

    pub fn backend(&self) -> BackendId {
        self.server.backend()
    }

    pub fn is_backend_running(&self) -> bool {
        self.server.is_running()
    }

    pub fn is_in_flight(&self) -> bool {
        self.sent.is_some()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Whether the statement in flight can go no further until the client sends more.
    pub fn awaits_client(&self) -> bool {
        self.is_copying() && self.awaits_copy_data
    }

    /// Whether a `COPY FROM STDIN` is in flight, during which the client's messages are not batched.
    fn is_copying(&self) -> bool {
        self.is_in_flight() && self.turn.needs_client()
    }

    pub fn has_reply(&self) -> bool {
        self.is_in_flight() && (self.turn.is_over() || self.server.wire.is_closed)
    }

    fn has_client_left(&self) -> bool {
        self.client.is_closed || self.has_said_goodbye
    }

    /// Whether the connection has nothing left to do. A client's hanging up is not enough, because what it
    /// sent before that must still reach the server.
    pub fn is_over(&self) -> bool {
        let has_left = self.has_client_left();
        match self.sent {
            Some(_) => has_left && self.awaits_client(),
            None => {
                self.server.wire.is_closed
                    || has_left && self.held.is_none() && self.unbatched.is_empty()
            }
        }
    }

    /// The batch that is next to go, if one can.
    pub fn next_batch(&self) -> Option<&Batch> {
        self.held
            .as_ref()
            .filter(|_| self.sent.is_none() && !self.server.wire.is_closed)
    }

    pub fn statement_in_flight(&self) -> Option<&Statement> {
        self.sent.as_ref()?.statement.as_ref()
    }

    /// The points inside the statement in flight, such as just before a write, that it has reached so far.
    pub fn stops(&self) -> &[Stop] {
        self.sent.as_ref().map_or(&[], |sent| &sent.stops)
    }

    pub fn last_stop(&self) -> Option<Stop> {
        self.stops().last().copied()
    }

    /// Moves bytes to and from the client. Returns whether any moved.
    pub(super) fn exchange(&mut self) -> bool {
        let mut has_moved = self.client.exchange();
        while let Some(message) = self.client.next_message() {
            match message.tag {
                b'X' => self.has_said_goodbye = true,
                _ => self.unbatched.push_back(message),
            }
        }

        self.read_server();
        if self.sent.is_none() && self.held.is_none() {
            let has_left = self.has_client_left();
            self.held = self.batcher.take(&mut self.unbatched, has_left);
        }

        if !self.client.outgoing.is_empty() {
            has_moved |= self.client.exchange();
        }
        has_moved | std::mem::take(&mut self.has_delivered)
    }

    /// Makes the next batch fail in the server.
    pub fn send_spoiled(&mut self) {
        self.held.iter_mut().for_each(Batch::spoil);
        self.send_next();
        self.sent.iter_mut().for_each(|sent| sent.is_spoiled = true);
    }

    /// Sends the next batch, with a call added that reports the session's locks. See `locks.rs`.
    pub fn send_measured(&mut self) {
        let request = self.held.as_mut().and_then(|batch| {
            locks::Request::add(&mut batch.messages, &batch.statement.as_ref()?.shape)
        });
        self.send_next();
        self.sent
            .iter_mut()
            .for_each(|sent| sent.locks_request = request);
    }

    pub fn send_next(&mut self) {
        let Some(batch) = self.held.take() else {
            return;
        };
        batch
            .statement
            .iter()
            .for_each(|statement| self.spares.note_sql(&statement.sql));
        self.turn.start_next();
        for message in &batch.messages {
            self.turn.note_from_client(message.tag);
            message.write_to(&mut self.server.wire.outgoing);
        }
        self.server.wire.exchange();

        let is_single = |statement: &Statement| !statement.shape.contains(" ; ");
        let mut reply = Reply::default();
        reply.commits_itself =
            !self.in_transaction && batch.statement.as_ref().is_some_and(is_single);
        reply.was_cancelled_early = self.wants_cancel;
        reply.statement = batch.statement;
        reply.exchange = batch.exchange;
        self.sent = Some(reply);
    }

    /// Waits at most this long for more of the reply in flight.
    pub fn wait_for_server(&mut self, limit: Duration) {
        self.read_server();
        if self.is_in_flight() && !self.has_reply() && !self.awaits_client() {
            self.server.wire.wait(limit);
            self.read_server();
        }
    }

    /// The server's whole answer to the batch in flight. The client has not seen it.
    pub fn take_reply(&mut self) -> Option<Reply> {
        let has_reply = self.has_reply();
        let mut sent = self.sent.take_if(|_| has_reply)?;
        if let Some(statement) = sent
            .statement
            .as_mut()
            .filter(|statement| statement.values.is_empty())
        {
            statement.values = sent.exchange.params_in_words();
        }
        self.wants_cancel = false;
        Some(sent)
    }

    pub fn release(&mut self, reply: Reply) {
        self.deliver(&reply.bytes);
    }

    /// Gives the client what has come so far, such as notices, of a statement that must wait.
    pub fn release_part(&mut self) {
        if let Some(bytes) = self.sent.as_mut().map(|sent| sent.bytes.split()) {
            self.deliver(&bytes);
        }
    }

    fn deliver(&mut self, bytes: &[u8]) {
        self.client.outgoing.extend_from_slice(bytes);
        self.has_delivered |= !bytes.is_empty();
        self.client.write_pending();
    }

    /// Records a cancel request if `key` is this session's. One for a batch that is still held is passed on
    /// after that batch has been sent, since the client believes that it is running.
    pub(super) fn note_cancel(&mut self, key: &Bytes) {
        self.wants_cancel |= self.server.key == key && (self.sent.is_some() || self.held.is_some());
    }

    pub fn wants_cancel(&self) -> bool {
        self.wants_cancel && self.is_in_flight()
    }

    /// Returns once the server has signalled the backend.
    pub fn pass_on_cancel(&mut self, upstream: &Upstream) -> Result<()> {
        if !self.wants_cancel() {
            return Ok(());
        }
        self.wants_cancel = false;

        let mut stopwatch = Stopwatch::start();
        while self.server.is_running() && stopwatch.read() < CANCEL_DELAY {
            std::thread::sleep(CANCEL_DELAY / 500);
        }

        let mut request = BytesMut::new();
        request.put_u32(self.server.key.len() as u32 + 8);
        request.put_u32(CANCEL_REQUEST);
        request.put_slice(&self.server.key);

        let mut stream = session::connect(&upstream.socket)?;
        let sent = stream
            .set_read_timeout(Some(upstream.timeout))
            .and_then(|()| stream.write_all(&request))
            .and_then(|()| stream.read_to_end(&mut Vec::new()));
        sent.map(drop)
            .context("cannot pass a cancel on to the private server")
    }

    fn read_server(&mut self) {
        // The backend's state is read before the socket. If it was asleep, the read below gets all that it
        // has sent, so no data is forwarded for a `COPY` that has already failed.
        let is_asleep =
            self.is_copying() && self.server.wire.outgoing.is_empty() && !self.server.is_running();
        self.server.wire.exchange();

        while !(self.is_in_flight() && self.turn.is_over())
            && let Some(message) = self.server.wire.next_message()
        {
            self.take_from_server(message);
        }

        self.awaits_copy_data = is_asleep && self.unbatched.is_empty();
        while is_asleep
            && self.is_copying()
            && let Some(message) = self.unbatched.pop_front()
        {
            self.turn.note_from_client(message.tag);
            message.write_to(&mut self.server.wire.outgoing);
        }
        self.server.wire.write_pending();
    }

    fn take_from_server(&mut self, message: Message) {
        let tag = message.tag;
        self.turn.note_from_server(tag);
        self.was_notified |= tag == b'A';
        if tag == b'Z' {
            self.in_transaction = message.body.first() != Some(&b'I');
        }

        let Some(sent) = &mut self.sent else {
            if tag == b'E' {
                self.fatal_error = Some(reply::error_text(&message.body));
            }
            return message.write_to(&mut self.client.outgoing);
        };
        sent.add(message);

        // The client waits for `CopyInResponse` before it sends data, and stops sending at an error.
        if self.is_copying() && b"GE".contains(&tag) {
            self.release_part();
        }
    }
}
