//! The bottom border: how each guarantee stands, and how many writes were blocked.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{self, Canvas, Piece, piece};
use super::scene::Scene;
use crate::app::tui::theme::Theme;
use crate::model::Guarantee;
use crate::render::history::Standing;

pub fn draw(scene: &Scene, canvas: &mut Canvas, area: Rect) {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let labels = labels(scene);
    let broken: Vec<_> = labels
        .iter()
        .filter(|(standing, _)| *standing == Standing::Broken)
        .map(|(_, label)| label.clone())
        .collect();

    // The count gives way to what is broken.
    let count = [blocked_count(scene)];
    let needed =
        canvas::width(&broken) + canvas::width(&[scene.design_tag()]) + canvas::width(&count);
    let area = if history.has_queue() && needed <= area.width {
        canvas.right(area, &count)
    } else {
        area
    };

    let mut area = canvas.line(area, &[scene.design_tag()]);
    if scene.is_compared && history.violations.count(moment) == 0 {
        canvas.put(area, " ✓ nothing broken ", theme.good());
        return;
    }

    // The broken that have no room are counted.
    let mut left = broken.len();
    for (standing, label) in labels {
        let label = [label];
        let more = [piece(
            format!(" ✗ +{left} "),
            style(Standing::Broken, theme),
        )];
        let kept = if left > 1 { canvas::width(&more) } else { 0 };

        if canvas::width(&label) + kept > area.width {
            if standing == Standing::Broken {
                canvas.line(area, &more);
            }
            break;
        }
        area = canvas.line(area, &label);
        left = left.saturating_sub(1);
    }
}

/// The broken come first, so that a narrow screen never hides one. Among equals, rules do.
fn labels(scene: &Scene) -> Vec<(Standing, Piece)> {
    let standing = |guarantee| scene.history.standing(guarantee, scene.moment);

    let mut guarantees = scene.history.header.guarantees().to_vec();
    guarantees.sort_by_key(|guarantee| {
        let rank = match standing(*guarantee) {
            Standing::Broken => 0,
            Standing::Allowed => 1,
            Standing::Held => 2,
            Standing::Untested => 3,
            Standing::Unknown => 4,
        };
        (rank, !matches!(guarantee, Guarantee::Rule(_)))
    });

    let label = |guarantee: Guarantee| {
        let standing = standing(guarantee);
        let words = format!(" {} {} ", standing.sign(), guarantee.words());
        (standing, piece(words, style(standing, scene.theme)))
    };
    guarantees.into_iter().map(label).collect()
}

pub fn style(standing: Standing, theme: &Theme) -> Style {
    match standing {
        Standing::Broken => theme.harm().reversed(),
        Standing::Allowed => theme.warning(),
        Standing::Held => theme.good(),
        Standing::Untested | Standing::Unknown => theme.quiet(),
    }
}

fn blocked_count(scene: &Scene) -> Piece {
    let count = scene.history.blocked.count(scene.moment);
    let label = if scene.is_compared { "" } else { "blocked " };
    let style = if count > 0 {
        scene.theme.good().bold()
    } else {
        scene.theme.quiet()
    };

    piece(format!(" ⊘ {label}{count} "), style)
}
