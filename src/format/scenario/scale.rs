//! Scales a scenario's durations, for a design that fixes its own lease.
//!
//! A lesson that waits 2s for a 1s lease to end would show nothing under a design whose SQL says
//! `interval '4 hours'`. So `Scenario::under` keeps each duration in proportion to the lease, and the
//! wait becomes 8h. Every setting and command that holds a duration must be listed here; the compiler
//! does not check that. Times inside `sql` lines are not scaled.

use super::command::{ActorFault, Command, Fault, Line};
use super::settings::Settings;
use crate::model::TimeScale;

impl Settings {
    pub(super) fn scaled(&self, scale: TimeScale) -> Self {
        let scaled = |span| scale.duration(span);

        Self {
            lease: scaled(self.lease),
            work: scaled(self.work),
            heartbeat: scaled(self.heartbeat),
            reaper: self.reaper.map(scaled),
            backoff: scaled(self.backoff),
            max_runtime: self.max_runtime.map(scaled),
            ..self.clone()
        }
    }
}

impl Line {
    /// Scales the line's durations. A line that does not change keeps its original text.
    pub fn scaled(&self, scale: TimeScale) -> Self {
        let mut command = self.command.clone();

        match &mut command {
            Command::Spawn(spawn) => {
                for span in [&mut spawn.work, &mut spawn.lease, &mut spawn.heartbeat] {
                    *span = span.map(|span| scale.duration(span));
                }
            }
            Command::Supply(span)
            | Command::Wait(span, _)
            | Command::Jump(span)
            | Command::Fault(Fault::On(_, ActorFault::Delay(span) | ActorFault::Skew(span)))
            | Command::Arm(Fault::On(_, ActorFault::Delay(span) | ActorFault::Skew(span)), ..) => {
                *span = scale.duration(*span);
            }
            _ => {}
        }

        if command == self.command {
            self.clone()
        } else {
            command.into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Millis;

    #[test]
    fn every_duration_of_a_line_is_scaled_and_can_be_read_back() {
        let scale = TimeScale::between(Millis::secs(1), Millis::secs(3600));

        for (text, scaled) in [
            (
                "spawn A work=2s heartbeat=0s",
                "spawn A work=2h heartbeat=0s",
            ),
            ("wait 500ms moves=2", "wait 30m moves=2"),
            ("supply 1s", "supply 1h"),
            ("skew A -2s", "skew A -2h"),
            ("delay A 1s at complete", "delay A 1h at complete"),
            ("jump 3000days", "jump 87600h"),
        ] {
            let line = text.parse::<Line>().unwrap().scaled(scale);
            assert_eq!(Ok(line), scaled.parse());
        }
    }

    #[test]
    fn a_short_duration_does_not_shrink_to_off() {
        let scale = TimeScale::between(Millis::secs(10), Millis(10));
        assert_eq!(scale.duration(Millis(200)), Millis::ONE);
    }
}
