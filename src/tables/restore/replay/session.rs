//! The connection to the target, whose settings are by turns those of a logged statement and those for writing rows.

use std::collections::HashMap;

use crate::base::error::Result;
use crate::base::escape::quoted;
use crate::binlog::format::Flavour;
use crate::binlog::position::BinlogName;
use crate::binlog::settings::{Settings, option};
use crate::change::LoggedQuery;
use crate::input::source::server::Answer;
use crate::schema::sql::rewrite::TRIGGERS_OFF;
use crate::schema::sql::{Author, TableName, quote_identifier, quote_text};
use crate::tables::restore::request::Request;
use crate::tables::restore::survey::Survey;
use crate::tables::target::mysql::{LENIENT_MODE, MySql};
use crate::tables::target::{Attempt, Failure, ServerAddress, Target};

/// Not every server has these.
const OPTIONAL: [&str; 5] = [
    "check_constraint_checks",
    "explicit_defaults_for_timestamp",
    "system_versioning_insert_history",
    "default_collation_for_utf8mb4",
    "character_set_collations",
];

/// A text with no charset would be in that of the connection, which may be a wide one.
const UTC: &str = "_utf8mb4'+00:00'";

pub struct Session {
    pub server: MySql,
    /// The variables as they were last set, in SQL.
    values: HashMap<&'static str, String>,
    /// Those that the server lacks, or does not let this account set.
    lacking: Vec<&'static str>,
    database: Option<String>,
    /// The names of charsets and collations, by the numbers of the latter.
    collations: HashMap<u64, [String; 2]>,
    system_zone: Option<String>,
    /// The source's session whose temporary tables are seen. `None` until one has any.
    thread: Option<u32>,
}

impl Session {
    pub fn connect(address: &ServerAddress, request: &Request) -> Result<Self> {
        let mut server = MySql::connect(&ServerAddress { database: None, ..address.clone() }, &request.options)?;
        server.sets_mode = false;
        // The source has taken each table as it is.
        for variable in ["sql_require_primary_key", "sql_generate_invisible_primary_key"] {
            server.ask(format!("SET {variable} = 0").as_bytes())?;
        }
        // No log has it, and a source seldom means to cut a value.
        server.ask(b"SET group_concat_max_len = 1073741824")?;
        let mut lacking = Vec::new();
        for variable in OPTIONAL {
            if let Answer::Refused(_) = server.ask(format!("SET {variable} = @@{variable}").as_bytes())? {
                lacking.push(variable);
            }
        }
        let system_zone = request.system_zone.clone();
        Ok(Self {
            server,
            values: HashMap::new(),
            lacking,
            database: None,
            collations: HashMap::new(),
            system_zone,
            thread: None,
        })
    }

    pub fn flavour(&self) -> Flavour {
        self.server.flavour
    }

    pub fn can_insert_history(&self) -> bool {
        !self.lacking.contains(&"system_versioning_insert_history")
    }

    pub fn run(&mut self, sql: impl AsRef<[u8]>) -> Attempt<u64> {
        self.server.execute(sql.as_ref())
    }

    pub fn value(&mut self, sql: &str) -> Attempt<String> {
        Ok(self.server.rows(sql)?.into_iter().flatten().next().unwrap_or_default())
    }

    pub fn definition_of(&mut self, table: &TableName) -> Attempt<String> {
        self.set_for_rows(false)?;
        Ok(self.server.rows(&format!("SHOW CREATE TABLE {}", table.quoted()))?.concat().pop().unwrap_or_default())
    }

    /// Whether this is the server that wrote the last of the logs. If that cannot be ruled out, it counts as such.
    pub fn has_written(&mut self, survey: &Survey) -> Result<bool> {
        let Some(position) = &survey.reached.position else { return Ok(false) };
        if self.value("SELECT IF(@@log_bin, @@server_id, -1)")?.parse().ok() != survey.server_id {
            return Ok(false);
        }
        let connection = self.server.catalog.connection();
        let Answer::Given(logs) = connection.ask("SHOW BINARY LOGS")? else { return Ok(true) };
        let named = |row: &Vec<String>| Some((BinlogName::parse(row.first()?)?, row.get(1)?.parse::<u64>().ok()?));
        let logs: Vec<_> = logs.iter().filter_map(named).filter(|(log, _)| log.stem() == position.log.stem()).collect();
        let Some((log, size)) = logs.iter().find(|(log, _)| log.number == position.log.number) else {
            return Ok(logs.first().is_some_and(|(oldest, _)| oldest.number > position.log.number));
        };
        let look = format!("SHOW BINLOG EVENTS IN {} FROM {} LIMIT 1", quoted(&log.name), position.offset);
        Ok(*size >= position.offset
            && !matches!(connection.ask(&look)?, Answer::Refused(refusal) if !refusal.lacks_privilege()))
    }

