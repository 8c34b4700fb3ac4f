//! Judges a run by reading its events one at a time, in the order of their commits.
//!
//! Call `Checker::observe` with each event, and ask for `broken`, `tested`, `untested` and `unknown` at
//! any moment. The same code judges a live run, a saved trace and another program's log.
//!
//! A guarantee never holds by default. It needs at least one event that bears on it (see `evidence`),
//! and it becomes unknown if the trace says that a relevant part of the run was not observed (see
//! `doubt`).

use std::collections::BTreeMap;
use std::sync::Arc;

use super::coverage::Coverage;
use super::deliveries::Deliveries;
use super::facts::JobFacts;
use super::rules;
use super::violation::Violation;
use crate::format::trace::{Author, Event, EventKind, Lease, RuleResult};
use crate::model::{ActorName, Epoch, Guarantee, Guarantees, JobId, JobState, Millis, Op, Token};

#[derive(Debug, Clone, Default)]
pub struct Checker {
    /// The guarantees that the run is judged by. `None` if there was no list, as in another program's
    /// log; `Guarantee::STANDARD` then applies.
    judged: Option<Arc<[Guarantee]>>,
    jobs: BTreeMap<JobId, JobFacts>,
    deliveries: Deliveries,
    /// The rules whose latest result had rows.
    false_rules: Guarantees,
    /// The guarantees that cannot be shown to hold, because part of the run was not observed.
    doubted: Guarantees,
    /// The trace comes from `load`, so its events are not in the order of their commits.
    free_running: bool,
    /// The workers are real programs. The lab can only guess what their statements are for, so the
    /// sentences of violations are worded more generally.
    has_programs: bool,
    /// The guarantees about which the trace has at least one relevant event.
    evidenced: Guarantees,
    coverage: Coverage,
    tested: Guarantees,
    broken: Guarantees,
}

impl Checker {
    pub fn new(judged: &[Guarantee]) -> Self {
        Self {
            judged: Some(judged.into()),
            ..Self::default()
        }
    }

    /// Returns the violations that this event causes. Verdicts already in the trace are ignored.
    pub fn observe(&mut self, event: &Event) -> Vec<Violation> {
        let mut found = Vec::new();

        for &guarantee in self.coverage.observe(event, &self.jobs) {
            if self.can_confirm(guarantee) {
                self.tested.insert(guarantee);
            }
        }

        match &event.kind {
            EventKind::RunStarted(header) => {
                self.free_running = header.free_running;
                self.judged = Some(header.guarantees().into());
            }
            EventKind::RuleChecked(result) => found.extend(self.check_rule(result)),
            EventKind::Unobserved { .. } => self.doubt(Guarantee::NoStaleWrite),
            EventKind::DeliveryUnplaced { .. } => self.doubt(Guarantee::SingleDelivery),
            EventKind::PollsSkipped | EventKind::DrainAbandoned => self.doubt(Guarantee::Progress),
            EventKind::DrainFinished => self.check_final_states(&mut found),
            // An effect that names no job could belong to any job.
            EventKind::EffectCommitted(effect) if effect.job_id.is_empty() && self.is_foreign() => {
                self.doubt(Guarantee::SingleEffect);
                self.doubt(Guarantee::NoStaleWrite);
            }
            EventKind::Step(step) => self.has_programs |= step.sql.is_some(),
            EventKind::GuaranteeBroken { .. } | EventKind::ExecutionStarted { .. } => {}
            kind => match kind.job() {
                Some(id) if !id.is_empty() => self.check_job_event(id, event, &mut found),
                // Claims that name no job cannot be told apart, so they prove nothing.
                _ => return found,
            },
        }

        for &guarantee in evidence(&event.kind) {
            if self.can_confirm(guarantee) {
                self.evidenced.insert(guarantee);
            }
        }

        found.retain(|violation| self.can_judge(violation.guarantee));
        for violation in &found {
            self.broken.insert(violation.guarantee);
            self.tested.insert(violation.guarantee);
        }

        found
    }

    pub fn broken(&self) -> &Guarantees {
        &self.broken
    }

    pub fn evidenced(&self) -> &Guarantees {
        &self.evidenced
    }

    /// The guarantees for which part of the run was not observed.
    pub fn doubted(&self) -> &Guarantees {
        &self.doubted
    }

