//! The databases in which the tables are built. Every database that a statement names is replaced by one of them, so
//! no statement can reach anything else on the target.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use regex::Regex;

use super::session::Session;
use crate::base::error::{Error, Result};
use crate::binlog::charset::Charset;
use crate::schema::sql::rewrite::with_databases;
use crate::schema::sql::{Dialect, TableName, quote_identifier, quote_text, same_name};
use crate::tables::restore::inventory::plain_name;
use crate::tables::target::Attempt;

const PREFIX: &str = "binferry_restore_";

pub struct Staging {
    /// Also the name of a lock that is held while they are in use, and of a database for statements that have none.
    pub id: String,
    /// For each database of the source or the target.
    databases: BTreeMap<String, String>,
    /// Those that are there, each with whether the dump or the log has made it.
    made: BTreeMap<String, bool>,
    /// All that a qualified name could mean, in lower case.
    names: HashSet<TableName>,
    /// For a database whose own is not known.
    pub charset: Charset,
}

fn in_lower_case(name: &TableName) -> TableName {
    TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
}

impl Staging {
    /// Drops what restores that were killed have left. `places` are the tables that this one is to give.
    pub fn begin(
        session: &mut Session,
        places: &[TableName],
        built: &HashSet<TableName>,
        charset: Charset,
    ) -> Result<Self> {
        let id = format!("{PREFIX}{:08x}", crc32fast::hash(format!("{places:?}").as_bytes()));
        // The session of one that was killed may still be at work on its last statement.
        if let Ok(holder) = session.value(&format!("SELECT IS_USED_LOCK('{id}')"))?.parse::<u64>() {
            session.server.ask(format!("KILL CONNECTION {holder}").as_bytes())?;
        }
        if session.value(&format!("SELECT GET_LOCK('{id}', 20)"))? != "1" {
            return Err(Error::unavailable("an earlier restore of these tables is still at work on the target"));
        }
        let mut databases = session.server.rows("SHOW DATABASES")?.concat();
        let staged = Regex::new(&format!("^{PREFIX}[0-9a-f]{{8}}(_[0-9]+)?$")).expect("the pattern is valid");
        for left in databases.extract_if(.., |name| staged.is_match(name)) {
            let lock = quote_text(left.get(..id.len()).unwrap_or(&left));
            if left.starts_with(&id) || session.value(&format!("SELECT IS_FREE_LOCK({lock})"))? == "1" {
                session.run(format!("DROP DATABASE IF EXISTS {}", quote_identifier(&left)))?;
            }
        }
        let found = session.server.rows("SELECT table_schema, table_name FROM information_schema.tables")?;
        let found = found.iter().map(|row| TableName::new(&row[0], &row[1]));
        let names = found.chain(built.iter().map(|key| plain_name(key).0)).map(|name| in_lower_case(&name)).collect();
        databases.extend(built.iter().map(|name| name.database.clone()));
        let databases =
            databases.into_iter().enumerate().map(|(number, name)| (name, format!("{id}_{number}"))).collect();
        session.run(format!("CREATE DATABASE {id}"))?;
        Ok(Self { made: [(id.clone(), false)].into(), id, databases, names, charset })
    }

    /// A server may take a name in any case.
    pub fn database(&self, name: &str) -> Option<&str> {
        let in_any_case = || self.databases.iter().find(|(known, _)| same_name(known, name)).map(|(_, staged)| staged);
        self.databases.get(name).or_else(in_any_case).map(String::as_str)
    }

    /// The source's name for one of them.
    pub fn source_of(&self, staged: &str) -> Option<&str> {
        self.databases.iter().find(|(_, known)| *known == staged).map(|(name, _)| name.as_str())
    }

    pub fn staged_databases(&self) -> impl Iterator<Item = (&str, &str)> {
        self.databases.iter().map(|(name, staged)| (name.as_str(), staged.as_str()))
    }

    pub fn place(&self, key: &TableName) -> TableName {
        TableName::new(self.database(&key.database).unwrap_or(&self.id), plain_name(key).0.table)
    }

    pub fn rewritten<'a>(&self, sql: &'a [u8], dialect: Dialect) -> Cow<'a, [u8]> {
        with_databases(sql, dialect, |name| self.database(name), |name| self.names.contains(&in_lower_case(name)))
    }

    /// Makes it if need be, and returns its name.
    pub fn ensure(&mut self, session: &mut Session, database: &str) -> Attempt<String> {
        let staged = self.database(database).unwrap_or(&self.id).to_owned();
        if !self.made.contains_key(&staged) {
            session.run(format!("CREATE DATABASE {staged} CHARACTER SET {}", self.charset.name()))?;
            self.made.insert(staged.clone(), false);
        }
        Ok(staged)
    }

    /// Whether it has the charset that it had on the source.
    pub fn is_defined(&self, database: &str) -> bool {
        self.database(database).is_some_and(|staged| self.made.get(staged) == Some(&true))
    }

    /// A statement has made or dropped it.
    pub fn note(&mut self, staged: &str, is_there: bool) {
        self.made.remove(staged);
        self.made.extend(is_there.then(|| (staged.to_owned(), true)));
    }

    pub fn drop_all(&self, session: &mut Session) -> Attempt<()> {
        session.set_for_rows(false)?;
        self.made.keys().try_for_each(|staged| session.run(format!("DROP DATABASE IF EXISTS {staged}")).map(drop))
    }
}
