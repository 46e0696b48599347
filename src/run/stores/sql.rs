//! Records as the rows of one table in MariaDB, MySQL or PostgreSQL. Each statement is a transaction of its own.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::runtime::Runtime;

use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::base::random;
use crate::change::filter::STATE_TABLE;
use crate::input::source::server::{Answer, Catalog, Rows};
use crate::pipeline::runtime;
use crate::schema::sql::quote_identifier;
use crate::state::leased::{Connect, Record, Records};
use crate::tables::target::postgres::Client;
use crate::tables::target::{Failure, ServerAddress};

const CHECK_STATE_URL: Remedy = Remedy::new(
    "Check STATE_URL. Its account needs SELECT, INSERT, UPDATE, DELETE and CREATE on a database that is there",
);

enum Reply {
    /// With how many rows it has changed.
    Done(Rows, u64),
    Duplicate,
    NoTable,
}

trait Server: Send {
    fn run(&mut self, sql: &str) -> Result<Reply>;
}

struct Table {
    server: Box<dyn Server>,
    /// What follows the table's name in its CREATE TABLE.
    definition: &'static str,
    client: String,
}

fn own_error(error: Error) -> Error {
    let kind = if error.kind() == ErrorKind::Unavailable { ErrorKind::Unavailable } else { ErrorKind::Usage };
    Error::new(kind, format!("the state cannot be reached: {}", error.message().replace("the target ", "")))
        .with_remedy(CHECK_STATE_URL)
}

pub fn on_mysql(address: ServerAddress, database: String, client: String) -> Connect {
    Arc::new(move || {
        let connect = || {
            let mut catalog = Catalog::connect(&address.server)?;
            catalog.connection().rows(&format!("USE {}", quote_identifier(&database)))?;
            catalog.connection().rows("SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'")?;
            // A node of Galera may otherwise answer before it has applied another's write.
            catalog.connection().ask("SET wsrep_sync_wait = 7")?;
            Ok(catalog)
        };
        let definition = "(name VARCHAR(500) PRIMARY KEY, version VARCHAR(64) NOT NULL, content LONGTEXT NOT NULL) \
                          ENGINE=InnoDB CHARSET=ascii COLLATE=ascii_bin";
        Ok(Box::new(Table {
            server: Box::new(MySql(connect().map_err(own_error)?)),
            definition,
            client: client.clone(),
        }))
    })
}

pub fn on_postgres(address: ServerAddress, database: String, client: String) -> Connect {
    Arc::new(move || {
        let runtime = runtime::start()?;
        let connection =
            Client::connect(&address.server, &database, &address.tls, runtime.handle()).map_err(own_error)?;
        let definition = "(name TEXT COLLATE \"C\" PRIMARY KEY, version TEXT NOT NULL, content TEXT NOT NULL)";
        Ok(Box::new(Table {
            server: Box::new(Postgres { connection, runtime: Some(runtime) }),
            definition,
            client: client.clone(),
        }))
    })
}

struct MySql(Catalog);

impl Server for MySql {
    fn run(&mut self, sql: &str) -> Result<Reply> {
        // An account with SUPER could write on, and its lease would then keep a former primary looking alive.
        if !sql.starts_with("SELECT") && !["0", "OFF"].contains(&self.0.variable("read_only")?.as_str()) {
            return Err(Error::unavailable("its server is read-only"));
        }
        let connection = self.0.connection();
        match connection.ask(sql)? {
            Answer::Given(rows) => Ok(Reply::Done(rows, connection.affected_rows())),
            Answer::Refused(refusal) if refusal.code == 1062 => Ok(Reply::Duplicate),
            Answer::Refused(refusal) if refusal.is_missing_table() => Ok(Reply::NoTable),
            // It is read-only, as in the middle of a failover, or full.
            Answer::Refused(refusal) if [1290, 1792, 1836, 1021, 1114].contains(&refusal.code) => {
                Err(Error::unavailable(refusal.message))
            }
            Answer::Refused(refusal) => Err(refusal.into_error(&connection.address)),
        }
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.0.connection().quit();
    }
}

