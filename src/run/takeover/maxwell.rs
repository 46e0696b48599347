//! The position in Maxwell's table `positions`.

use crate::base::error::{Remedy, Result};
use crate::binlog::position::{BinlogName, Bound, GtidSet};
use crate::input::source::server::{Answer, Catalog};
use crate::pipeline::load::BootstrapSettings;
use crate::schema::sql::{TableName, quote_text};

/// A first start has no place to begin at.
pub const GIVE_START: Remedy = Remedy::new(
    "Set START_FROM, or Maxwell's init_position, to where the last run stopped. START_FROM=latest passes over all \
     changes so far",
);

/// Maxwell keeps it under the source's server id, or under 0 if it goes by GTID.
pub fn position_of_maxwell(tables: &BootstrapSettings, server_id: &str, goes_by_gtid: bool) -> Result<Option<Bound>> {
    let sql = format!(
        "SELECT server_id, binlog_file, binlog_position, gtid_set FROM {} WHERE client_id = {} AND server_id IN (0, {}) \
         ORDER BY (server_id = 0) = {goes_by_gtid} DESC LIMIT 1",
        TableName::new(&tables.database, "positions").quoted(),
        quote_text(&tables.client_id),
        quote_text(server_id),
    );
    let row = Catalog::with(&tables.server, |catalog| match catalog.connection().ask(&sql)? {
        Answer::Given(rows) => Ok(rows.concat()),
        Answer::Refused(refusal) if refusal.is_missing_table() => Ok(Vec::new()),
        Answer::Refused(refusal) => Err(refusal.into_error(&tables.server.address()).with_remedy(GIVE_START)),
    })?;
    let [owner, file, offset, gtids] = &row[..] else { return Ok(None) };
    Ok(if owner == "0" {
        GtidSet::parse_mysql(gtids).or_else(|| gtids.parse().ok()).filter(|set| !set.is_empty()).map(Bound::Gtids)
    } else {
        BinlogName::parse(file).zip(offset.parse().ok()).map(|(log, offset)| Bound::Offset(log, offset))
    })
}
