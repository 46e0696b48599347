//! Binlogs made on a real server. They are kept in the target folder, since making them takes a minute.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::output_of;

pub struct Workloads(PathBuf);

const WIDE_TABLE: &str = "CREATE TABLE wide (id INT PRIMARY KEY, big BIGINT UNSIGNED, price DECIMAL(12,2), rate DECIMAL(30,10), \
    ratio DOUBLE, day DATE, made DATETIME(6), seen TIMESTAMP(3) NULL, took TIME(2), name VARCHAR(60) CHARSET latin1, \
    state ENUM('new','paid','sent'), tags SET('a','b','c'), doc JSON, raw BLOB, note TEXT, token UUID)";
const WIDE_ROW: &str = r#"seq, seq * 1000003, seq / 7, seq / 13, SQRT(seq), '2020-01-01' + INTERVAL seq % 999 DAY, NOW(6), NOW(3),
    SEC_TO_TIME(seq % 99999), CONCAT('José Müller-Åström ', seq), seq % 3 + 1, seq % 8,
    JSON_OBJECT('id', seq, 'items', JSON_ARRAY('one', 'two', MD5(seq)), 'note', 'é "quoted"'), UNHEX(REPEAT(SHA1(seq), 6)),
    REPEAT('It\'s a line with a "quote", a \\ and żółw.\n', 4), UUID()"#;

impl Workloads {
    pub fn make() -> Self {
        let workloads = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join("workloads"));
        if workloads.0.join("schema.sql").exists() {
            return workloads;
        }
        let mut database = Database::start(
            "--innodb-log-file-size=1G --innodb-buffer-pool-size=2G --innodb-flush-log-at-trx-commit=0 --character-set-server=utf8mb4",
        );
        database.run("GRANT ALL ON d.* TO cdc");
        let port = format!("--mysql-port={}", database.port);
        let sysbench = |action: &str, events: u32| {
            let options = "oltp_write_only --mysql-host=127.0.0.1 --mysql-user=cdc --mysql-db=d --tables=4 --table-size=100000 --threads=4 --time=0 --rand-seed=1 --rand-type=uniform";
            output_of(Command::new("sysbench").args(options.split(' ')).args([
                &port,
                "--mysql-password=p@ss $word",
                &format!("--events={events}"),
                action,
            ]));
        };
        let mut record = |name: &str, work: &dyn Fn(&mut Database)| {
            eprintln!("making the workload {name}");
            database.run("RESET MASTER");
            work(&mut database);
            database.run("FLUSH BINARY LOGS");
            std::fs::create_dir_all(workloads.0.join(name)).unwrap();
            std::fs::copy(database.log(1), workloads.file(name)).unwrap();
        };
        record("bulk", &|_| sysbench("prepare", 0));
        record("oltp", &|_| sysbench("run", 150_000));
        record("short", &|_| sysbench("run", 25_000));
        record("wide", &|database| {
            database.run(WIDE_TABLE);
            for first in (0..150_000).step_by(10) {
                database.run(&format!(
                    "INSERT wide SELECT {WIDE_ROW} FROM (SELECT seq + {first} AS seq FROM seq_0_to_9) numbers"
                ));
                database.run(&format!(
                    "UPDATE wide SET price = price + 1, state = 'sent' WHERE id BETWEEN {first} AND {first} + 4"
                ));
            }
        });
        record("huge", &|database| {
            database
                .run("CREATE TABLE huge (id INT, s CHAR(32)); INSERT huge SELECT seq, MD5(seq) FROM seq_1_to_5000000")
        });
        record("mixed", &|database| {
            database.run("SET GLOBAL binlog_format = MIXED");
            sysbench("run", 150_000);
        });
        std::fs::write(
            workloads.0.join("schema.sql"),
            output_of(database.client("mariadb-dump").args(["--no-data", "--databases", "d"])),
        )
        .unwrap();
        workloads
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name).join("mariadb-bin.000001")
    }

    /// A binferry with no state yet, on a folder that has the workload `copies` times over.
    pub fn binferry(&self, name: &str, copies: u32) -> Binferry {
        let binferry =
            Binferry::on("logs").with("SCHEMA_FILE", self.0.join("schema.sql")).with("SCHEMA_FILE_AT", "start");
        std::fs::create_dir(binferry.path("logs")).unwrap();
        (1..=copies).for_each(|number| {
            std::os::unix::fs::symlink(self.file(name), binferry.path(&format!("logs/mariadb-bin.{number:06}")))
                .unwrap()
        });
        binferry
    }
}
