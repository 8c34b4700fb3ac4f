//! Lists an actor's code as a debugger would, for the screen's code view: each statement, what it
//! returned, and a cursor on the one that runs next.
//!
//! For a simulated actor the lines are the design's steps, with the results of the actor's current
//! *round*: the steps since a worker last began a claim, or since another actor began its operation. A
//! real program's code is not known, so its lines are the last statements that it sent.

use super::index::History;
use super::lane::Lane;
use super::track::Moment;
use crate::format::design::Design;
use crate::format::trace::narrate::Tone;
use crate::format::trace::{Condition, EventKind, Lease, StepRecord};
use crate::model::{ActorName, Op};

/// How many of a real program's statements are listed.
const SENT_LINES: usize = 12;
/// How many of the actor's steps to look back over, to find the start of its current round.
const LOOK_BACK: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    /// The name of an operation that has several steps.
    Heading,
    /// The step of this operation at this index, counted from 0.
    Step(Op, usize),
    /// The job's own work, between the claim and the completion. It sends no SQL.
    Work,
    /// What a real program sent at this moment.
    Sent(Moment),
}

pub struct CodeLine {
    pub kind: LineKind,
    pub label: String,
    /// For a real program's statement, the name that a script uses for it, such as `complete.1`. A view
    /// that shows the SQL can show this in place of `label`, which only repeats the SQL's first words.
    pub point: Option<String>,
    /// The statement, with each known parameter replaced by its value. Empty if the line sends no SQL.
    pub sql: String,
    pub result: Option<(Tone, String)>,
}

pub struct Code {
    pub lines: Vec<CodeLine>,
    /// The index of the line that the actor runs next, or is inside.
    pub cursor: Option<usize>,
}

impl History {
    pub fn code(&self, lane: &Lane, moment: Moment) -> Code {
        match self.design() {
            Some(design)
                if !self.header.real_workers || lane.runs().is_some_and(|op| design.has(op)) =>
            {
                self.written_code(design, lane, moment)
            }
            _ => self.sent_code(lane, moment),
        }
    }

