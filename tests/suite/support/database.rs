use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use std::sync::LazyLock;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use regex::Regex;
use rustix::process::Signal;
use tempfile::TempDir;

use super::binferry::Binferry;
use super::installation::Installation;
use super::{Process, free_port, output_of, wait_for};

/// A throwaway server with ROW logging and a database `d`. It is Debian's MariaDB, or the one in TEST_DATABASE.
pub struct Database {
    process: Process,
    pub connection: Conn,
    pub port: u16,
    installation: Installation,
    options: Vec<String>,
    home: TempDir,
}

/// Options that give MySQL GTIDs, which MariaDB always has.
pub const WITH_GTIDS: &str = "--loose-gtid-mode=ON --loose-enforce-gtid-consistency=ON";

pub fn is_mysql() -> bool {
    Installation::under_test().is_mysql()
}

/// Respells for MySQL the few things of MariaDB's that tests use only as a means.
fn portable(sql: &str) -> String {
    if !is_mysql() {
        return sql.to_owned();
    }
    static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new("seq_([0-9]+)_to_([0-9]+)").unwrap());
    let recursion =
        "(WITH RECURSIVE s (seq) AS (SELECT $1 UNION ALL SELECT seq + 1 FROM s WHERE seq < $2) SELECT seq FROM s) s";
    SEQUENCE.replace_all(sql, recursion).replace("RESET MASTER", "RESET BINARY LOGS AND GTIDS")
}

