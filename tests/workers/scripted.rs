//! A program whose SQL is given on its command line, so that a test can describe a whole queue in a few lines.
//!
//! | Arguments | The program |
//! | --- | --- |
//! | `once SQL...` | Sends each in turn, and exits |
//! | `work CLAIM ON_ERROR STEP...` | Polls with `CLAIM`. For each job it sends the steps, and `ON_ERROR` if one fails. |
//!
//! `$1` stands for the first value that `CLAIM` returned, `$JOB` for that value without its last three
//! digits, and `$ME` for the worker's name. A step such as `POST /v1/charges Idempotency-Key: k$1` is a
//! request to the outside service, with one header.

mod database;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use std::{env, thread};

use database::{Database, Result, has};

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(2).collect();
    if has("once") {
        let db = Database::connect()?;
        return arguments.iter().try_for_each(|sql| db.run(sql));
    }

    loop {
        eprintln!("{:?}", serve(&arguments));
        thread::sleep(Duration::from_secs(1));
    }
}

fn serve(arguments: &[String]) -> Result<()> {
    let [claim, on_error, steps @ ..] = arguments else {
        return Err("usage: work CLAIM ON_ERROR STEP...".into());
    };
    let (db, name) = (Database::connect()?, env::var("LEASELAB_WORKER")?);

    loop {
        let job = db.query(&claim.replace("$ME", &name))?.pop();
        let send = |step: &String| {
            let job = job.as_deref().unwrap_or_default();
            let step = step
                .replace("$1", job)
                .replace("$JOB", &job[..job.len().saturating_sub(3)])
                .replace("$ME", &name);
            match step
                .split(' ')
                .nth(1)
                .is_some_and(|word| word.starts_with('/'))
            {
                true => call(&step),
                false => db.run(&step),
            }
        };

        match job {
            None if claim.starts_with("BEGIN") => db.run("ROLLBACK")?,
            None => {}
            Some(_) if steps.iter().try_for_each(send).is_err() => send(on_error)?,
            Some(_) => continue,
        }
        thread::sleep(Duration::from_secs(1));
    }
}

fn call(step: &str) -> Result<()> {
    let mut words = step.splitn(3, ' ');
    let [method, path, header] = [(); 3].map(|()| words.next().unwrap_or("Accept: */*"));
    let mut stream = TcpStream::connect(env::var("LEASELAB_OUTSIDE_URL")?.replace("http://", ""))?;
    write!(
        stream,
        "{method} {path} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n{header}\r\nContent-Length: 0\r\n\r\n"
    )?;

    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    answer
        .starts_with("HTTP/1.1 200")
        .then_some(())
        .ok_or(answer.into())
}
