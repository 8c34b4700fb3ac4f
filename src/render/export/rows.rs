//! Turns a whole history into the rows of a timeline, for the `svg` and `perfetto` exports.
//!
//! There is a row for each actor and for each job. A row has *spans*, which are stretches of time in one
//! state, and *marks*, which are instants such as a claim or a commit. Positions are times; each format
//! scales them itself.

use crate::format::trace::Lease;
use crate::model::Millis;
use crate::render::history::{History, LaneStyle, Mark, Moment, Track};

pub struct Row {
    pub name: String,
    pub spans: Vec<Span>,
    /// In the order that they happened.
    pub marks: Vec<(Moment, Millis, Mark)>,
    /// For a job, how it ended, such as "paid twice: A, B".
    pub outcome: Option<String>,
}

pub struct Span {
    pub from: Millis,
    pub to: Millis,
    pub lane_style: LaneStyle,
    pub lease: Option<Lease>,
    /// Alternative labels, longest first, so that a format can take the first that fits.
    pub labels: Vec<String>,
}

/// The time at which the timeline ends. It is a little past the last event, so that the final state has a
/// visible width.
pub fn end(history: &History) -> Millis {
    let last = history.time(history.end());
    last + (last / 12).max(Millis(10))
}

pub fn workers(history: &History) -> Vec<Row> {
    let mut lanes = history.lanes_at(history.end());
    if !history.outside.name.is_empty() {
        lanes.push(&history.outside);
    }

    let row = |lane: &crate::render::history::Lane| {
        let span = |phase: &crate::render::history::Phase, t| {
            (
                phase.lane_style(t),
                phase.lease.as_deref().cloned(),
                phase.labels(phase.lane_style(t)),
            )
        };
        let spans = spans(&lane.phases, end(history), |phase| phase.expires(), span);
        Row {
            name: lane.title(),
            spans,
            marks: marks(&lane.marks),
            outcome: None,
        }
    };
    lanes.into_iter().map(row).collect()
}

pub fn jobs(history: &History) -> Vec<Row> {
    let row = |id| {
        let life = history.job_life(id, history.end());
        let span = |phase: &crate::render::history::JobPhase, t| {
            let lane_style = phase.lane_style(t);
            (
                lane_style,
                phase
                    .lease
                    .filter(|_| lane_style != LaneStyle::Idle)
                    .cloned(),
                phase.labels(lane_style),
            )
        };
        Row {
            name: format!("job {id}"),
            spans: spans(&life.phases, end(history), |phase| phase.expires, span),
            marks: marks(&life.marks),
            outcome: life.outcome(),
        }
    };
    history.job_ids().into_iter().map(row).collect()
}

/// Turns phases into spans. A phase is split where its lease expires, because it looks different from
/// then on. Neighbours with the same style and the same claim are merged.
fn spans<P>(
    phases: &Track<P>,
    end: Millis,
    expires: impl Fn(&P) -> Option<Millis>,
    describe: impl Fn(&P, Millis) -> (LaneStyle, Option<Lease>, Vec<String>),
) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let ends = phases.all().iter().skip(1).map(|next| next.t).chain([end]);
    for (phase, until) in phases.all().iter().zip(ends) {
        let expiry = expires(&phase.value).map_or(until, |expires| expires.clamp(phase.t, until));
        for (from, to) in [(phase.t, expiry), (expiry, until)]
            .into_iter()
            .filter(|(from, to)| from < to)
        {
            let (lane_style, lease, labels) = describe(&phase.value, from);
            let epoch = |lease: &Option<Lease>| {
                lease
                    .as_ref()
                    .map(|lease| (lease.job_id.clone(), lease.epoch))
            };
            match spans.last_mut() {
                Some(last)
                    if last.to == from
                        && last.lane_style == lane_style
                        && epoch(&last.lease) == epoch(&lease) =>
                {
                    last.to = to
                }
                _ if lane_style == LaneStyle::Absent => {}
                _ => spans.push(Span {
                    from,
                    to,
                    lane_style,
                    lease,
                    labels,
                }),
            }
        }
    }
    spans
}

fn marks(tracks: &[Track<Mark>]) -> Vec<(Moment, Millis, Mark)> {
    let mut marks: Vec<_> = tracks
        .iter()
        .flat_map(Track::all)
        .map(|entry| (entry.at, entry.t, entry.value))
        .collect();
    marks.sort_by_key(|(at, ..)| *at);
    marks
}