struct Postgres {
    connection: Client,
    runtime: Option<Runtime>,
}

impl Server for Postgres {
    fn run(&mut self, sql: &str) -> Result<Reply> {
        let mut rows = Rows::new();
        let outcome = self.connection.run(sql, &mut |row| {
            rows.push((0..row.len()).map(|index| row.get(index).unwrap_or_default().to_owned()).collect());
            Ok(())
        });
        match outcome {
            Ok(count) => Ok(Reply::Done(rows, count)),
            Err(Failure::Duplicate) => Ok(Reply::Duplicate),
            Err(Failure::Rejected(reason)) if reason.ends_with("(SQLSTATE 42P01)") => Ok(Reply::NoTable),
            Err(failure) => Err(failure.into()),
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Table {
    fn run(&mut self, sql: &str) -> Result<Reply> {
        self.server.run(sql).map_err(own_error)
    }

    /// Names and versions are put into SQL as they are.
    fn literal(text: &str) -> Result<String> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte));
        if is_plain {
            Ok(format!("'{text}'"))
        } else {
            Err(Error::lasting(format!("{STATE_TABLE} has a row that binferry did not write")))
        }
    }

    fn name(&self, key: &str) -> Result<String> {
        Self::literal(&format!("{}/{key}", self.client))
    }

    fn select(&mut self, sql: &str) -> Result<Rows> {
        Ok(if let Reply::Done(rows, _) = self.run(sql)? { rows } else { Rows::new() })
    }
}

impl Records for Table {
    fn get(&mut self, key: &str) -> Result<Option<Record>> {
        let row =
            self.select(&format!("SELECT version, content FROM {STATE_TABLE} WHERE name = {}", self.name(key)?))?.pop();
        let Some([version, content]) = row.and_then(|row| <[String; 2]>::try_from(row).ok()) else { return Ok(None) };
        let content = STANDARD
            .decode(content)
            .map_err(|_| Error::lasting(format!("the row {key} of {STATE_TABLE} is damaged")))?;
        Ok(Some(Record { version, content }))
    }

    fn put(&mut self, key: &str, expected: Option<&str>, content: &[u8]) -> Result<Option<String>> {
        let (name, version, content) = (self.name(key)?, random::id(), STANDARD.encode(content));
        let sql = match expected.map(Self::literal).transpose()? {
            Some(old) => format!(
                "UPDATE {STATE_TABLE} SET version = '{version}', content = '{content}' WHERE name = {name} AND version = {old}"
            ),
            None => {
                format!("INSERT INTO {STATE_TABLE} (name, version, content) VALUES ({name}, '{version}', '{content}')")
            }
        };
        let mut reply = self.run(&sql)?;
        if let Reply::NoTable = reply {
            // PostgreSQL refuses it if another process makes it at the same moment.
            let made = self.run(&format!("CREATE TABLE IF NOT EXISTS {STATE_TABLE} {}", self.definition));
            reply = match self.run(&sql)? {
                Reply::NoTable => made?,
                reply => reply,
            };
        }
        Ok(matches!(reply, Reply::Done(_, 1)).then_some(version))
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        self.run(&format!("DELETE FROM {STATE_TABLE} WHERE name = {}", self.name(key)?)).map(drop)
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>> {
        // A zero follows the slash in ASCII.
        let [first, end] = [self.name(&format!("{folder}/"))?, self.name(&format!("{folder}0"))?];
        let names =
            self.select(&format!("SELECT name FROM {STATE_TABLE} WHERE name > {first} AND name < {end}"))?.concat();
        Ok(names.iter().filter_map(|name| Some(name.rsplit_once('/')?.1.to_owned())).collect())
    }
}
