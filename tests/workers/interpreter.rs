//! Sends the statements of a file, one to a line. In each, `$seen` stands for a number that depends on
//! every answer so far. So whatever a program reads shows in what it writes later.
//!
//! usage: interpreter FILE [worker]
//!
//! A worker uses the extended protocol, and stays when it is done. Any other uses simple queries, and exits.

mod database;

use std::{env, fs, thread};

use database::{Database, Result, has};

fn main() -> Result<()> {
    let program = fs::read_to_string(env::args().nth(1).ok_or("no file")?)?;
    let db = Database::connect()?;
    let mut seen = crc32fast::Hasher::new();

    for line in program.lines() {
        let sql = line.replace("$seen", &(seen.clone().finalize() % 1000).to_string());
        let answer = match has("worker") {
            true => query_in_steps(&db, &sql),
            false => db.query(&sql),
        };
        if answer.is_err() {
            db.run("ROLLBACK")?;
        }
        seen.update(format!("{:?}", answer.ok()).as_bytes());
    }

    while has("worker") {
        thread::park();
    }
    Ok(())
}

/// The first column of each row, which must be text.
fn query_in_steps(db: &Database, sql: &str) -> Result<Vec<String>> {
    let rows = db.0.block_on(db.1.query_typed(sql, &[]))?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}
