//! A port on loopback, whose requests wait until the lab answers them.
//!
//! `Proxy::exchange` calls `Outside::exchange`, which queues each complete request as a `Call`. The lab
//! takes a call when it chooses, and either replies or drops it. Each connection carries one request.

use std::collections::VecDeque;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use super::super::wire::{self, Wire};
use super::answer::Answer;
use super::framing::{Unfinished, read_request};
use super::request::Request;
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot open a port on loopback for the outside service";

/// The limit on connections whose request is incomplete. Beyond it, the oldest is dropped.
const MAX_READING: usize = 64;
const MAX_SEND_TIME: Duration = Duration::from_secs(1);

pub struct Outside {
    listener: TcpListener,
    address: SocketAddr,
    /// The connections whose request is incomplete, each with whether it has been sent `100 Continue`.
    reading: Vec<(Wire<TcpStream>, bool)>,
    calls: VecDeque<Call>,
}

/// A request whose sender waits. If it is dropped, the sender's connection closes with no answer.
pub struct Call {
    client: Wire<TcpStream>,
    pub request: Request,
}

impl Outside {
    pub fn open() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(FAILED)?;
        listener.set_nonblocking(true).context(FAILED)?;

        Ok(Self {
            address: listener.local_addr().context(FAILED)?,
            listener,
            reading: Vec::new(),
            calls: VecDeque::new(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn next_call(&self) -> Option<&Call> {
        self.calls.front()
    }

    pub fn take_call(&mut self) -> Option<Call> {
        self.calls.pop_front()
    }

    pub fn clear(&mut self) {
        while self.listener.accept().is_ok() {}
        self.reading.clear();
        self.calls.clear();
    }

    /// Returns whether any bytes moved.
    pub fn exchange(&mut self) -> bool {
        let mut has_moved = false;
        while let Some(stream) = wire::accept(&self.listener) {
            self.reading
                .drain(..self.reading.len().saturating_sub(MAX_READING));
            self.reading.push((Wire::new(stream), false));
            has_moved = true;
        }

        for (mut client, mut was_asked) in std::mem::take(&mut self.reading) {
            has_moved |= client.exchange();
            match read_request(&client.incoming) {
                Ok(request) => self.calls.push_back(Call { client, request }),
                Err(why) if why == Unfinished::Malformed || client.is_closed => has_moved = true,
                Err(why) => {
                    if why == Unfinished::AwaitsGoAhead && !std::mem::replace(&mut was_asked, true)
                    {
                        client
                            .outgoing
                            .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                        client.exchange();
                    }
                    self.reading.push((client, was_asked));
                }
            }
        }
        has_moved
    }
}

impl Call {
    /// Sends the answer and closes the connection. A client that has gone or does not read is no error.
    pub fn reply(self, Answer(bytes): &Answer) {
        let blank_line = bytes.windows(4).position(|four| four == b"\r\n\r\n");
        let length = match blank_line {
            Some(start) if self.request.method == "HEAD" => start + 4,
            _ => bytes.len(),
        };

        let mut stream = self.client.into_stream();
        _ = stream
            .set_nonblocking(false)
            .and_then(|()| stream.set_write_timeout(Some(MAX_SEND_TIME)))
            .and_then(|()| stream.write_all(&bytes[..length]));
    }
}
