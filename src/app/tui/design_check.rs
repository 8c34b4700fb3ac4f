//! The thread that answers a `Question` about a challenge, so that keys keep working during the search.
//!
//! The main loop starts one for each `ExternalAction::Check`. Its progress and result come back as
//! `Message::Check`.

use std::sync::{Arc, mpsc};

use super::background::Background;
use super::intent::Question;
use super::protocol::{CheckUpdate, Message};
use crate::app::challenge::Challenge;
use crate::postgres::Target;

/// Each update carries `number`, so that the screen can ignore late updates of the `earlier` check.
pub fn start(
    challenge: Arc<Challenge>,
    question: Question,
    number: u32,
    target: Target,
    messages: mpsc::Sender<Message>,
    earlier: Option<Background>,
) -> Background {
    Background::start(earlier, move |cancellation, earlier| {
        drop(earlier);
        let send = |update| messages.send(Message::Check(number, update)).is_ok();
        let is_wanted = || !cancellation.is_cancelled();

        match question {
            Question::IsMended(design) => {
                let mut on_progress = |states| send(CheckUpdate::Progress(states)) && is_wanted();
                send(CheckUpdate::Done(challenge.judge(
                    &design,
                    &target,
                    &mut on_progress,
                )));
            }
            Question::IsLost(script, moves) => {
                match challenge.is_lost(&script, &target, &is_wanted) {
                    Ok(true) => _ = send(CheckUpdate::LostAfter(moves)),
                    Ok(false) => {}
                    Err(error) => {
                        tracing::warn!("cannot search the position: {}", error.headline())
                    }
                }
            }
        }
    })
}
