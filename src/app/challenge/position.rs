//! Finds out whether a player can still win a challenge, so that the screen can tell them when to rewind.
//!
//! `Challenge::is_lost` replays the moves so far, and then searches breadth first through further moves
//! for a state in which the guarantee is broken. A state is expanded once for each number of faults
//! spent. The number of moves is ignored, because no challenge limits it.
//!
//! Whenever the search gives up, it answers "not lost". It tries only one length of `jump` (see `moves`),
//! so it can miss a win that needs the clock to stop at some other time.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use super::file::Challenge;
use super::score::Score;
use crate::engine::script::Playable;
use crate::engine::sim::{RunMode, Sim};
use crate::format::design::Mode;
use crate::format::scenario::{ActorFault, Command, Line, newcomers};
use crate::model::ActorName;
use crate::postgres::lockstep::Memo;
use crate::postgres::{Host, Lab, Target};
use crate::util::error::Result;
use crate::util::signals;

/// The search gives up after this many distinct states, and assumes that the player can still win.
const MAX_STATES: usize = 600;

impl Challenge {
    /// Whether no further moves can win after `script`, which holds the challenge's opening and the
    /// player's moves. The search gives up as soon as `is_wanted` returns false.
    pub fn is_lost(
        &self,
        script: &[Line],
        target: &Target,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let own_moves = script.get(self.scenario.script.len()..).unwrap_or_default();
        let Ok(score) = self.validate(Score::default(), own_moves) else {
            return Ok(false);
        };
        let scenario = Arc::new(self.scenario.clone());
        let actors: Vec<_> = newcomers(script).cloned().collect();

        signals::block_on(async {
            let host = Rc::new(Host::start(target, Mode::Simulated).await?);
            let lab = Lab::install(host, &scenario).await?;
            let mut sim = Sim::start(lab, scenario, RunMode::Search).await?;
            sim.track(Memo::new(true), true).await?;
            for line in script {
                sim.run(line).await?;
            }

            let mut seen = HashSet::new();
            let mut frontier = VecDeque::from([(sim.checkpoint(), score)]);
            while let Some((position, score)) = frontier.pop_front() {
                sim.rewind(&position);
                let moves = moves(&sim, &actors);
                if self.needs_drain() {
                    sim.drain().await?;
                }
                if self.is_broken(&sim) || seen.len() > MAX_STATES || !is_wanted() {
                    return Ok(false);
                }

                for line in moves {
                    let Ok(score) = self.validate(score, std::slice::from_ref(&line)) else {
                        continue;
                    };
                    sim.rewind(&position);
                    sim.run(&line).await?;
                    sim.take_events();
                    if seen.insert((sim.fingerprint(), score.faults)) {
                        frontier.push_back((sim.checkpoint(), score));
                    }
                }
            }
            Ok(true)
        })
    }

    fn is_broken(&self, sim: &Sim) -> bool {
        self.guarantee
            .is_some_and(|guarantee| sim.checker().broken().contains(&guarantee))
    }
}

/// The moves to try in the current state. The caller drops those that the challenge does not allow.
fn moves(sim: &Sim, actors: &[ActorName]) -> Vec<Line> {
    use ActorFault::{Disconnect, DropAck, Fail, Kill, Pause, Restart};

    let mut moves = Vec::new();
    if sim.end_of_all_leases().is_some_and(|end| end >= sim.now()) {
        moves.push(Command::Expire);
    }
    for actor in actors {
        if sim.status(actor).is_none() {
            moves.push(Command::fault(actor, Restart));
            continue;
        }
        moves.extend([
            Command::Step(actor.clone(), 1),
            Command::StepInto(actor.clone()),
        ]);
        moves.extend(
            [Pause, Kill, Disconnect, DropAck, Fail].map(|fault| Command::fault(actor, fault)),
        );
    }

    // A task may wait for a deadline that is not a job's lease, which `expire` would never reach.
    if sim.scenario().design.tasks().next().is_some() {
        moves.push(Command::Jump(sim.scenario().lease() * 2));
    }
    moves.into_iter().map(Line::from).collect()
}
