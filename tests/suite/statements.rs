//! Changes that are logged as text, transactions that are partly undone, and DDL messages.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::{Binferry, column, fixture};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::output_of;

fn brief(message: &Value) -> String {
    let pairs = |side: &str| {
        message[side]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, literal)| format!("{name}={}", literal.as_str().unwrap()))
            .collect::<Vec<_>>()
            .join(",")
    };
    format!(
        "{} {} [{}] [{}]",
        message["Type"].as_str().unwrap(),
        message["Table"].as_str().unwrap(),
        pairs("Data"),
        pairs("Old")
    )
}

#[test]
fn a_statements_messages_hold_only_what_its_text_says_on_mariadb() {
    let mut database = Database::start("--binlog-format=STATEMENT --sql-mode= --log-bin-trust-function-creators");
    let data = Binferry::new();
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, s VARCHAR(20), n DOUBLE); CREATE TABLE m (k INT PRIMARY KEY) ENGINE=MyISAM;
         CREATE FUNCTION f() RETURNS INT BEGIN DELETE FROM m; RETURN 1; END",
    );
    let load = format!("LOAD DATA INFILE '{}' INTO TABLE m", data.write("rows.txt", "70\n").display());
    let mut seen = 0;
    for (sql, expected) in [
        (
            "INSERT t (N, s) VALUES (-.5, 'a' \"b\"), (+007, _latin1 X'E9')",
            "INSERT t [id=1,s='ab',n=-0.5] []; INSERT t [id=2,s='é',n=7] []",
        ),
        (
            "INSERT t VALUES (NULL, 0x41, TRUE), (10, DEFAULT, 1 + 1), (0, NULL, 1e3)",
            "INSERT t [id=3,s=X'41',n=1] []; INSERT t [id=10] []; INSERT t [id=11,s=NULL,n=1e3] []",
        ),
        ("SET @a = 1.50, @b = 'x'; REPLACE t SET id = 20, n = @a, s = @B", "INSERT t [id=20,s='x',n=1.50] []"),
        (
            "UPDATE t x SET x.s = 'p', n = 1, n = n + 1 WHERE (3 = id && n BETWEEN 0 AND 5) AND s = 'A' LIMIT 1",
            "UPDATE t [s='p'] [id=3,s='A']",
        ),
        ("DELETE FROM t WHERE id = 1 AND (n = 2 OR n = -0.5)", "DELETE t [] []"),
        ("DELETE FROM t WHERE id = 2 + 0 AND NOT n = 1 AND s = 'é'", "DELETE t [] [s='é']"),
        (
            "INSERT t VALUES (20, 'z', 0) ON DUPLICATE KEY UPDATE n = 9; INSERT IGNORE m VALUES (3); INSERT m SELECT 4",
            "INSERT t [] []; INSERT m [] []; INSERT m [] []",
        ),
        ("UPDATE t JOIN m ON k = id SET n = 5", "UPDATE t [] []"),
        ("DELETE a, m FROM t a JOIN m ON k = id", "DELETE t [] []; DELETE m [] []"),
        ("SELECT f()", "UPDATE  [] []"),
        (&load, "INSERT m [] []"),
        ("INSERT m VALUES (5), (5)", "INSERT m [] []"),
        (
            "CREATE TEMPORARY TABLE t (z INT); INSERT t VALUES (1); TRUNCATE t; DROP TABLE t; INSERT t (id) VALUES (30)",
            "INSERT t [id=30] []",
        ),
        ("BEGIN; INSERT t (id) VALUES (31); INSERT m VALUES (6); ROLLBACK", "INSERT m [k=6] []"),
        (
            "CREATE TABLE copy SELECT id AS ident, s FROM t; INSERT copy VALUES (1, 'c'); TRUNCATE copy",
            "INSERT copy [] []; INSERT copy [ident=1,s='c'] []; TRUNCATE copy [] []",
        ),
        (
            "SET auto_increment_increment = 10; INSERT t (n) VALUES (1), (2)",
            "INSERT t [id=41,n=1] []; INSERT t [id=51,n=2] []",
        ),
        (
            "SET PASSWORD FOR cdc = PASSWORD('x'); UPDATE mysql.global_priv SET Priv = Priv; INSERT m VALUES (7)",
            "INSERT m [k=7] []",
        ),
    ] {
        assert_eq!(database.try_run(sql).is_err(), sql.contains("(5), (5)"), "{sql}");
        let messages = database.changes();
        assert_eq!(messages[seen..].iter().map(brief).collect::<Vec<_>>().join("; "), expected, "{sql}");
        assert!(messages.iter().all(|message| message["Statement"] == true || message["Type"] == "TRUNCATE"));
        seen = messages.len();
    }
    // The second byte of this character is a backslash.
    let script = data.write("sjis.sql", b"INSERT t (id, s) VALUES (99, '\x95\x5c')");
    output_of(
        database
            .client("mariadb")
            .args(["--default-character-set=sjis", "d"])
            .stdin(std::fs::File::open(script).unwrap()),
    );
    let last = database.changes().pop().unwrap();
    assert_eq!(
        (brief(&last).as_str(), &last["RawQuery"]),
        ("INSERT t [id=99,s='表'] []", &"INSERT t (id, s) VALUES (99, '表')".into())
    );
    assert_eq!(Binferry::new().read(database.logs()).stderr.matches("binlog_format=ROW").count(), 1);
    Binferry::new()
        .with("STATEMENT_EVENTS", "stop")
        .read(fixture("statement-mixed"))
        .fails(1, &["example-db.people", "offset", "binlog_format=ROW"]);
}