    fn steps_of<'a>(
        &'a self,
        lane: &'a Lane,
        moment: Moment,
    ) -> impl DoubleEndedIterator<Item = (Moment, &'a StepRecord)> {
        lane.steps
            .until(moment)
            .iter()
            .filter_map(|entry| match &self.event(entry.at)?.kind {
                EventKind::Step(step) => Some((entry.at, &**step)),
                _ => None,
            })
    }

    /// The listing for a real program: its latest statements, with the cursor on the last.
    fn sent_code(&self, lane: &Lane, moment: Moment) -> Code {
        let line = |(at, step): (Moment, &StepRecord)| CodeLine {
            kind: LineKind::Sent(at),
            label: self
                .sql(step)
                .split_whitespace()
                .take(3)
                .collect::<Vec<_>>()
                .join(" "),
            point: Some(step.name()),
            sql: self.sql(step).into(),
            result: Some(self.result_of(step, at, moment)),
        };
        let mut lines: Vec<_> = self
            .steps_of(lane, moment)
            .rev()
            .take(SENT_LINES)
            .map(line)
            .collect();
        lines.reverse();

        Code {
            cursor: lines.len().checked_sub(1),
            lines,
        }
    }

    /// The listing for an actor that runs the design's own SQL.
    fn written_code(&self, design: &Design, lane: &Lane, moment: Moment) -> Code {
        let phase = lane.phase(moment);
        let stands_at = phase.and_then(|phase| phase.detail.as_ref()?.at.as_deref());
        let stands_at = stands_at.map(|point| point.split('@').next().unwrap_or(point));

        // Collect the current round: walk back to the first step of a worker's claim, or to the first
        // step of any other actor's operation.
        let is_worker =
            lane.runs().is_none() && !lane.name.is_heartbeat() && !lane.name.is_reserved();
        let mut round = Vec::new();
        for (at, step) in self.steps_of(lane, moment).rev().take(LOOK_BACK) {
            round.insert(0, (at, step));
            if step.number == 1 && (!is_worker || step.op.is_claim()) {
                break;
            }
        }

        let has_run = |op: Op| round.iter().any(|(_, step)| step.op == op);
        let is_at =
            |op: Op| stands_at.is_some_and(|point| point.split('.').next() == Some(op.as_str()));
        let or = |usual: Op, other: Op| {
            if has_run(other) || is_at(other) {
                other
            } else {
                usual
            }
        };
        let ops = match lane.runs() {
            Some(op) => vec![op],
            None if lane.name.is_heartbeat() => vec![Op::Beat, Op::Renew],
            None if lane.name == ActorName::REAPER => vec![Op::Reap],
            None if is_worker => vec![
                Op::Start,
                or(Op::Claim, Op::ClaimById),
                or(Op::Complete, Op::Fail),
            ],
            None => Vec::new(),
        };

        let mut lines = ops
            .into_iter()
            .flat_map(|op| lines_of(design, op))
            .collect::<Vec<_>>();
        let place = |lines: &[CodeLine], kind| lines.iter().position(|line| line.kind == kind);
        let mut cursor = Some(0);
        for (at, step) in &round {
            let kind = LineKind::Step(step.op, (step.number as usize).saturating_sub(1));
            let Some(index) = place(&lines, kind) else {
                continue;
            };
            lines[index].result = Some(self.result_of(step, *at, moment));
            cursor = Some(index + 1).filter(|next| !step.refused && *next < lines.len());
        }

        let is_point = |line: &CodeLine| match line.kind {
            LineKind::Step(op, index) => stands_at.is_some_and(|point| {
                point == format!("{op}.{}", design.steps(op)[index].label) || point == op.as_str()
            }),
            LineKind::Work => matches!(stands_at, Some("work" | "send")),
            _ => false,
        };
        let top = lines.iter().position(|line| {
            !matches!(line.kind, LineKind::Heading | LineKind::Step(Op::Start, _))
        });
        let is_gone =
            phase.is_none_or(|phase| matches!(phase.condition, Condition::Dead | Condition::Left));
        let cursor = lines
            .iter()
            .position(is_point)
            .or(cursor)
            .or(top)
            .filter(|_| !is_gone);
        let cursor = cursor.and_then(|from| {
            (from..lines.len()).find(|index| lines[*index].kind != LineKind::Heading)
        });

        if let Some(work) = place(&lines, LineKind::Work)
            && (cursor > Some(work) || lines[work..].iter().any(|line| line.result.is_some()))
        {
            lines[work].result = Some((Tone::Plain, "✓".into()));
        }

        let lease = phase.and_then(|phase| phase.lease.as_deref());
        for (place, line) in lines.iter_mut().enumerate() {
            let LineKind::Step(op, index) = line.kind else {
                continue;
            };

            // A step that has run shows the numeric parameters that it was sent with. If it is about to
            // run again, it shows the actor's current values instead.
            let mut steps = round.iter().rev().map(|(_, step)| step);
            let sent = steps
                .find(|step| step.op == op && step.number as usize == index + 1)
                .filter(|_| cursor != Some(place));
            line.sql = design.steps(op)[index].with_values(|param| {
                let number = sent.and_then(|step| step.params.get(param)?.as_number());
                number
                    .map(ToString::to_string)
                    .or_else(|| self.value_of(param, lane, lease))
            });
        }
        Code { lines, cursor }
    }

    /// A parameter's value as SQL, if it is known before the statement is sent.
    fn value_of(&self, param: &str, lane: &Lane, lease: Option<&Lease>) -> Option<String> {
        match param {
            "job" => Some(lease?.job_id.to_string()),
            "token" => lease?.token.as_ref().map(ToString::to_string),
            "worker" => Some(format!(
                "'{}'",
                lane.alias.as_deref().unwrap_or(&lane.name.worker())
            )),
            "lease" => Some(format!("interval '{}'", self.header.lease_ms)),
            _ => None,
        }
    }

    /// A short result for the step at `at`, such as "✓ token 2" or "⊘ blocked". It comes from the step's
    /// reply and from the events that directly follow it, up to `moment`.
    fn result_of(&self, step: &StepRecord, at: Moment, moment: Moment) -> (Tone, String) {
        let own = self.events_after(at).take_while(|(later, event)| {
            *later <= moment
                && !matches!(event.kind, EventKind::Step(_) | EventKind::Command { .. })
        });
        let mut result = match step.result.as_str() {
            _ if step.is_error() => (Tone::Warning, "error".into()),
            "0 rows" if step.op.is_claim() => (Tone::Quiet, "no job".into()),
            rows if step.refused => (Tone::Warning, format!("refused: {rows}")),
            "ok" => (Tone::Plain, "✓".into()),
            rows => (
                Tone::Plain,
                format!("✓ {}", rows.split(':').next().unwrap_or(rows)),
            ),
        };

        for (later, event) in
            own.filter(|(_, event)| event.kind.worker().is_none_or(|name| *name == step.worker))
        {
            if self
                .violations
                .latest(later)
                .is_some_and(|entry| entry.at == later)
                && event.kind.worker().is_some()
            {
                return (Tone::Harm, "✗ went through".into());
            }
            match &event.kind {
                EventKind::LeaseAcquired(lease) => {
                    let token = lease.token.as_ref().map(|token| format!("✓ token {token}"));
                    result = (
                        Tone::Plain,
                        token.unwrap_or_else(|| format!("✓ job {}", lease.job_id)),
                    );
                }
                EventKind::ReplyLost { .. } => result = (Tone::Warning, "? reply lost".into()),
                kind if kind.is_stale_write_blocked() => {
                    result = (Tone::Blocked, "⊘ blocked".into())
                }
                _ => {}
            }
        }
        result
    }
}

fn lines_of(design: &Design, op: Op) -> Vec<CodeLine> {
    let line = |kind, label| CodeLine {
        kind,
        label,
        point: None,
        sql: String::new(),
        result: None,
    };
    let mut lines = match design.steps(op) {
        [] => return Vec::new(),
        [_] => vec![line(LineKind::Step(op, 0), op.to_string())],
        steps => {
            let each = steps
                .iter()
                .enumerate()
                .map(|(index, step)| line(LineKind::Step(op, index), format!("  {}", step.label)));
            [line(LineKind::Heading, op.to_string())]
                .into_iter()
                .chain(each)
                .collect()
        }
    };

    if op.is_claim() {
        lines.push(line(LineKind::Work, "work".into()));
    }
    lines
}
