//! Explains an *incident*: a write that was refused, or a stale write that got through. A write is stale
//! if the job has been claimed again since the writer's own claim.
//!
//! The screen calls `fresh_incident` to learn whether there is one to show, and then `incident` for the
//! details: the statement that decided it, the job's row at the time, and who had claimed the job.

use super::index::History;
use super::track::Moment;
use crate::format::design::lex;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind, JobChange, Lease, StepRecord};
use crate::model::{ActorName, Guarantee, JobId};

/// How far back to look: in events for an incident, and in the worker's steps for the statement that
/// decided it. Anything older is not shown.
const MAX_EVENT_DISTANCE: usize = 200;

pub struct Incident<'a> {
    pub title: String,
    pub tone: Tone,
    pub step: &'a StepRecord,
    /// The job's row just before the write.
    pub row: Option<&'a JobChange>,
    /// Who claimed the job, and when.
    pub story: String,
}

impl History {
    /// The moment of the latest incident, unless another claim or write has come since. Later steps of
    /// the incident's own operation do not count as another write.
    pub fn fresh_incident(&self, moment: Moment) -> Option<Moment> {
        let recent = self.events_until(moment).rev().take(MAX_EVENT_DISTANCE);
        let mut finisher = None;

        for (at, event) in recent {
            let culprit = match &event.kind {
                EventKind::StaleWriteBlocked(blocked) => Some(&blocked.worker),
                _ => self.harmful_write(at).map(|(worker, _)| worker),
            };
            if let Some(culprit) = culprit {
                return finisher.is_none_or(|name| name == culprit).then_some(at);
            }

            if let EventKind::Step(step) = &event.kind
                && (step.op.is_write() || step.op.is_claim())
                && (step.number == 1 || *finisher.get_or_insert(&step.worker) != &step.worker)
            {
                return None;
            }
        }
        None
    }

    /// Whose stale write landed at this moment, and on which job.
    fn harmful_write(&self, at: Moment) -> Option<(&ActorName, &JobId)> {
        let found = self.violations.until(at).iter().rev();
        let violation = found
            .take_while(|entry| entry.at == at)
            .map(|entry| &entry.value)
            .filter(|violation| violation.guarantee == Guarantee::NoStaleWrite)
            .last()?;

        Some((violation.worker.as_ref()?, &violation.job))
    }

    pub fn incident(&self, at: Moment) -> Option<Incident<'_>> {
        let event = self.event(at)?;
        let (worker, job, tone, fate) = match &event.kind {
            EventKind::StaleWriteBlocked(blocked) => {
                let fate = blocked.fate();
                (
                    &blocked.worker,
                    &blocked.job_id,
                    narrate::tone(&event.kind)?,
                    fate,
                )
            }
            _ => {
                let (worker, job) = self.harmful_write(at)?;
                (worker, job, Tone::Harm, "stale, and got through")
            }
        };

        let step = self.deciding_step(worker, job, at, tone == Tone::Harm)?;
        let (act, upon) = step.op.act();
        Some(Incident {
            title: format!("{worker}'s {act} {upon} job {job} was {fate}"),
            tone,
            step,
            row: self.job_life(job, at.previous()).row,
            story: self.claims_story(&worker.worker(), job, at),
        })
    }

    /// The step to show for an incident. For a refused write, that is the step that was refused. For a
    /// write that got through, it is the step whose conditions (its gate) should have stopped it, or else
    /// the operation's last write.
    fn deciding_step(
        &self,
        worker: &ActorName,
        job: &JobId,
        at: Moment,
        has_landed: bool,
    ) -> Option<&StepRecord> {
        let entries = self
            .lane(worker)?
            .steps
            .until(at)
            .iter()
            .rev()
            .take(MAX_EVENT_DISTANCE);
        let mut steps = entries.filter_map(|entry| match &self.event(entry.at)?.kind {
            EventKind::Step(step) => Some((entry.at, &**step)),
            _ => None,
        });

        let (_, last) = steps.next()?;
        if has_landed && last.sql.is_some() {
            let takeover = self
                .job_life(job, at)
                .claims
                .last()
                .map(|(moment, _)| *moment);
            return Some(unfenced_statement(last, steps, takeover));
        }

        let steps = steps.map(|(_, step)| step);
        if !has_landed || last.gate.is_some() || last.result != "ok" {
            return Some(last);
        }
        let earlier: Vec<_> = steps.take(last.number.saturating_sub(1) as usize).collect();
        let gate = earlier.iter().find(|step| step.gate.is_some());
        gate.or(earlier.first()).copied().or(Some(last))
    }

    /// For example: "A claimed at …. B took over at ….", with each claim's time and token.
    fn claims_story(&self, worker: &ActorName, job: &JobId, at: Moment) -> String {
        let claims: Vec<(&Event, &Lease)> = self
            .job_events(job, at)
            .filter_map(|(_, event)| match &event.kind {
                EventKind::LeaseAcquired(lease) => Some((event, &**lease)),
                _ => None,
            })
            .collect();
        let tell = |(event, lease): (&Event, &Lease), verb| {
            let token = narrate::with_token(&lease.token);
            format!("{} {verb} at {}{token}.", lease.worker, event.t.stamp())
        };

        let own = claims
            .iter()
            .rposition(|(_, lease)| lease.worker == *worker);
        let Some(own) = own else { return String::new() };
        let mut story = tell(claims[own], "claimed");
        match claims[own + 1..].last() {
            Some(latest) => story += &format!(" {}", tell(*latest, "took over")),
            None => story += " Nobody has claimed it since.",
        }
        story
    }
}

/// Of the statements with which a real program made a stale write, the one that should have stopped it.
///
/// In `UPDATE jobs … WHERE id = 1; INSERT INTO effects …; COMMIT` that is the `UPDATE`: the program
/// sent the rest only because it matched. `earlier` are the worker's steps before `last`, latest first.
fn unfenced_statement<'a>(
    last: &'a StepRecord,
    earlier: impl Iterator<Item = (Moment, &'a StepRecord)>,
    takeover: Option<Moment>,
) -> &'a StepRecord {
    let mut write = vec![last];
    for (at, step) in earlier {
        // A statement that committed by itself before the takeover was not stale.
        let leads_up = step.op == last.op
            && write.last().is_some_and(|later| step.number < later.number)
            && Some(at) > takeover;
        if step.transaction == last.transaction || leads_up {
            write.push(step);
        }
    }
    write.retain(|step| step.result != "ok" && !step.result.starts_with("0 rows"));

    let first_with = |verbs| write.iter().rev().find(|step| has_verb(step, verbs));
    let statement = first_with(&["update", "delete"]).or_else(|| first_with(&["insert"]));
    statement.or(write.first()).unwrap_or(&last)
}

fn has_verb(step: &StepRecord, verbs: &[&str]) -> bool {
    let code = lex::code(step.sql.as_deref().unwrap_or_default());

    // The `UPDATE` of `FOR UPDATE` or `DO UPDATE` is no statement's verb.
    (0..code.len()).any(|index| {
        let is_first = code[..index]
            .last()
            .is_none_or(|before| before.is_any(&["(", ")", ";"]));
        is_first && code[index].is_any(verbs)
    })
}
