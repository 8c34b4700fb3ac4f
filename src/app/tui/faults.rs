//! Tracks the faults that may still strike a live run, so that the screen can list them.
//!
//! These are random faults (`chaos on`) and armed faults. An armed fault, such as `kill A at work`, waits
//! until an actor reaches a given point. `App` passes every event of the main run to `observe`. This
//! state is only for display; the engine keeps its own.

use crate::format::scenario::{Command, Line};
use crate::format::trace::EventKind;

#[derive(Default)]
pub struct PendingFaults {
    pub chaos: bool,
    /// Each is a [`Command::Arm`] that waits for its point.
    pub armed: Vec<Command>,
}

impl PendingFaults {
    pub fn observe(&mut self, kind: &EventKind) {
        match kind {
            EventKind::Command { text } | EventKind::FaultFired { text, .. } => {
                let Ok(line) = text.parse::<Line>() else {
                    return;
                };
                let has_fired = matches!(kind, EventKind::FaultFired { .. });
                self.apply(line.command, has_fired);
            }
            EventKind::DrainStarted => *self = Self::default(),
            _ => {}
        }
    }

    fn apply(&mut self, command: Command, has_fired: bool) {
        match command {
            Command::Chaos(on) => self.chaos = on,
            Command::Recover => *self = Self::default(),
            Command::Arm(..) => self.armed.push(command),
            Command::Fault(fired) if has_fired => {
                let is_fired =
                    |armed: &Command| matches!(armed, Command::Arm(fault, ..) if *fault == fired);
                if let Some(index) = self.armed.iter().position(is_fired) {
                    self.armed.remove(index);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_that_fires_disarms_the_first_line_that_armed_it() {
        let mut faults = PendingFaults::default();
        for line in [
            "kill A at work",
            "delay A 2s at work",
            "delay A 2s at send",
            "kill A",
        ] {
            faults.observe(&EventKind::Command { text: line.into() });
        }

        faults.observe(&EventKind::FaultFired {
            text: "delay A 2s".into(),
            worker: None,
        });

        let armed: Vec<_> = faults.armed.iter().map(Command::to_string).collect();
        assert_eq!(armed, ["kill A at work", "delay A 2s at send"]);
    }
}
