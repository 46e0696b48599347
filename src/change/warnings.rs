//! The warnings that are given only once for each table.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Remedy};
use crate::schema::layout::TableUncertainty;
use crate::sql::TableName;

#[derive(Default)]
pub struct Warnings {
    /// The tables that have been warned about, by topic.
    given: Mutex<HashMap<String, BTreeSet<TableName>>>,
    /// Why the live server could not name a table.
    explanations: Mutex<HashMap<TableName, String>>,
    said_statements: AtomicBool,
}

impl Warnings {
    const UNNAMED: &str = "unnamed";

    pub fn warn_once(&self, topic: &str, table: &TableName, message: impl FnOnce() -> String) {
        let is_new = self
            .given
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(topic.to_owned())
            .or_default()
            .insert(table.clone());
        if is_new {
            log::warn!("{}", message());
        }
    }

    /// Leaves the reason to give if the table turns out to have no names.
    pub fn explain(&self, table: &TableName, reason: String) {
        self.explanations.lock().unwrap_or_else(PoisonError::into_inner).insert(table.clone(), reason);
    }

    /// The same, unless a reason was left already. The scan runs ahead of the row that the earlier one is for.
    pub fn explain_if_unexplained(&self, table: &TableName, reason: String) {
        self.explanations.lock().unwrap_or_else(PoisonError::into_inner).entry(table.clone()).or_insert(reason);
    }

    /// The error for a table that lacks a definition: `problem`, with the reason for it if one was left.
    pub fn explained(&self, table: &TableName, problem: &str) -> Error {
        match self.explanations.lock().unwrap_or_else(PoisonError::into_inner).get(table) {
            Some(reason) => Error::lasting(format!("{problem}; {reason}")).with_remedy(Remedy::GiveEarlierDefinitions),
            None => Error::lasting(problem).with_remedy(Remedy::GiveDefinitions),
        }
    }

    pub fn uncertain(&self, table: &TableName, uncertainty: TableUncertainty) {
        let (topic, problem) = match uncertainty {
            TableUncertainty::Unknown => (Self::UNNAMED, "its column names are unknown, so they are numbered @1, @2"),
            TableUncertainty::Misfit => (
                Self::UNNAMED,
                "its rows do not fit the definition known so far, as after a change with sql_log_bin=0, so the \
                 columns are numbered @1, @2",
            ),
            TableUncertainty::Charset => (
                "charset",
                "the charset of some of its columns is unknown, so their text is read as UTF-8, or else as bytes",
            ),
        };
        self.warn_once(topic, table, || self.explained(table, &format!("{table}: {problem}")).to_string());
    }

    pub fn statements(&self, are_skipped: bool) {
        if self.said_statements.load(Ordering::Relaxed) || self.said_statements.swap(true, Ordering::Relaxed) {
            return;
        }
        const HINT: &str = "binlog_format=ROW on the server gives whole rows";
        if are_skipped {
            let problem = format!("the log has changes as SQL text, and they are not published; {HINT}");
            log::warn!("{}", Remedy::PublishStatements.after(&problem));
        } else {
            log::warn!(
                "the log has changes as SQL text, and their messages say what was asked and not which rows changed; {HINT}"
            );
        }
    }

    /// The tables that have been published with numbered columns.
    pub fn unnamed_tables(&self) -> Vec<TableName> {
        let given = self.given.lock().unwrap_or_else(PoisonError::into_inner);
        given.get(Self::UNNAMED).into_iter().flatten().cloned().collect()
    }
}