#[test]
fn ddl_is_published_on_request_and_never_with_a_secret_on_mariadb() {
    let mut database = Database::start("--binlog-alter-two-phase --plugin-load-add=ha_federatedx");
    database.run(&format!(
        "CREATE TABLE t (a INT); ALTER TABLE t ADD b INT FIRST; INSERT t VALUES (1, 2), (1, 3); RENAME TABLE t TO u; CREATE VIEW v AS SELECT 1;
         CREATE USER someone IDENTIFIED BY 'hunter2'; CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (HOST '127.0.0.1', PASSWORD 'hunter2');
         CREATE USER link IDENTIFIED BY 'hunter2'; GRANT ALL ON d.* TO link;
         CREATE TABLE far (a INT) ENGINE=FEDERATED CONNECTION='mysql://link:hunter2@127.0.0.1:{}/d/u';
         UPDATE mysql.global_priv SET Priv = JSON_SET(Priv, '$.x', 'hunter2'); CREATE TABLE mysql.mine (a INT); INSERT mysql.mine VALUES (1)",
        database.port
    ));
    // A two-phase ALTER that fails is logged as a start and a rollback.
    assert!(database.try_run("ALTER TABLE u ADD c INT, ADD UNIQUE (b)").is_err());
    database.run("INSERT u VALUES (4, 5); DROP TABLE u");
    let binferry = Binferry::new().with("OUTPUT_DDL", "true");
    let messages = binferry.read(database.logs()).messages();
    assert_eq!(
        messages.iter().map(brief).collect::<Vec<_>>().join("; ").replace(" []", ""),
        "CREATE DATABASE ; CREATE TABLE t; ALTER TABLE t; INSERT t [b=1,a=2]; INSERT t [b=1,a=3]; RENAME TABLE t; CREATE VIEW v; CREATE TABLE far; INSERT u [b=4,a=5]; DROP TABLE u"
    );
    let system = binferry.with("DATABASE_NAME", "mysql").read(database.logs()).messages();
    assert_eq!(system.iter().map(brief).collect::<Vec<_>>(), ["CREATE TABLE mine [] []", "INSERT mine [a=1] []"]);
    assert!(!format!("{messages:?}{system:?}").contains("hunter2"));
}

#[test]
fn prepared_rows_come_at_their_commit_though_their_file_is_gone() {
    let mut database = Database::start(WITH_GTIDS);
    let binferry = Binferry::on(database.logs());
    database.run("CREATE TABLE t (id INT PRIMARY KEY, b BLOB); XA START 'x'; INSERT t (id) VALUES (1); XA END 'x'; XA PREPARE 'x'");
    database.restart(Signal::TERM);
    database.run("INSERT t (id) VALUES (2)");
    assert_eq!(column(&binferry.once().messages(), "id"), ["2"]);
    database.purge();
    database.run("XA COMMIT 'x'; SET binlog_row_image = NOBLOB; UPDATE t SET id = 3 WHERE id = 1");
    assert_eq!(
        binferry.once().messages().iter().map(brief).collect::<Vec<_>>(),
        ["INSERT t [id=1,b=NULL] []", "UPDATE t [id=3] [id=1]"]
    );
    assert!(!binferry.checkpoint().contains("xid"));

    let latecomer = Binferry::on(database.logs());
    let token = latecomer.once().fails(1, &["XA PREPARE"]).advice("ACCEPT_GAP");
    assert_eq!(latecomer.with("ACCEPT_GAP", token).once().messages().len(), 1);
}
