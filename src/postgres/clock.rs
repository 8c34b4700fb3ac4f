//! Installs the SQL functions that make time and random values repeatable.
//!
//! For simulated workers, `install` replaces `now()`, `random()` and their relatives with functions
//! that read two sequences (`sql/clock.sql`). `Lab::set_clock` sets the time, and `Lab::begin_run` the
//! seed. On the private server the functions go into `pg_catalog`, where any search path finds them. On
//! the user's server they go into the scratch schema, which the search path lists first.

use super::catalog::internal_error;
use super::conn::Conn;
use super::host::Host;
use crate::format::design::StartTime;
use crate::util::error::Result;

/// Must run before the design's schema, because defaults and views bind to the functions that exist
/// when they are created.
pub async fn install(host: &Host, conn: &Conn, starts: StartTime) -> Result<()> {
    let counters = include_str!("sql/counters.sql").replace("@schema", host.schema());
    conn.batch(&counters).await.map_err(internal_error)?;

    let functions = concat!(
        include_str!("sql/clock.sql"),
        include_str!("sql/sessions.sql"),
        include_str!("sql/uuid7.sql")
    )
    .replace("@schema", host.schema())
    .replace("@starts", &starts.to_string());

    if host.is_private() {
        host.as_superuser(&functions.replace("@functions", "pg_catalog"))
            .await
    } else {
        let functions = functions.replace("@functions", host.schema());
        conn.batch(&functions).await.map_err(internal_error)
    }
}

/// Makes UUIDs and random bytes follow the session's seed, for real programs. Their server needs no
/// clock functions, because the supervisor gives its processes the lab's time. Call this again after
/// extensions have been added, so that their functions are replaced too.
pub async fn install_seeded_random(host: &Host) -> Result<()> {
    let functions = concat!(
        include_str!("sql/uuid7.sql"),
        include_str!("sql/program_chance.sql")
    );
    host.as_superuser(&functions.replace("@functions", "pg_catalog"))
        .await
}
