//! Plays a confirmed finding twice more, to collect what its story needs. `shrink.rs` calls this.
//!
//! The run that confirms a finding sends exactly what the programs send, so it cannot ask the server what
//! each statement touched. The first run here does ask, which shows the statements that raced. The second
//! also reads the senders' call stacks at just those statements, which gives their lines in the source. If
//! these runs do not show the finding, it still stands, with a less detailed story.

use super::plan::Plan;
use super::runner::{Played, play_in_detail};
use crate::check::Finding;
use crate::explore::story::{Evidence, Story};
use crate::format::scenario::Command;
use crate::postgres::Lab;
use crate::util::error::Result;

/// `None` if the programs did not show the finding again.
pub async fn story(
    lab: Lab,
    plan: &Plan,
    script: &[Command],
    finding: &Finding,
) -> Result<(Lab, Option<Story>)> {
    let tell = |played: &Played, sources| {
        let place = Finding::each(&played.events, finding.guarantee)
            .min_by_key(|(_, other)| other != finding)?
            .0;
        let evidence = Evidence {
            details: played.details.as_ref(),
            sources,
        };
        Some(Story::tell(
            &plan.scenario.design,
            &played.events,
            place,
            evidence,
        ))
    };

    let (lab, first) = play_in_detail(lab, plan, script, &[]).await?;
    let Some((first, race)) =
        first.and_then(|first| tell(&first, None).map(|story| (first, story.race)))
    else {
        return Ok((lab, None));
    };

    let wanted: Vec<_> = race
        .into_iter()
        .map(|operation| (operation.actor, operation.shape))
        .collect();
    let (lab, second) = play_in_detail(lab, plan, script, &wanted).await?;
    let story = second
        .iter()
        .chain([&first])
        .find_map(|played| tell(played, Some(plan.sources())));
    Ok((lab, story))
}
