//! The warnings that are given only once for each table.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::Remedy;
use crate::schema::layout::Uncertainty;
use crate::sql::TableName;

#[derive(Default)]
pub struct Warnings {
    given: Mutex<BTreeSet<(String, TableName)>>,
    /// Why the live server could not name a table, and what would.
    explanations: Mutex<HashMap<TableName, (String, Remedy)>>,
    said_statements: AtomicBool,
}

impl Warnings {
    const UNNAMED: &str = "unnamed";

    pub fn warn_once(&self, topic: &str, table: &TableName, message: impl FnOnce() -> String) {
        let is_new =
            self.given.lock().unwrap_or_else(PoisonError::into_inner).insert((topic.to_owned(), table.clone()));
        if is_new {
            log::warn!("{}", message());
        }
    }

    /// Leaves the reason to give if the table turns out to have no names.
    pub fn explain(&self, table: &TableName, reason: String, remedy: Remedy) {
        self.explanations.lock().unwrap_or_else(PoisonError::into_inner).insert(table.clone(), (reason, remedy));
    }

    /// `problem`, with the reason for it if one was left, and the remedy.
    pub fn explained(&self, table: &TableName, problem: &str) -> (String, Remedy) {
        match self.explanations.lock().unwrap_or_else(PoisonError::into_inner).get(table) {
            Some((reason, remedy)) => (format!("{problem}; {reason}"), remedy.clone()),
            None => (problem.to_owned(), Remedy::GiveDefinitions),
        }
    }

    pub fn uncertain(&self, table: &TableName, uncertainty: Uncertainty) {
        let (topic, problem) = match uncertainty {
            Uncertainty::Unknown => (Self::UNNAMED, "its column names are unknown, so they are numbered @1, @2"),
            Uncertainty::Misfit => (
                Self::UNNAMED,
                "its rows do not fit the definition known so far, as after a change with sql_log_bin=0, so the \
                 columns are numbered @1, @2",
            ),
            Uncertainty::Charset => (
                "charset",
                "the charset of some of its columns is unknown, so their text is read as UTF-8, or else as bytes",
            ),
        };
        self.warn_once(topic, table, || {
            let (cause, remedy) = self.explained(table, &format!("{table}: {problem}"));
            remedy.after(&cause)
        });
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
        given.iter().filter(|(topic, _)| topic == Self::UNNAMED).map(|(_, table)| table.clone()).collect()
    }
}
