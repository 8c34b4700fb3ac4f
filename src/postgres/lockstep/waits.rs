//! The graph of which session waits for whose lock, as PostgreSQL last reported it.
//!
//! `Sessions` records a wait with `block`. Whenever a session finishes a statement, stops or closes, it
//! calls `moved`, and then rechecks that session's waiters, oldest first. The other waiters need no
//! recheck, since none of their blockers has done anything.
//!
//! The lab finds deadlocks in this graph, because PostgreSQL's own choice of a victim depends on real
//! time.

use super::request::SessionId;

#[derive(Debug, Clone, Default, Hash)]
pub struct WaitGraph {
    /// Oldest first.
    waits: Vec<Wait>,
}

#[derive(Debug, Clone, Hash)]
struct Wait {
    session: SessionId,
    blockers: Vec<SessionId>,
    /// A blocker has moved since, so `blockers` may be out of date.
    needs_recheck: bool,
}

impl WaitGraph {
    /// The waiting sessions, oldest first.
    pub fn waiters(&self) -> impl Iterator<Item = SessionId> {
        self.waits.iter().map(|wait| wait.session)
    }

    /// Records that `session` waits for `blockers`, and returns whether the wait is new. A session that
    /// was already waiting keeps its place in the order.
    pub fn block(&mut self, session: SessionId, blockers: Vec<SessionId>) -> bool {
        // If it now waits for another lock, it may have left the queue for the previous one, so
        // those behind it must be checked again.
        if self
            .find(session)
            .is_some_and(|old| old.blockers != blockers)
        {
            self.moved(session);
        }
        let wait = Wait {
            session,
            blockers,
            needs_recheck: false,
        };

        match self.waits.iter_mut().find(|old| old.session == session) {
            Some(old) => {
                *old = wait;
                false
            }
            None => {
                self.waits.push(wait);
                true
            }
        }
    }

    pub fn unblock(&mut self, session: SessionId) {
        self.waits.retain(|wait| wait.session != session);
    }

    /// Marks the waiters of `session` for a recheck, because it may have released a lock.
    pub fn moved(&mut self, session: SessionId) {
        for wait in &mut self.waits {
            wait.needs_recheck |= wait.blockers.contains(&session);
        }
    }

    /// The sessions that may have been freed, oldest first.
    pub fn to_recheck(&self) -> impl Iterator<Item = SessionId> {
        self.waits
            .iter()
            .filter(|wait| wait.needs_recheck)
            .map(|wait| wait.session)
    }

    /// Whether `session` would deadlock by waiting for `blockers`.
    pub fn closes_cycle(&self, session: SessionId, blockers: &[SessionId]) -> bool {
        let mut reached = blockers.to_vec();
        let mut next = 0;

        while let Some(&blocker) = reached.get(next) {
            next += 1;
            let Some(wait) = self.find(blocker).filter(|wait| !wait.needs_recheck) else {
                continue;
            };

            for further in &wait.blockers {
                if !reached.contains(further) {
                    reached.push(*further);
                }
            }
        }

        reached.contains(&session)
    }

    /// The session whose lock `session` waits for. PostgreSQL also names those that are merely ahead in
    /// the queue for the lock. So for a blocker that waits too and `holds_nothing`, its own blocker is
    /// returned.
    pub fn holder(
        &self,
        session: SessionId,
        holds_nothing: impl Fn(SessionId) -> bool,
    ) -> Option<SessionId> {
        let mut blocker = *self.find(session)?.blockers.first()?;

        for _ in 0..self.waits.len() {
            match self.find(blocker) {
                Some(ahead) if holds_nothing(blocker) => blocker = *ahead.blockers.first()?,
                _ => break,
            }
        }

        Some(blocker)
    }

    fn find(&self, session: SessionId) -> Option<&Wait> {
        self.waits.iter().find(|wait| wait.session == session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: SessionId = SessionId {
        owner: 0,
        number: 0,
    };
    const B: SessionId = SessionId {
        owner: 1,
        number: 0,
    };
    const C: SessionId = SessionId {
        owner: 2,
        number: 0,
    };

    fn graph(waits: &[(SessionId, SessionId)]) -> WaitGraph {
        let mut graph = WaitGraph::default();
        for &(waiter, blocker) in waits {
            graph.block(waiter, vec![blocker]);
        }
        graph
    }

    #[test]
    fn a_deadlock_is_found_through_any_number_of_waiters() {
        let graph = graph(&[(A, B), (B, C)]);

        assert!(graph.closes_cycle(C, &[A]));
        assert!(!graph.closes_cycle(A, &[C]));
    }

    #[test]
    fn an_owner_can_wait_for_its_own_other_session_without_a_deadlock() {
        let second = SessionId { number: 1, ..A };

        assert!(!graph(&[]).closes_cycle(second, &[A]));
    }

    #[test]
    fn a_wait_that_may_be_over_closes_no_cycle() {
        let mut graph = graph(&[(A, B)]);
        graph.moved(B);

        assert!(!graph.closes_cycle(B, &[A]));
    }

    #[test]
    fn only_those_behind_a_mover_are_rechecked_and_they_keep_their_place() {
        let mut graph = graph(&[(C, A), (B, C)]);
        graph.moved(A);
        assert_eq!(graph.to_recheck().collect::<Vec<_>>(), [C]);

        assert!(!graph.block(C, vec![A]));
        assert_eq!(graph.to_recheck().count(), 0);
        assert_eq!(graph.waiters().collect::<Vec<_>>(), [C, B]);
    }

    #[test]
    fn the_holder_is_the_head_of_the_line() {
        let graph = graph(&[(B, A), (C, B)]);

        assert_eq!(graph.holder(C, |_| true), Some(A));
        assert_eq!(graph.holder(C, |_| false), Some(B));
        assert_eq!(graph.holder(A, |_| true), None);
    }
}
