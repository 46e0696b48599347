//! Where names come from when the log lacks them: saved history, a dump, the live server.

use serde_json::Value;

use crate::support::binferry::{Binferry, fixture};
use crate::support::database::Database;
use crate::support::oracle::{replay, select};
use crate::support::output_of;

fn names(messages: &[Value]) -> Vec<String> {
    messages
        .iter()
        .map(|message| message["Data"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(","))
        .collect()
}

#[test]
fn a_dump_and_the_live_server_name_a_row_only_if_no_ddl_lies_between_on_mariadb() {
    let mut database = Database::start("");
    database.run("CREATE TABLE calm (a INT); CREATE TABLE moved (x INT, y INT); INSERT calm VALUES (0)");
    database.purge();
    let binferry = Binferry::new();
    let dump = |database: &Database, name: &str, options: &str| {
        binferry.write(name, output_of(database.client("mariadb-dump").args(options.split(' '))))
    };
    let early = dump(&database, "early.sql", "--no-data --databases d");
    database.run("INSERT calm VALUES (1); INSERT moved VALUES (1, 2); ALTER TABLE moved MODIFY y INT FIRST");
    let middle = dump(&database, "middle.sql", "--master-data=2 --routines --databases d");
    database.run("INSERT moved VALUES (3, 4); ALTER TABLE moved CHANGE x z INT; INSERT moved VALUES (5, 6)");
    let late = dump(&database, "late.sql", "--no-data d");
    let bare = dump(&database, "bare.sql", "--no-data --skip-comments d");

    let read = |binferry: Binferry| names(&binferry.read(database.logs()).messages());
    let with = |file| binferry.with("SCHEMA_FILE", file);
    assert_eq!(read(binferry.clone()), ["@1", "@1,@2", "@1,@2", "@1,@2"]);
    assert_eq!(read(with(&early).with("SCHEMA_FILE_AT", "start")), ["a", "x,y", "y,x", "y,z"]);
    assert_eq!(read(with(&early)), ["a", "@1,@2", "@1,@2", "@1,@2"]);
    assert_eq!(read(with(&early).with("SCHEMA_FILE_AT", "2001-01-01")), ["@1", "@1,@2", "@1,@2", "@1,@2"]);
    assert_eq!(read(with(&middle)), ["a", "@1,@2", "y,x", "y,z"]);
    assert_eq!(read(with(&bare).with_all("SCHEMA_FILE_AT=end; DATABASE_NAME=d")), ["a", "@1,@2", "@1,@2", "y,z"]);
    assert_eq!(read(database.reach(&binferry)), ["a", "@1,@2", "@1,@2", "y,z"]);
    with(&early).read(database.logs()).says(&["d.moved", "SCHEMA_FILE_AT"]);
    assert_eq!(read(with(&late).with("SCHEMA_FILE_AT", "end")), ["a", "@1,@2", "@1,@2", "y,z"]);
    with(&bare).read(database.logs()).fails(2, &["DATABASE_NAME"]);
    assert_eq!(binferry.read(database.logs()).stderr.matches("numbered").count(), 2);
    binferry.with("UNKNOWN_COLUMNS", "stop").read(database.logs()).fails(1, &["d.calm", "SCHEMA_FILE"]);

    // A dump that is given later is brought up to the saved position.
    let poller = Binferry::on(database.logs());
    assert_eq!(poller.once().messages().len(), 4);
    database.run("INSERT moved VALUES (7, 8)");
    assert_eq!(names(&poller.with("SCHEMA_FILE", &middle).once().messages()), ["y,z"]);
    database.purge();
    database.run("INSERT moved VALUES (9, 9)");
    assert_eq!(names(&poller.once().messages()), ["y,z"]);

    // SELECT is all that the account needs, and a table that changes outside the log is asked for again.
    database.run("REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM cdc; SET sql_log_bin = 0; ALTER TABLE calm ADD b TEXT; SET sql_log_bin = 1; INSERT calm VALUES (2, 'é')");
    database.run("SET binlog_format = STATEMENT; CREATE TABLE sums SELECT 1 + 1 AS two FROM DUAL WHERE 0; INSERT sums VALUES (2)");
    assert_eq!(names(&database.reach(&poller).once().messages()), ["a,b", "", "two"]);
}

#[test]
fn dumps_are_read_as_people_have_them() {
    let table = "CREATE TABLE `t` (`id` int(10) UNSIGNED NOT NULL COMMENT 'a;b', `s` varchar(9) CHARACTER SET latin1, `e` enum('a','b'), `k` uuid) DEFAULT CHARSET=utf8mb4";
    let expected = Binferry::new()
        .with_all("SCHEMA_FILE_AT=start")
        .with("SCHEMA_FILE", fixture("schema-from-dump").with_file_name("schema.sql"))
        .read(fixture("schema-from-dump"))
        .messages();
    assert_eq!(expected[0]["Data"]["id"], "4000000000");
    for text in [
        format!("\u{FEFF}-- phpMyAdmin SQL Dump\nSET SQL_MODE = \"NO_AUTO_VALUE_ON_ZERO\";\nSTART TRANSACTION;\n{table};\nINSERT INTO `t` VALUES\n(1, 'x\\';\nDROP TABLE t;', 'a', NULL);\nALTER TABLE `t`\n  ADD PRIMARY KEY (`id`);\nCOMMIT;").replace('\n', "\r\n"),
        format!("/* it's; a note */\nuse d;\n{table};\nDELIMITER ;;\nCREATE PROCEDURE p() BEGIN DO 1; DROP TABLE t; END ;;\nDELIMITER ;\n"),
        format!("# no end\n{}", table.replace('`', "\"")),
    ] {
        let binferry = Binferry::new().with_all("SCHEMA_FILE=dump.sql; SCHEMA_FILE_AT=start; DATABASE_NAME=d");
        binferry.write("dump.sql", &text);
        assert_eq!(binferry.read(fixture("schema-from-dump")).messages(), expected, "{text}");
    }
}

#[test]
fn names_follow_a_server_that_folds_their_case() {
    let mut database = Database::start("--lower-case-table-names=1");
    database.run("CREATE TABLE People (a INT); ALTER TABLE D.PEOPLE ADD b INT; INSERT people VALUES (1, 2)");
    assert_eq!(names(&Binferry::new().with("LOWER_CASE_TABLE_NAMES", "1").read(database.logs()).messages()), ["a,b"]);
}

#[test]
fn the_servers_own_quirks_are_followed_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        r"CREATE TABLE u (e ENUM('a\\b')); INSERT u VALUES (1);
          SET sql_mode = 'NO_BACKSLASH_ESCAPES'; CREATE TABLE copied SELECT * FROM u; SET sql_mode = '';
          CREATE TABLE hashed (s TEXT); ALTER TABLE hashed ADD IF NOT EXISTS (s TEXT UNIQUE); INSERT hashed VALUES ('é');
          CREATE TABLE bytes (n INT); ALTER TABLE bytes DEFAULT CHARSET binary, CONVERT TO CHARSET utf8mb4, MODIFY n TEXT;
          INSERT bytes VALUES ('é');
          CREATE TABLE collated (a CHAR(1)); CREATE TABLE skipped (n INT);
          ALTER TABLE collated CONVERT TO CHARSET latin1, DEFAULT CHARSET utf32, ADD b TEXT COLLATE uca1400_ai_ci, ADD c TEXT BINARY, ADD d TEXT;
          INSERT collated VALUES ('é', 'é', 'é', 'é');
          ALTER TABLE skipped MODIFY IF EXISTS f INT, ADD IF NOT EXISTS f INT; INSERT skipped VALUES (1);
          CREATE TABLE padded (e ENUM(0x61, 0x620063) CHARSET utf16); INSERT padded VALUES (1), (2);
          SET GLOBAL binlog_row_metadata = FULL; CREATE TABLE halved (e ENUM('p', 'abc') CHARSET latin1);
          ALTER TABLE halved CONVERT TO CHARSET utf16; INSERT halved VALUES (1), (2)",
    );
    let messages = database.changes();
    for table in ["copied", "hashed", "bytes", "collated", "skipped", "padded", "halved"] {
        assert_eq!(replay(messages.iter().filter(|message| message["Table"] == table)), select(&mut database, table));
    }
}

#[test]
fn a_column_added_outside_the_log_does_not_pass_for_a_hash_on_mariadb() {
    // These pages have the shortest limit for a key.
    let mut database = Database::start("--innodb-page-size=4k");
    database.run(
        "CREATE TABLE plain (s VARCHAR(1173) CHARSET latin1 UNIQUE) ENGINE=InnoDB; CREATE TABLE hashed (s TEXT UNIQUE);
         CREATE TABLE longer (s VARCHAR(1174) CHARSET latin1 UNIQUE) ENGINE=InnoDB;
         CREATE TABLE isam (s VARCHAR(1001) CHARSET latin1 UNIQUE) ENGINE=MyISAM;
         INSERT plain VALUES (1); INSERT hashed VALUES (1); INSERT longer VALUES (1); INSERT isam VALUES (1);
         SET sql_log_bin = 0; ALTER TABLE plain ADD n BIGINT; ALTER TABLE hashed ADD n BIGINT; SET sql_log_bin = 1;
         INSERT plain VALUES (2, 2); INSERT hashed VALUES (2, 2)",
    );
    assert_eq!(names(&database.changes()), ["s", "s", "s", "s", "@1,@2", "@1,@2,@3"]);
}
