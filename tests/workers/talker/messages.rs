//! Messages as the script and the transcript spell them.

use bytes::{Buf, BufMut, Bytes};

use crate::Result;

pub fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

pub fn encode(text: &str) -> Result<Vec<u8>> {
    let (head, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (tag, name) = head.split_once(':').unwrap_or((head, ""));

    let body = match tag {
        "run" => {
            let parts = [&format!("P {rest}"), "B", "D P", "E"].map(encode);
            return Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.concat());
        }
        "times" => return Ok(encode(rest)?.repeat(name.parse()?)),
        "Q" | "f" | "p" => format!("{rest}\0").into_bytes(),
        "d" => format!("{rest}\n").into(),
        "P" => format!("{name}\0{rest}\0\0\0").into(),
        "D" | "C" => format!("{rest}{name}\0").into(),
        "E" => {
            let mut body = format!("{name}\0").into_bytes();
            body.put_u32(rest.parse().unwrap_or(0));
            body
        }
        "B" => {
            let mut body = format!("{name}\0{name}\0\0\0").into_bytes();
            body.put_u16(rest.split_whitespace().count() as u16);
            for value in rest.split_whitespace() {
                body.put_u32(value.len() as u32);
                body.put_slice(value.as_bytes());
            }
            body.put_u16(0);
            body
        }
        "F" => {
            let mut body = rest.parse::<u32>()?.to_be_bytes().to_vec();
            body.put_bytes(0, 6);
            body
        }
        "S" | "H" | "X" | "c" => Vec::new(),
        _ => return Err(format!("no such message: {text}").into()),
    };
    Ok([tag.as_bytes(), &with_length(&body)].concat())
}

/// Leaves out what two servers cannot agree on: the ids of processes and tables.
pub fn describe(tag: u8, mut body: Bytes) -> String {
    let parts: Vec<String> = match tag {
        b'T' => (0..body.get_u16()).map(|_| column(&mut body)).collect(),
        b'D' => (0..body.get_u16()).map(|_| value(&mut body)).collect(),
        b'E' | b'N' => {
            let fields = strings(&body).into_iter();
            let kept = fields.filter(|field| field.starts_with(['V', 'C', 'M', 'P']));
            kept.map(|field| field[1..].into()).collect()
        }
        b'A' => strings(&body[4..]),
        b'C' | b'S' | b'Z' | b'd' => strings(&body),
        _ if body.is_empty() => Vec::new(),
        _ => vec![body.escape_ascii().to_string()],
    };
    let text = format!("{} {}", char::from(tag), parts.join(", "));
    text.trim_end().into()
}

pub fn fold_repeats(replies: &[String]) -> Vec<String> {
    let folded = replies.chunk_by(|a, b| a == b).map(|run| match run.len() {
        1 => run[0].clone(),
        count => format!("{} ({count} times)", run[0]),
    });
    folded.collect()
}

fn strings(body: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(body);
    text.split_terminator('\0').map(str::to_owned).collect()
}

fn column(body: &mut Bytes) -> String {
    let name = strings(body).swap_remove(0);
    body.advance(name.len() + 7);
    let type_id = body.get_u32();
    body.advance(2);
    let modifier = body.get_i32();
    body.advance(2);
    format!("{name}:{type_id}({modifier})").replace("(-1)", "")
}

fn value(body: &mut Bytes) -> String {
    match usize::try_from(body.get_i32()) {
        Ok(length) => body.split_to(length).escape_ascii().to_string(),
        Err(_) => "NULL".into(),
    }
}
