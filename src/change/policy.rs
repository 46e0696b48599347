//! The settings that decide what is published, and the warnings that are given only once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::filter::Filter;
use super::mask::Masks;
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::schema::layout::Uncertainty;
use crate::sql::TableName;

/// What to do with changes that are logged as SQL text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Statements {
    #[default]
    Publish,
    Skip,
    Stop,
}

#[derive(Clone, Default)]
pub struct Policy {
    pub filter: Filter,
    pub masks: Masks,
    pub statements: Statements,
    pub skips_truncate: bool,
    pub publishes_ddl: bool,
    pub requires_names: bool,
}

impl Policy {
    /// Fails if rows of this table must not go out with numbered columns.
    pub fn admit_numbering(&self, table: &TableName, schema: &Schema) -> Result<()> {
        let reason = match (self.masks.concern(table, schema), self.requires_names) {
            (true, _) => "a rule drops, masks or hashes columns of it",
            (_, true) => "UNKNOWN_COLUMNS is stop",
            _ => return Ok(()),
        };
        Err(Error::lasting(format!(
            "the column names of {table} are unknown, and {reason}. {}",
            Warnings::HOW_TO_GET_NAMES
        )))
    }
}

#[derive(Default)]
pub struct Warnings {
    given: Mutex<BTreeSet<(&'static str, TableName)>>,
    said_statements: AtomicBool,
}

impl Warnings {
    const UNNAMED: &str = "unnamed";
    pub const HOW_TO_GET_NAMES: &str = "To get names, set SCHEMA_FILE to the output of `mariadb-dump --no-data`, \
        set DATABASE_HOST, or set binlog_row_metadata=FULL on the server";

    pub fn warn_once(&self, topic: &'static str, table: &TableName, message: impl FnOnce() -> String) {
        if self.given.lock().unwrap_or_else(PoisonError::into_inner).insert((topic, table.clone())) {
            log::warn!("{}", message());
        }
    }

    pub fn doubt(&self, table: &TableName, doubt: Uncertainty) {
        let topic = if doubt == Uncertainty::Charset { "charset" } else { Self::UNNAMED };
        self.warn_once(topic, table, || match doubt {
            Uncertainty::Unknown => format!(
                "{table}: its column names are unknown, so they are numbered @1, @2. {}",
                Self::HOW_TO_GET_NAMES
            ),
            Uncertainty::Misfit => format!(
                "{table}: its rows do not fit the definition known so far, so the columns are numbered @1, @2. Was it \
                 changed with sql_log_bin=0? {}",
                Self::HOW_TO_GET_NAMES
            ),
            Uncertainty::Charset => format!(
                "{table}: the charset that it takes from its database is unknown, so its text is read as UTF-8, or \
                 else as bytes. Set SCHEMA_FILE or DATABASE_HOST, or set binlog_row_metadata=FULL on the server"
            ),
        });
    }

    pub fn statements(&self, handling: Statements) {
        if self.said_statements.load(Ordering::Relaxed) || self.said_statements.swap(true, Ordering::Relaxed) {
            return;
        }
        let consequence = match handling {
            Statements::Skip => "they are not published unless STATEMENT_EVENTS=publish",
            _ => "their messages say what was asked and not which rows changed",
        };
        log::warn!(
            "the log has changes as SQL text, and {consequence}; binlog_format=ROW on the server gives whole rows"
        );
    }

    /// The tables that have been published with numbered columns.
    pub fn unnamed_tables(&self) -> Vec<TableName> {
        let given = self.given.lock().unwrap_or_else(PoisonError::into_inner);
        given.iter().filter(|(topic, _)| *topic == Self::UNNAMED).map(|(_, table)| table.clone()).collect()
    }
}
