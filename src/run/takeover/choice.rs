//! What `START_FROM` has chosen, and the place that it stands for.

use std::path::PathBuf;

use super::debezium::position_of_debezium;
use super::maxwell::{GIVE_START, position_of_maxwell};
use crate::base::error::{Error, Result};
use crate::input::options::ReadOptions;
use crate::input::source::server::Catalog;
use crate::pipeline::driver::Start;
use crate::pipeline::load::BootstrapSettings;

#[derive(Clone)]
pub enum StartChoice {
    Given(Option<Start>),
    /// The file of its offsets.
    Debezium(PathBuf),
    Maxwell {
        /// Where Maxwell's tables are. `None` if no server is set.
        tables: Option<BootstrapSettings>,
        /// Tables are loaded first, so nothing is lost if Maxwell has no position.
        may_start_at_end: bool,
    },
}

impl StartChoice {
    /// The other tool is asked only at a first start.
    pub fn resolve(&self, is_first_start: bool, options: &ReadOptions) -> Result<Option<Start>> {
        let (tables, may_start_at_end) = match self {
            Self::Given(start) => return Ok(start.clone()),
            _ if !is_first_start => return Ok(None),
            Self::Debezium(file) => {
                let bound = position_of_debezium(file)?;
                log::info!("taking over from Debezium at {bound}");
                return Ok(Some(Start::At(bound)));
            }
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
