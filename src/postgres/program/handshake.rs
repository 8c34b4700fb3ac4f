//! The start-up of a client's connection to the proxy, until the client has given the password.
//!
//! `Proxy::exchange` calls `Handshake::advance` as bytes arrive, and opens a `Link` once it has passed. The
//! proxy answers this phase itself, and differs from a plain server in three ways:
//!
//! - It declines TLS and GSSAPI encryption.
//! - It negotiates newer protocols down to 3.0, whose cancel keys have a fixed length.
//! - It replaces the user and the database that the client asks for with the lab's own, because the lab
//!   observes only one database. The client's other settings are passed on.

use std::net::TcpStream;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::frontend;

use super::upstream::Upstream;
use super::wire::{Message, Wire, take_text};

pub const CANCEL_REQUEST: u32 = 80_877_102;
const ENCRYPTION_REQUESTS: [u32; 2] = [80_877_103, 80_877_104];
const PROTOCOL_3_0: u32 = 3 << 16;
const CLEARTEXT_PASSWORD: [u8; 4] = 3_u32.to_be_bytes();
const MAX_STARTUP: usize = 10_000;

pub struct Handshake {
    pub client: Wire<TcpStream>,
    /// The parameters of the client's startup message, once that has arrived.
    parameters: Option<Vec<(String, String)>>,
}

pub enum Progress {
    Waits,
    Failed,
    /// The connection is a cancel request, with this backend id and secret key.
    Cancels(Bytes),
    /// The password was right. This is the startup message to send to the server.
    Passed(BytesMut),
}

impl Handshake {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            client: Wire::new(stream),
            parameters: None,
        }
    }

    pub fn advance(&mut self, password: &str) -> Progress {
        let progress = match self.parameters {
            None => self.greet(),
            Some(_) => self.check_password(password),
        };
        match progress {
            Some(progress) => progress,
            None if self.client.is_closed || self.client.incoming.len() > MAX_STARTUP => {
                Progress::Failed
            }
            None => Progress::Waits,
        }
    }

    fn greet(&mut self) -> Option<Progress> {
        let incoming = &mut self.client.incoming;
        let length = (&incoming[..]).try_get_u32().ok()? as usize;
        if !(8..=MAX_STARTUP).contains(&length) {
            return Some(Progress::Failed);
        }
        if incoming.len() < length {
            return None;
        }

        let mut body = incoming.split_to(length).freeze().slice(4..);
        match body.get_u32() {
            CANCEL_REQUEST => return Some(Progress::Cancels(body)),
            code if ENCRYPTION_REQUESTS.contains(&code) => {
                self.client.outgoing.extend_from_slice(b"N")
            }
            version => {
                let pair = || Some((take_text(&mut body)?, take_text(&mut body)?));
                let parameters = self.parameters.insert(std::iter::from_fn(pair).collect());
                if let Some(message) = negotiation(version, parameters) {
                    message.write_to(&mut self.client.outgoing);
                }
                Message::new(b'R', &CLEARTEXT_PASSWORD[..]).write_to(&mut self.client.outgoing);
            }
        }

        self.client.write_pending();
        None
    }

    /// Whatever user and database the client named, it gets the lab's own.
    fn check_password(&mut self, password: &str) -> Option<Progress> {
        let mut message = self.client.next_message()?;
        if message.tag != b'p' || take_text(&mut message.body).as_deref() != Some(password) {
            let refusal = &b"SFATAL\0C28P01\0Mpassword authentication failed: use DATABASE_URL or PGPASSWORD\0\0"[..];
            Message::new(b'E', refusal).write_to(&mut self.client.outgoing);
            self.client.write_pending();
            return Some(Progress::Failed);
        }

        let asked = self
            .parameters
            .iter()
            .flatten()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let asked = asked.filter(|(name, _)| {
            !["user", "database", "replication"].contains(name) && !name.starts_with("_pq_")
        });
        let own = [("user", Upstream::USER), ("database", Upstream::DATABASE)];
        let mut startup = BytesMut::new();

        Some(
            match frontend::startup_message(asked.chain(own), &mut startup) {
                Ok(()) => Progress::Passed(startup),
                Err(_) => Progress::Failed,
            },
        )
    }
}

/// The `NegotiateProtocolVersion` message, if the client asks for anything other than plain protocol 3.0.
fn negotiation(version: u32, parameters: &[(String, String)]) -> Option<Message> {
    let names = parameters.iter().map(|(name, _)| name);
    let extensions: Vec<_> = names.filter(|name| name.starts_with("_pq_")).collect();

    let mut body = BytesMut::new();
    body.put_u32(PROTOCOL_3_0);
    body.put_u32(extensions.len() as u32);
    for name in &extensions {
        body.put_slice(name.as_bytes());
        body.put_u8(0);
    }
    (version != PROTOCOL_3_0 || !extensions.is_empty()).then(|| Message::new(b'v', body))
}
