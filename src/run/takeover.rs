//! Where a first start begins: at a given place, or where Maxwell stopped.

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::{BinlogName, Bound, GtidSet};
use crate::input::options::ReadOptions;
use crate::input::source::server::{Answer, Catalog};
use crate::pipeline::driver::Start;
use crate::pipeline::load::BootstrapSettings;
use crate::schema::sql::{TableName, quote_text};

/// A first start has no place to begin at.
const GIVE_START: Remedy = Remedy::new(
    "Set START_FROM, or Maxwell's init_position, to where the last run stopped. START_FROM=latest passes over all \
     changes so far",
);

#[derive(Clone)]
pub enum StartChoice {
    Given(Option<Start>),
    Maxwell {
        /// Where Maxwell's tables are. `None` if no server is set.
        tables: Option<BootstrapSettings>,
        /// Tables are loaded first, so nothing is lost if Maxwell has no position.
        may_start_at_end: bool,
    },
}

impl StartChoice {
    /// Maxwell is asked only at a first start.
    pub fn resolve(&self, is_first_start: bool, options: &ReadOptions) -> Result<Option<Start>> {
        let (tables, may_start_at_end) = match self {
            Self::Given(start) => return Ok(start.clone()),
            Self::Maxwell { .. } if !is_first_start => return Ok(None),
            Self::Maxwell { tables, may_start_at_end } => (tables, *may_start_at_end),
        };
        let Some((tables, source)) = tables.as_ref().zip(options.schema.server.as_ref()) else {
            let problem = "no state is saved, and with no database server Maxwell's position cannot be had";
            return Err(Error::usage(problem).with_remedy(GIVE_START));
        };
        let server_id = Catalog::with(source, |catalog| catalog.variable("server_id"))?;
        match position_of_maxwell(tables, &server_id, options.reader.resumes_by_gtid)? {
            Some(bound) => {
                log::info!("taking over from Maxwell at {bound}");
                Ok(Some(Start::At(bound)))
            }
            None if may_start_at_end => Ok(Some(Start::Latest)),
            None => Err(Error::usage(format!(
                "no state is saved, and {}.positions has none of the client {} for the server id {server_id}",
                tables.database, tables.client_id
            ))
            .with_remedy(GIVE_START)),
        }
    }
}

/// Maxwell keeps it under the source's server id, or under 0 if it goes by GTID.
fn position_of_maxwell(tables: &BootstrapSettings, server_id: &str, goes_by_gtid: bool) -> Result<Option<Bound>> {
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
