//! Reads values out of protocol messages, and writes them as short text such as "id = 1, token = 2".
//!
//! `typed.rs` uses this for a statement's parameters and rows. If a value is binary and its type is not
//! known, `guess` picks the most likely reading of its bytes.

use std::ops::Range;

use bytes::{Buf, Bytes};
use serde_json::Value as Json;
use tokio_postgres::types::Oid;

use super::wire::take_text;
use crate::model::value::{Timestamp, Value};
use crate::util::text;

const MAX_VALUES: usize = 16;
const MAX_VALUE_WIDTH: usize = 60;
/// The years 2016 to 2040, in PostgreSQL's microseconds. Counts from 1970 lie outside.
const LIKELY_TIMES: Range<i64> = 505_000_000_000_000..1_290_000_000_000_000;

const LIKELY_UNIX_SECONDS: Range<f64> = 1.4e9..2.3e9;

pub struct Column {
    pub name: String,
    pub ty: Oid,
}

/// "id = 1, token = 2", from the first few of these names and values.
pub fn assignments(values: impl Iterator<Item = (String, Json)>) -> String {
    let assignment = |(name, value): (String, Json)| {
        let value = match value {
            Json::Null => "NULL".into(),
            Json::String(text) => text,
            other => other.to_string(),
        };
        format!("{name} = {}", text::clip(&value, MAX_VALUE_WIDTH))
    };
    text::list(values.take(MAX_VALUES).map(assignment))
}

/// From a `RowDescription` message.
pub fn columns(mut body: Bytes) -> Option<Vec<Column>> {
    let count = body.try_get_u16().ok()?;
    let column = |_| {
        let name = take_text(&mut body)?;
        // The column's table and number come before its type; its size, modifier and format after.
        body.try_copy_to_slice(&mut [0; 6]).ok()?;
        let ty = body.try_get_u32().ok()?;
        body.try_copy_to_slice(&mut [0; 8]).ok()?;
        Some(Column { name, ty })
    };
    (0..count).map(column).collect()
}

/// Takes the values of a `Bind` or a `DataRow` message off the front of `body`. `None` is null.
pub fn take_fields(body: &mut Bytes) -> Option<Vec<Option<Bytes>>> {
    let count = body.try_get_u16().ok()?;
    let field = |_| match usize::try_from(body.try_get_i32().ok()?) {
        Ok(length) => (length <= body.len()).then(|| Some(body.split_to(length))),
        Err(_) => Some(None),
    };
    (0..count).map(field).collect()
}

/// Shows a value whose type is not known. One that is not text is taken for a number if it can be one.
pub fn guess(mut bytes: &[u8]) -> String {
    let is_binary = |c: char| c.is_control() && !c.is_ascii_whitespace();

    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_binary) => text.into(),
        _ if bytes.len() == 8 => eight_bytes(bytes.get_i64()),
        _ if [1, 2, 4].contains(&bytes.len()) => bytes.get_int(bytes.len()).to_string(),
        _ => format!("({})", text::count(bytes.len(), "byte")),
    }
}

/// Shows eight bytes as a timestamp or a float if that is plausible, and otherwise as an integer. An id or
/// a hash almost never looks like a recent time or like a float of few digits.
fn eight_bytes(number: i64) -> String {
    let fraction = f64::from_bits(number as u64);
    match fraction.to_string() {
        _ if LIKELY_TIMES.contains(&number) => Value::timestamp(Timestamp(number)).to_string(),
        short
            if fraction.is_normal()
                && (short.len() <= 8 || LIKELY_UNIX_SECONDS.contains(&fraction)) =>
        {
            short
        }
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_value_is_shown_as_what_it_most_likely_is() {
        assert_eq!(guess(&7_i64.to_be_bytes()), "7");
        assert_eq!(guess(&(-7_i64).to_be_bytes()), "-7");
        assert_eq!(guess(&0.25_f64.to_be_bytes()), "0.25");
        assert!(guess(&946_771_200_000_000_i64.to_be_bytes()).starts_with("2030-01-01"));
    }
}
