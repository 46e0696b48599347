use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use rustix::process::Signal;
use tempfile::TempDir;

use super::binferry::Binferry;
use super::{Process, free_port, output_of, wait_for};

/// A throwaway MariaDB with ROW logging and a database `d`; or a MySQL, if TEST_MYSQLD names one.
pub struct Database {
    process: Process,
    pub connection: Conn,
    pub port: u16,
    options: Vec<String>,
    home: TempDir,
}

pub fn is_mysql() -> bool {
    std::env::var_os("TEST_MYSQLD").is_some()
}

fn launch(options: &[String], home: &Path) -> (Process, Conn) {
    let program = std::env::var("TEST_MYSQLD").unwrap_or("/usr/sbin/mariadbd".into());
    let mut process = Process::start(Command::new(program).args(options).stderr(Stdio::null()));
    let connection = wait_for("the database server", || {
        assert!(
            process.0.try_wait().unwrap().is_none(),
            "{}",
            std::fs::read_to_string(home.join("error.log")).unwrap_or_default()
        );
        connect(home).ok()
    });
    (process, connection)
}

fn connect(home: &Path) -> mysql::Result<Conn> {
    Conn::new(OptsBuilder::new().socket(home.join("socket").to_str()).user(Some("root")))
}

impl Database {
    pub fn start(extra: &str) -> Self {
        let (home, port) = (tempfile::tempdir().unwrap(), free_port());
        let folder = home.path().display();
        let words = |text: String| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let page_size = extra.split_whitespace().find(|option| option.starts_with("--innodb-page-size")).unwrap_or("");
        let base = words(format!(
            "--no-defaults --user=root --datadir={folder}/data --tmpdir={folder} --innodb-log-file-size=16M {page_size}"
        ));
        match std::env::var("TEST_MYSQLD") {
            Ok(program) => output_of(Command::new(program).args(&base).arg("--initialize-insecure")),
            Err(_) => output_of(
                Command::new("mariadb-install-db")
                    .args(&base)
                    .args(["--skip-test-db", "--auth-root-authentication-method=normal"]),
            ),
        };
        std::fs::create_dir(home.path().join("logs")).unwrap();
        let options = [base, words(format!(
            "--socket={folder}/socket --log-error={folder}/error.log --bind-address=127.0.0.1 --port={port} --loose-mysqlx=OFF
             --skip-name-resolve --server-id=1 --log-bin={folder}/logs/mariadb-bin --binlog-format=ROW --max-allowed-packet=64M
             --character-set-server=utf8mb4 --default-time-zone=+00:00 --innodb-flush-log-at-trx-commit=2
             --loose-debug-no-sync --loose-binlog-rows-query-log-events {extra}"
        ))].concat();
        let (process, connection) = launch(&options, home.path());
        let mut database = Self { process, connection, port, options, home };
        database.run("CREATE DATABASE d; USE d; CREATE USER cdc IDENTIFIED BY 'p@ss $word'; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc");
        database
    }

    pub fn restart(&mut self, signal: Signal) {
        self.process.end(signal);
        (self.process, self.connection) = launch(&self.options, self.home.path());
        self.run("USE d");
    }

    pub fn another_connection(&self) -> Conn {
        let mut connection = connect(self.home.path()).unwrap();
        connection.query_drop("USE d").unwrap();
        connection
    }

    pub fn logs(&self) -> PathBuf {
        self.home.path().join("logs")
    }

    pub fn log(&self, number: u32) -> PathBuf {
        self.logs().join(format!("mariadb-bin.{number:06}"))
    }

    pub fn try_run(&mut self, sql: &str) -> mysql::Result<()> {
        let mut results = self.connection.query_iter(sql)?;
        while let Some(rows) = results.iter() {
            rows.into_iter().try_for_each(|row| row.map(drop))?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.try_run(sql).unwrap_or_else(|error| panic!("{error}: {sql}"));
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Vec<String>> {
        let text = |value| match value {
            mysql::Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => "NULL".into(),
        };
        let rows: Vec<mysql::Row> = self.connection.query(sql).unwrap_or_else(|error| panic!("{error}: {sql}"));
        rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect()
    }

    pub fn position(&mut self) -> String {
        self.rows("SHOW BINARY LOGS").last().unwrap()[..2].join(":")
    }

    /// Starts a new file and purges all before it, once the server lets go of them.
    pub fn purge(&mut self) {
        self.run("FLUSH BINARY LOGS");
        let newest = self.rows("SHOW BINARY LOGS").pop().unwrap().remove(0);
        wait_for("the purge", || {
            self.run(&format!("PURGE BINARY LOGS TO '{newest}'"));
            (self.rows("SHOW BINARY LOGS").len() == 1).then_some(())
        });
    }

    /// A client program such as `mariadb-dump`, aimed at this server.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["--no-defaults", "--user=root", "--socket"]).arg(self.home.path().join("socket"));
        command
    }

    pub fn reach(&self, binferry: &Binferry) -> Binferry {
        binferry.with_all(&format!(
            "DATABASE_HOST=127.0.0.1; DATABASE_PORT={}; DATABASE_USER=cdc; DATABASE_PASSWORD=p@ss $word",
            self.port
        ))
    }

    pub fn changes(&self) -> Vec<serde_json::Value> {
        Binferry::new().read(self.logs()).messages()
    }
}
