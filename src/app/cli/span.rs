//! Durations on the command line.

use crate::model::Millis;

pub fn positive_span(text: &str) -> Result<Millis, String> {
    let span: Millis = text.parse()?;
    if span <= Millis::ZERO {
        return Err("it must be longer than 0s".into());
    }

    Ok(span)
}
