//! Filters and masks.

use serde_json::json;

use crate::support::binferry::{Binferry, column};
use crate::support::database::Database;

#[test]
fn filters_decide_in_their_order_and_can_be_lifted_later() {
    let mut database = Database::start("");
    database.run(
        "CREATE DATABASE shop; CREATE TABLE shop.orders (id INT, state TEXT, n INT); CREATE TABLE shop.order_log (id INT); CREATE TABLE orders (id INT);
         INSERT shop.orders VALUES (1, 'draft', 0), (2, 'paid', 0), (3, NULL, 0); INSERT shop.order_log VALUES (4); INSERT orders VALUES (5);
         UPDATE shop.orders SET id = 6, n = 1 WHERE id = 2; UPDATE shop.orders SET id = 7, state = 'sent' WHERE id = 6",
    );
    for (settings, ids) in [
        ("DATABASE_NAME=d", "5"),
        ("INCLUDE_DBS=shop; INCLUDE_TABLES=orders", "1 2 3 6 7"),
        ("INCLUDE_TABLES=/^order/; EXCLUDE_TABLES=orders, other; EXCLUDE_DBS=d", "4"),
        ("INCLUDE_TABLES=d.orders, shop.*_log", "4 5"),
        ("EXCLUDE_TABLES=shop.orders, /d.orders/, `d.orders`", "4 5"),
        ("BLACKLIST_DBS=/ho/", "5"),
        ("BLACKLIST_TABLES=orders; FILTER=include: *.*", "4"),
        ("FILTER=exclude: *.*, include: shop./^order/, exclude: shop.orders.state = draft", "2 3 4 6 7"),
        ("FILTER=exclude: shop.orders.state = draft, include: 'shop'.*, EXCLUDE: d.*", "1 2 3 4 6 7"),
        ("FILTER=exclude: *.*, include: *.*.state=null, include: *.*.state=/^s/", "3 7"),
        ("FILTER=blacklist: shop.*, include: shop.orders", "5"),
        ("INCLUDE_OPERATIONS=update, delete", "6 7"),
        ("CHANGED_COLUMNS=shop.orders.STATE", "1 2 3 4 5 7"),
    ] {
        assert_eq!(
            column(&Binferry::new().with_all(settings).read(database.logs()).messages(), "id").join(" "),
            ids,
            "{settings}"
        );
    }
    let binferry = Binferry::on(database.logs());
    assert_eq!(binferry.with("INCLUDE_DBS", "none").once().messages().len(), 0);
    database.run("INSERT orders VALUES (8)");
    assert_eq!(column(&binferry.once().messages(), "id"), ["8"]);
}

#[test]
fn a_masked_value_appears_nowhere_and_the_rule_follows_renames() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (email VARCHAR(40) PRIMARY KEY, pin TEXT, note TEXT, age INT); CREATE TABLE audit (age INT);
         CREATE TRIGGER keep BEFORE INSERT ON people FOR EACH ROW INSERT audit VALUES (NEW.age);
         INSERT people VALUES ('secret@a', 'secret1', 'secret2', 30); UPDATE people SET pin = 'secret3';
         INSERT audit SELECT age FROM people WHERE pin = 'secret3'; INSERT audit VALUES (1); DROP TRIGGER keep;
         ALTER TABLE people CHANGE pin code TEXT, RENAME COLUMN email TO mail, RENAME TO folk; UPDATE folk SET age = 31;
         CREATE TABLE IF NOT EXISTS twin LIKE folk; INSERT twin SELECT * FROM folk;
         SET binlog_format = STATEMENT; INSERT folk VALUES ('secret@b', 'secret4', 'secret5', 40); DELETE FROM folk WHERE code = 'secret4'",
    );
    let binferry = Binferry::new().with_all(
        "HASH_COLUMNS=d.people.email; HASH_KEY=key; MASK_COLUMNS=d.people.PIN; EXCLUDE_COLUMNS=*.*./^no/; OUTPUT_DDL=1",
    );
    for settings in ["", "CHUNK_BYTES=1", "OUTPUT_FORMAT=maxwell; OUTPUT_ROW_QUERY=1; OUTPUT_PRIMARY_KEYS=1"] {
        for command in ["read", "sql", "events"] {
            let run = binferry.with_all(settings).run([command, database.logs().to_str().unwrap()]).ok();
            assert!(!run.stdout.contains("secret") && !run.stderr.contains("secret"), "{settings}: {}", run.stdout);
        }
    }
    let messages = binferry.with("OUTPUT_DDL", "0").read(database.logs()).messages();
    let hash = crate::support::shell(&binferry.path(""), "printf secret@a | openssl dgst -sha256 -hmac key -r")[..64]
        .to_owned();
    assert_eq!(messages[4]["RawQuery"], "INSERT audit VALUES (1)");
    assert_eq!(messages[5]["Data"], json!({ "mail": format!("'{hash}'"), "code": "'***'", "age": "31" }));

    database.purge();
    database.run("SET binlog_format = ROW; UPDATE folk SET age = 32");
    assert_eq!(
        Binferry::new()
            .with("MASK_COLUMNS", "d.folk.code")
            .read(database.logs())
            .fails(1, &["d.folk", "unknown"])
            .stdout,
        ""
    );
}
