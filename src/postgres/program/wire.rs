//! A buffered, non-blocking socket, and the framing of PostgreSQL's messages.
//!
//! Write to `Wire::outgoing`, call `exchange` to move bytes, and take whole messages with `next_message`. A
//! message is a one-byte tag, a length and a body. This folder matches on these tags:
//!
//! ```text
//! from the client   Q Query      P Parse      B Bind       D Describe   E Execute    C Close
//!                   S Sync       H Flush      F FunctionCall            X Terminate  p password
//!                   d CopyData   c CopyDone   f CopyFail
//! from the server   Z ReadyForQuery     C CommandComplete    E ErrorResponse     N NoticeResponse
//!                   T RowDescription    D DataRow            n NoData            t ParameterDescription
//!                   G CopyInResponse    A a notification     K BackendKeyData    R authentication
//! ```

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use nix::poll::{PollFd, PollFlags, poll};
use postgres_protocol::message::backend::Header;

/// A peer is treated as gone once this many of its bytes wait in `incoming`.
const MAX_BYTES: usize = 256 << 20;

pub struct Wire<S> {
    pub stream: S,
    pub incoming: BytesMut,
    pub outgoing: BytesMut,
    pub is_closed: bool,
}

pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

impl<S: Read + Write + AsFd> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            incoming: BytesMut::new(),
            outgoing: BytesMut::new(),
            is_closed: false,
        }
    }

    pub fn into_stream(self) -> S {
        self.stream
    }

    /// Writes and reads what it can. Returns whether any bytes moved.
    pub fn exchange(&mut self) -> bool {
        let before = (self.incoming.len(), self.outgoing.len());
        self.write_pending();
        let read = self.read();
        self.is_closed |= is_fatal(read);

        (self.incoming.len(), self.outgoing.len()) != before
    }

    /// Writes what it can. Bytes for a peer that has gone are dropped, but what that peer sent can still be
    /// read.
    pub fn write_pending(&mut self) {
        if is_fatal(self.write()) {
            self.outgoing.clear();
        }
    }

    /// Waits at most this long for something to read, or for room to write.
    pub fn wait(&self, limit: Duration) {
        let mut wanted = PollFlags::POLLIN;
        wanted.set(PollFlags::POLLOUT, !self.outgoing.is_empty());
        let millis = u16::try_from(limit.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        _ = poll(&mut [PollFd::new(self.stream.as_fd(), wanted)], millis);
    }

    fn write(&mut self) -> io::Result<()> {
        while !self.outgoing.is_empty() {
            let written = self.stream.write(&self.outgoing)?;
            self.outgoing.advance(written);
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<()> {
        let mut buffer = [0; 16 << 10];

        while self.incoming.len() < MAX_BYTES {
            match self.stream.read(&mut buffer)? {
                0 => break,
                length => self.incoming.extend_from_slice(&buffer[..length]),
            }
        }
        Err(ErrorKind::UnexpectedEof.into())
    }

    /// The next message, once all of it is here.
    pub fn next_message(&mut self) -> Option<Message> {
        let header = Header::parse(&self.incoming)
            .inspect_err(|_| self.is_closed = true)
            .ok()??;
        let length = usize::try_from(header.len()).ok()? + 1;

        (self.incoming.len() >= length).then(|| Message {
            tag: header.tag(),
            body: self.incoming.split_to(length).freeze().slice(5..),
        })
    }
}

/// Accepts a connection if one is waiting. It polls first, since an `accept` that finds none is much
/// slower.
pub fn accept(listener: &TcpListener) -> Option<TcpStream> {
    let waiting = poll(
        &mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)],
        0_u8,
    );
    let (stream, _) = (waiting == Ok(1)).then(|| listener.accept())?.ok()?;
    stream
        .set_nonblocking(true)
        .and(stream.set_nodelay(true))
        .ok()
        .map(|()| stream)
}

fn is_fatal(done: io::Result<()>) -> bool {
    done.is_err_and(|error| !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
}

impl Message {
    pub fn new(tag: u8, body: impl Into<Bytes>) -> Self {
        Self {
            tag,
            body: body.into(),
        }
    }

    pub fn write_to(&self, out: &mut BytesMut) {
        out.put_u8(self.tag);
        out.put_u32(self.body.len() as u32 + 4);
        out.put_slice(&self.body);
    }
}

/// Takes a string that ends with a zero byte off the front of `body`.
pub fn take_string(body: &mut Bytes) -> Option<Bytes> {
    let string = body.split_to(body.iter().position(|byte| *byte == 0)?);
    body.advance(1);
    Some(string)
}

pub fn take_text(body: &mut Bytes) -> Option<String> {
    take_string(body).map(|string| String::from_utf8_lossy(&string).into())
}
