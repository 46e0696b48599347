//! Tells cheaply that a transaction copies no masked value, as nearly none does.

use rustc_hash::FxHashSet;

use super::mask_spreader::MaskSpreader;
use crate::base::error::Result;
use crate::binlog::event::{Event, Role};
use crate::binlog::query::{self, Query};
use crate::binlog::table_map::{self, TableMap};
use crate::input::reader::transaction_events::each_event;
use crate::input::source::SegmentRange;
use crate::schema::sql::TableName;
use crate::schema::sql::reach::{only_table, plain_spelling};

const MOST_TABLES: usize = 50_000;

/// The tables that have no masks under one schema.
#[derive(Default)]
pub struct PlainTransactions {
    /// The descriptions in their table maps.
    mapped: FxHashSet<Vec<u8>>,
    /// Their spellings in statements, each followed by a zero and the session's database.
    spelled: FxHashSet<Vec<u8>>,
    key: Vec<u8>,
}

impl PlainTransactions {
    /// `false` says nothing.
    pub fn is_plain(&mut self, ranges: &[SegmentRange], spreader: &MaskSpreader) -> Result<bool> {
        if self.mapped.len() + self.spelled.len() > MOST_TABLES {
            *self = Self::default();
        }
        let mut is_plain = true;
        each_event(ranges, |_, _, event| {
            is_plain = is_plain && self.require_plain(event, spreader).is_some();
            Ok(())
        })?;
        Ok(is_plain)
    }

    #[inline]
    fn require_plain(&mut self, event: &Event, spreader: &MaskSpreader) -> Option<()> {
        match event.header.role() {
            Role::Annotation => plain_spelling(query::annotation(event)).map(drop),
            Role::TableMap => {
                let (_, description) = table_map::split_id(event.body).ok()?;
                if !self.mapped.contains(description) {
                    let (database, table) = TableMap::names(description).ok()?;
                    spreader.is_unmasked_by_rules(&TableName { database, table }).then_some(())?;
                    self.mapped.insert(description.into());
                }
                Some(())
            }
            Role::Query => self.require_plain_query(&Query::parse(event, &mut Vec::new()).ok()?, spreader),
            _ => Some(()),
        }
    }

    fn require_plain_query(&mut self, query: &Query, spreader: &MaskSpreader) -> Option<()> {
        if matches!(query.sql, b"BEGIN" | b"COMMIT") {
            return Some(());
        }
        self.key.clear();
        for part in [plain_spelling(query.sql)?, b"\0", query.database.as_bytes()] {
            self.key.extend_from_slice(part);
        }
        if !self.spelled.contains(&self.key) {
            only_table(query.sql, query.database).filter(|name| spreader.is_unmasked_table(name))?;
            self.spelled.insert(self.key.clone());
        }
        Some(())
    }
}
