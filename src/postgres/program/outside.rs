//! A stand-in for an outside service: an HTTP port whose requests wait until the lab answers them.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::str::FromStr;
use std::time::Duration;

use super::wire::{self, Wire};
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot open a port on loopback for the outside service";
const MAX_HEADERS: usize = 128;
/// Requests that are not yet whole. The oldest makes room for the next.
const MAX_READING: usize = 64;
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub struct Outside {
    listener: TcpListener,
    address: SocketAddr,
    /// Each with whether it has been told to send its body.
    reading: Vec<(Wire<TcpStream>, bool)>,
    calls: VecDeque<Call>,
}

pub struct Call {
    client: Wire<TcpStream>,
    pub idempotency_key: Option<String>,
    method: String,
    path: String,
    /// The headers, but for those of the connection; then the body.
    rest: Vec<u8>,
}

/// The user's own stand-in, to which calls are passed on.
#[derive(Debug, Clone)]
pub struct Mock {
    address: SocketAddr,
    path: String,
}

impl FromStr for Mock {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const REFUSAL: &str = "it must be on loopback, and written like http://127.0.0.1:8080";
        let rest = url.strip_prefix("http://").ok_or(REFUSAL)?;
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

        let host = host
            .strip_prefix("localhost:")
            .map_or(host.into(), |port| format!("127.0.0.1:{port}"));
        let address = host
            .parse()
            .ok()
            .filter(|address: &SocketAddr| address.ip().is_loopback());
        Ok(Self {
            address: address.ok_or(REFUSAL)?,
            path: path.trim_end_matches('/').into(),
        })
    }
}

impl std::fmt::Display for Mock {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "http://{}{}", self.address, self.path)
    }
}

impl Outside {
    pub(super) fn open() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(FAILED)?;
        listener.set_nonblocking(true).context(FAILED)?;

        Ok(Self {
            address: listener.local_addr().context(FAILED)?,
            listener,
            reading: Vec::new(),
            calls: VecDeque::new(),
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn next_call(&self) -> Option<&Call> {
        self.calls.front()
    }

    pub fn take_call(&mut self) -> Option<Call> {
        self.calls.pop_front()
    }

    pub(super) fn clear(&mut self) {
        while self.listener.accept().is_ok() {}
        self.reading.clear();
        self.calls.clear();
    }

    /// Returns whether any bytes moved.
    pub(super) fn exchange(&mut self) -> bool {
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
                Request::Whole {
                    idempotency_key,
                    method,
                    path,
                    rest,
                } => self.calls.push_back(Call {
                    client,
                    idempotency_key,
                    method,
                    path,
                    rest,
                }),
                Request::Partial { expects_go_ahead } if !client.is_closed => {
                    if expects_go_ahead && !std::mem::replace(&mut was_asked, true) {
                        client
                            .outgoing
                            .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                    }
                    self.reading.push((client, was_asked));
                }
                Request::Partial { .. } | Request::Malformed => has_moved = true,
            }
        }
        has_moved
    }
}

enum Request {
    Whole {
        idempotency_key: Option<String>,
        method: String,
        path: String,
        rest: Vec<u8>,
    },
    Partial {
        expects_go_ahead: bool,
    },
    Malformed,
}

fn read_request(bytes: &[u8]) -> Request {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let body = match request.parse(bytes) {
        Ok(httparse::Status::Complete(length)) => &bytes[length..],
        Ok(httparse::Status::Partial) => {
            return Request::Partial {
                expects_go_ahead: false,
            };
        }
        Err(_) => return Request::Malformed,
    };
    let header = |name: &str| {
        let found = request
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value).trim().to_owned())
    };

    let is_whole = match header("content-length").and_then(|length| length.parse().ok()) {
        Some(length) => body.len() >= length,
        None => header("transfer-encoding").is_none() || body.ends_with(b"0\r\n\r\n"),
    };
    if !is_whole {
        return Request::Partial {
            expects_go_ahead: header("expect").is_some(),
        };
    }

    let mut rest = Vec::new();
    for header in request.headers.iter() {
        if !["host", "connection", "expect"].contains(&header.name.to_lowercase().as_str()) {
            rest.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    Request::Whole {
        idempotency_key: header("idempotency-key"),
        method: request.method.unwrap_or_default().into(),
        path: request.path.unwrap_or_default().into(),
        rest: [&rest, &b"\r\n"[..], body].concat(),
    }
}

impl Call {
    pub fn refuse(self) {
        self.reply(&answer("503 Service Unavailable"), Duration::from_secs(1));
    }

    /// Returns whether the service acted. Without `is_answered`, the caller's connection just closes.
    pub fn serve(self, mock: Option<&Mock>, is_answered: bool, timeout: Duration) -> Result<bool> {
        let answer = match mock {
            Some(mock) => self.ask(mock, timeout).context(format_args!(
                "cannot reach --outside-mock at {}",
                mock.address
            ))?,
            None => answer("200 OK"),
        };
        if is_answered {
            self.reply(&answer, timeout);
        }
        // The status follows "HTTP/1.1 ".
        Ok(matches!(answer.get(9), Some(b'2' | b'3')))
    }

    fn ask(&self, mock: &Mock, timeout: Duration) -> std::io::Result<Vec<u8>> {
        let mut stream = TcpStream::connect_timeout(&mock.address, timeout)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let Self { method, path, .. } = self;
        let head = format!(
            "{method} {}{path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n",
            mock.path, mock.address
        );
        stream.write_all(&[head.as_bytes(), &self.rest].concat())?;

        let mut answer = Vec::new();
        stream.take(MAX_ANSWER_BYTES).read_to_end(&mut answer)?;
        Ok(answer)
    }

    /// A caller that has gone or does not read gets nothing, as from any server.
    fn reply(self, answer: &[u8], timeout: Duration) {
        let mut stream = self.client.into_stream();
        _ = stream
            .set_nonblocking(false)
            .and_then(|()| stream.set_write_timeout(Some(timeout)))
            .and_then(|()| stream.write_all(answer));
    }
}

fn answer(status: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{{}}").into()
}
