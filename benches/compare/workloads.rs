//! Binlogs made on real servers. They are kept in the target folder, since making them takes minutes.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::output_of;

pub struct Workloads(PathBuf);

const WIDE_TABLE: &str = "CREATE TABLE wide (id INT PRIMARY KEY, big BIGINT UNSIGNED, price DECIMAL(12,2), rate DECIMAL(30,10), \
    ratio DOUBLE, day DATE, made DATETIME(6), seen TIMESTAMP(3) NULL, took TIME(2), name VARCHAR(60) CHARSET latin1, \
    state ENUM('new','paid','sent'), tags SET('a','b','c'), doc JSON, raw BLOB, note TEXT, token UUID)";
const WIDE_ROW: &str = r#"seq, seq * 1000003, seq / 7, seq / 13, SQRT(seq), '2020-01-01' + INTERVAL seq % 999 DAY, NOW(6), NOW(3),
    SEC_TO_TIME(seq % 99999), CONCAT('José Müller-Åström ', seq), seq % 3 + 1, seq % 8,
    JSON_OBJECT('id', seq, 'items', JSON_ARRAY('one', 'two', MD5(seq)), 'note', 'é "quoted"'), UNHEX(REPEAT(SHA1(seq), 6)),
    REPEAT('It\'s a line with a "quote", a \\ and żółw.\n', 4), UUID()"#;

const KEYS: &str = "1;0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub fn sysbench(database: &Database, action: &str, events: u32) {
    let options = "oltp_write_only --mysql-host=127.0.0.1 --mysql-user=cdc --mysql-db=d --tables=4 --table-size=100000 \
                   --threads=4 --time=0 --rand-seed=1 --rand-type=uniform";
    let mut command = Command::new("sysbench");
    command.args(options.split(' ')).arg(format!("--mysql-port={}", database.port)).arg("--mysql-password=p@ss $word");
    output_of(command.arg(format!("--events={events}")).arg(action));
}

impl Workloads {
    /// Makes those of the server under test, unless they are there.
    pub fn make() -> Self {
        let workloads = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join("workloads"));
        if is_mysql() && !workloads.file("huge-compressed").exists() {
            workloads.make_on_mysql();
        } else if !is_mysql() && !workloads.0.join("schema.sql").exists() {
            workloads.make_on_mariadb();
        }
        workloads
    }

    fn record(&self, name: &str, database: &mut Database, work: impl FnOnce(&mut Database)) {
        eprintln!("making the workload {name}");
        database.run("RESET MASTER");
        work(database);
        database.run("FLUSH BINARY LOGS");
        std::fs::create_dir_all(self.0.join(name)).unwrap();
        std::fs::copy(database.log(1), self.file(name)).unwrap();
    }

    fn make_on_mariadb(&self) {
        std::fs::create_dir_all(&self.0).unwrap();
        std::fs::write(self.0.join("keys"), KEYS).unwrap();
        let database = &mut Database::start(&format!(
            "--innodb-log-file-size=1G --innodb-buffer-pool-size=2G --innodb-flush-log-at-trx-commit=0 \
             --plugin-load-add=file_key_management --file-key-management-filename={}/keys",
            self.0.display()
        ));
        database.run("GRANT ALL ON d.* TO cdc");
        self.record("bulk", database, |database| sysbench(database, "prepare", 0));
        self.record("oltp", database, |database| sysbench(database, "run", 150_000));
        self.record("short", database, |database| sysbench(database, "run", 25_000));
        self.record("wide", database, |database| {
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
        self.record("huge", database, |database| {
            database
                .run("CREATE TABLE huge (id INT, s CHAR(32)); INSERT huge SELECT seq, MD5(seq) FROM seq_1_to_5000000")
        });
        self.record("mixed", database, |database| {
            database.run("SET GLOBAL binlog_format = MIXED");
            sysbench(database, "run", 150_000);
        });
        database.restart_with("--encrypt-binlog");
        self.record("encrypted", database, |database| sysbench(database, "run", 150_000));
        std::fs::write(self.0.join("schema.sql"), database.dump("--no-data --databases d")).unwrap();
    }

    fn make_on_mysql(&self) {
        let database = &mut Database::start(&format!(
            "{WITH_GTIDS} --innodb-buffer-pool-size=1G --innodb-flush-log-at-trx-commit=0 --sync-binlog=0"
        ));
        for (name, is_compressed) in [("small", false), ("small-compressed", true)] {
            self.record(name, database, |database| {
                database.run(&format!("SET binlog_transaction_compression = {is_compressed}"));
                database.run("CREATE TABLE small (id INT PRIMARY KEY, s VARCHAR(200))");
                for id in 0..100_000 {
                    database.run(&format!("INSERT small VALUES ({id}, CONCAT(SHA2({id}, 256), ' is row {id}'))"));
                }
                database.run("DROP TABLE small");
            });
        }
        self.record("huge-compressed", database, |database| {
            database.run("CREATE TABLE noise (id INT PRIMARY KEY, bytes BLOB)");
            database.run("INSERT noise SELECT seq, RANDOM_BYTES(1024) FROM seq_1_to_250000");
        });
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name).join("mariadb-bin.000001")
    }

    /// A binferry with no state yet, on a folder that has the workload `copies` times over.
    pub fn binferry(&self, name: &str, copies: u32) -> Binferry {
        let binferry = Binferry::on("logs")
            .with_all("MAX_CONSUMERS=2; SCHEMA_FILE_AT=start")
            .with("SCHEMA_FILE", self.0.join("schema.sql"))
            .with("BINLOG_KEY_FILE", self.0.join("keys"));
        std::fs::create_dir(binferry.path("logs")).unwrap();
        (1..=copies).for_each(|number| {
            std::os::unix::fs::symlink(self.file(name), binferry.path(&format!("logs/mariadb-bin.{number:06}")))
                .unwrap()
        });
        binferry
    }
}
