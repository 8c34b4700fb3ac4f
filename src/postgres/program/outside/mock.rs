//! The user's own stand-in for the outside service, named by `--outside-mock`.
//!
//! `Mock::ask` forwards one request on a new connection, and blocks until the whole response has arrived.
//! The mock must be on loopback, which guards against sending a test's calls to a real service.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::str::FromStr;
use std::time::Duration;

use super::answer::Answer;
use super::request::Request;
use crate::util::error::{Context, Result};

const MAX_ANSWER_BYTES: u64 = 16 << 20;

/// Headers that describe the program's connection to the lab, and so are not forwarded to the mock.
const OWN_HEADERS: [&str; 6] = [
    "host",
    "connection",
    "expect",
    "content-length",
    "transfer-encoding",
    "trailer",
];

#[derive(Debug, Clone)]
pub struct Mock {
    pub address: SocketAddr,
    path: String,
}

impl Mock {
    pub fn ask(&self, request: &Request, timeout: Duration) -> Result<Answer> {
        self.exchange(request, timeout).context(format_args!(
            "cannot reach --outside-mock at {}",
            self.address
        ))
    }

    fn exchange(&self, request: &Request, timeout: Duration) -> io::Result<Answer> {
        let mut stream = TcpStream::connect_timeout(&self.address, timeout)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;

        let mut head = format!(
            "{} {}{} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\nContent-Length: {}\r\n",
            request.method,
            self.path,
            request.target,
            self.address,
            request.body.len()
        );
        for (name, value) in &request.headers {
            if !OWN_HEADERS.contains(&&*name.to_lowercase()) {
                head += &format!("{name}: {value}\r\n");
            }
        }
        stream.write_all(&[head.as_bytes(), b"\r\n", &request.body].concat())?;

        let mut answer = Vec::new();
        stream.take(MAX_ANSWER_BYTES).read_to_end(&mut answer)?;
        Ok(Answer(answer))
    }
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

impl fmt::Display for Mock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "http://{}{}", self.address, self.path)
    }
}
