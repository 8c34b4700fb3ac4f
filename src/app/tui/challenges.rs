//! Opens challenges, has the player's answers checked, and saves wins.
//!
//! In a mending challenge, `check` starts a search of the player's SQL on opening and after each edit. In
//! a breaking challenge, `note_move` runs after each engine update, and may start a search for whether a
//! win is still possible. Both searches run in `design_check`, and report to `take_update`.
//!
//! Whatever makes a running search obsolete must raise `App::checks`, so that its result is ignored.

use super::search_keys;
use std::path::Path;
use std::sync::Arc;

use super::app::App;
use super::attempt::{Attempt, CheckState};
use super::draft::Draft;
use super::intent::{ExternalAction, Question};
use super::link::Run;
use super::overlay::Overlay;
use super::pickers;
use super::protocol::CheckUpdate;
use super::settings::View;
use crate::app::challenge::{Challenge, Kind, Score, Verdict};
use crate::app::progress::Progress;
use crate::format::design::Design;
use crate::format::scenario::{Command, Line, newcomers};
use crate::model::ActorName;
use crate::util::error::Result;

pub fn open(app: &mut App, challenge: Arc<Challenge>) -> Result<()> {
    let file = match challenge.kind {
        Kind::Guided { .. } | Kind::Break { .. } => None,
        Kind::Mend => Some(challenge.design_file()?),
    };

    let first = newcomers(&challenge.scenario.script).next();
    app.selection.worker = first.cloned().unwrap_or(ActorName::nth(0));
    search_keys::close(app);
    app.settings.view = View::Code;
    app.checks += 1;
    let run = Run::new(challenge.scenario.clone(), false);
    app.attempt = Some(Attempt::new(challenge, file.clone()));
    app.open(run, None);

    if let Some(file) = file {
        check(app, &file);
    }
    Ok(())
}

/// Opens the first challenge that has not been won, with the list of challenges on top.
pub fn open_list(app: &mut App) -> Result<()> {
    let (all, progress) = (Challenge::built_in()?, Progress::load().unwrap_or_default());
    let first = all
        .iter()
        .find(|challenge| progress.best(challenge).is_none());

    open(app, first.unwrap_or(&all[0]).clone())?;
    choose(app)
}

pub fn choose(app: &mut App) -> Result<()> {
    let progress = app.progress();
    let here = app
        .attempt
        .as_ref()
        .map(|attempt| attempt.challenge.name.as_str());

    let menu = pickers::challenges(&Challenge::built_in()?, &progress, here);
    app.overlay = Some(Overlay::Menu(menu));
    Ok(())
}

pub fn open_next(app: &mut App, after: &str) -> Result<()> {
    let all = Challenge::built_in()?.into_iter();

    match all.skip_while(|challenge| challenge.name != after).nth(1) {
        Some(next) => open(app, next),
        None => choose(app),
    }
}

/// Starts a search of the player's design. Later updates from an earlier search are ignored.
pub fn check(app: &mut App, file: &Path) {
    let Some(attempt) = &mut app.attempt else {
        return;
    };
    let Kind::Mend = attempt.challenge.kind else {
        return;
    };

    app.checks += 1;
    attempt.draft = Some(Draft::read(file));
    attempt.check = match Design::read(file) {
        Ok(design) => {
            let question = Question::IsMended(design);
            app.external
                .push(ExternalAction::Check(attempt.challenge.clone(), question));
            CheckState::Searching(0)
        }
        Err(error) => attempt.failure(&error),
    };
}

/// Applies an update from the check with this `number`, unless a later check has replaced it.
pub fn take_update(app: &mut App, number: u32, update: CheckUpdate) {
    let is_latest = number == app.checks;
    let Some(mut attempt) = app.attempt.take_if(|_| is_latest) else {
        return;
    };

    attempt.check = match update {
        CheckUpdate::LostAfter(moves) => {
            attempt.lost_after = Some(moves);
            attempt.check
        }
        CheckUpdate::Progress(states) => CheckState::Searching(states),
        CheckUpdate::Done(Err(error)) => attempt.failure(&error),
        CheckUpdate::Done(Ok(Verdict::NoFix(why) | Verdict::Undecided(why))) => {
            CheckState::NotYet(format!("✗ {why}"))
        }
        CheckUpdate::Done(Ok(Verdict::Broken(found))) => {
            let mut scenario = found.scenario;
            let has_alias = |line: &Line| matches!(&line.command, Command::Spawn(spawn) if spawn.name.is_some());
            let aside = match scenario.script.iter().any(has_alias) {
                true => " Here two processes go by one name, as after a restart.",
                false => "",
            };
            scenario.title.clone_from(&attempt.challenge.title);
            scenario.is_counterexample = true;

            attempt.counterexample = Some(scenario.clone());
            attempt.draft = None;
            app.open(Run::new(scenario, true), None);
            CheckState::NotYet(format!("✗ {}{aside}", found.story.verdict))
        }
        CheckUpdate::Done(Ok(Verdict::Mended(schedules))) => {
            // The schedule that broke the old design is played again under the mended one.
            if let Some(scenario) = &attempt.counterexample
                && let Some(Ok(design)) = attempt.file.as_deref().map(Design::read)
            {
                app.open(Run::new(scenario.under(design), true), None);
                attempt.draft = None;
            }
            save_win(app, &mut attempt, 0);
            CheckState::Mended(schedules)
        }
    };
    app.attempt = Some(attempt);
}

/// In a breaking challenge, saves a win that took fewer moves than the earlier ones. If the player has
/// not won yet, it has the position examined.
pub fn note_move(app: &mut App) {
    let is_settled = !app.link.is_waiting();
    let Some(mut attempt) = app
        .attempt
        .take_if(|attempt| is_settled && attempt.player_schedules())
    else {
        return;
    };

    let score = attempt.challenge.score(&app.history, app.history.end());
    if score.is_won && attempt.saved.is_none_or(|saved| score.moves < saved) {
        save_win(app, &mut attempt, score.moves);
    }
    if !score.is_won && attempt.challenge.guide.is_empty() {
        examine(app, &mut attempt, score);
    }
    app.attempt = Some(attempt);
}

/// Starts a search for whether the player can still win, if the script has changed since the last call.
fn examine(app: &mut App, attempt: &mut Attempt, score: Score) {
    let Ok(script) = app.history.script(app.history.end()) else {
        return;
    };
    if script.lines == attempt.examined {
        return;
    }
    if !script.lines.starts_with(&attempt.examined) {
        attempt.lost_after.take_if(|moves| *moves >= score.moves);
    }
    attempt.examined = script.lines;
    app.checks += 1;

    // The search is skipped until a job has ended or a fault has been used. Before that, the player can
    // always let the leases run out and begin anew, so the position cannot be lost.
    let is_committed = score.faults > 0 || app.history.completions.count(app.history.end()) > 0;
    if is_committed && attempt.lost_after.is_none() {
        let question = Question::IsLost(attempt.examined.clone(), score.moves);
        app.external
            .push(ExternalAction::Check(attempt.challenge.clone(), question));
    }
}

fn save_win(app: &mut App, attempt: &mut Attempt, moves: u32) {
    attempt.saved = Some(moves);
    if let Err(error) = Progress::record_win(&attempt.challenge, moves) {
        app.notices
            .warn(format!("You won, but {}", error.headline()));
    }
}
