//! Installs the simulated clock.

use super::catalog::own_failure;
use super::conn::Conn;
use super::host::Host;
use crate::format::design::StartTime;
use crate::util::error::Result;

/// Comes before the design's schema, whose defaults and views bind to the functions that they find.
pub async fn install(host: &Host, conn: &Conn, starts: StartTime) -> Result<()> {
    let counters = include_str!("sql/counters.sql").replace("@schema", host.schema());
    conn.batch(&counters).await.map_err(own_failure)?;

    let functions = include_str!("sql/clock.sql")
        .replace("@schema", host.schema())
        .replace("@starts", &starts.to_string());

    if host.is_private() {
        host.as_superuser(&functions.replace("@functions", "pg_catalog"))
            .await
    } else {
        let functions = functions.replace("@functions", host.schema());
        conn.batch(&functions).await.map_err(own_failure)
    }
}