    /// The guarantees that something could have broken, or did.
    pub fn tested(&self) -> &Guarantees {
        &self.tested
    }

    /// The guarantees that held although nothing happened that could have broken them.
    pub fn untested(&self) -> Guarantees {
        &(&self.evidenced - &self.tested) - &self.broken
    }

    /// The guarantees that the events so far say nothing about.
    pub fn unknown(&self) -> Guarantees {
        self.judged()
            .iter()
            .copied()
            .filter(|guarantee| !self.evidenced.contains(guarantee))
            .filter(|guarantee| !self.broken.contains(guarantee))
            .collect()
    }

    /// The state that later verdicts depend on. The search hashes it, so that it does not merge two
    /// runs whose tables are equal but whose histories would be judged differently.
    pub fn hashable_state(&self) -> impl std::hash::Hash {
        (&self.jobs, &self.false_rules)
    }

    /// The job's latest epoch and who claimed it, unless that epoch has ended.
    pub fn holder_of(&self, job: &JobId) -> Option<(&ActorName, Epoch)> {
        let job = self.jobs.get(job).filter(|job| job.is_held())?;
        Some((&job.holder, job.epoch))
    }

    /// Whether any actor has done anything yet.
    pub fn has_seen_work(&self) -> bool {
        self.coverage.has_seen_work()
    }

    /// Whether some job was taken from its holder, by another claim or by a rescue.
    pub fn has_seen_takeover(&self) -> bool {
        self.coverage.has_seen_takeover
    }

    fn judged(&self) -> &[Guarantee] {
        self.judged.as_deref().unwrap_or(&Guarantee::STANDARD)
    }

    /// Reports a violation when a rule turns false, and not again while it stays false.
    fn check_rule(&mut self, result: &RuleResult) -> Option<Violation> {
        let rule = result.rule;
        let Some(count) = result.count else {
            self.doubt(rule);
            return None;
        };

        if self.can_confirm(rule) {
            self.evidenced.insert(rule);
            let lacks_second_job =
                result.compares_rows && self.jobs.len() == 1 && !self.coverage.has_seen_duplicate;
            let is_tested = self.coverage.has_seen_work() && !lacks_second_job;
            self.tested.extend(is_tested.then_some(rule));
        }
        if !rules::breaks_rule(count) {
            self.false_rules.remove(&rule);
            return None;
        }
        self.false_rules
            .insert(rule)
            .then(|| Violation::rule(result, count))
    }

    /// Makes a guarantee unknown for the rest of the run. It can still be found broken.
    fn doubt(&mut self, guarantee: Guarantee) {
        self.doubted.insert(guarantee);
        self.evidenced.remove(&guarantee);

        if !self.broken.contains(&guarantee) {
            self.tested.remove(&guarantee);
        }
    }

    fn can_confirm(&self, guarantee: Guarantee) -> bool {
        self.can_judge(guarantee) && !self.doubted.contains(&guarantee)
    }

    /// Whether the guarantee applies to this run. Those that need the order of commits do not apply
    /// under `load`, whose events are not in that order.
    fn can_judge(&self, guarantee: Guarantee) -> bool {
        let lacks_order = self.free_running && rules::NEED_ORDER.contains(&guarantee);
        !lacks_order
            && (matches!(guarantee, Guarantee::Rule(_)) || self.judged().contains(&guarantee))
    }

    fn check_job_event(&mut self, id: &JobId, event: &Event, found: &mut Vec<Violation>) {
        // Writes and claims are judged against the job's facts from before this event.
        if let Some(author) = event.kind.author() {
            found.extend(self.check_write(id, author));
        }
        if self.is_foreign() && self.lacks_expiry(id, &event.kind) {
            self.doubt(Guarantee::ExclusiveLease);
        }

        let job = self.jobs.entry(id.clone()).or_default();
        if let EventKind::LeaseAcquired(claim) = &event.kind {
            check_claim(job, claim, event.t, found);
        }
        if let EventKind::JobChanged(change) = &event.kind
            && let Some(before) = job.state
            && !change.gone
            && rules::breaks_stays_ended(before, change.state, change.by.op)
        {
            found.push(Violation::stays_ended(change, before));
        }

        job.apply(&event.kind);

        // Effects and deliveries are judged afterwards, so that the count includes this one.
        match &event.kind {
            EventKind::EffectCommitted(effect)
                if rules::breaks_single_effect(job.effects.len()) =>
            {
                found.push(Violation::single_effect(
                    effect,
                    &job.effects,
                    !self.has_programs,
                ));
            }
            EventKind::Delivered {
                worker,
                accepted: true,
                call: Some(call),
                ..
            } => {
                found.extend(self.deliveries.add(worker, id, call));
            }
            EventKind::Delivered {
                worker,
                accepted: true,
                ..
            } if rules::breaks_single_delivery(job.deliveries) => {
                found.push(Violation::single_delivery(id, worker, job.deliveries));
            }
            _ => {}
        }
    }

