//! A step's SQL, values and result; a job's row and ledger; and how the design differs from `fenced`.

use std::sync::LazyLock;

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;
use similar::{ChangeTag, TextDiff};

use super::canvas::{Canvas, Piece, piece, row, skip};
use crate::design::{Design, Section};
use crate::model::{ActorName, JobId, Op};
use crate::trace::{EventKind, StepRecord};
use crate::tui::app::App;
use crate::tui::selection::Panel;
use crate::{builtin, text};

static REFERENCE: LazyLock<Option<std::sync::Arc<Design>>> =
    LazyLock::new(|| Design::open(builtin::DEFAULT_DESIGN).ok());

fn subject(app: &App) -> &ActorName {
    app.subject.as_ref().unwrap_or(&app.worker)
}

fn last_step(app: &App) -> Option<&StepRecord> {
    let at = app
        .history
        .lane(subject(app))?
        .steps
        .latest(app.moment())?
        .at;
    if let EventKind::Step(step) = &app.history.event(at)?.kind {
        Some(step)
    } else {
        None
    }
}

fn selected_job(app: &App) -> Option<&JobId> {
    app.job.as_ref().filter(|_| app.focus == Panel::Jobs)
}

pub fn title(app: &App) -> String {
    match (selected_job(app), last_step(app)) {
        (Some(job), _) => format!("Job {job}"),
        (_, Some(step)) => step.title(),
        (_, None) => subject(app).to_string(),
    }
}

/// The bound values, the result, and where a stopped worker now stands.
fn outcome(app: &App) -> Vec<Piece> {
    let mut lines = Vec::new();
    if let Some(step) = last_step(app) {
        lines.extend(
            (!step.values.is_empty() && step.op != Op::Sql)
                .then(|| piece(format!("with {}", step.values), app.theme.quiet())),
        );
        let style = if step.refused {
            app.theme.warning().bold()
        } else {
            Style::new().bold()
        };
        lines.push(piece(
            format!(
                "→ {}{}",
                step.result,
                if step.refused { ": refused" } else { "" }
            ),
            style,
        ));
    }
    let detail = app
        .history
        .lane(subject(app))
        .and_then(|lane| lane.phase(app.moment())?.detail.as_ref());
    lines.extend(
        detail
            .and_then(|detail| detail.at.as_ref())
            .map(|at| piece(format!("now stands at {at}"), app.theme.warning())),
    );
    lines
}

fn job_lines(app: &App, job: &JobId) -> Vec<Piece> {
    let (life, plain) = (app.history.job_life(job, app.moment()), Style::new());
    let mut lines = Vec::new();
    if let Some(row) = life.row {
        let fields = [
            row.token.as_ref().map(|token| format!("token {token}")),
            row.owner.as_ref().map(|owner| format!("owner {owner}")),
            row.expires_ms
                .map(|expires| format!("expires {}", expires.stamp())),
            row.gone.then(|| "no longer listed".into()),
        ];
        lines.push(piece(
            format!(
                "row: {}",
                text::list(
                    [row.state.to_string()]
                        .into_iter()
                        .chain(fields.into_iter().flatten())
                )
            ),
            plain,
        ));
    }
    let style = if life.effects.len() > 1 {
        app.theme.harm()
    } else {
        plain
    };
    lines.extend(life.effects.iter().take(50).map(|effect| {
        match (&effect.by.worker, effect.by.epoch) {
            (Some(worker), Some(epoch)) => piece(
                format!("ledger: a row by {worker}, in epoch {epoch}"),
                style,
            ),
            (Some(worker), None) => piece(format!("ledger: a row by {worker}"), style),
            _ => piece("ledger: a row", style),
        }
    }));
    lines.extend(
        (life.effects.is_empty() && life.row.is_some())
            .then(|| piece("ledger: no row", app.theme.quiet())),
    );
    lines
}

