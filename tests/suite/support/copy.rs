//! A target of any kind, with the binferry that copies into it.

use std::path::Path;

use rusqlite::types::Value;
use rustix::process::Signal;
use tempfile::TempDir;

use super::binferry::{Binferry, Run};
use super::database::{Database, WITH_GTIDS};
use super::postgres::Postgres;

pub enum Target {
    Database(Box<Database>),
    Postgres(Postgres),
    Sqlite(TempDir),
}

pub struct Copy {
    pub target: Target,
    pub binferry: Binferry,
}

/// A source whose account has all that a copy may need.
pub fn start_source(extra: &str) -> Database {
    let mut source = Database::start(&format!("{WITH_GTIDS} {extra}"));
    source.run("GRANT LOCK TABLES ON *.* TO cdc");
    source
}

impl Target {
    pub fn database(extra: &str) -> Self {
        let mut database = Database::start_as_target(extra);
        database.run("CREATE USER ferry IDENTIFIED BY 'p@ss $word'; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, TRIGGER ON *.* TO ferry");
        Self::Database(database.into())
    }

    pub fn postgres() -> Self {
        Self::Postgres(Postgres::start(""))
    }

    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    /// One with a new state.
    pub fn binferry_for(&self, source: &Database) -> Binferry {
        let binferry = source.reach(&Binferry::new()).with("PRODUCER_HOST", self.url(self.port()));
        if matches!(self, Self::Sqlite(_)) { binferry.with("DATABASE_NAME", "d") } else { binferry }
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Database(database) => database.port,
            Self::Postgres(postgres) => postgres.port,
            Self::Sqlite(_) => 0,
        }
    }

    pub fn url(&self, port: u16) -> String {
        match self {
            Self::Database(_) => format!("mariadb://ferry:p@ss $word@localhost:{port}"),
            Self::Postgres(_) => format!("postgres://ferry:p@ss $word@localhost:{port}/copy"),
            Self::Sqlite(home) => format!("sqlite:{}/copy.db", home.path().display()),
        }
    }

    /// Names are in double quotes on every kind.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Vec<String>> {
        match self {
            Self::Database(database) => {
                database.run("SET sql_mode = 'ANSI_QUOTES'");
                database.rows(sql)
            }
            Self::Postgres(postgres) => postgres.rows(sql),
            Self::Sqlite(home) => sqlite_rows(&home.path().join("copy.db"), sql),
        }
    }

    #[track_caller]
    pub fn run(&mut self, statements: &str) {
        statements.split(';').for_each(|sql| drop(self.rows(sql)));
    }

    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        self.rows(sql).concat().join(" ")
    }

    /// Whether the server takes a statement.
    pub fn takes(&mut self, sql: &str) -> bool {
        match self {
            Self::Database(database) => database.try_run(&format!("SET sql_mode = DEFAULT; {sql}")).is_ok(),
            Self::Postgres(postgres) => {
                postgres.psql("ferry", "copy").args(["-c", sql]).output().unwrap().status.success()
            }
            Self::Sqlite(_) => unimplemented!("no test asks this of a file"),
        }
    }

    pub fn crash(&mut self) {
        match self {
            Self::Database(database) => database.restart(Signal::KILL),
            Self::Postgres(postgres) => postgres.restart(Signal::KILL),
            Self::Sqlite(_) => {}
        }
    }
}

impl Copy {
    pub fn new(source: &Database, target: Target) -> Self {
        Self { binferry: target.binferry_for(source), target }
    }

    /// One in a second server of the source's kind, or of TEST_TARGET, and one in PostgreSQL.
    pub fn in_both(source: &Database) -> [Self; 2] {
        [Target::database(""), Target::postgres()].map(|target| Self::new(source, target))
    }

    pub fn in_all(source: &Database) -> [Self; 3] {
        [Target::database(""), Target::postgres(), Target::sqlite()].map(|target| Self::new(source, target))
    }

    pub fn is_in_postgres(&self) -> bool {
        matches!(self.target, Target::Postgres(_))
    }

    pub fn set(&mut self, pairs: &str) {
        self.binferry = self.binferry.with_all(pairs);
    }

    /// Catches up. No row may have drifted, and no table may need another load.
    #[track_caller]
    pub fn follow(&self) -> Run {
        self.binferry.once().ok().never_says(&["drifted", "loaded again"])
    }

    #[track_caller]
    pub fn verify(&self) {
        let run = self.binferry.run(["verify"]);
        assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
    }

    /// Holds the two servers' answers against each other, with no part of binferry between them.
    #[track_caller]
    pub fn assert_equal(&mut self, source: &mut Database, queries: &str) {
        for sql in queries.split(';') {
            let mut expected = source.rows(&sql.replace('"', "`"));
            let mut found = self.target.rows(sql);
            expected.sort();
            found.sort();
            assert_eq!(found, expected, "{sql}");
        }
    }
}

/// The file is the database `d`.
#[track_caller]
fn sqlite_rows(path: &Path, sql: &str) -> Vec<Vec<String>> {
    let connection = rusqlite::Connection::open_in_memory().unwrap();
    connection.execute("ATTACH ? AS d", [path.to_str()]).unwrap();
    let mut statement = connection.prepare(sql).expect(sql);
    let count = statement.column_count();
    let text = |value| match value {
        Value::Null => "NULL".into(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => text,
        Value::Blob(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
    };
    let rows = statement.query_map([], |row| (0..count).map(|index| row.get(index).map(text)).collect());
    rows.unwrap().collect::<Result<_, _>>().expect(sql)
}
