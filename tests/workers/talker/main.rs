//! Holds the conversations of a script with the server, and writes down the replies.
//!
//! usage: talker SCRIPT TRANSCRIPT
//!
//! `conversations.txt` describes the script. Nothing is done if the transcript exists, since the lab
//! starts a worker more than once.

mod connection;
mod messages;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use connection::Connection;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MAX_POLLS: u32 = 10_000;

fn main() -> Result<()> {
    let [_, script, output] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: talker SCRIPT TRANSCRIPT".into());
    };
    if Path::new(output).exists() {
        return Ok(());
    }

    let mut transcript = String::new();
    for conversation in fs::read_to_string(script)?.split("\n## ").skip(1) {
        let mut lines = conversation.lines();
        let name = lines.next().unwrap_or_default();
        transcript += &format!("\n## {name}\n");
        // The lab shows the last output of a program that hangs.
        eprintln!("{name}");

        let mut connections = BTreeMap::new();
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let replies = obey(line, &mut connections)?;
            if !replies.is_empty() {
                transcript += &format!("{line}\n    {}\n", replies.join(" | "));
            }
        }
        connections.into_values().for_each(Connection::close);
    }
    Ok(fs::write(output, transcript)?)
}

fn obey<'a>(line: &'a str, connections: &mut BTreeMap<&'a str, Connection>) -> Result<Vec<String>> {
    let (name, rest) = line.split_once(' ').ok_or(line)?;
    let (verb, rest) = rest.split_once(' ').unwrap_or((rest, ""));

    if verb == "connect" {
        let (connection, replies) = Connection::open(rest)?;
        connections.insert(name, connection);
        return Ok(replies);
    }
    if !connections.contains_key(name) {
        connections.insert(name, Connection::open("")?.0);
    }
    let mut rest = rest.to_owned();
    for (name, connection) in &*connections {
        rest = rest.replace(&format!("<{name}>"), &connection.pid().to_string());
    }

    let connection = connections.get_mut(name).ok_or(line)?;
    match verb {
        ">" => return connection.query(&rest),
        "read" => return Ok(connection.read_through(&rest)),
        "send" => connection.send(&rest)?,
        "cancel" => connection.cancel()?,
        "until" => poll(connection, &rest)?,
        "waits" => {
            let pid = connection.pid();
            let waits = format!(
                "EXISTS (SELECT FROM pg_stat_activity WHERE pid = {pid} AND wait_event_type = '{rest}')"
            );
            poll(&mut Connection::open("")?.0, &waits)?
        }
        _ => return Err(line.into()),
    }
    Ok(Vec::new())
}

/// The server gives no signal when a backend begins to wait, or has gone.
fn poll(connection: &mut Connection, condition: &str) -> Result<()> {
    for _ in 0..MAX_POLLS {
        let replies = connection.query(&format!("SELECT {condition}"))?;
        if replies.iter().any(|reply| reply == "D t") {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Err(format!("this never happened: {condition}").into())
}
