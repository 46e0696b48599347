//! A schema that moves along the log.

use std::sync::Arc;

use super::record::{DatabaseDef, Record};
use super::snapshot::Schema;
use super::sql::TableName;

/// A schema that is being moved along the log, with the records that nobody has collected yet.
#[derive(Clone, Default)]
pub struct SchemaHistory {
    pub(super) schema: Arc<Schema>,
    uncollected: Vec<Record>,
}

impl SchemaHistory {
    pub fn new(schema: Schema) -> Self {
        Self { schema: Arc::new(schema), uncollected: Vec::new() }
    }

    /// The pointer changes whenever the schema does, as long as the caller holds a clone.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn record(&mut self, record: Record) {
        Arc::make_mut(&mut self.schema).replay(&record);
        self.uncollected.push(record);
    }

    pub fn set_complete(&mut self, name: &TableName, is_complete: bool) {
        if self.schema.is_complete(name) != is_complete {
            self.record(Record::Complete { name: name.clone(), is_complete });
        }
    }

    #[inline]
    pub fn has_uncollected(&self) -> bool {
        !self.uncollected.is_empty()
    }

    pub fn collect(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.uncollected)
    }

    /// Takes a record from a less trusted source, where it fills a blank.
    pub fn complete_with(&mut self, record: Record) {
        match &record {
            Record::Database { name, definition } => {
                let known = self.schema.database(name).unwrap_or_default();
                let is_blank = known.charset.is_none() || known.assumed_charset;
                if is_blank && definition.charset.is_some() && !definition.assumed_charset {
                    let definition = DatabaseDef { has_all_tables: known.has_all_tables, ..*definition };
                    self.record(Record::Database { name: name.clone(), definition });
                }
            }
            Record::Table { name, definition } => match self.schema.table(name) {
                None => self.record(record),
                Some(known) => {
                    if let Some(completed) = known.completed_by(definition) {
                        self.record(Record::Table { name: name.clone(), definition: Arc::new(completed) });
                    }
                }
            },
            _ => {}
        }
    }
}
