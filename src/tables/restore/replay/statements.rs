//! Changes that were logged as text.

use super::replayer::Replayer;
use crate::base::error::{Error, Result};
use crate::change::{EmitResult, LoggedQuery};
use crate::input::source::server::Answer;
use crate::schema::sql::mentions::has_any_word;
use crate::schema::sql::rewrite::with_pinned_database;
use crate::schema::sql::{Cursor, TableName};
use crate::tables::restore::inventory::plain_name;
use crate::tables::restore::request::place_of;
use crate::tables::target::Target;

/// What a statement counts as towards the next commit, beside its text.
const STATEMENT_BYTES: usize = 4 << 10;

impl Replayer<'_> {
    pub fn take_statement(&mut self, logged: &LoggedQuery, cursor: Cursor) -> EmitResult {
        let written = self.inventory.take_statement(logged, cursor);
        let Some(table) = written.iter().find(|key| self.is_built(key)) else { return Ok(()) };
        let place = || place_of(&logged.origin);
        self.flush(place)?;
        if logged.query.sql.len() < 1024 && has_any_word(cursor, &["TRUNCATE"]) {
            self.close_tables(&written)?;
        }
        if !logged.is_undone {
            self.end_undoing()?;
        } else if !std::mem::replace(&mut self.is_undoing, true) {
            self.session.run("SAVEPOINT undone").map_err(Error::from)?;
        }
        self.prepare_for(logged, logged.query.database)?;
        let sql = self.staging.rewritten(logged.query.sql, logged.dialect);
        let answer = self.session.server.ask(&with_pinned_database(sql, logged.dialect, logged.query.database))?;
        let what = || format!("the statement on {} at {}", plain_name(table).0, place());
        match (answer, logged.query.error_code) {
            (Answer::Given(()), 0) => {}
            (Answer::Refused(refusal), logged) if refusal.code == logged => {}
            (Answer::Refused(refusal), _) => {
                return Err(self.explain(self.session.server.failure(refusal), &what()).into());
            }
            (Answer::Given(()), code) => {
                let problem = format!(
                    "{} has failed on the source with error {code}, and the log does not say how far it came; end before it with --to",
                    what()
                );
                return Err(Error::lasting(problem).into());
            }
        }
        Ok(self.commit_if_due(logged.query.sql.len() + STATEMENT_BYTES)?)
    }

    pub fn commit_if_due(&mut self, bytes: usize) -> Result<()> {
        const COMMIT_BYTES: usize = 32 << 20;
        self.uncommitted_bytes += bytes;
        if self.uncommitted_bytes > COMMIT_BYTES && !self.is_undoing {
            self.uncommitted_bytes = 0;
            self.session.server.commit()?;
        }
        Ok(())
    }

    /// Makes the session like the one that ran the statement.
    pub fn prepare_for(&mut self, logged: &LoggedQuery, database: &str) -> EmitResult {
        let refused = |this: &Self, failure| {
            this.explain(failure, &format!("the settings of the statement at {}", place_of(&logged.origin)))
        };
        let variables = std::mem::take(&mut self.variables);
        let (users, others): (Vec<_>, Vec<_>) = variables.iter().partition(|variable| variable.is_users());
        for variable in users {
            let assignment = variable.assignment(&mut self.session)?;
            let set = self
                .session
                .set(&[("character_set_client", "utf8mb4")])
                .and_then(|()| self.session.run(format!("SET {assignment}")));
            set.map_err(|failure| refused(self, failure))?;
        }
        let assignments =
            others.iter().map(|variable| variable.assignment(&mut self.session)).collect::<Result<Vec<_>, _>>()?;
        let mut prepare = || {
            let database = self.staging.ensure(&mut self.session, database)?;
            self.session.use_database(&database)?;
            self.session.use_thread(if logged.query.is_thread_specific { logged.query.thread_id } else { 0 })?;
            let guesses_zone = self.session.set_for(logged)?;
            if !assignments.is_empty() {
                self.session.run(format!("SET {}", assignments.join(", ")))?;
            }
            Ok(guesses_zone)
        };
        if prepare().map_err(|failure| refused(self, failure))? {
            self.request.options.warnings.warn_once("zone", &TableName::default(), || {
                "statements have used the source's system time zone, which the log does not name; if the target's is another, give --time-zone".into()
            });
        }
        Ok(())
    }
}
