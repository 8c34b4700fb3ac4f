//! Installs the simulated clock.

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
        include_str!("sql/sessions.sql")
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
