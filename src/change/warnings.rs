//! The warnings that are given only once for each table.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::base::error::{Error, Remedy};
use crate::schema::layout::TableUncertainty;
use crate::schema::sql::TableName;

pub const GIVE_DEFINITIONS: Remedy = Remedy::new(
    "Set SCHEMA_FILE to the output of `mariadb-dump --no-data`, set DATABASE_HOST, or set \
     binlog_row_metadata=FULL on the server",
);
/// Only the log's own metadata, or a dump from before the change, can name the rows.
const GIVE_EARLIER_DEFINITIONS: Remedy = Remedy::new(
    "Set SCHEMA_FILE to a dump from before that change; for later rows, binlog_row_metadata=FULL on the server \
     avoids this",
);
const PUBLISH_STATEMENTS: Remedy = Remedy::new("To publish them, set STATEMENT_EVENTS=publish");

#[derive(Default)]
pub struct Warnings {
    /// The tables that have been warned about, by topic.
    given: Mutex<HashMap<String, BTreeSet<TableName>>>,
    /// Why the live server could not name a table.
    explanations: Mutex<HashMap<TableName, String>>,
    /// The first of the warnings, in words.
    texts: Mutex<Vec<String>>,
    said_statements: AtomicBool,
    is_silent: bool,
}

impl Warnings {
    const UNNAMED: &str = "unnamed";

    /// For a look ahead at what the run itself will tell of.
    pub fn silent() -> Self {
        Self { is_silent: true, said_statements: true.into(), ..Self::default() }
    }

    pub fn warn_once(&self, topic: &str, table: &TableName, message: impl FnOnce() -> String) {
        let is_new = self
            .given
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(topic.to_owned())
            .or_default()
            .insert(table.clone());
        if is_new && !self.is_silent {
            self.say(message());
        }
    }

    fn say(&self, text: String) {
        const MOST_KEPT: usize = 100;
        log::warn!("{text}");
        let mut texts = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        if texts.len() < MOST_KEPT {
            texts.push(text);
        }
    }

    pub fn all(&self) -> Vec<String> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Leaves the reason to give if the table turns out to have no names.
    pub fn explain(&self, table: &TableName, reason: String) {
        self.explanations.lock().unwrap_or_else(PoisonError::into_inner).insert(table.clone(), reason);
    }

    /// The same, unless a reason was left already. The scan runs ahead of the row that the earlier one is for.
    pub fn explain_if_unexplained(&self, table: &TableName, reason: String) {
        self.explanations.lock().unwrap_or_else(PoisonError::into_inner).entry(table.clone()).or_insert(reason);
    }

    /// `problem`, and why the server could not settle it if a reason was left.
    pub fn with_reason(&self, table: &TableName, problem: &str) -> String {
        match self.explanations.lock().unwrap_or_else(PoisonError::into_inner).get(table) {
            Some(reason) => format!("{problem}; {reason}"),
            None => problem.to_owned(),
        }
    }

    /// The error for a table that lacks a definition: `problem`, with the reason for it if one was left.
    pub fn explained(&self, table: &TableName, problem: &str) -> Error {
        match self.explanations.lock().unwrap_or_else(PoisonError::into_inner).get(table) {
            Some(reason) => Error::lasting(format!("{problem}; {reason}")).with_remedy(GIVE_EARLIER_DEFINITIONS),
            None => Error::lasting(problem).with_remedy(GIVE_DEFINITIONS),
        }
    }

    pub fn numbered(&self, table: &TableName, uncertainty: TableUncertainty) {
        let problem = match uncertainty {
            TableUncertainty::Unknown => "its column names are unknown, so they are numbered @1, @2",
            TableUncertainty::Misfit => {
                "its rows do not fit the definition known so far, as after a change with sql_log_bin=0, so the \
                 columns are numbered @1, @2"
            }
        };
        self.warn_once(Self::UNNAMED, table, || self.explained(table, &format!("{table}: {problem}")).to_string());
    }

    pub fn statements(&self, are_skipped: bool) {
        if self.said_statements.load(Ordering::Relaxed) || self.said_statements.swap(true, Ordering::Relaxed) {
            return;
        }
        const HINT: &str = "binlog_format=ROW on the server gives whole rows";
        if are_skipped {
            let problem = format!("the log has changes as SQL text, and they are not published; {HINT}");
            self.say(PUBLISH_STATEMENTS.after(&problem));
        } else {
            self.say(format!(
                "the log has changes as SQL text, and their messages say what was asked and not which rows changed; {HINT}"
            ));
        }
    }

    /// The tables that have been published with numbered columns.
    pub fn unnamed_tables(&self) -> Vec<TableName> {
        let given = self.given.lock().unwrap_or_else(PoisonError::into_inner);
        given.get(Self::UNNAMED).into_iter().flatten().cloned().collect()
    }
}
