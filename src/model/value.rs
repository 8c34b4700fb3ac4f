//! Values of any PostgreSQL type.
//!
//! A design may return a job id or a token of any type, and the lab must bind it to later statements
//! unchanged. So a `Value` keeps the type and the bytes of the binary wire format, and sends those same
//! bytes back. It is decoded only to be shown or examined. A type that cannot be decoded prints as hex.

use std::fmt::{self, Write};

use bytes::{Buf, Bytes, BytesMut};
use lean_string::{LeanString, ToLeanString};
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::model::{Millis, Token};

const DAY_US: i64 = 86_400_000_000;

type Failure = Box<dyn std::error::Error + Sync + Send>;

/// A point in time as PostgreSQL counts it: microseconds since the start of 2000.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// From 1970, where Linux counts from, to 2000, where PostgreSQL does.
    pub const UNIX_OFFSET_US: i64 = 946_684_800_000_000;

    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_microsecond() - Self::UNIX_OFFSET_US)
    }

    pub fn plus(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0.saturating_mul(1000)))
    }

    pub fn since(self, origin: Self) -> Millis {
        Millis(self.0.saturating_sub(origin.0).div_euclid(1000))
            .clamp(Millis::ZERO - Millis::NEVER, Millis::NEVER)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Value {
    pub ty: Type,
    /// The value in the binary wire format, or `None` for null.
    raw: Option<Bytes>,
}

impl Value {
    fn new(ty: Type, raw: &[u8]) -> Self {
        Self {
            ty,
            raw: Some(Bytes::copy_from_slice(raw)),
        }
    }

    pub fn null(ty: Type) -> Self {
        Self { ty, raw: None }
    }

    pub fn text(text: &str) -> Self {
        Self::new(Type::TEXT, text.as_bytes())
    }

    pub fn jsonb(text: &str) -> Self {
        const FORMAT_VERSION: &[u8] = &[1];
        Self::new(Type::JSONB, &[FORMAT_VERSION, text.as_bytes()].concat())
    }

    pub fn integer(number: i32) -> Self {
        Self::new(Type::INT4, &number.to_be_bytes())
    }

    pub fn bigint(number: i64) -> Self {
        Self::new(Type::INT8, &number.to_be_bytes())
    }

    pub fn interval(span: Millis) -> Self {
        Self::new(
            Type::INTERVAL,
            &[(span * 1000).0.to_be_bytes(), [0; 8]].concat(),
        )
    }

    pub fn timestamp(time: Timestamp) -> Self {
        Self::new(Type::TIMESTAMPTZ, &time.0.to_be_bytes())
    }

    pub fn is_null(&self) -> bool {
        self.raw.is_none()
    }

    /// Whether it is null, false or zero, which makes a step with `-- guard: COLUMN` count as refused.
    pub fn fails_guard(&self) -> bool {
        self.raw.as_ref().is_none_or(|raw| is_zero(&self.ty, raw))
    }

    pub fn as_integer(&self) -> Option<i64> {
        integer(&self.ty, self.raw.as_ref()?)
    }

    pub fn as_timestamp(&self) -> Option<Timestamp> {
        let mut raw = &self
            .raw
            .as_ref()
            .filter(|_| matches!(self.ty, Type::TIMESTAMPTZ | Type::TIMESTAMP))?[..];
        raw.try_get_i64().ok().map(Timestamp)
    }

    pub fn as_text(&self) -> Option<LeanString> {
        (!self.is_null()).then(|| self.to_lean_string())
    }

    /// The elements of an array of one dimension.
    pub fn elements(&self) -> Option<Vec<Self>> {
        let Kind::Array(_) = self.ty.kind() else {
            return None;
        };
        Vec::from_sql(&self.ty, self.raw.as_ref()?).ok()
    }

    pub fn as_token(&self) -> Option<Token> {
        self.as_integer()
            .map(Token::Number)
            .or_else(|| self.as_text().map(Token::Receipt))
    }

    /// Formats the value for a person. A timestamp is shown as time since `origin`, the run's
    /// start.
    pub fn in_run(&self, origin: Timestamp) -> String {
        let since = self.as_timestamp().map(|time| time.since(origin));

        match since.filter(|since| (Millis::ZERO..Millis::NEVER).contains(since)) {
            Some(since) => since.stamp(),
            None => crate::util::text::clip(&self.to_string(), 200).into(),
        }
    }

    /// Whether PostgreSQL parses the displayed text of a value of this type back to the same value.
    pub fn displays_exactly(ty: &Type) -> bool {
        matches!(
            *ty,
            Type::INT2 | Type::INT4 | Type::INT8 | Type::UUID | Type::TEXT | Type::VARCHAR
        )
    }
}

fn is_zero(ty: &Type, mut raw: &[u8]) -> bool {
    match (ty, ty.kind()) {
        (&Type::BOOL | &Type::MONEY, _) => raw.iter().all(|byte| *byte == 0),
        (&Type::FLOAT4, _) => raw.try_get_f32().is_ok_and(|number| number == 0.0),
        (&Type::FLOAT8, _) => raw.try_get_f64().is_ok_and(|number| number == 0.0),
        (&Type::NUMERIC, _) => {
            numeric(raw).is_some_and(|text| text.chars().all(|c| "-0.".contains(c)))
        }
        (_, Kind::Domain(base)) => is_zero(base, raw),
        _ => integer(ty, raw) == Some(0),
    }
}

fn integer(ty: &Type, mut raw: &[u8]) -> Option<i64> {
    match (ty, ty.kind()) {
        (&Type::INT2, _) => raw.try_get_i16().ok().map(i64::from),
        (&Type::INT4, _) => raw.try_get_i32().ok().map(i64::from),
        (&Type::OID | &Type::XID, _) => raw.try_get_u32().ok().map(i64::from),
        (&Type::INT8 | &Type::XID8, _) => raw.try_get_i64().ok(),
        (&Type::NUMERIC, _) => numeric(raw)?.parse().ok(),
        (_, Kind::Domain(base)) => integer(base, raw),
        _ => None,
    }
}

/// The wire format is digits in base 10,000, after their count, weight, sign and scale.
fn numeric(mut raw: &[u8]) -> Option<String> {
    let (_, weight) = (raw.try_get_u16().ok()?, i32::from(raw.try_get_i16().ok()?));
    let (sign, scale) = (raw.try_get_u16().ok()?, raw.try_get_u16().ok()?);
    match sign {
        0xC000 => return Some("NaN".into()),
        0xD000 => return Some("Infinity".into()),
        0xF000 => return Some("-Infinity".into()),
        _ => {}
    }
    let digits: Vec<u16> = raw
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u16::from_be_bytes)
        .collect();
    let group = |place: i32| {
        format!(
            "{:04}",
            usize::try_from(place)
                .ok()
                .and_then(|at| digits.get(at))
                .unwrap_or(&0)
        )
    };
    let whole: String = (0..=weight).map(group).collect();
    let whole = Some(whole.trim_start_matches('0'))
        .filter(|whole| !whole.is_empty())
        .unwrap_or("0");
    let fraction: String = (weight + 1..)
        .flat_map(|place| group(place).into_bytes())
        .take(scale.into())
        .map(char::from)
        .collect();
    Some(format!(
        "{}{whole}{}{fraction}",
        if sign == 0 { "" } else { "-" },
        if scale == 0 { "" } else { "." }
    ))
}