fn launch(installation: &Installation, options: &[String], home: &Path) -> (Process, Conn) {
    let program = installation.program("mariadbd");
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
        Self::start_after(Installation::under_test(), extra, |_| {})
    }

    /// A server to hold a copy.
    pub fn start_as_target(extra: &str) -> Self {
        Self::start_after(Installation::of_target(), &format!("--skip-log-bin {extra}"), |_| {})
    }

    /// A MySQL that can encrypt. `scripts/install-server` has it look for its keyring's settings in its data folder.
    pub fn start_with_keyring(extra: &str) -> Self {
        Self::start_after(Installation::under_test(), extra, |data| {
            let settings = serde_json::json!({ "path": data.join("keyring"), "read_only": false });
            std::fs::write(data.join("mysqld.my"), r#"{"components": "file://component_keyring_file"}"#).unwrap();
            std::fs::write(data.join("component_keyring_file.cnf"), settings.to_string()).unwrap();
        })
    }

    /// `prepare` gets the new data folder.
    fn start_after(installation: Installation, extra: &str, prepare: impl FnOnce(&Path)) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port();
        let folder = home.path().display();
        let words = |text: String| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        // These cannot change once the data folder is made.
        let is_fixed = |option: &&str| option.starts_with("--innodb-page-size") || option.starts_with("--lower-case");
        let fixed = extra.split_whitespace().find(is_fixed).unwrap_or("");
        let base = words(format!(
            "--no-defaults --user=root --datadir={folder}/data --tmpdir={folder} --loose-innodb-log-file-size=16M {fixed}"
        ));
        installation.make_data_folder(&home.path().join("data"), fixed);
        prepare(&home.path().join("data"));
        std::fs::create_dir(home.path().join("logs")).unwrap();
        let options = [base, words(format!(
            "--socket={folder}/socket --log-error={folder}/error.log --bind-address=127.0.0.1 --port={port} --loose-mysqlx=OFF
             --skip-name-resolve --server-id=1 --log-bin={folder}/logs/mariadb-bin --binlog-format=ROW --max-allowed-packet=64M
             --character-set-server=utf8mb4 --default-time-zone=+00:00 --innodb-flush-log-at-trx-commit=2
             --loose-gtid-mode=OFF --loose-enforce-gtid-consistency=OFF
             --loose-cte-max-recursion-depth=1M --loose-slave-connections-needed-for-purge=0 --performance-schema=OFF
             --loose-debug-no-sync --loose-binlog-rows-query-log-events {extra}"
        ))].concat();
        let (process, connection) = launch(&installation, &options, home.path());
        let mut database = Self { process, connection, port, installation, options, home };
        database.run("CREATE DATABASE d; USE d; CREATE USER cdc IDENTIFIED BY 'p@ss $word'; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc");
        database
    }

    /// The major and the minor version.
    pub fn version(&mut self) -> (u32, u32) {
        let text = self.rows("SELECT VERSION()").remove(0).remove(0);
        let mut numbers = text.split('.').map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    }

    /// Every GTID in the log so far, as a place to start from.
    pub fn gtids(&mut self) -> String {
        self.rows(if is_mysql() { "SELECT @@gtid_executed" } else { "SELECT @@gtid_binlog_pos" }).remove(0).remove(0)
    }

    /// Makes this server, emptied, a replica of another. Both need [`WITH_GTIDS`].
    pub fn replicate(&mut self, primary: &Database) {
        let change = format!(
            "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {}, master_user = 'cdc', master_password = 'p@ss $word'",
            primary.port
        );
        self.run("DROP USER cdc; DROP DATABASE d; RESET MASTER");
        if is_mysql() {
            let change = change.replace("MASTER", "REPLICATION SOURCE").replace("master_", "source_");
            self.run(&format!("{change}, source_auto_position = 1, get_source_public_key = 1; START REPLICA"));
        } else {
            self.run(&format!("{change}, master_use_gtid = slave_pos; START REPLICA"));
        }
    }

    pub fn await_replication(&mut self, primary: &mut Database) {
        let wait = if is_mysql() { "WAIT_FOR_EXECUTED_GTID_SET" } else { "MASTER_GTID_WAIT" };
        assert_eq!(self.rows(&format!("SELECT {wait}('{}', 120)", primary.gtids()))[0][0], "0");
    }

    /// Restarts with more options, which win over earlier ones of their names.
    pub fn restart_with(&mut self, options: &str) {
        self.add_options(options);
        self.restart(Signal::TERM);
    }

    /// For the next start.
    pub fn add_options(&mut self, options: &str) {
        self.options.extend(options.split_whitespace().map(String::from));
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn kill(&mut self) {
        self.end(Signal::KILL);
    }

    pub fn end(&mut self, signal: Signal) {
        self.process.end(signal);
    }

    pub fn socket(&self) -> PathBuf {
        self.home.path().join("socket")
    }

    pub fn restart(&mut self, signal: Signal) {
        self.end(signal);
        self.start_again();
    }

    pub fn start_again(&mut self) {
        (self.process, self.connection) = launch(&self.installation, &self.options, self.home.path());
        // A Galera node answers before it is ready.
        wait_for("the database d", || self.try_run("USE d").ok());
    }

    pub fn another_connection(&self) -> Conn {
        let mut connection = connect(self.home.path()).unwrap();
        connection.query_drop("USE d").unwrap();
        connection
    }

    pub fn error_log(&self) -> String {
        std::fs::read_to_string(self.home.path().join("error.log")).unwrap()
    }

    pub fn logs(&self) -> PathBuf {
        self.home.path().join("logs")
    }

    pub fn log(&self, number: u32) -> PathBuf {
        self.logs().join(format!("mariadb-bin.{number:06}"))
    }

    pub fn try_run(&mut self, sql: &str) -> mysql::Result<()> {
        let mut results = self.connection.query_iter(portable(sql))?;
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

    /// MariaDB adds an event to a new file a moment after it has begun it.
    pub fn await_binlog_checkpoint(&mut self) {
        let newest = self.rows("SHOW BINARY LOGS").pop().unwrap().remove(0);
        wait_for("the binlog checkpoint", || {
            let events = self.rows(&format!("SHOW BINLOG EVENTS IN '{newest}'"));
            let is_there = events.iter().any(|event| event[2] == "Binlog_checkpoint" && event[5] == newest);
            (is_there || is_mysql()).then_some(())
        });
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
    pub fn client(&self, name: &str) -> Command {
        let mut command = Command::new(self.installation.program(name));
        command.args(["--no-defaults", "--user=root", "--socket"]).arg(self.socket());
        command
    }

    pub fn reach(&self, binferry: &Binferry) -> Binferry {
        binferry.with_all(&format!(
            "DATABASE_HOST=127.0.0.1; DATABASE_PORT={}; DATABASE_USER=cdc; DATABASE_PASSWORD=p@ss $word",
            self.port
        ))
    }

    /// A binferry that reads this server's log and loads its tables.
    pub fn loader(&self) -> Binferry {
        self.reach(&Binferry::on("server")).with_all("SNAPSHOT=initial; OUTPUT_ID=1")
    }

    /// The output of the dump program with these options.
    pub fn dump(&self, options: &str) -> String {
        output_of(self.client("mariadb-dump").args(options.split(' ')))
    }

    /// Feeds bytes to the command-line client, which is told that they are in this charset.
    pub fn run_encoded(&self, charset: &str, sql: &[u8]) {
        output_of(&mut self.encoded_client(charset, sql));
    }

    /// Returns whether the server took it.
    pub fn try_run_encoded(&self, charset: &str, sql: &[u8]) -> bool {
        self.encoded_client(charset, sql).output().unwrap().status.success()
    }

    fn encoded_client(&self, charset: &str, sql: &[u8]) -> Command {
        let script = self.home.path().join("script.sql");
        std::fs::write(&script, sql).unwrap();
        let mut client = self.client("mariadb");
        client
            .args([&format!("--default-character-set={charset}"), "--comments", "d"])
            .stdin(std::fs::File::open(script).unwrap());
        client
    }

    pub fn changes(&self) -> Vec<serde_json::Value> {
        Binferry::new().read(self.logs()).messages()
    }
}
