//! Writes on the frame's bottom border whether each guarantee has held, and how many writes were blocked.
//!
//! The standings are those at the moment on screen, so they change as the person rewinds. On a narrow
//! screen, broken guarantees get the room first, and those that do not fit are shown as a count.

use ratatui::prelude::*;

use super::scene::Scene;
use super::widgets::{self, clip, span};
use crate::app::tui::theme::Theme;
use crate::model::Guarantee;
use crate::render::history::Standing;
use crate::util::text;

pub fn draw(scene: &Scene, buffer: &mut Buffer, area: Rect) {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let labels = labels(scene);
    let broken = labels
        .iter()
        .filter(|(standing, _)| *standing == Standing::Broken);
    let broken_width: usize = broken.clone().map(|(_, label)| label.width()).sum();
    let all_broken = broken.count();
    let mut unlisted = all_broken;
    let mut line = Line::from(scene.design_tag());

    // The count of blocked writes is left out if the broken guarantees need its room.
    let count = Line::from_iter(
        blocked_count(scene)
            .filter(|count| line.width() + broken_width + count.width() <= area.width.into()),
    );
    let room = usize::from(area.width) - count.width();

    if scene.is_compared && history.violations.count(moment) == 0 {
        line.push_span(span(" ✓ nothing broken ", theme.good()));
    } else {
        for (standing, label) in labels {
            // Broken guarantees that do not fit are shown as a number, so room is kept for that.
            let more = match unlisted == all_broken {
                true => format!(" ✗ {unlisted} broken "),
                false => format!(" ✗ {unlisted} more "),
            };
            let more = span(more, style(Standing::Broken, theme));
            let kept = if unlisted > 1 { more.width() } else { 0 };

            if line.width() + label.width() + kept > room {
                line.extend((standing == Standing::Broken).then_some(more));
                break;
            }
            line.push_span(label);
            unlisted = unlisted.saturating_sub(1);
        }
    }
    widgets::titled(clip(line, room), count, area.width).render(area, buffer);
}

/// A label for each guarantee. Broken ones come first, so that they are the last to be cut off. Among
/// those with the same standing, the design's own rules come first.
fn labels(scene: &Scene) -> Vec<(Standing, Span<'static>)> {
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

    // A bare `-` means nothing to a newcomer, so the untested guarantees get words.
    let mut is_first_untested = true;
    let label = |guarantee: Guarantee| {
        let standing = standing(guarantee);
        let words = match standing {
            Standing::Untested if std::mem::take(&mut is_first_untested) => {
                format!(" not tested yet: {} ", guarantee.words())
            }
            Standing::Untested => format!("· {} ", guarantee.words()),
            _ => format!(" {} ", standing.label(guarantee)),
        };
        (standing, span(words, style(standing, scene.theme)))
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

fn blocked_count(scene: &Scene) -> Option<Span<'static>> {
    let words = match scene.history.blocked.count(scene.moment) {
        0 => return None,
        count if scene.is_compared => format!(" ⊘ {count} blocked "),
        count => format!(" ⊘ {} blocked ", text::count(count, "late write")),
    };
    Some(span(words, scene.theme.good().bold()))
}
