//! Runs one of the design's SQL sections, such as `reap` or a task, as an actor beside real workers.
//!
//! It connects through a proxy as a program does, so it can be held, stopped and killed in the same way. It
//! is a future inside this process, and makes progress only while the scheduler calls `settle`.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::engine::worker::Operation;
use crate::format::design::Steps;
use crate::format::scenario::Point;
use crate::model::{BuiltinParams, Op, Scope};
use crate::postgres::program::Proxy;
use crate::postgres::{Failure, Lab};
use crate::util::error::{Error, Result};
use crate::util::waiting::Stopwatch;

pub struct SqlClient {
    op: Op,
    steps: Steps,
    /// The step that it is sending. `None` while it connects.
    index: Rc<Cell<Option<usize>>>,
    /// `None` once it has ended.
    work: Option<LocalBoxFuture<'static, Result<()>>>,
}

impl SqlClient {
    pub fn start(lab: &Lab, proxy: &Proxy, op: Op, scope: Scope, params: BuiltinParams) -> Self {
        let (connector, catalog, url) = (lab.connector(), lab.catalog.clone(), proxy.url());
        let steps = lab.design.shared_steps(op);
        let mut operation = Operation::new(op, steps.clone(), scope, false);
        let index = Rc::new(Cell::new(None));
        let shown_index = index.clone();

        let work = async move {
            // A fault may cut the connection at any moment, which simply ends the operation.
            let Ok(conn) = connector.open_through(&url).await else {
                return Ok(());
            };
            loop {
                let step = operation.step();
                shown_index.set(Some(operation.index()));
                let values = catalog.bind(step, operation.scope(), &params);
                let reply = conn.run(None, step, &values).await;

                match &reply {
                    Err(Failure::LinkLost) => return Ok(()),
                    Err(failure) => connector.fatal(step, failure).map_or(Ok(()), Err)?,
                    Ok(_) => {}
                }
                let was_open = operation.in_transaction();
                let is_commit = step.ends_transaction() && reply.is_ok();
                if !operation.take(&reply).goes_on() {
                    return Ok(());
                }
                if was_open && !is_commit && !operation.in_transaction() {
                    shown_index.set(None);
                    _ = conn.batch("ROLLBACK").await;
                }
            }
        };

        Self {
            op,
            steps,
            index,
            work: Some(work.boxed_local()),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.work.is_none()
    }

    pub fn end(&mut self) {
        self.work = None;
    }

    /// The step that it is sending, with its number and the number of steps.
    pub fn step(&self) -> Option<(Point, u32, u32)> {
        let index = self.index.get()?;
        let point = Point::Step(self.op, Some(self.steps[index].label.clone()));
        Some((point, index as u32 + 1, self.steps.len() as u32))
    }

    /// Polls the client until it has ended, or until the proxy holds its next batch or awaits the reply.
    pub async fn settle(&mut self, proxy: &mut Proxy) -> Result<()> {
        let mut stopwatch = Stopwatch::start();

        while let Some(work) = &mut self.work {
            proxy.exchange()?;
            if proxy
                .links
                .values()
                .any(|link| link.next_batch().is_some() || link.is_in_flight())
            {
                return Ok(());
            }
            if let std::task::Poll::Ready(done) = futures_util::poll!(work) {
                self.end();
                return done;
            }
            if stopwatch.read() > proxy.upstream.timeout {
                return Err(Error::no_answer());
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
