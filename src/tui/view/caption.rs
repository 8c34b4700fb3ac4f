//! The sentence for the back of the room.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::canvas::{Canvas, piece, row};
use crate::history::{History, LaneStyle, Moment};
use crate::model::Millis;
use crate::text;
use crate::trace::narrate::{self, Tone};
use crate::tui::app::App;
use crate::tui::overlay::Overlay;

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let (tone, words) = words(app);
    let mut lines = text::wrap(
        &text::printable(&text::clip(&words, 2000)),
        area.width.into(),
    );
    if lines.len() > area.height.into() {
        let rest = lines.split_off(usize::from(area.height).saturating_sub(1));
        lines.push(rest.join(" "));
    }
    for (index, line) in (0..).zip(lines) {
        canvas.line(row(area, index), &[piece(line, app.theme.tone(tone))]);
    }
}

/// What goes on the border above the caption: the key to press next.
pub fn next_key_hint(app: &App) -> (String, Style) {
    let words = match app.cursor {
        _ if app.status.is_running_line => "running your line · Esc: stop it",
        _ if app.at_caption() && !app.is_animated() => "space: go on ▸",
        Some(cursor)
            if !cursor.is_playing
                && app.history.header.version > 0
                && !app.history.header.free_running =>
        {
            "act here to fork · End: back to the present"
        }
        None if app.history.is_finished() && app.run.is_some() => {
            "the end · N: next lesson · D: another design · space: again"
        }
        _ => return piece("", Style::new()),
    };
    piece(
        format!(" {words} "),
        if app.at_caption() {
            Style::new().bold().reversed()
        } else {
            app.theme.quiet()
        },
    )
}

fn words(app: &App) -> (Tone, String) {
    if let Some(Overlay::Prompt(prompt)) = &app.overlay {
        let options = prompt.candidates(&app.history).join("  ");
        let help = prompt.usage().map_or_else(
            || format!("Tab completes: {options}"),
            |usage| format!("{usage}    {options}"),
        );
        return prompt
            .error
            .clone()
            .map_or((Tone::Quiet, help), |error| (Tone::Warning, error));
    }
    if let Some((tone, words, _)) = &app.notice {
        return (*tone, words.clone());
    }
    if let Some(error) = app.failure.as_ref().filter(|_| app.cursor.is_none()) {
        let why = text::without_passwords(&error.headline());
        return (
            Tone::Harm,
            format!("Stopped: {why}. What was recorded is still here: ← rewinds, q quits."),
        );
    }
    if app.history.end() == Moment(0) {
        return (Tone::Quiet, "Starting PostgreSQL…".into());
    }
    if !app.at_caption()
        && let Some(words) = difference(app).or_else(|| pause_hint(app))
    {
        return words;
    }
    latest_message(app).unwrap_or_else(|| match &app.run {
        Some(run) => (Tone::Plain, run.home.about.clone()),
        None => (
            Tone::Quiet,
            "Space plays the trace from the start. ← and → step through it; [ and ] find its incidents.".into(),
        ),
    })
}

/// The latest caption, unless an incident came after it. Without captions, an incident fades with time.
fn latest_message(app: &App) -> Option<(Tone, String)> {
    let (history, moment) = (&app.history, app.moment());
    let is_fresh = |t: Millis| {
        app.now() - t <= history.header.lease_ms * 3 || app.run.is_none() || history.is_finished()
    };
    let caption = history.captions.latest(moment).and_then(|entry| {
        Some((
            entry.at,
            Tone::Caption,
            narrate::phrase(history.event(entry.at)?),
        ))
    });
    let harm = history
        .violations
        .latest(moment)
        .filter(|entry| is_fresh(entry.t))
        .map(|entry| (entry.at, Tone::Harm, format!("✗ {}", entry.value.detail)));
    let blocked = history
        .blocked
        .latest(moment)
        .filter(|entry| is_fresh(entry.t));
    let blocked = blocked.and_then(|entry| {
        Some((
            entry.at,
            Tone::Blocked,
            format!("⊘ {}", narrate::sentence(history.event(entry.at)?)),
        ))
    });
    [caption, harm, blocked]
        .into_iter()
        .flatten()
        .max_by_key(|(at, ..)| *at)
        .map(|(_, tone, words)| (tone, words))
}

/// In the playground, what the selected worker's pause is leading up to.
fn pause_hint(app: &App) -> Option<(Tone, String)> {
    let (name, phase) = (
        &app.worker,
        app.history.lane(&app.worker)?.phase(app.moment())?,
    );
    if !app.is_live() || app.run.as_ref()?.drains || app.chaos {
        return None;
    }
    let words = match (phase.lane_style(app.now()), &phase.lease) {
        (LaneStyle::Paused, None) => format!(
            "{name} is paused, but it holds no job. Press p to resume it, and pause it again while it is working."
        ),
        (LaneStyle::Paused, Some(lease)) if lease.expires_ms.is_some() => {
            format!(
                "{name} is paused, but the database clock is not. Watch its lease on job {} run out.",
                lease.job_id
            )
        }
        (LaneStyle::PausedOverrun, Some(lease)) => format!(
            "{name}'s lease is gone, but {name} still believes that job {} is its own. Press p to wake it.",
            lease.job_id
        ),
        (LaneStyle::Overrun, Some(lease)) => {
            format!(
                "{name} is finishing job {} with no lease. What will happen when it writes?",
                lease.job_id
            )
        }
        _ => return None,
    };
    Some((Tone::Caption, words))
}

fn difference(app: &App) -> Option<(Tone, String)> {
    let second = app.second.as_ref()?;
    let (ours, theirs) = app
        .layout
        .difference
        .filter(|(ours, _)| *ours <= app.moment())?;
    let tell = |history: &History, at| {
        Some(format!(
            "{}: {}",
            history.header.design_name,
            narrate::sentence(history.event(at)?)
        ))
    };
    Some((
        Tone::Caption,
        format!("▼ {} {}", tell(&app.history, ours)?, tell(second, theirs)?),
    ))
}
