//! Installs the simulated clock, and the functions that make the server's random values follow a seed.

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

/// For real programs, whose server has the lab's time already. Run it again once extensions have been added.
pub async fn seed_chance(host: &Host) -> Result<()> {
    let functions = concat!(
        include_str!("sql/uuid7.sql"),
        include_str!("sql/program_chance.sql")
    );
    host.as_superuser(&functions.replace("@functions", "pg_catalog"))
        .await
}
