//! The values that a program binds and gets back, as text for a story.

use std::ops::Range;

use bytes::{Buf, Bytes};

use super::wire::take_text;
use crate::model::value::{Timestamp, Value};
use crate::util::text;

const MAX_VALUES: usize = 16;
/// The years 2016 to 2040, in PostgreSQL's microseconds. Counts from 1970 lie outside.
const LIKELY_TIMES: Range<i64> = 505_000_000_000_000..1_290_000_000_000_000;

/// From the rest of a `Bind` message: "$1 = 7, $2 = pay".
pub fn bound(mut body: Bytes) -> Option<String> {
    let formats = body.try_get_u16().ok()?;
    body.try_copy_to_slice(&mut vec![0; usize::from(formats) * 2])
        .ok()?;

    let values = (1..).zip(fields(body)?);
    Some(text::list(
        values.map(|(number, value)| format!("${number} = {value}")),
    ))
}

/// From a `RowDescription` message.
pub fn column_names(mut body: Bytes) -> Option<Vec<String>> {
    let count = body.try_get_u16().ok()?;
    let name = |_| {
        let name = take_text(&mut body)?;
        body.try_copy_to_slice(&mut [0; 18]).ok()?;
        Some(name)
    };
    (0..count).map(name).collect()
}

/// From a `DataRow` message: "id = 1, token = 2", or "1, 2" if the columns were not described.
pub fn row(body: Bytes, names: &[String]) -> Option<String> {
    let named = |(index, value): (usize, String)| match names.get(index) {
        Some(name) => format!("{name} = {value}"),
        None => value,
    };
    Some(text::list(fields(body)?.into_iter().enumerate().map(named)))
}

fn fields(mut body: Bytes) -> Option<Vec<String>> {
    let count = usize::from(body.try_get_u16().ok()?).min(MAX_VALUES);
    let field = |_| match usize::try_from(body.try_get_i32().ok()?) {
        Ok(length) => (length <= body.len()).then(|| shown(&body.split_to(length))),
        Err(_) => Some("NULL".into()),
    };
    (0..count).map(field).collect()
}

/// A binary value does not say its type. One that is not text is taken for a number if it can be one.
fn shown(mut bytes: &[u8]) -> String {
    let is_binary = |c: char| c.is_control() && !c.is_ascii_whitespace();

    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_binary) => text::clip(text, 60).into(),
        _ if bytes.len() == 8 => eight_bytes(bytes.get_i64()),
        _ if [1, 2, 4].contains(&bytes.len()) => bytes.get_int(bytes.len()).to_string(),
        _ => format!("({})", text::count(bytes.len(), "byte")),
    }
}

/// An id or a hash is all but never a time of these years, or a fraction of few digits.
fn eight_bytes(number: i64) -> String {
    let fraction = f64::from_bits(number as u64);
    match fraction.to_string() {
        _ if LIKELY_TIMES.contains(&number) => Value::timestamp(Timestamp(number)).to_string(),
        short if fraction.is_normal() && short.len() <= 8 => short,
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_value_is_shown_as_what_it_most_likely_is() {
        assert_eq!(shown(&7_i64.to_be_bytes()), "7");
        assert_eq!(shown(&(-7_i64).to_be_bytes()), "-7");
        assert_eq!(shown(&0.25_f64.to_be_bytes()), "0.25");
        assert!(shown(&946_771_200_000_000_i64.to_be_bytes()).starts_with("2030-01-01"));
    }
}
