//! A blocking connection to the lab's database, for the test programs beside this file.

use std::env;
use std::error::Error;

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Database(pub Runtime, pub Client);

/// Whether the program was started with this argument.
pub fn has(option: &str) -> bool {
    env::args().any(|argument| argument == option)
}

impl Database {
    pub fn connect() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let url = env::var("DATABASE_URL")?;
        let (client, connection) = runtime.block_on(tokio_postgres::connect(&url, NoTls))?;
        runtime.spawn(connection);
        Ok(Self(runtime, client))
    }

    /// The first column of each row.
    pub fn query(&self, sql: &str) -> Result<Vec<String>> {
        let replies = self.0.block_on(self.1.simple_query(sql))?;
        let rows = replies.iter().filter_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        });
        Ok(rows.collect())
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }
}
