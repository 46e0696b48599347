//! Values against the server's SELECT.

use crate::ddl_generator::Generator;
use crate::support::database::{Database, is_mysql};
use crate::support::oracle::{replay, select};

#[test]
fn every_charset_and_collation_that_the_server_lists() {
    let mut database = Database::start("--binlog-row-metadata=MINIMAL --sql-mode=");
    // Every byte, every pair and EUC-JP's triples, as far as the charset has such a character.
    database.run(
        "CREATE TABLE n (n INT); INSERT n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15);
         CREATE TABLE bytes (b BINARY(1)); INSERT bytes SELECT CHAR(x.n * 16 + y.n) FROM n x, n y;
         SET sql_log_bin = 0; CREATE TABLE codes (code VARBINARY(3)); INSERT codes SELECT b FROM bytes;
         INSERT codes SELECT CONCAT(p, x.b, y.b) FROM bytes x, bytes y, (SELECT '' p UNION SELECT X'8F') z WHERE x.b >= X'80';
         SET sql_log_bin = 1, group_concat_max_len = 1000000",
    );
    let mut tables = Vec::new();
    for row in database.rows(
        "SELECT character_set_name, maxlen FROM information_schema.character_sets WHERE character_set_name <> 'binary'",
    ) {
        let charset = &row[0];
        let cast = format!("CAST(code AS CHAR CHARACTER SET {})", row[0]);
        let text = match charset.starts_with("utf") || ["ucs2", "gb18030"].contains(&charset.as_str()) {
            true => "'aé€表😀 '".to_owned(),
            // MySQL 9 refuses to cast a byte that ASCII lacks.
            false if charset == "ascii" && is_mysql() => {
                "GROUP_CONCAT(b SEPARATOR '') FROM bytes WHERE b < X'80'".to_owned()
            }
            false => format!(
                "GROUP_CONCAT({cast} SEPARATOR '') FROM codes WHERE LENGTH(code) <= {} AND CHAR_LENGTH({cast}) = 1 AND HEX({cast}) = HEX(code)",
                row[1]
            ),
        };
        let list = if is_mysql() { "collation_name" } else { "full_collation_name" };
        let collations = database.rows(&format!("SELECT {list} FROM information_schema.collation_character_set_applicability WHERE character_set_name = '{charset}'"));
        let columns: String =
            collations.iter().map(|row| format!(", {0} CHAR(2) COLLATE {0} DEFAULT 'a'", row[0])).collect();
        database.run(&format!("CREATE TABLE {charset} (everything MEDIUMTEXT CHARSET {charset}{columns}) ENGINE=MyISAM; INSERT {charset} (everything) SELECT {text}"));
        tables.push(charset.clone());
    }
    let messages = database.changes();
    assert!(tables.len() >= 39);
    for table in tables {
        assert!(
            replay(messages.iter().filter(|message| message["Table"] == table)) == select(&mut database, &table),
            "{table}"
        );
    }
}

#[test]
fn random_values_of_every_type_at_every_precision() {
    let mut database = Database::start("--sql-mode=");
    let mut generator = Generator { random: fastrand::Rng::with_seed(4), columns: Vec::new() };
    let mut types: Vec<_> = [
        "float",
        "double",
        "year",
        "date",
        "json",
        "bit(64)",
        "mediumint",
        "bigint unsigned",
        "char(255)",
        "binary(9)",
        "point",
    ]
    .map(String::from)
    .into();
    types.extend((0..=6).flat_map(|digits| {
        [format!("time({digits})"), format!("datetime({digits})"), format!("timestamp({digits}) NULL")]
    }));
    types.extend((0..=30).map(|scale| format!("decimal({},{scale})", (scale * 2 + 1).min(65))));
    types.extend(["uuid", "inet4", "inet6"].into_iter().filter(|_| !is_mysql()).map(String::from));
    let kind = |data_type: &str| data_type.split(['(', ' ']).next().unwrap().to_owned();
    let columns: Vec<_> =
        types.iter().enumerate().map(|(at, data_type)| format!("{}_{at} {data_type}", kind(data_type))).collect();
    for table in ["current_formats", "old_formats"] {
        database.run(&format!("CREATE TABLE {table} ({})", columns.join(", ")));
        for _ in 0..200 {
            database.run(&format!(
                "INSERT IGNORE {table} VALUES ({})",
                types.iter().map(|data_type| generator.value(&kind(data_type))).collect::<Vec<_>>().join(", ")
            ));
        }
        let ours = replay(database.changes().iter().filter(|message| message["Table"] == table));
        let theirs = select(&mut database, table);
        assert_eq!((ours.len(), theirs.len()), (200, 200));
        ours.keys()
            .zip(theirs.keys())
            .flat_map(|(ours, theirs)| ours.1.iter().zip(&theirs.1))
            .for_each(|(ours, theirs)| assert_eq!(ours, theirs));
        if !is_mysql() {
            database.run("SET GLOBAL mysql56_temporal_format = OFF");
        }
    }
}
