//! An actor's connection: opened when first needed, and really closed by the faults that close it.

use super::actor::ActorId;
use super::{RunMode, Sim};
use crate::error::Result;
use crate::model::Millis;
use crate::postgres::Failure;
use crate::postgres::{Conn, SessionKind, Timeouts};

pub struct Link {
    pub conn: Conn,
    seat: SessionKind,
    /// Inside a transaction that the actor itself began.
    pub in_transaction: bool,
    pub timeouts: Timeouts,
    pub idle_since: Millis,
}

impl Link {
    /// When the server would end this session for holding a transaction open in silence.
    pub fn deadline(&self) -> Option<Millis> {
        self.timeouts
            .idle_in_transaction
            .filter(|_| self.in_transaction)
            .map(|limit| self.idle_since + limit)
    }
}

impl Sim {
    pub(super) async fn take_link(&mut self, actor: ActorId) -> Result<Link> {
        if let Some(link) = self
            .links
            .remove(&actor)
            .filter(|link| link.in_transaction || !link.conn.is_closed())
        {
            return Ok(link);
        }
        let seat = self.world[actor].seat();
        let conn = self.lab.connect(seat, &self.world[actor].params).await?;
        let mut link = Link {
            conn,
            seat,
            in_transaction: false,
            timeouts: Timeouts::default(),
            idle_since: self.world.now,
        };
        self.read_timeouts(&mut link).await;
        Ok(link)
    }

    pub(super) async fn read_timeouts(&self, link: &mut Link) {
        if self.traits.sets_timeouts || self.lab.is_spoiled() {
            link.timeouts = link.conn.timeouts().await.unwrap_or_default();
        }
    }

    /// Closes a connection, and returns once its locks are free.
    pub(super) async fn close(&mut self, link: Link) -> Result<()> {
        let backend = link.conn.backend();
        if link.in_transaction || self.traits.takes_session_locks {
            self.world.nudge();
        }
        if self.audience == RunMode::Search {
            self.lab
                .release(link.seat, link.conn, link.in_transaction)
                .await;
        } else {
            drop(link);
            self.lab.observer.wait_until_gone(backend).await?;
        }
        self.mark_stirred(backend);
        Ok(())
    }

    /// Cuts an actor's connection. A statement that waits for a lock is left to run on without it,
    /// as in PostgreSQL, which notices a closed socket only when it next reads or writes.
    pub(super) async fn cut(&mut self, actor: ActorId) -> Result<()> {
        self.sync_clock().await?;
        if let Some(flight) = self
            .flights
            .iter_mut()
            .find(|flight| flight.is_awaited_by(actor))
        {
            flight.is_orphan = true;
            if self.world[actor].is_alive() {
                self.deliver(actor, &Err(Failure::LinkLost), None);
            }
        } else if let Some(link) = self.links.remove(&actor) {
            self.world[actor].link_lost = link.in_transaction && actor != super::World::OPERATOR;
            self.close(link).await?;
        }
        Ok(())
    }

    /// An orderly goodbye: the connection is kept for whoever comes next.
    pub(super) async fn hang_up(&mut self, actor: ActorId) -> Result<()> {
        match self.links.remove(&actor) {
            Some(link) if link.in_transaction || self.traits.takes_session_locks => {
                self.close(link).await?
            }
            Some(link) => self.lab.release(link.seat, link.conn, false).await,
            None => self.cut(actor).await?,
        }
        Ok(())
    }

    pub(super) async fn release_all(&mut self) -> Result<()> {
        for mut flight in std::mem::take(&mut self.flights) {
            self.cancel(&mut flight).await?;
            self.lab
                .release(flight.link.seat, flight.link.conn, true)
                .await;
        }
        for link in std::mem::take(&mut self.links).into_values() {
            self.lab
                .release(link.seat, link.conn, link.in_transaction)
                .await;
        }
        Ok(())
    }
}
