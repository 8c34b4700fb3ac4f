//! A socket that never blocks, and carries PostgreSQL's messages.

use std::io::{self, ErrorKind, Read, Write};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::Header;

/// A peer that sends more than this with no pause is cut off.
const MAX_BYTES: usize = 256 << 20;

pub struct Wire<S> {
    stream: S,
    pub incoming: BytesMut,
    pub outgoing: BytesMut,
    pub is_closed: bool,
}

pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

impl<S: Read + Write> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            incoming: BytesMut::new(),
            outgoing: BytesMut::new(),
            is_closed: false,
        }
    }

    /// Writes and reads what it can. Returns whether anything came.
    pub fn exchange(&mut self) -> bool {
        let before = self.incoming.len();

        for done in [self.write(), self.read()] {
            self.is_closed |= done.is_err_and(|error| {
                !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
            });
        }
        self.incoming.len() > before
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