    pub fn set(&mut self, wanted: &[(&'static str, &str)]) -> Attempt<()> {
        let mut assignments = Vec::new();
        for &(name, value) in wanted {
            if !self.lacking.contains(&name) && self.values.get(name).is_none_or(|known| known != value) {
                assignments.push(format!("{name} = {value}"));
                self.values.insert(name, value.to_owned());
            }
        }
        if assignments.is_empty() {
            return Ok(());
        }
        let sql = format!("SET {}", assignments.join(", "));
        // MySQL lets some be set only between transactions.
        let outcome = match self.run(&sql) {
            Err(Failure::Rejected(_)) => self.server.commit().and_then(|()| self.run(&sql)),
            outcome => outcome,
        };
        outcome.map(drop).inspect_err(|_| self.values.clear())
    }

    /// Call this after statements that may have set anything.
    pub fn forget_settings(&mut self) {
        self.values.clear();
        self.database = None;
    }

    pub fn use_database(&mut self, database: &str) -> Attempt<()> {
        if self.database.as_deref() != Some(database) {
            self.run(format!("USE {}", quote_identifier(database)))?;
            self.database = Some(database.to_owned());
        }
        Ok(())
    }

    /// With 0, no temporary table is seen.
    pub fn use_thread(&mut self, thread: u32) -> Attempt<()> {
        if self.thread.unwrap_or(0) != thread {
            self.run(format!("SET pseudo_thread_id = {thread}"))?;
            self.thread = Some(thread);
        }
        Ok(())
    }

    /// The rows are those that the source has stored, so nothing is checked, and no trigger fires.
    pub fn set_for_rows(&mut self, cascades: bool) -> Attempt<()> {
        self.use_thread(0)?;
        self.set(&[
            ("character_set_client", "utf8mb4"),
            ("character_set_results", "utf8mb4"),
            ("collation_connection", "utf8mb4_general_ci"),
            ("sql_mode", &format!("_utf8mb4'{LENIENT_MODE}'")),
            ("time_zone", UTC),
            ("timestamp", "DEFAULT"),
            ("foreign_key_checks", flag(cascades)),
            ("unique_checks", "1"),
            ("check_constraint_checks", "0"),
            ("system_versioning_insert_history", "1"),
            ("sql_auto_is_null", "0"),
            (TRIGGERS_OFF, "1"),
        ])
    }

    /// Returns whether the statement has used the source's system zone, which is not known.
    pub fn set_for(&mut self, logged: &LoggedQuery) -> Attempt<bool> {
        let (settings, session) = (Settings::of(&logged.query), logged.query.session());
        let zone = settings.time_zone.map(String::from_utf8_lossy);
        let is_system_zone = zone.as_deref() == Some("SYSTEM");
        let zone = self.system_zone.clone().filter(|_| is_system_zone).or(zone.map(String::from));
        let mut defaults = Vec::new();
        for &number in &settings.default_collations {
            defaults.push(self.collation(number)?.join("="));
        }
        let is_mariadb = self.flavour() == Flavour::MariaDb;
        let explicit_defaults = settings
            .explicit_defaults_for_timestamp
            .unwrap_or(!is_mariadb || settings.has(option::EXPLICIT_DEFAULTS_FOR_TIMESTAMP));
        let mut wanted = vec![
            ("sql_mode", logged.dialect.sql_mode.to_string()),
            ("time_zone", zone.map_or(UTC.into(), |zone| format!("_utf8mb4'{}'", zone.replace(['\'', '\\'], "?")))),
            ("timestamp", format!("{}.{:06}", logged.origin.timestamp, settings.microseconds)),
            ("foreign_key_checks", flag(!settings.has(option::NO_FOREIGN_KEY_CHECKS)).into()),
            ("check_constraint_checks", flag(!settings.has(option::NO_CHECK_CONSTRAINT_CHECKS)).into()),
            ("system_versioning_insert_history", flag(settings.has(option::INSERT_HISTORY)).into()),
            ("sql_auto_is_null", flag(settings.has(option::AUTO_IS_NULL)).into()),
            ("explicit_defaults_for_timestamp", flag(explicit_defaults).into()),
            ("auto_increment_increment", session.auto_increment_step.to_string()),
            ("auto_increment_offset", session.auto_increment_offset.to_string()),
            ("lc_time_names", settings.locale.to_string()),
            ("character_set_collations", quote_text(&defaults.join(","))),
            (TRIGGERS_OFF, "NULL".into()),
        ];
        wanted.extend(settings.utf8mb4_collation.map(|number| ("default_collation_for_utf8mb4", number.to_string())));
        if let Some([client, connection, server]) = settings.charsets {
            // What the server has written itself is UTF-8.
            let [client, connection] = match logged.dialect.author {
                Author::Client => [self.collation(client)?[0].clone(), connection.to_string()],
                _ => ["utf8mb4".into(), "utf8mb4_general_ci".into()],
            };
            let (client, server) = (quote_identifier(&client), server.to_string());
            wanted.extend([
                ("character_set_client", client),
                ("collation_connection", connection),
                ("collation_server", server),
            ]);
        }
        self.set(&Vec::from_iter(wanted.iter().map(|(name, value)| (*name, value.as_str()))))?;
        Ok(is_system_zone && self.system_zone.is_none())
    }

    /// The names of its charset and of itself.
    pub fn collation(&mut self, number: u64) -> Attempt<[String; 2]> {
        if !self.collations.contains_key(&number) {
            self.set(&[("collation_connection", &number.to_string())])?;
            let names =
                [self.value("SELECT @@character_set_connection")?, self.value("SELECT @@collation_connection")?];
            self.collations.insert(number, names);
        }
        Ok(self.collations[&number].clone())
    }
}

fn flag(is_on: bool) -> &'static str {
    if is_on { "1" } else { "0" }
}
