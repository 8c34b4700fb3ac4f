//! Reads the jobs, the effects and the rules through the observer, in a run with real workers.
//!
//! `RealState::observe` is called after each commit that wrote, and returns the differences for the caller to
//! attribute. `RealState::audit` is for moments when nobody can be blamed. If an actor has locked a whole
//! table, the observer would block, so nothing is read and the queue is told that this look is missing.

use super::actor::Actor;
use super::state::RealState;
use crate::format::trace::{Author, EventKind};
use crate::model::{JobId, Op};
use crate::postgres::{Observation, QueueId, RuleRows};
use crate::util::error::Result;

impl RealState {
    /// Reads the tables, and reports any changes with no author, such as those that come with time alone.
    pub async fn audit(&mut self) -> Result<()> {
        let changes = self.observe(None).await?;
        self.queue
            .report(&mut self.journal, changes, |_| Author::default());
        Ok(())
    }

    /// Whether an actor's table lock would block the observer's queries.
    pub async fn is_blind(&self) -> Result<bool> {
        Ok(self.actors.iter().any(Actor::is_in_transaction)
            && self.lab.watcher.is_a_table_locked().await?)
    }

    /// How the jobs, the effects and the invariants differ from when they were last seen.
    /// `committer` is the actor whose commit has just come, if one has.
    pub async fn observe(&mut self, committer: Option<usize>) -> Result<Vec<EventKind>> {
        let (seen, results) = match self.is_blind().await? {
            true => (
                Observation {
                    jobs: None,
                    effects: None,
                },
                self.lab.observer.rules.hidden(false),
            ),
            false => self.read_tables(committer).await?,
        };

        let mut changes = self.queue.absorb(&seen, self.journal.now, None, None);
        changes.extend(self.queue.rules.absorb(results.into()));
        Ok(changes)
    }

    async fn read_tables(
        &mut self,
        committer: Option<usize>,
    ) -> Result<(Observation, Vec<RuleRows>)> {
        if let Some(recording) = &mut self.records.recording {
            let actor = committer.map(|index| &self.actors[index].name);
            recording
                .add_commit(&self.lab, self.journal.now, actor)
                .await?;
        }

        self.share_outside_calls();
        let observer = &self.lab.observer;
        let (mut seen, parts, results) = futures_util::try_join!(
            observer.observe(None),
            observer.for_programs.effects(),
            observer.rules.ask(false)
        )?;

        let mut at_hand = self.jobs_ended_in(&seen);
        if let Some(index) = committer.filter(|_| at_hand.is_empty()) {
            at_hand = self.candidate_jobs(index, false);
        }
        seen.effects = parts.map(|parts| self.effects.count(parts, &at_hand, &self.queue.jobs));
        Ok((seen, results))
    }

    fn jobs_ended_in(&self, seen: &Observation) -> Vec<JobId> {
        let open = self.queue.jobs.all().filter(|job| !job.state().has_ended());
        let ended = open.filter(|job| {
            let row = seen
                .jobs
                .as_ref()
                .map(|rows| rows.get(&QueueId::of(&job.queue_id)));
            row.is_some_and(|row| row.is_none_or(|row| row.state.has_ended()))
        });
        ended.map(|job| job.id.clone()).collect()
    }

    /// The jobs that an actor's call or effect may be for, the likeliest first. Naming too many could only
    /// delay a finding, while naming too few could raise a false alarm.
    /// `may_follow_end` says that workers are known to do this for a job that they have already ended.
    pub fn candidate_jobs(&self, index: usize, may_follow_end: bool) -> Vec<JobId> {
        let actor = &self.actors[index];
        let held = actor.open_leases().map(|own| &own.held.lease.job_id);
        let earlier = actor.leases.iter().rev().map(|own| &own.held.lease.job_id);
        let mut all: Vec<_> = self.queue.jobs.all().collect();
        all.sort_by_key(|job| job.state().has_ended());

        // If the queue uses a row lock as its lease, no commit shows a claim, so the job could be any.
        let shows_claims = self.healthy.points.count(Op::Claim) > 0;
        let mut jobs: Vec<&JobId> = match () {
            _ if !actor.is_worker() => Vec::new(),
            _ if actor.holds_job() && !may_follow_end => held.collect(),
            _ if actor.holds_job() || shows_claims && !actor.leases.is_empty() => {
                held.chain(earlier).collect()
            }
            _ => all.iter().map(|job| &job.id).collect(),
        };

        let mut listed = std::collections::HashSet::new();
        jobs.retain(|job| listed.insert(*job));
        jobs.into_iter().cloned().collect()
    }

    /// Updates the `outside_calls` relation with the calls so far, if any of the design's queries reads it.
    pub fn share_outside_calls(&self) {
        if self.lab.observer.reads_outside_calls() {
            let rows = self
                .outside
                .rows(&self.queue.jobs, |route| self.healthy.habits.usual(route));
            self.lab.observer.outside_calls.replace(rows);
        }
    }

    /// Evaluates every rule, including the `finally` rules that need only hold at the end.
    pub async fn ask_final_rules(&self) -> Result<Vec<RuleRows>> {
        self.share_outside_calls();
        match self.is_blind().await? {
            true => Ok(self.lab.observer.rules.hidden(true)),
            false => self.lab.observer.rules.ask(true).await,
        }
    }
}
