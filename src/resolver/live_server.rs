//! Definitions from the live server, which are good for an earlier row only if no DDL changed its columns since.

use super::lookahead::Lookahead;
use crate::error::{Remedy, Result};
use crate::position::{BinlogName, Bookmark, Bound, Coordinates, Position};
use crate::scan::ReadOptions;
use crate::schema::Record;
use crate::source::server::{self, Catalog};
use crate::source::{Location, SourceSettings};
use crate::sql::TableName;

pub struct LiveServer {
    pub settings: server::Settings,
    reading: ReadOptions,
    source: SourceSettings,
    ahead: Option<Lookahead>,
}

/// The place that definitions are wanted for.
#[derive(Clone, Copy)]
pub struct Here<'a> {
    /// It may lie a little past the bookmark's position.
    pub point: Coordinates,
    pub position: &'a Position,
    pub bookmark: &'a Bookmark,
    pub folds_case: bool,
}

impl LiveServer {
    pub fn new(settings: server::Settings, reading: &ReadOptions, source: &SourceSettings) -> Self {
        Self { settings, reading: reading.clone(), source: source.clone(), ahead: None }
    }

    pub fn forget(&mut self) {
        self.ahead = None;
    }

    /// Every database, and these tables by their present names, as far as they hold here.
    pub fn everything(&mut self, tables: &[TableName], here: Here) -> Result<Vec<Record>> {
        Ok(self.ask(tables, true, here)?.unwrap_or_default())
    }

    /// The tables that have these names here. For each that cannot be had, the reason is left with the warnings.
    pub fn tables(&mut self, names: &[TableName], here: Here) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut asked = Vec::new();
        // Only the look ahead that follows a first question can show that a table has another name by now.
        for _round in 0..2 {
            let present_names = names.iter().filter_map(|name| self.present_name(name, here));
            let wanted: Vec<_> = present_names.filter(|name| !asked.contains(name)).collect();
            if wanted.is_empty() {
                break;
            }
            let Some(answer) = self.ask(&wanted, false, here)? else { break };
            records.extend(answer);
            asked.extend(wanted);
        }
        Ok(records)
    }

    fn present_name(&self, name: &TableName, here: Here) -> Option<TableName> {
        let Some(ahead) = &self.ahead else { return Some(name.clone()) };
        let address = self.settings.address();
        let found = ahead.timeline.name_at_end(name, here.point);
        let (reason, remedy) = match &found {
            Ok(_) => (format!("{address} shows no table that fits its rows"), Remedy::GiveEarlierDefinitions),
            Err(obstacle) => {
                let (number, offset) = obstacle.end;
                let place = format!("{}:{offset}", here.position.log.numbered(number));
                let reason = format!(
                    "the {} that ends at {place} lies between its rows and what {address} shows",
                    obstacle.kind
                );
                (reason, Remedy::GiveEarlierDefinitions)
            }
        };
        self.reading.warnings.explain(name, reason, remedy);
        found.ok()
    }

    /// `None` if the log between here and the server's present position cannot be read.
    fn ask(&mut self, tables: &[TableName], with_databases: bool, here: Here) -> Result<Option<Vec<Record>>> {
        // The position is taken last, so DDL that ran in the meantime counts as lying between.
        let (records, then) = Catalog::with(&self.settings, |catalog| {
            let mut records = if with_databases { catalog.databases()? } else { Vec::new() };
            for name in tables {
                records.extend(catalog.table(name)?);
            }
            Ok((records, catalog.position()?))
        })?;
        let point = here.point;
        self.ahead.take_if(|ahead| ahead.point() < here.position.point());
        let mut ahead =
            self.ahead.take().unwrap_or_else(|| Lookahead::starting_at(here.bookmark.clone(), here.folds_case));
        let is_bridged = self.bridge(&mut ahead, then, here);
        let ahead = self.ahead.insert(ahead);
        if !is_bridged? {
            self.reading.warnings.warn_once("bridge", &TableName::default(), || {
                let cause = ahead.obstacle.as_ref().map(|error| format!(": {}", error.message())).unwrap_or_default();
                format!(
                    "the table definitions of {} are not used, since a table may have changed: the log from {} to that \
                     server's present position cannot be read{cause}",
                    self.settings.address(),
                    here.position
                )
            });
            return Ok(None);
        }
        let placed = records.into_iter().map(|record| ahead.timeline.take_back(record, point, true));
        Ok(Some(placed.filter(|(from, _)| *from <= point).map(|(_, record)| record).collect()))
    }

    fn bridge(&self, ahead: &mut Lookahead, then: Option<(BinlogName, u64)>, here: Here) -> Result<bool> {
        let is_ahead = |(log, offset): &(BinlogName, u64)| {
            log.stem() == here.position.log.stem() && (log.number, *offset) >= here.point
        };
        let Some((log, offset)) = then.filter(is_ahead) else { return Ok(false) };
        let until = Bound::Offset(log, offset);
        // Files that were picked by hand have their successors beside them, and the server has the latest of all.
        let from_server = SourceSettings { location: Location::Server(self.settings.clone()), ..self.source.clone() };
        Ok(ahead.advance(&self.source.whole_series(), &self.reading, Some(&until), |_, _| {})?
            || ahead.advance(&from_server, &self.reading, Some(&until), |_, _| {})?)
    }
}
