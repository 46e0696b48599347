//! Dumps that are folders, for a restore, for `SNAPSHOT_FILE` and for `SCHEMA_FILE`.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::binferry::{Binferry, column};
use crate::support::copy::Target;
use crate::support::copy_oracle::difference;
use crate::support::database::{Database, is_mysql};
use crate::support::output_of;
use crate::support::restore::{restore, spare_server};

const TABLES: &str = r#"CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(30), l VARCHAR(9) CHARSET latin1, b VARBINARY(9), bits BIT(9),
        e ENUM('1','é') CHARSET latin1, j JSON, g POINT, at TIMESTAMP NULL, n DOUBLE);
    INSERT t VALUES (1, 'a\tb\nc\\ "d" ''e'' 😀', 'é', X'00FF5C0A09', 266, 'é', '{"a": "é\\n"}', POINT(1, 2), '2026-03-01 01:02:03', 0.1),
        (2, '\\N', 'NULL', '', 0, '1', NULL, NULL, NULL, NULL), (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    CREATE TABLE `odd.name` (n INT); CREATE TABLE audit (n INT);
    CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW BEGIN
INSERT audit VALUES (NEW.id);
END;
    CREATE VIEW z AS SELECT id FROM t; CREATE VIEW a AS SELECT id FROM z"#;

fn source() -> (Database, Binferry) {
    let mut source = Database::start("--secure-file-priv=");
    source.run(TABLES);
    let binferry = Binferry::new();
    std::fs::create_dir(binferry.path("dump")).unwrap();
    (source, binferry)
}

fn assert_serves_all(source: &mut Database, binferry: &Binferry, has_programs: bool) {
    source.run("FLUSH LOGS; UPDATE t SET n = 7 WHERE id = 3; INSERT t (id) VALUES (4)");
    for mut target in [Target::sqlite(), spare_server("")] {
        let run = restore(binferry, source, &target, "--dump dump").ok().never_says(&["not restored"]);
        assert!(run.stdout.contains("d.odd.name: 0 rows"), "{}", run.stdout);
        assert_eq!(difference(source, &mut target, "t"), None);
        assert_eq!(difference(source, &mut target, "audit"), None);
        if has_programs && matches!(target, Target::Database(_)) {
            target.run("INSERT d.t (id) VALUES (5)");
            assert_eq!(target.rows("SELECT COUNT(*), (SELECT COUNT(*) FROM d.audit) FROM d.a"), [["5", "2"]]);
        }
    }
    let loaded = binferry
        .with("BINLOG_SOURCE", source.logs())
        .with_all("PRODUCER_HOST=stdout; SNAPSHOT_FILE=dump")
        .once()
        .messages();
    assert!(
        column(&loaded, "l").contains(&"'é'".into()) && !loaded.iter().any(|message| message["Table"] == "a"),
        "{loaded:?}"
    );
    let read = binferry.with("SCHEMA_FILE", "dump").read(source.log(2)).messages();
    assert_eq!(column(&read, "n")[0], "7");
}

#[test]
fn a_folder_of_the_servers_own_dump_program_is_read() {
    let (mut source, binferry) = source();
    let place = if is_mysql() { "--source-data=2" } else { "--master-data=2" };
    let printed = source.dump(&format!("--single-transaction {place} --tab={} d", binferry.path("dump").display()));
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["--from FILE:OFFSET"]);
    let taken_at = source.position();
    restore(&binferry, &source, &Target::sqlite(), &format!("--dump dump --from {taken_at}")).ok();
    binferry.write("dump/place.sql", printed);
    assert_serves_all(&mut source, &binferry, true);

    let rows = std::fs::read(binferry.path("dump/t.txt")).unwrap();
    binferry.write("dump/t.txt", &rows[..rows.len() - 4]);
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["cut short", "t.txt"]);
    source.dump(&format!("--default-character-set=utf8mb4 --tab={} d t", binferry.path("dump").display()));
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["rows.charset"]);
}

/// The layout of `--dir`, which older servers' programs lack.
#[test]
fn routines_and_sequences_beside_the_folders_of_databases_find_theirs_on_mariadb() {
    let (mut source, binferry) = source();
    source.run("CREATE DATABASE e");
    for folder in ["dump/d", "dump/e"] {
        std::fs::create_dir(binferry.path(folder)).unwrap();
    }
    source.dump(&format!("--tab={} d t", binferry.path("dump/d").display()));
    let sequence = "-- Sequence structure for `s`\nCREATE SEQUENCE `s`;\n";
    binferry.write("dump/out.sql", sequence);
    let (mut target, arguments) = (spare_server(""), format!("--dump dump --from {}", source.position()));
    restore(&binferry, &source, &target, &arguments).fails(2, &["out.sql", "USE"]);

    let heading = |database: &str| format!("-- Dumping routines for database '{database}'\n");
    binferry
        .write("dump/out.sql", format!("{}{sequence}{}CREATE PROCEDURE `p`() SELECT 7;\n", heading("d"), heading("e")));
    restore(&binferry, &source, &target, &arguments).ok();
    assert_eq!(target.rows("SELECT db, NEXTVAL(e.s) FROM mysql.proc WHERE name = 'p'"), [["e", "1"]]);
}

