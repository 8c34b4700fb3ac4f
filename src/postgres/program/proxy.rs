//! One program's way to the private server: a port on loopback, behind a password of its own.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;

use super::handshake::{Handshake, Progress};
use super::link::Link;
use super::upstream::Upstream;
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot open a port on loopback for the program";
/// Connections that have not given the password. The oldest makes room for the next.
const MAX_HANDSHAKES: usize = 64;

pub struct Proxy {
    upstream: Upstream,
    listener: TcpListener,
    password: String,
    handshakes: Vec<Handshake>,
    /// By the order in which they were opened.
    pub links: BTreeMap<u32, Link>,
    opened: u32,
}

impl Proxy {
    pub fn open(upstream: Upstream) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(FAILED)?;
        listener.set_nonblocking(true).context(FAILED)?;

        let mut secret = [0; 16];
        getrandom::fill(&mut secret).context("cannot draw a password")?;

        Ok(Self {
            upstream,
            listener,
            password: format!("{:032x}", u128::from_be_bytes(secret)),
            handshakes: Vec::new(),
            links: BTreeMap::new(),
            opened: 0,
        })
    }

    /// The environment that leads a program called `name` here.
    pub fn variables(&self, name: &str) -> Result<Vec<(&'static str, String)>> {
        let address = self.listener.local_addr().context(FAILED)?;
        let (user, database, password) = (Upstream::USER, Upstream::DATABASE, &self.password);

        Ok(vec![
            (
                "DATABASE_URL",
                format!("postgres://{user}:{password}@{address}/{database}"),
            ),
            ("PGHOST", address.ip().to_string()),
            ("PGPORT", address.port().to_string()),
            ("PGUSER", user.into()),
            ("PGPASSWORD", password.clone()),
            ("PGDATABASE", database.into()),
            ("PGSSLMODE", "disable".into()),
            ("LEASELAB_WORKER", name.into()),
        ])
    }

    pub fn was_reached(&self) -> bool {
        self.opened > 0
    }

    pub fn is_connecting(&self) -> bool {
        !self.handshakes.is_empty() || self.links.values().any(Link::is_connecting)
    }

    /// Takes in new connections and moves bytes. Returns whether anything happened.
    pub fn poll(&mut self) -> Result<bool> {
        let mut has_news = false;

        while let Ok((stream, _)) = self.listener.accept() {
            if stream
                .set_nonblocking(true)
                .and(stream.set_nodelay(true))
                .is_ok()
            {
                self.handshakes
                    .drain(..self.handshakes.len().saturating_sub(MAX_HANDSHAKES));
                self.handshakes.push(Handshake::new(stream));
                has_news = true;
            }
        }

        for mut handshake in std::mem::take(&mut self.handshakes) {
            match handshake.advance(&self.password, &self.upstream) {
                Progress::Waits => self.handshakes.push(handshake),
                Progress::Failed => {}
                Progress::Cancels(key) => self.cancel(key)?,
                Progress::Passed(startup) => {
                    let server = self.connect()?;
                    server.set_nonblocking(true).context(FAILED)?;
                    self.opened += 1;
                    self.links.insert(
                        self.opened,
                        Link::new(
                            handshake.client,
                            server,
                            startup,
                            self.upstream.has_lab_clock,
                        ),
                    );
                }
            }
        }

        for link in self.links.values_mut() {
            has_news |= link.poll();
        }
        Ok(has_news)
    }

    fn connect(&self) -> Result<UnixStream> {
        UnixStream::connect(&self.upstream.socket).context("cannot connect to the private server")
    }

    fn cancel(&mut self, mut key: Bytes) -> Result<()> {
        let Some(link) = self.links.values_mut().find(|link| link.has_key(&key)) else {
            return Ok(());
        };
        if !link.is_in_flight() {
            link.cancel_held();
            return Ok(());
        }

        let mut request = BytesMut::new();
        frontend::cancel_request(key.get_i32(), key.get_i32(), &mut request);
        self.connect()?
            .write_all(&request)
            .context("cannot pass a cancel on to the private server")
    }
}
