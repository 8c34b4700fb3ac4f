//! What programs may connect to, and what they were kept from. `preload/sockets.c` enforces it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::NamedTempFile;

use super::process::Variables;
use crate::util::error::{Context, Result};
use crate::util::text;

/// A report names no more addresses than this.
const MAX_REFUSED: usize = 20;

/// `HOST:PORT` or a socket's path, spelt as the library spells it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Address(String);

/// One set for a whole command, however many servers and programs it starts.
#[derive(Debug, Clone, Default)]
pub struct Refused(Arc<Mutex<BTreeSet<Address>>>);

/// The file in which one program's processes note their sockets.
pub struct Sockets {
    file: NamedTempFile,
    refused: Refused,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "write it as HOST:PORT, such as localhost:6379, or as the path of a socket";
        if text.contains(char::is_control) || text.contains("://") {
            return Err(FORM);
        }
        if text.starts_with('@') {
            return Ok(Self(text.into()));
        }
        if text.contains('/') {
            let path = Path::new(text)
                .canonicalize()
                .or_else(|_| std::path::absolute(text));
            return path
                .map(|path| Self(path.display().to_string()))
                .or(Err(FORM));
        }

        let (host, port) = text.rsplit_once(':').ok_or(FORM)?;
        let port = port
            .parse::<u16>()
            .ok()
            .filter(|port| *port > 0)
            .ok_or(FORM)?;
        Ok(Self(
            match host.trim_matches(['[', ']']).parse::<IpAddr>() {
                Ok(ip) if ip.is_unspecified() || ip.is_ipv6() && ip.is_loopback() => {
                    format!("127.0.0.1:{port}")
                }
                Ok(ip) => SocketAddr::new(ip.to_canonical(), port).to_string(),
                Err(_) if host.eq_ignore_ascii_case("localhost") => format!("127.0.0.1:{port}"),
                Err(_) if host.is_empty() || host.contains([' ', '*']) => return Err(FORM),
                Err(_) => format!("{host}:{port}"),
            },
        ))
    }
}

impl fmt::Display for Address {
    /// As a word for the shell.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".:/-_@".contains(c);
        match self.0.chars().all(is_plain) {
            true => f.write_str(&self.0),
            false => f.write_str(&text::shell_word(&text::printable(&self.0))),
        }
    }
}

impl Refused {
    pub fn all(&self) -> Vec<Address> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().cloned().collect()
    }

    /// A sentence for each address.
    pub fn sentences(&self) -> Vec<String> {
        let sentence = |address| {
            format!(
                "A program tried to connect to {address}, and was refused. To permit that, add --allow {address}"
            )
        };
        self.all().iter().map(sentence).collect()
    }
}

impl Sockets {
    pub fn create(folder: &Path, refused: &Refused) -> Result<Self> {
        let file = tempfile::Builder::new()
            .prefix("sockets")
            .tempfile_in(folder);
        Ok(Self {
            file: file.context("cannot create a temporary file for a program")?,
            refused: refused.clone(),
        })
    }

    /// The environment that limits a program to the lab's `ports` on loopback, and to `allowed`.
    pub fn variables(&self, ports: [u16; 2], allowed: &[Address]) -> Variables {
        let own = ports.map(|port| format!("127.0.0.1:{port}"));
        let lines: Vec<_> = own
            .into_iter()
            .chain(allowed.iter().map(|address| address.0.clone()))
            .collect();
        vec![
            ("LEASELAB_ALLOWED", lines.join("\n").into()),
            ("LEASELAB_SOCKETS", self.file.path().into()),
        ]
    }

    /// Adds what the program has been refused to the command's set.
    pub fn collect(&self) {
        let notes = std::fs::read(self.file.path()).unwrap_or_default();
        let notes = String::from_utf8_lossy(&notes);
        let mut all = self
            .refused
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);

        for address in notes
            .lines()
            .filter_map(|line| line.strip_prefix("refused "))
        {
            if all.len() < MAX_REFUSED {
                all.insert(Address(address.into()));
            }
        }
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        self.collect();
    }
}