    /// Whether this is another program's log, which has no header to list its guarantees.
    fn is_foreign(&self) -> bool {
        self.judged.is_none()
    }

    /// Whether the event renews a lease to an unknown time, or claims a job whose last lease had no
    /// known end. Nothing then shows whether two leases overlapped.
    fn lacks_expiry(&self, id: &JobId, kind: &EventKind) -> bool {
        match kind {
            EventKind::LeaseRenewed(lease) => lease.expires_ms.is_none(),
            EventKind::LeaseAcquired(_) => self.jobs.get(id).is_some_and(JobFacts::has_open_lease),
            _ => false,
        }
    }

    fn check_write(&mut self, changed: &JobId, author: &Author) -> Option<Violation> {
        let op = author.op.filter(|op| op.is_write())?;
        let epoch = author.epoch?;
        let id = author.epoch_job_id.as_ref().unwrap_or(changed);
        let job = self.jobs.get_mut(id)?;

        if !rules::breaks_no_stale_write(epoch, job.epoch) || job.reported_stale == Some(epoch) {
            return None;
        }

        job.reported_stale = Some(epoch);
        Some(Violation::no_stale_write(
            id,
            author.worker.as_ref(),
            if self.has_programs { Op::Complete } else { op },
            &job.holder,
        ))
    }

    fn check_final_states(&mut self, found: &mut Vec<Violation>) {
        let has_succeeded =
            |id: &JobId| self.jobs.get(id).and_then(|job| job.state) == Some(JobState::Succeeded);
        if !self.broken.contains(&Guarantee::SingleDelivery)
            && self.deliveries.may_hide_repeat(has_succeeded)
        {
            self.doubt(Guarantee::SingleDelivery);
        }

        for (id, job) in &self.jobs {
            let Some(state) = job.state else { continue };

            if rules::breaks_no_lost_job(state, job.effects.len()) {
                found.push(Violation::no_lost_job(id));
            }
            if rules::breaks_progress(state) {
                found.push(Violation::progress(id, state));
            }
        }
    }
}

fn check_claim(job: &JobFacts, claim: &Lease, now: Millis, found: &mut Vec<Violation>) {
    if let Some(until) = job.valid_until
        && (claim.worker != job.holder || claim.worker.is_empty())
        && rules::breaks_exclusive_lease(now, until)
    {
        found.push(Violation::exclusive_lease(claim, &job.holder, until - now));
    }

    if let Some(Token::Number(token)) = claim.token
        && let Some(highest) = job.highest_token
        && rules::breaks_rising_token(token, highest)
    {
        found.push(Violation::rising_token(claim, token, highest));
    }
}

/// The guarantees that an event of this kind gives information about. A guarantee with no such event in
/// the whole run is reported as unknown.
fn evidence(kind: &EventKind) -> &'static [Guarantee] {
    use Guarantee::*;

    match kind {
        EventKind::JobChanged(_) => &[SingleEffect, NoStaleWrite, StaysEnded],
        EventKind::EffectCommitted(_) => &[SingleEffect, NoStaleWrite],
        EventKind::LeaseAcquired(lease) => match (&lease.token, lease.expires_ms) {
            (Some(Token::Number(_)), Some(_)) => &[RisingToken, ExclusiveLease],
            (Some(Token::Number(_)), None) => &[RisingToken],
            (_, Some(_)) => &[ExclusiveLease],
            (_, None) => &[],
        },
        EventKind::Delivered { .. } => &[SingleDelivery],
        EventKind::DrainFinished => &[NoLostJob, Progress],
        _ => &[],
    }
}
