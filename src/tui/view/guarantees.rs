//! The bottom border: how each guarantee stands, and how many writes were blocked.

use ratatui_core::layout::Rect;

use super::canvas::{self, Canvas, Piece, piece};
use super::scene::Scene;
use crate::history::Standing;
use crate::model::Guarantee;

pub fn draw(scene: &Scene, canvas: &mut Canvas, area: Rect) {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let area = canvas.right(area, &[blocked_count(scene)]);
    let mut area = canvas.line(area, &[scene.design_tag()]);
    if scene.is_compared && history.violations.count(moment) == 0 {
        canvas.put(area, " ✓ nothing broken ", theme.good());
        return;
    }

    // Broken guarantees come first, so that a narrow screen never hides one.
    let mut standings =
        Guarantee::STANDARD.map(|guarantee| (guarantee, history.standing(guarantee, moment)));
    standings.sort_by_key(|(_, standing)| match standing {
        Standing::Broken => 0,
        Standing::Allowed => 1,
        Standing::Held => 2,
        Standing::Untested => 3,
        Standing::Unknown => 4,
    });

    for (guarantee, standing) in standings {
        let style = match standing {
            Standing::Broken => theme.harm().reversed(),
            Standing::Allowed => theme.warning(),
            Standing::Held => theme.good(),
            Standing::Untested | Standing::Unknown => theme.quiet(),
        };
        let words = format!(" {} {} ", standing.sign(), guarantee.words());
        let label = [piece(words, style)];

        if canvas::width(&label) > area.width && standing != Standing::Broken {
            break;
        }
        area = canvas.line(area, &label);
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
