//! One connection, with no driver between the script and the socket.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Buf, Bytes};

use crate::{Result, messages};

/// Only a conversation that hangs reaches it.
const PATIENCE: Duration = Duration::from_secs(20);
const CANCEL_REQUEST: u32 = 80_877_102;

pub struct Connection {
    stream: BufReader<TcpStream>,
    key: Bytes,
}

impl Connection {
    /// Takes `name=value | ...`, where `minor` is the protocol's minor version.
    pub fn open(parameters: &str) -> Result<(Self, Vec<String>)> {
        let (user, database) = (env::var("PGUSER")?, env::var("PGDATABASE")?);
        let mut asked = BTreeMap::from([("user", &*user), ("database", &*database)]);
        let pairs = parameters.split(" | ");
        asked.extend(pairs.filter_map(|pair| pair.split_once('=')));

        let minor: u32 = asked.remove("minor").unwrap_or("0").parse()?;
        let mut body = ((3 << 16) + minor).to_be_bytes().to_vec();
        for (name, value) in asked {
            body.extend(format!("{name}\0{value}\0").bytes());
        }
        body.push(0);

        let mut connection = Self {
            stream: BufReader::new(dial(&body)?),
            key: Bytes::new(),
        };
        let mut replies = connection.read_through("Z");
        replies.retain(|reply| !reply.starts_with("S ") || reply.starts_with("S application_name"));
        Ok((connection, replies))
    }

    pub fn pid(&self) -> i32 {
        self.key.clone().try_get_i32().unwrap_or_default()
    }

    pub fn send(&mut self, script: &str) -> Result<()> {
        let messages: Result<Vec<_>> = script.split(" | ").map(messages::encode).collect();
        // That the server has hung up shows in what is read next.
        _ = self.stream.get_mut().write_all(&messages?.concat());
        Ok(())
    }

    pub fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.send(&format!("Q {sql}"))?;
        Ok(self.read_through("Z"))
    }

    /// Reads until each of these tags has come in turn, or the connection has ended.
    pub fn read_through(&mut self, mut tags: &str) -> Vec<String> {
        let mut replies = Vec::new();

        while !tags.is_empty() {
            match self.next_message() {
                Ok((b'K', key)) => self.key = key,
                Ok((b'R', method)) if method[..] == [0; 4] => {}
                Ok((b'R', _)) => {
                    let password = env::var("PGPASSWORD").unwrap_or_default();
                    _ = self.send(&format!("p {password}"));
                }
                Ok((tag, body)) => {
                    replies.push(messages::describe(tag, body));
                    tags = tags.strip_prefix(char::from(tag)).unwrap_or(tags);
                }
                Err(error) => {
                    let hangs = error.kind() == ErrorKind::WouldBlock;
                    replies.push(if hangs { "no answer" } else { "closed" }.into());
                    break;
                }
            }
        }
        messages::fold_repeats(&replies)
    }

    /// Returns once the request has been taken.
    pub fn cancel(&self) -> Result<()> {
        let request = [&CANCEL_REQUEST.to_be_bytes()[..], &self.key].concat();
        dial(&request)?.read_to_end(&mut Vec::new())?;
        Ok(())
    }

    /// Returns once the session is over, so that it holds no locks in the next conversation.
    pub fn close(mut self) {
        _ = self.send("X");
        self.read_through(".");
    }

    fn next_message(&mut self) -> io::Result<(u8, Bytes)> {
        let mut header = [0; 5];
        self.stream.read_exact(&mut header)?;
        let mut body = vec![0; (&header[1..]).get_u32() as usize - 4];
        self.stream.read_exact(&mut body)?;
        Ok((header[0], body.into()))
    }
}

fn dial(first_message: &[u8]) -> Result<TcpStream> {
    let port: u16 = env::var("PGPORT")?.parse()?;
    let mut stream = TcpStream::connect((env::var("PGHOST")?, port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&messages::with_length(first_message))?;
    Ok(stream)
}
