//! A polling worker that blocks, and beats while a thread works.
//!
//! usage: polling_worker [unfenced]

use std::convert::Infallible;
use std::error::Error;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tokio_postgres::NoTls;

const POLL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(2);
const WORK: Duration = Duration::from_secs(3);

fn main() {
    println!(
        "I am {:x}",
        getrandom::u64().expect("the system has random numbers")
    );
    let is_fenced = !std::env::args().any(|argument| argument == "unfenced");
    loop {
        let Err(error) = work(is_fenced);
        eprintln!("{error}");
        thread::sleep(POLL);
    }
}

fn work(is_fenced: bool) -> Result<Infallible, Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let url = std::env::var("DATABASE_URL")?;
    let (db, connection) = runtime.block_on(tokio_postgres::connect(&url, NoTls))?;
    runtime.spawn(connection);

    loop {
        let Some(row) = runtime.block_on(db.query_opt("SELECT * FROM claim()", &[]))? else {
            thread::sleep(POLL);
            continue;
        };
        let (job, token): (i32, i32) = (row.get("id"), row.get("token"));

        let (finish, finished) = mpsc::channel();
        thread::spawn(move || {
            thread::sleep(WORK);
            finish.send(())
        });
        while finished.recv_timeout(HEARTBEAT).is_err() {
            runtime.block_on(db.execute("SELECT renew($1, $2)", &[&job, &token]))?;
        }
        let token = is_fenced.then_some(token);
        runtime.block_on(db.execute("SELECT complete($1, $2)", &[&job, &token]))?;
    }
}
