//! Decides which addresses a program may connect to, and records those that were refused.
//!
//! A program may reach the lab's two ports (the proxy and the outside service) and each address of
//! `--allow`. If one of those is a host name, the program may also reach name resolvers. Each `Instance`
//! gives a `Policy` to the supervisor, which asks it about each connection and enforces the answer
//! (`supervisor/linux/calls/network.rs`). The report lists the `Refused` addresses afterwards.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use crate::postgres::supervisor::{Access, Destination, Network};
use crate::util::text;

/// A report names no more addresses than this.
const MAX_REFUSED: usize = 20;
const DNS_PORT: u16 = 53;
/// Local daemons that look up names for the C library.
const RESOLVER_SOCKETS: [&str; 2] = [
    "/run/nscd/socket",
    "/run/systemd/resolve/io.systemd.Resolve",
];

/// `HOST:PORT` or a socket's path. Every name of loopback is spelt 127.0.0.1.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Address(String);

/// The addresses that programs were refused. Clones share one set, so that it covers all the servers and
/// programs of a command.
#[derive(Debug, Clone, Default)]
pub struct Refused(Arc<Mutex<BTreeSet<Address>>>);

/// Where one program may connect.
pub struct Policy {
    /// The loopback ports of the proxy and of the outside service.
    pub lab_ports: [u16; 2],
    pub allowed: Vec<Address>,
    pub refused: Refused,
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

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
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
        let sentence = |address: &Address| match address.is_resolver() {
            true => format!(
                "A program tried to look up a host's name at {address}, and was refused. To let it reach that host, add --allow HOST:PORT"
            ),
            false => format!(
                "A program tried to connect to {address}, and was refused. To permit that, add --allow {address}"
            ),
        };
        self.all().iter().map(sentence).collect()
    }
}

impl Address {
    fn of(destination: &Destination) -> Self {
        Self(match destination {
            Destination::Internet(address) => address.to_string(),
            Destination::Path(path) => path.display().to_string(),
            Destination::Abstract(name) => format!("@{name}"),
        })
    }

    fn is_resolver(&self) -> bool {
        let socket = self.0.parse::<SocketAddr>();
        socket.is_ok_and(|socket| socket.port() == DNS_PORT) || RESOLVER_SOCKETS.contains(&&*self.0)
    }

    /// Whether its host is given by name, and must be looked up.
    fn is_named(&self) -> bool {
        !self.0.starts_with(['/', '@']) && self.0.parse::<SocketAddr>().is_err()
    }

    /// Whether this address resolves to `socket`. It is looked up each time, since a host's addresses may
    /// change.
    fn leads_to(&self, socket: SocketAddr) -> bool {
        self.0.ends_with(&format!(":{}", socket.port()))
            && self
                .0
                .to_socket_addrs()
                .is_ok_and(|mut all| all.any(|own| own == socket))
    }
}

impl Network for Policy {
    fn access_to(&self, destination: &Destination) -> Access {
        let address = Address::of(destination);
        let mut named = self.allowed.iter().filter(|allowed| allowed.is_named());

        match destination {
            Destination::Internet(socket)
                if socket.ip() == Ipv4Addr::LOCALHOST
                    && self.lab_ports.contains(&socket.port()) =>
            {
                Access::Lab
            }
            _ if self.allowed.contains(&address) => Access::Allowed,
            _ if address.is_resolver() && named.next().is_some() => Access::Allowed,
            Destination::Internet(socket) if named.any(|allowed| allowed.leads_to(*socket)) => {
                Access::Allowed
            }
            _ => Access::Refused,
        }
    }

    fn note_refusal(&self, destination: &Destination) {
        // Libraries connect to port 0 to learn their route, and send nothing.
        let is_probe = matches!(destination, Destination::Internet(socket) if socket.port() == 0);
        let mut all = self
            .refused
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !is_probe && all.len() < MAX_REFUSED {
            all.insert(Address::of(destination));
        }
    }
}