/// What runs over is marked, so that the end of a comment is not read as SQL.
fn wrapped(lines: Vec<Piece>, width: u16) -> Vec<Piece> {
    const RUNS_ON: &str = "  … ";
    let wrap = |(line, style): Piece| {
        let line = text::printable(&line);
        let first = text::wrap(&line, width.into()).swap_remove(0);
        let rest = text::wrap(
            line[first.len()..].trim(),
            usize::from(width).saturating_sub(RUNS_ON.chars().count()),
        );
        let rest = rest
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(|part| format!("{RUNS_ON}{part}"));
        [first]
            .into_iter()
            .chain(rest)
            .map(move |part| (part, style))
    };
    lines.into_iter().flat_map(wrap).collect()
}

/// The panel beside the log. Short of room, it keeps the result and the SQL's conditions.
pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let area = skip(area, 1);
    let mut lines = selected_job(app).map_or_else(
        || outcome(app),
        |job| wrapped(job_lines(app, job), area.width),
    );
    if let Some(step) = last_step(app).filter(|_| selected_job(app).is_none()) {
        let (sql, room) = (
            app.history.sql(step).lines().collect::<Vec<_>>(),
            usize::from(area.height).saturating_sub(lines.len()),
        );
        let conditions = sql
            .iter()
            .position(|line| line.to_lowercase().contains("where"))
            .filter(|_| !step.op.is_claim());
        let shown = sql
            .iter()
            .skip(conditions.unwrap_or(0).min(sql.len().saturating_sub(room)))
            .take(room);
        let indent = shown
            .clone()
            .map(|line| line.len() - line.trim_start_matches(' ').len())
            .min()
            .unwrap_or(0);
        lines.splice(..0, shown.map(|line| piece(&line[indent..], Style::new())));
    }
    if lines.is_empty() {
        lines.push(piece("no step on record", app.theme.quiet()));
    }
    (0..area.height)
        .zip(lines)
        .for_each(|(index, line)| _ = canvas.line(row(area, index), &[line]));
}

/// Everything, for the overlay.
pub fn page(app: &App, width: u16) -> Vec<Piece> {
    let (heading, blank) = (
        |text: String| piece(text, Style::new().bold().underlined()),
        || piece("", Style::new()),
    );
    let mut lines = Vec::new();
    let step = last_step(app).filter(|_| selected_job(app).is_none());
    if let Some(step) = step {
        lines.extend(
            app.history
                .sql(step)
                .lines()
                .map(|line| piece(line, Style::new())),
        );
        lines.extend(outcome(app).into_iter().chain([blank()]));
    }
    if let Some(job) = selected_job(app).or(step.and_then(|step| step.job_id.as_ref())) {
        lines.push(heading(format!("Job {job} at {}", app.now().stamp())));
        lines.extend(job_lines(app, job).into_iter().chain([blank()]));
    }
    if let Some((design, reference)) = app.history.design().zip(REFERENCE.as_ref()) {
        lines.push(heading(format!("Design {}: {}", design.name, design.title)));
        lines.extend(difference(app, design, reference));
    }
    wrapped(lines, width)
}

fn difference(app: &App, design: &Design, reference: &Design) -> Vec<Piece> {
    if design.section_text(Section::Schema) != reference.section_text(Section::Schema) {
        return vec![piece("It has its own tables.", app.theme.quiet())];
    }
    let mut lines = Vec::new();
    for section in Section::ALL {
        let (old, new) = (
            reference.section_text(section),
            design.section_text(section),
        );
        if old == new {
            continue;
        }
        lines.push(piece(
            format!("-- name: {section}  (against {})", reference.name),
            Style::new().bold(),
        ));
        lines.extend(
            TextDiff::from_lines(&old, &new)
                .iter_all_changes()
                .map(|change| match (change.tag(), change.value().trim_end()) {
                    (ChangeTag::Delete, line) => {
                        piece(format!("- {line}"), app.theme.harm().not_bold())
                    }
                    (ChangeTag::Insert, line) => piece(format!("+ {line}"), app.theme.good()),
                    (ChangeTag::Equal, line) => piece(format!("  {line}"), app.theme.quiet()),
                }),
        );
    }
    lines
}
