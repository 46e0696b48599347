//! Tells cheaply that a transaction copies no masked value anywhere new, as nearly none does.

use rustc_hash::FxHashMap;

use super::harmless_statements::HarmlessStatements;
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

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plainness {
    /// Its statements are plain, and of tables that have no masks.
    Unmasked,
    /// Each is that, or like one whose trace has changed nothing.
    Harmless,
    Unknown,
}

/// What has been found under one schema.
#[derive(Default)]
pub struct PlainTransactions {
    /// Whether a table has no masks, by the description in its table map.
    mapped: FxHashMap<Vec<u8>, bool>,
    /// The same by its spelling in statements, followed by a zero and the session's database.
    spelled: FxHashMap<Vec<u8>, bool>,
    harmless: HarmlessStatements,
    /// The text of the statement whose rows follow, and the descriptions of its table maps so far.
    annotation: Vec<u8>,
    descriptions: Vec<u8>,
    has_masked_table: bool,
    key: Vec<u8>,
}

impl PlainTransactions {
    pub fn judge(&mut self, ranges: &[SegmentRange], spreader: &MaskSpreader) -> Result<Plainness> {
        if self.tables_in_use() > MOST_TABLES {
            *self = Self::default();
        }
        self.harmless.forget_unknown();
        self.begin_statement(&[]);
        let mut worst = Plainness::Unmasked;
        each_event(ranges, |_, _, event| {
            worst = worst.max(self.judge_event(event, spreader).unwrap_or(Plainness::Unknown));
            Ok(())
        })?;
        Ok(worst)
    }

    /// The transaction that was judged last has been traced, and has changed nothing.
    pub fn learn_as_harmless(&mut self) {
        self.harmless.learn_unknown(self.tables_in_use());
    }

    fn tables_in_use(&self) -> usize {
        self.mapped.len() + self.spelled.len()
    }

    fn begin_statement(&mut self, annotation: &[u8]) {
        annotation.clone_into(&mut self.annotation);
        self.descriptions.clear();
        self.has_masked_table = false;
    }

    /// `None` if it cannot be read.
    #[inline]
    fn judge_event(&mut self, event: &Event, spreader: &MaskSpreader) -> Option<Plainness> {
        match event.header.role() {
            Role::Annotation => self.begin_statement(query::annotation(event)),
            Role::TableMap => {
                let (_, description) = table_map::split_id(event.body).ok()?;
                let is_unmasked = match self.mapped.get(description) {
                    Some(&known) => known,
                    None => {
                        let (database, table) = TableMap::names(description).ok()?;
                        let found = spreader.is_unmasked_by_rules(&TableName { database, table });
                        *self.mapped.entry(description.into()).or_insert(found)
                    }
                };
                self.descriptions.extend_from_slice(description);
                self.has_masked_table |= !is_unmasked;
                return Some(if is_unmasked { Plainness::Unmasked } else { Plainness::Harmless });
            }
            Role::Rows | Role::RowsFragment if !self.descriptions.is_empty() => {
                let text = &self.annotation;
                let is_plain = text.is_empty() || !self.has_masked_table && plain_spelling(text).is_some();
                let verdict = (!is_plain).then(|| self.harmless.knows(text, &self.descriptions));
                self.descriptions.clear();
                return Some(verdict.map_or(Plainness::Unmasked, Plainness::by_knowledge));
            }
            Role::Query => {
                self.begin_statement(&[]);
                return Some(self.judge_query(&Query::parse(event, &mut Vec::new()).ok()?, spreader));
            }
            _ => {}
        }
        Some(Plainness::Unmasked)
    }

    fn judge_query(&mut self, query: &Query, spreader: &MaskSpreader) -> Plainness {
        if matches!(query.sql, b"BEGIN" | b"COMMIT") || self.is_of_unmasked_table(query, spreader) {
            return Plainness::Unmasked;
        }
        Plainness::by_knowledge(self.harmless.knows(query.sql, query.database.as_bytes()))
    }

    fn is_of_unmasked_table(&mut self, query: &Query, spreader: &MaskSpreader) -> bool {
        let Some(spelling) = plain_spelling(query.sql) else { return false };
        self.key.clear();
        for part in [spelling, b"\0", query.database.as_bytes()] {
            self.key.extend_from_slice(part);
        }
        if let Some(&known) = self.spelled.get(&self.key) {
            return known;
        }
        let found = only_table(query.sql, query.database).is_some_and(|name| spreader.is_unmasked_table(&name));
        *self.spelled.entry(self.key.clone()).or_insert(found)
    }
}

impl Plainness {
    fn by_knowledge(is_known: bool) -> Self {
        if is_known { Self::Harmless } else { Self::Unknown }
    }
}
