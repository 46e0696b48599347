//! `binferry search`, with the server's own WHERE as the oracle.

use crate::support::binferry::{Binferry, json_lines};
use crate::support::database::Database;

/// Each change that is found, as its type and key.
fn found(binferry: &Binferry, arguments: &[&str]) -> String {
    let entries = json_lines(&binferry.run([&["search", "--json"], arguments].concat()).ok().stdout);
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("-").to_owned();
    entries
        .iter()
        .map(|entry| format!("{} {}", text(&entry["type"]), text(&entry["key"]["id"])))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn a_value_of_any_type_finds_the_rows_that_where_does() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n BIGINT, u BIGINT UNSIGNED, price DECIMAL(9,3), ratio DOUBLE, day DATE, made DATETIME(3),
           name VARCHAR(20), old VARCHAR(20) CHARSET latin1, wide CHAR(9) CHARSET utf16, size ENUM('s', 'xl'), raw VARBINARY(4), y YEAR, b BIT(9));
         INSERT t VALUES (1, -7, 18446744073709551615, 10.5, 0.25, '2026-01-31', '2026-01-31 23:30:00', 'a.b*', 'José', 'Żółw', 'xl', X'00FF', 2026, 300),
           (2, 70, 7, 105, 25, '2026-01-03', '2026-01-31 23:30:00.5', 'aXb', 'Josef', 'Żó', 's', 'ab', 1999, 3), (3, NULL, 0, 0, 0, NULL, NULL, '', NULL, '', NULL, '', NULL, 0)",
    );
    let binferry = Binferry::on(database.logs());
    for (column, typed) in [
        ("n", "-7"),
        ("n", "070"),
        ("n", "7"),
        ("u", "18446744073709551615"),
        ("price", "10.50"),
        ("price", "105"),
        ("ratio", "0.25"),
        ("ratio", "25"),
        ("day", "2026-01-31"),
        ("made", "2026-01-31 23:30:00"),
        ("name", "A.B*"),
        ("name", "a.b"),
        ("name", ""),
        ("old", "JOSÉ"),
        ("wide", "żółw"),
        ("size", "XL"),
        ("raw", "ab"),
        ("raw", "0x00FF"),
        ("y", "2026"),
        ("b", "300"),
        ("n", "NULL"),
    ] {
        let is_bare = typed.starts_with("0x") || typed == "NULL" || column == "b";
        let literal = if is_bare { typed.to_owned() } else { format!("'{typed}'") };
        let expected = database
            .rows(&format!("SELECT CONCAT('INSERT ', id) FROM t WHERE {column} <=> {literal}"))
            .concat()
            .join(", ");
        assert_eq!(found(&binferry, &["--column", column, "--", typed]), expected, "{column} = {typed}");
    }
    assert_eq!(found(&binferry, &["jos", "--contains"]), "INSERT 1, INSERT 2");
}

#[test]
fn it_says_who_deleted_a_customer_and_never_finds_a_masked_value() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(40), n INT); CREATE TABLE notes (id INT PRIMARY KEY, s TEXT);
         INSERT people VALUES (1, 'ann@example.com', 0), (2, 'bo@example.com', 0); INSERT notes VALUES (8, 'ann@example.com');
         UPDATE people SET n = 1; DELETE FROM people WHERE id < 2; ALTER TABLE people COMMENT 'all';
         SET binlog_format = STATEMENT; DELETE FROM people WHERE LOWER(email) = 'bo@example.com'",
    );
    let binferry = Binferry::on(database.logs());
    for (arguments, expected) in [
        ("ann@example.com", "INSERT 1, INSERT 8, UPDATE 1, DELETE 1"),
        ("ann@example.com --type delete,update", "UPDATE 1, DELETE 1"),
        ("ann@example.com --table d.notes", "INSERT 8"),
        ("bo@example.com --type delete", "DELETE STATEMENT -"),
        ("set --sql", "UPDATE 1, UPDATE 2"),
        ("comment --sql --table d.people", "ALTER TABLE -"),
    ] {
        assert_eq!(found(&binferry, &arguments.split(' ').collect::<Vec<_>>()), expected, "{arguments}");
    }
    let shown = binferry.run(["search", "ann@example.com", "--type", "delete"]).ok().stdout;
    assert!(["d.people", "id=1", "DELETE FROM people WHERE id < 2"].iter().all(|part| shown.contains(part)), "{shown}");
    binferry.run(["search", "ann"]).ok().says(&["--contains"]);
    binferry.run(["search", "1", "--column", "mail"]).ok().says(&["no changed table has a column"]);
    for rule in ["MASK_COLUMNS", "EXCLUDE_COLUMNS", "HASH_COLUMNS"] {
        let masked = binferry.with(rule, "d.people.email").with("HASH_KEY", "0123456789abcdef");
        for arguments in [&["bo@example.com"][..], &["bo@", "--contains"], &["bo@", "--sql"]] {
            assert_eq!(found(&masked, arguments), "", "{rule} {arguments:?}");
        }
        assert!(!masked.run(["search", "2"]).ok().stdout.contains("example"));
    }
}
