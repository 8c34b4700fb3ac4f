//! The loopback port at which one program reaches the private server.
//!
//! Each program has its own `Proxy`, with its own port and random password, so the lab knows whose every
//! connection is. The program learns both from its environment (`variables`). Nothing runs in the
//! background: connections are accepted and bytes move only in `exchange`. A connection starts as a
//! `Handshake`, and becomes a `Link` once it has given the password.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use super::command_line::Variables;
use super::handshake::{Handshake, Progress};
use super::link::Link;
use super::outside::Outside;
use super::upstream::Upstream;
use super::wire;
use crate::postgres::supervisor::Seed;
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot open a port on loopback for the program";
/// The limit on connections that have not yet given the password. Beyond it, the oldest is dropped.
const MAX_HANDSHAKES: usize = 64;

/// Links are numbered in the order in which they were opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u32);

pub struct Proxy {
    pub upstream: Upstream,
    /// The program's name in the run, which it gets as `LEASELAB_WORKER`.
    name: String,
    seed: Seed,
    listener: TcpListener,
    address: SocketAddr,
    password: String,
    handshakes: Vec<Handshake>,
    pub links: BTreeMap<LinkId, Link>,
    opened: u32,
    pub outside: Outside,
}

impl Proxy {
    pub fn open(upstream: Upstream, name: &str, seed: Seed) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(FAILED)?;
        listener.set_nonblocking(true).context(FAILED)?;

        let mut secret = [0; 16];
        getrandom::fill(&mut secret).context("cannot draw a password")?;

        Ok(Self {
            upstream,
            name: name.into(),
            seed,
            address: listener.local_addr().context(FAILED)?,
            listener,
            password: format!("{:032x}", u128::from_be_bytes(secret)),
            handshakes: Vec::new(),
            links: BTreeMap::new(),
            opened: 0,
            outside: Outside::open()?,
        })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        let (user, database) = (Upstream::USER, Upstream::DATABASE);
        format!(
            "postgresql://{user}:{}@{}/{database}",
            self.password, self.address
        )
    }

    /// The environment that leads a program here.
    pub(super) fn variables(&self) -> Variables {
        let variables = [
            ("DATABASE_URL", self.url()),
            ("PGHOST", self.address.ip().to_string()),
            ("PGPORT", self.port().to_string()),
            ("PGUSER", Upstream::USER.into()),
            ("PGPASSWORD", self.password.clone()),
            ("PGDATABASE", Upstream::DATABASE.into()),
            ("PGSSLMODE", "disable".into()),
            (
                "LEASELAB_OUTSIDE_URL",
                format!("http://{}", self.outside.address()),
            ),
            ("LEASELAB_WORKER", self.name.clone()),
        ];
        variables.map(|(name, value)| (name, value.into())).into()
    }

    /// Drops all connections, so that the next copy of the program can use the same address.
    pub(super) fn clear(&mut self) {
        while self.listener.accept().is_ok() {}
        self.handshakes.clear();
        self.links.clear();
        self.outside.clear();
        self.opened = 0;
    }

    pub fn was_reached(&self) -> bool {
        self.opened > 0
    }

    /// Whether the program waits for the lab to pass something on.
    pub(super) fn holds_something(&self) -> bool {
        self.outside.next_call().is_some()
            || self.links.values().any(|link| link.next_batch().is_some())
    }

    /// Takes in new connections and moves bytes. Returns whether anything happened.
    pub fn exchange(&mut self) -> Result<bool> {
        let mut has_moved = self.outside.exchange();

        while let Some(stream) = wire::accept(&self.listener) {
            self.handshakes
                .drain(..self.handshakes.len().saturating_sub(MAX_HANDSHAKES));
            self.handshakes.push(Handshake::new(stream));
            has_moved = true;
        }

        let mut cancels = Vec::new();
        for mut handshake in std::mem::take(&mut self.handshakes) {
            has_moved |= handshake.client.exchange();
            match handshake.advance(&self.password) {
                Progress::Waits => self.handshakes.push(handshake),
                Progress::Failed => {}
                // The socket stays open until the links have noted the cancel, below. A client takes its
                // closing to mean that the cancel is done, and the cancel must not hit the statement that
                // it sends next.
                Progress::Cancels(key) => cancels.push((key, handshake)),
                Progress::Passed(startup) => {
                    let seed = Seed::for_start(self.seed.0, "session", self.opened.into());
                    let link = Link::open(handshake.client, startup, &self.upstream, seed)?;
                    self.opened += 1;
                    self.links.insert(LinkId(self.opened), link);
                }
            }
        }

        for link in self.links.values_mut() {
            has_moved |= link.exchange();
            cancels.iter().for_each(|(key, _)| link.note_cancel(key));
        }
        Ok(has_moved)
    }
}
