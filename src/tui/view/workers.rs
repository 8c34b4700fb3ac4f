//! The upper half: what each worker believes.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::canvas::{Canvas, Piece, piece};
use super::strip::{self, Cell, Strip};
use super::{ClickTarget, Scene};
use crate::history::{Entry, Lane, LaneStyle, Mark};
use crate::model::{ActorName, Guarantee, Token};
use crate::trace::{Condition, EventKind, narrate};
use crate::tui::selection::Panel;

impl Scene<'_> {
    pub fn worker(&self, canvas: &mut Canvas, area: Rect, lane: &Lane) -> ClickTarget {
        let (app, moment) = (self.app, self.moment);
        let is_subject = app.at_caption() && app.subject.as_ref() == Some(&lane.name);
        let name = if lane.name.is_heartbeat() {
            " heartbeat"
        } else {
            &lane.name
        };
        let name = piece(
            name,
            if is_subject {
                Style::new().bold().reversed()
            } else {
                Style::new().bold()
            },
        );
        let area = self.margin(
            canvas,
            area,
            (lane.name == app.worker).then_some(Panel::Workers),
            name,
            self.status(lane),
        );

        let phase_at = |t| lane.phases.as_of(moment, t).map(|entry| &entry.value);
        let mut strip = Strip::paint(canvas, &app.theme, self.axis, area, self.now, false, |t| {
            phase_at(t).map_or((Cell::EMPTY, None), |phase| {
                (
                    Cell {
                        lane_style: phase.lane_style(t),
                        lease: phase.lease.as_deref(),
                    },
                    phase.expires(),
                )
            })
        });
        let marks = strip.marks(canvas, &lane.marks, moment, |entry| self.sign(entry));
        for (column, entry) in marks.into_iter().rev() {
            let words = self.words(entry);
            strip.annotate(
                canvas,
                column,
                &words,
                strip::sign(entry.value, &app.theme).1.not_reversed(),
            );
        }
        strip.label(canvas, |t, lane_style| {
            phase_at(t.min(self.now))
                .map(|phase| phase.labels(lane_style))
                .unwrap_or_default()
        });
        ClickTarget::Worker(lane.name.clone())
    }

    /// A claim shows its token, in its epoch's colour.
    fn sign(&self, entry: &Entry<Mark>) -> Piece {
        match self.history.event(entry.at).map(|event| &event.kind) {
            Some(EventKind::LeaseAcquired(lease)) if entry.value == Mark::Claim => {
                let token = lease
                    .token
                    .as_ref()
                    .and_then(Token::number)
                    .filter(|token| (0..1000).contains(token));
                piece(
                    token.map_or_else(|| "+".into(), |token| token.to_string()),
                    self.app.theme.epoch(lease).bold().reversed(),
                )
            }
            _ => strip::sign(entry.value, &self.app.theme),
        }
    }

    /// What to write beside a mark, longest first.
    fn words(&self, entry: &Entry<Mark>) -> Vec<String> {
        let broken = || {
            self.history
                .violations
                .until(entry.at)
                .iter()
                .rev()
                .take_while(|found| found.at == entry.at)
                .last()
        };
        let words: &[&str] = match (
            entry.value,
            self.history.event(entry.at).map(|event| &event.kind),
        ) {
            (Mark::Blocked, Some(EventKind::StaleWriteBlocked(blocked))) => {
                let why = narrate::why_blocked(blocked);
                return vec![format!("blocked: {why}"), why, "blocked".into()];
            }
            (Mark::Harm, _) => match broken().map(|found| found.value.guarantee) {
                Some(Guarantee::NoStaleWrite) => &["STALE WRITE GOT THROUGH", "STALE WRITE"],
                Some(Guarantee::SingleEffect) => &["PAID AGAIN"],
                Some(Guarantee::ExclusiveLease) => &["TOOK A LIVE LEASE", "STOLEN"],
                Some(Guarantee::RisingToken) => &["TOKEN DID NOT RISE", "OLD TOKEN"],
                _ => &["ACTED AGAIN"],
            },
            (Mark::OutcomeUnknown, _) => &["reply lost"],
            (Mark::AlreadyDone, _) => &["already done"],
            _ => &[],
        };
        words.iter().map(|word| (*word).into()).collect()
    }

    fn status(&self, lane: &Lane) -> Piece {
        let theme = &self.app.theme;
        let Some(phase) = lane.phase(self.moment) else {
            return piece("", Style::new());
        };
        let word = match phase.lane_style(self.now) {
            LaneStyle::Absent if phase.condition == Condition::Dead => "dead",
            LaneStyle::Absent => return piece("left", theme.quiet()),
            LaneStyle::Idle if lane.name.is_reserved() || lane.name.is_heartbeat() => "",
            LaneStyle::Idle | LaneStyle::Promised => return piece("idle", theme.quiet()),
            LaneStyle::Working => return piece("working", Style::new()),
            LaneStyle::Overrun => "stale",
            LaneStyle::Paused | LaneStyle::PausedOverrun => "paused",
            LaneStyle::Delayed => "delayed",
            LaneStyle::CutOff => "cut off",
            LaneStyle::Waiting => "waiting",
            LaneStyle::Hung => "hung",
        };
        piece(word, theme.warning())
    }

    pub fn has_outside(&self) -> bool {
        self.history.outside.name != ActorName::default()
    }
}
