//! A statement's parameters and rows as JSON, for programs that read a trace.
//!
//! Booleans, numbers, nulls, arrays, `json` and `jsonb` become JSON's own types. Every other value
//! is a string. For example, `SELECT 1 AS id, ARRAY[true] AS flags, now()` gives
//! `{"id": 1, "flags": [true], "now": "2030-01-01T00:00:00.000Z"}`.

use serde_json::{Map, Number, Value as Json};
use tokio_postgres::types::{Kind, Type};

use crate::model::value::Value;
use crate::util::limits;

/// A statement's parameters, or one of its rows, by name.
pub type Fields = Map<String, Json>;

/// Collects up to `limits::STEP_FIELDS` values, and shortens the long ones. A name that comes twice, as
/// `?column?` often does, gets a number: `?column?_2`.
pub fn collect<N: AsRef<str>>(values: impl IntoIterator<Item = (N, Json)>) -> Fields {
    let mut fields = Fields::new();

    for (name, value) in values.into_iter().take(limits::STEP_FIELDS) {
        let name = name.as_ref();
        let mut key = name.to_owned();
        for number in 2.. {
            if !fields.contains_key(&key) {
                break;
            }
            key = format!("{name}_{number}");
        }
        fields.insert(key, bounded(value));
    }
    fields
}

/// A value that is too long becomes a string that holds its start, and ends with `…`.
fn bounded(value: Json) -> Json {
    let text = match &value {
        Json::String(text) => text,
        Json::Array(_) | Json::Object(_) => &value.to_string(),
        _ => return value,
    };

    match text.char_indices().nth(limits::STEP_VALUE_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        // A trace's reader refuses JSON that is nested very deeply.
        None if depth(&value) > limits::STEP_VALUE_DEPTH => text.as_str().into(),
        None => value,
    }
}

fn depth(value: &Json) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Converts a value that came in PostgreSQL's binary format.
pub fn from_binary(value: &Value) -> Json {
    match value.elements() {
        _ if value.is_null() => Json::Null,
        Some(elements) => elements.iter().map(from_binary).collect(),
        None => from_text(&value.ty, &value.to_string()),
    }
}

/// Converts a value that came in PostgreSQL's text format. One that JSON's type cannot hold
/// exactly, such as `NaN` or a `numeric` of 30 digits, stays a string.
pub fn from_text(ty: &Type, text: &str) -> Json {
    let typed = match (ty, ty.kind()) {
        (&Type::BOOL, _) => match text.to_lowercase().as_str() {
            "t" | "true" | "1" => Some(true.into()),
            "f" | "false" | "0" => Some(false.into()),
            _ => None,
        },
        (&Type::INT2 | &Type::INT4 | &Type::INT8 | &Type::OID | &Type::XID | &Type::XID8, _) => {
            text.parse::<i64>().ok().map(Json::from)
        }
        (&Type::FLOAT4 | &Type::FLOAT8, _) => float(text).map(Json::from),
        (&Type::NUMERIC, _) => numeric(text),
        (&Type::JSON | &Type::JSONB, _) => serde_json::from_str(text).ok(),
        (_, Kind::Domain(base)) => Some(from_text(base, text)),
        (_, Kind::Array(element)) => array(element, text),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}

fn float(text: &str) -> Option<Number> {
    Number::from_f64(text.parse().ok()?)
}

fn numeric(text: &str) -> Option<Json> {
    let digits = text.chars().filter(char::is_ascii_digit).count();
    let fraction = || float(text).filter(|_| digits <= f64::DIGITS as usize);

    let integer = text.parse::<i64>().ok().map(Number::from);
    integer.or_else(fraction).map(Json::from)
}

/// Reads an array of one dimension, such as `{1,NULL,"a \"b\""}`.
fn array(element: &Type, text: &str) -> Option<Json> {
    let inside = text.strip_prefix('{')?.strip_suffix('}')?;
    let mut chars = inside.chars().peekable();
    let mut items = Vec::new();

    while chars.peek().is_some() {
        let (mut item, mut in_quotes, mut was_quoted) = (String::new(), false, false);
        while let Some(c) = chars.next() {
            match c {
                '\\' => item.push(chars.next()?),
                '"' => (in_quotes, was_quoted) = (!in_quotes, true),
                ',' if !in_quotes => break,
                '{' if !in_quotes => return None,
                c => item.push(c),
            }
        }
        items.push(match item.eq_ignore_ascii_case("null") && !was_quoted {
            true => Json::Null,
            false => from_text(element, &item),
        });
    }
    Some(items.into())
}
