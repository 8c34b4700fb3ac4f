//! The unit that the lab holds back: a client's messages, up to where it waits for an answer.

use std::collections::HashMap;
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};

use super::wire::{Message, take_string};
use crate::format::design;
use crate::util::text;

const VALUES_SHOWN: usize = 16;

/// What a batch executes, less a `BEGIN` that opens it.
#[derive(Debug, Clone, Default)]
pub struct Statement {
    pub sql: String,
    /// "$1 = 7, $2 = pay".
    pub values: String,
    /// The same for each use of this statement, whatever values are written into it.
    pub shape: String,
}

#[derive(Default)]
pub struct Batch {
    pub bytes: BytesMut,
    pub statement: Option<Statement>,
    /// How many answers end it. Absent if it ends with `ReadyForQuery`.
    pub answers: Option<usize>,
    pub is_simple: bool,
    pub arrived: Option<Instant>,
}

/// Where a client stands in `COPY FROM STDIN`, during which the server passes over each `Sync`.
#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    Simple,
    Extended,
}

#[derive(Default)]
pub struct Batcher {
    has_lab_clock: bool,
    open: Batch,
    requests: usize,
    /// A later use of a prepared statement carries no SQL.
    prepared: HashMap<Bytes, String>,
    portals: HashMap<Bytes, (String, String)>,
    pub copying: Option<Copying>,
}

impl Batcher {
    pub fn new(has_lab_clock: bool) -> Self {
        Self {
            has_lab_clock,
            ..Self::default()
        }
    }

    /// With the lab's clock in place of what would escape it.
    fn respelled(&self, sql: &[u8]) -> Vec<u8> {
        match str::from_utf8(sql) {
            Ok(sql) if self.has_lab_clock => design::on_lab_clock(sql).into(),
            _ => sql.into(),
        }
    }
    /// Returns the batch that `message` ends, if it ends one.
    pub fn add(&mut self, mut message: Message) -> Option<Batch> {
        self.read(&mut message);
        message.write_to(&mut self.open.bytes);
        self.requests += usize::from(b"PBDEC".contains(&message.tag));

        let answers = match (message.tag, self.copying) {
            (b'c' | b'f', Some(how)) => {
                self.copying = None;
                (how == Copying::Simple).then_some(None)?
            }
            (b'Q' | b'S' | b'F', None) => None,
            (b'H', None) => Some(self.requests),
            _ => return None,
        };

        self.requests = 0;
        Some(Batch {
            answers,
            is_simple: message.tag == b'Q',
            arrived: Some(Instant::now()),
            ..std::mem::take(&mut self.open)
        })
    }

    /// A message that makes no sense goes on as it is, for the server to refuse.
    fn read(&mut self, message: &mut Message) -> Option<()> {
        let mut body = message.body.clone();

        match message.tag {
            b'Q' => {
                let sql = take_string(&mut body)?;
                self.execute(&String::from_utf8_lossy(&sql), "");
                message.body = [&self.respelled(&sql)[..], b"\0"].concat().into();
            }
            b'P' => {
                let (name, sql) = (take_string(&mut body)?, take_string(&mut body)?);
                message.body = [&name[..], b"\0", &self.respelled(&sql), b"\0", &body]
                    .concat()
                    .into();
                self.prepared
                    .insert(name, String::from_utf8_lossy(&sql).into());
            }
            b'B' => {
                let (portal, name) = (take_string(&mut body)?, take_string(&mut body)?);
                let sql = self.prepared.get(&name)?.clone();
                self.portals
                    .insert(portal, (sql, bound_values(body).unwrap_or_default()));
            }
            b'E' => {
                let (sql, values) = self.portals.remove(&take_string(&mut body)?)?;
                self.execute(&sql, &values);
            }
            b'C' if body.try_get_u8().ok()? == b'S' => {
                _ = self.prepared.remove(&take_string(&mut body)?)
            }
            _ => {}
        }
        Some(())
    }

    fn execute(&mut self, sql: &str, values: &str) {
        let shape = design::shape(sql);
        let opens = shape.starts_with("begin") || shape.starts_with("start transaction");
        if shape.is_empty() || opens && !shape.contains(';') {
            return;
        }

        let statement = self.open.statement.get_or_insert_default();
        for (whole, more) in [
            (&mut statement.sql, sql.trim()),
            (&mut statement.values, values),
            (&mut statement.shape, &shape),
        ] {
            if !whole.is_empty() && !more.is_empty() {
                whole.push_str("; ");
            }
            whole.push_str(more);
        }
    }
}

fn bound_values(mut body: Bytes) -> Option<String> {
    let formats = body.try_get_u16().ok()?;
    let formats: Vec<u16> = (0..formats)
        .map(|_| body.try_get_u16().ok())
        .collect::<Option<_>>()?;

    let mut values = Vec::new();
    for index in 0..usize::from(body.try_get_u16().ok()?).min(VALUES_SHOWN) {
        let is_binary = formats.get(index).or(formats.first()) == Some(&1);
        let value = match usize::try_from(body.try_get_i32().ok()?) {
            Ok(length) => shown(
                &(length <= body.len()).then(|| body.split_to(length))?,
                is_binary,
            ),
            Err(_) => "NULL".into(),
        };
        values.push(format!("${} = {}", index + 1, text::clip(&value, 60)));
    }
    Some(text::list(values))
}

/// A binary value does not say its type. One that is not text is taken for a number if it can be one.
fn shown(mut bytes: &[u8], is_binary: bool) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !is_binary || !text.contains(char::is_control) => text.into(),
        _ if [2, 4, 8].contains(&bytes.len()) => bytes.get_int(bytes.len()).to_string(),
        _ => format!("({})", text::count(bytes.len(), "byte")),
    }
}
