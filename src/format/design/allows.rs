//! The `allows` header, which lists the guarantees that a design is allowed to break.
//!
//! ```sql
//! -- allows: single_delivery, single_effect in complete.pay
//! ```
//!
//! The first entry may break anywhere, and goes into `Design::allows`. The second becomes a `Waiver`,
//! which excuses only the findings that are blamed on that operation or step.

use super::definition::Design;
use crate::model::{Guarantee, Op, Waiver};
use crate::util::text;

/// Adds what `header` allows. The design must be fully parsed, since the header names its rules and
/// steps.
pub fn read(header: &str, design: &mut Design) -> Result<(), String> {
    let mut words = header
        .split([',', ' ', '\t'])
        .filter(|word| !word.is_empty())
        .peekable();

    while let Some(name) = words.next() {
        let guarantee = design.guarantee(name)?;
        if words
            .next_if(|word| word.eq_ignore_ascii_case("in"))
            .is_none()
        {
            design.allows.insert(guarantee);
            continue;
        }

        let place = words.next().ok_or_else(|| {
            format!("name the operation after `in`, as in `{guarantee} in complete`")
        })?;
        design.waivers.push(waiver(guarantee, place, design)?);
    }
    Ok(())
}

fn waiver(guarantee: Guarantee, place: &str, design: &Design) -> Result<Waiver, String> {
    let (name, label) = place
        .split_once('.')
        .map_or((place, None), |(name, label)| (name, Some(label)));
    // A real program's statements are not known until it has run, so the step cannot be checked here.
    if let Ok(op) = name.parse::<Op>()
        && design.is_for_programs()
        && !op.is_task()
    {
        return Ok(Waiver {
            guarantee,
            op,
            step: label.map(Into::into),
        });
    }

    let op = name.parse().ok().filter(|op| design.has(*op));
    let op =
        op.ok_or_else(|| text::unknown("operation", name, design.operations().map(Op::as_str)))?;

    let steps = design.steps(op);
    let find = |label| {
        let known = steps.iter().map(|step| format!("{op}.{}", step.label));
        let index = design
            .find_step(op, label)
            .ok_or_else(|| text::unknown("step", place, known))?;
        Ok::<_, String>(steps[index].label.clone())
    };

    Ok(Waiver {
        guarantee,
        op,
        step: label.map(find).transpose()?,
    })
}
