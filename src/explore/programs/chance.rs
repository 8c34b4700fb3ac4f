//! Plays a schedule whose place a run may have reached only by chance, as programs draw random
//! numbers and their threads wake in any order.
//!
//! If the schedule does not repeat, its parent is played again. Where that run does not pass the
//! same place, the places that it does pass are searched instead. A place that every run of the
//! parent passes, and that no script reaches, is a gap in the search. So is a parent that never repeats.

use std::time::Instant;

use super::deviations;
use super::plan::Plan;
use super::runner::{Attempt, Played, play_with_retries};
use super::schedule::Schedule;
use crate::postgres::Lab;
use crate::util::error::Result;

const MAX_PLAYS_OF_PARENT: u8 = 4;

/// A schedule that was played, with the schedules that follow from that run.
pub struct Run {
    pub played: Box<Played>,
    pub children: Vec<Schedule>,
}

pub enum Ending {
    Covered,
    /// For this reason.
    Unrepeated(String),
    OutOfTime,
}

/// Returns the runs that it took: the schedule's own, and those of its parent.
pub async fn play(
    mut lab: Lab,
    plan: &Plan,
    mut schedule: Schedule,
    deadline: Option<Instant>,
) -> Result<(Lab, Vec<Run>, Ending)> {
    let mut runs = Vec::new();
    let run = |schedule: &Schedule, played: Box<Played>, plays| Run {
        children: deviations::children(plan, schedule, &played, plays),
        played,
    };

    let ending = loop {
        let attempt;
        (lab, attempt) = play_with_retries(lab, plan, &schedule, deadline).await?;
        let why = match attempt {
            Attempt::Played(played) => {
                runs.push(run(&schedule, played, 1));
                break Ending::Covered;
            }
            Attempt::OutOfTime => break Ending::OutOfTime,
            Attempt::Unrepeated(_) if schedule.is_guess => break Ending::Covered,
            Attempt::Unrepeated(why) => why,
        };
        let origin = schedule.origin.clone();
        let Some(origin) = origin.filter(|origin| origin.plays < MAX_PLAYS_OF_PARENT) else {
            break Ending::Unrepeated(why);
        };

        if origin.next_children.get().is_none() {
            let attempt;
            (lab, attempt) = play_with_retries(lab, plan, &origin.parent, deadline).await?;
            let again = match attempt {
                Attempt::Played(played) => run(&origin.parent, played, origin.plays + 1),
                Attempt::OutOfTime => break Ending::OutOfTime,
                Attempt::Unrepeated(_) => break Ending::Unrepeated(why),
            };
            _ = origin.next_children.set(again.children.clone());
            runs.push(again);
        }

        // The search has seen this schedule, and so will not admit its twin.
        let mut children = origin.next_children.get().into_iter().flatten();
        match children.find(|child| is_twin(child, &schedule)) {
            Some(twin) => schedule = twin.clone(),
            None => break Ending::Covered,
        }
    };
    Ok((lab, runs, ending))
}

fn is_twin(child: &Schedule, of: &Schedule) -> bool {
    child.history == of.history || child.must_be_new && child.last_deviation == of.last_deviation
}