fn calendar(micros_since_2000: i64) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_microsecond(micros_since_2000.checked_add(Timestamp::UNIX_OFFSET_US)?)
        .ok()
}

fn time_of_day(micros: i64) -> Option<String> {
    Some(match micros {
        DAY_US => "24:00:00".into(),
        _ => calendar(micros)?.strftime("%T%.f").to_string(),
    })
}

fn display(ty: &Type, mut raw: &[u8]) -> Option<String> {
    Some(match (ty, ty.kind()) {
        (&Type::BOOL, _) => (raw == [1]).to_string(),
        (&Type::NUMERIC, _) => numeric(raw)?,
        (&Type::FLOAT4, _) => raw.try_get_f32().ok()?.to_string(),
        (&Type::FLOAT8, _) => raw.try_get_f64().ok()?.to_string(),
        (&Type::JSONB, _) => String::from_utf8_lossy(raw.get(1..)?).into(),
        (&Type::UUID, _) => {
            let hex = format!("{:032x}", raw.try_get_u128().ok()?);
            [
                &hex[..8],
                &hex[8..12],
                &hex[12..16],
                &hex[16..20],
                &hex[20..],
            ]
            .join("-")
        }
        (&Type::TIMESTAMPTZ | &Type::TIMESTAMP, _) => match raw.try_get_i64().ok()? {
            i64::MIN => "-infinity".into(),
            i64::MAX => "infinity".into(),
            micros => calendar(micros)
                .map_or_else(|| "a far-off time".into(), |time| format!("{time:.3}")),
        },
        (&Type::DATE, _) => match raw.try_get_i32().ok()? {
            i32::MIN => "-infinity".into(),
            i32::MAX => "infinity".into(),
            days => calendar(i64::from(days).checked_mul(DAY_US)?)?
                .strftime("%F")
                .to_string(),
        },
        (&Type::TIME, _) => time_of_day(raw.try_get_i64().ok()?)?,
        (&Type::TIMETZ, _) => {
            let (time, west) = (
                time_of_day(raw.try_get_i64().ok()?)?,
                raw.try_get_i32().ok()?,
            );
            format!(
                "{time}{}",
                jiff::tz::Offset::from_seconds(west.checked_neg()?).ok()?
            )
        }

        (&Type::INTERVAL, _) => {
            let (micros, days, months) = (
                raw.try_get_i64().ok()?,
                raw.try_get_i32().ok()?,
                raw.try_get_i32().ok()?,
            );
            (Millis(micros / 1000)
                + Millis::secs(86_400) * (i64::from(days) + 30 * i64::from(months)))
            .to_string()
        }
        (_, Kind::Domain(base)) => display(base, raw)?,
        (_, Kind::Array(_)) => format!(
            "{{{}}}",
            crate::util::text::list(Vec::<Value>::from_sql(ty, raw).ok()?)
        ),
        _ => match integer(ty, raw) {
            Some(number) => number.to_string(),
            None => std::str::from_utf8(raw)
                .ok()
                .filter(|text| !text.contains('\0'))?
                .into(),
        },
    })
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(raw) = &self.raw else {
            return f.write_str("null");
        };
        match display(&self.ty, raw) {
            Some(text) => f.write_str(&text),
            None => f
                .write_char('x')
                .and_then(|()| raw.iter().try_for_each(|byte| write!(f, "{byte:02x}"))),
        }
    }
}

impl FromSql<'_> for Value {
    fn from_sql(ty: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(Self::new(ty.clone(), raw))
    }

    fn from_sql_null(ty: &Type) -> Result<Self, Failure> {
        Ok(Self::null(ty.clone()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Value {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        let Some(raw) = &self.raw else {
            return Ok(IsNull::Yes);
        };
        out.extend_from_slice(raw);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numerics_decode() {
        let wire = |words: &[i16]| {
            words
                .iter()
                .flat_map(|word| word.to_be_bytes())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            Value::new(Type::NUMERIC, &wire(&[2, 1, 0, 0, 12, 345])).as_token(),
            Some(Token::Number(120_345))
        );
        assert_eq!(
            Value::new(Type::NUMERIC, &wire(&[1, -1, 0x4000, 2, 500])).to_string(),
            "-0.05"
        );
    }
}