#[test]
fn a_folder_of_mydumper_is_read_on_mariadb() {
    let (mut source, binferry) = source();
    source.run("RENAME TABLE `odd.name` TO plain");
    let options = "--user=root --database=d --compress --triggers --routines --rows=2 --outputdir=dump --socket";
    output_of(Command::new("mydumper").current_dir(binferry.path("")).args(options.split(' ')).arg(source.socket()));
    source.run("RENAME TABLE plain TO `odd.name`");
    assert_serves_all(&mut source, &binferry, true);
    std::fs::rename(binferry.path("dump/metadata"), binferry.path("dump/metadata.partial")).unwrap();
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["not finished"]);
}

/// The server writes the rows, with the clauses that the tool stands for.
fn write_rows(source: &mut Database, path: &Path, select: &str, clauses: &str) {
    source.run(&format!("SELECT {select} INTO OUTFILE '{}' {clauses}", path.display()));
}

fn definition(source: &mut Database, table: &str) -> String {
    source.rows(&format!("SHOW CREATE TABLE `{table}`"))[0][1].clone() + ";\n"
}

#[test]
fn the_newer_layout_of_mydumper_with_delimited_rows_is_read() {
    let (mut source, binferry) = source();
    let place = source.position();
    let (log, offset) = place.split_once(':').unwrap();
    let metadata = format!(
        "[config]\n[source]\n# SOURCE_LOG_FILE = \"{log}\"\n# SOURCE_LOG_POS = {offset}\n\n[replication]\nSOURCE_LOG_POS = 4\n"
    );
    binferry.write("dump/metadata", metadata);
    binferry.write("dump/d-schema-create.sql", "CREATE DATABASE `d`;\n");
    for (table, stem) in [("t", "t"), ("audit", "audit"), ("odd.name", "mydumper_0")] {
        binferry.write(&format!("dump/d.{stem}-schema.sql"), definition(&mut source, table));
    }
    let clauses = r#"CHARACTER SET binary FIELDS TERMINATED BY ',' ENCLOSED BY '"' ESCAPED BY '\\' LINES STARTING BY '' TERMINATED BY '\n'"#;
    write_rows(
        &mut source,
        &binferry.path("dump/d.t.00000.dat"),
        "id, s, l, HEX(b), bits, e, j, g, at, n FROM t",
        clauses,
    );
    let columns = "(`id`,`s`,`l`,@b,`bits`,`e`,@j,`g`,`at`,`n`) SET `b`=UNHEX(@b),`j`=CONVERT(@j USING UTF8MB4)";
    let load = format!(
        "/*!40103 SET TIME_ZONE='+00:00' */;\nLOAD DATA LOCAL INFILE 'd.t.00000.dat' REPLACE INTO TABLE `t` {clauses} {columns};\n"
    );
    binferry.write("dump/d.t.00000.sql", load);
    assert_serves_all(&mut source, &binferry, false);
}

#[test]
fn the_layout_of_mysql_shell_is_read() {
    let (mut source, binferry) = source();
    let place = source.position();
    let (log, offset) = place.split_once(':').unwrap();
    let write = |name: &str, value: serde_json::Value| binferry.write(&format!("dump/{name}.json"), value.to_string());
    write(
        "@",
        json!({"schemas": ["d"], "basenames": {"d": "d"}, "tzUtc": true, "consistent": true, "binlogFile": log, "binlogPosition": offset.parse::<u64>().unwrap()}),
    );
    let stems = [("t", "d@t"), ("audit", "d@audit"), ("odd.name", "d@odd%2Ename")];
    write(
        "d",
        json!({"tables": stems.map(|(name, _)| name), "basenames": serde_json::Map::from_iter(stems.map(|(name, stem)| (name.into(), stem.into())))}),
    );
    binferry.write("dump/d.sql", "CREATE DATABASE /*!32312 IF NOT EXISTS*/ `d`;\nUSE `d`;\n");
    for (table, stem) in stems {
        binferry.write(
            &format!("dump/{stem}.sql"),
            definition(&mut source, table).replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS"),
        );
        let columns: Vec<_> =
            source.rows(&format!("SHOW COLUMNS FROM `{table}`")).into_iter().map(|row| row[0].clone()).collect();
        let decoded = json!({"b": "FROM_BASE64", "bits": "UNHEX", "g": "FROM_BASE64"});
        write(
            stem,
            json!({"extension": "tsv.zst", "options": {"columns": columns, "decodeColumns": decoded, "defaultCharacterSet": "utf8mb4"}}),
        );
    }
    for (chunk, condition) in [("@0", "id = 1"), ("@@1", "id > 1")] {
        let path = binferry.path(&format!("dump/d@t{chunk}.tsv"));
        let select =
            format!("id, s, l, TO_BASE64(b), HEX(BINARY bits), e, j, TO_BASE64(g), at, n FROM t WHERE {condition}");
        write_rows(&mut source, &path, &select, "CHARACTER SET utf8mb4");
        std::fs::write(
            path.with_extension("tsv.zst"),
            zstd::encode_all(&std::fs::read(&path).unwrap()[..], 1).unwrap(),
        )
        .unwrap();
        std::fs::remove_file(path).unwrap();
    }
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["not finished"]);
    write("@.done", json!({"chunkFileBytes": {"d@t@0.tsv.zst": 1, "d@t@@1.tsv.zst": 1}}));
    assert_serves_all(&mut source, &binferry, false);
    std::fs::remove_file(binferry.path("dump/d@t@0.tsv.zst")).unwrap();
    restore(&binferry, &source, &Target::sqlite(), "--dump dump").fails(2, &["d@t@0.tsv.zst is missing"]);
}
