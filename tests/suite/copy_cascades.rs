//! A copy does what the source's foreign keys did.

use crate::support::copy::{Copy, Target, start_source};

/// MySQL 9.6 would log them.
const UNLOGGED_CASCADES: &str = "--loose-innodb-native-foreign-keys";
const TABLES: &str = "
    CREATE TABLE shop (id INT PRIMARY KEY);
    CREATE TABLE orders (shop INT, number INT, PRIMARY KEY (shop, number),
      CONSTRAINT of_shop FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE items (id INT PRIMARY KEY, shop INT, number INT,
      CONSTRAINT of_order FOREIGN KEY (shop, number) REFERENCES orders (shop, number) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE notes (item INT, FOREIGN KEY (item) REFERENCES items (id) ON DELETE SET NULL ON UPDATE SET NULL);
    CREATE TABLE tree (id INT PRIMARY KEY, parent INT, CONSTRAINT up FOREIGN KEY (parent) REFERENCES tree (id) ON DELETE CASCADE)";
const ROWS: &str = "INSERT shop SELECT seq FROM seq_0_to_9; INSERT orders SELECT seq % 10, seq FROM seq_0_to_5999;
    INSERT items SELECT seq, seq % 10, seq % 6000 FROM seq_0_to_6999; INSERT notes SELECT seq % 50 FROM seq_0_to_199;
    INSERT tree SELECT seq, NULLIF(seq DIV 2, 0) FROM seq_1_to_2000";
const QUERIES: &str =
    "SELECT * FROM d.shop; SELECT * FROM d.orders; SELECT * FROM d.items; SELECT * FROM d.notes; SELECT * FROM d.tree";

#[test]
fn deletes_and_updates_cascade_through_several_tables() {
    let mut source = start_source(UNLOGGED_CASCADES);
    source.run(&format!("{TABLES}; {ROWS}"));
    let mut copies = Copy::in_both(&source);
    copies.iter().for_each(|copy| drop(copy.follow().never_says(&["WARN"])));
    for changes in [
        "DELETE FROM shop WHERE id IN (1, 2); UPDATE shop SET id = 33 WHERE id = 3; UPDATE items SET id = 9000 WHERE id = 4;
         DELETE FROM tree WHERE id = 2; REPLACE shop VALUES (5); INSERT orders VALUES (5, 1); INSERT items VALUES (5, 5, 1);
         SET foreign_key_checks = 0; DELETE FROM shop WHERE id = 6; SET foreign_key_checks = 1;
         BEGIN; INSERT orders VALUES (7, -1); INSERT items VALUES (-1, 7, -1); DELETE FROM orders WHERE number = -1; COMMIT",
        "RENAME TABLE shop TO store; ALTER TABLE store CHANGE id code INT NOT NULL; ALTER TABLE orders CHANGE shop store INT NOT NULL;
         DELETE FROM store WHERE code = 7; RENAME TABLE store TO shop;
         ALTER TABLE tree DROP FOREIGN KEY up; DELETE FROM tree WHERE id = 6; DELETE FROM tree WHERE parent = 6 OR parent > 11;
         ALTER TABLE tree ADD CONSTRAINT loose FOREIGN KEY (parent) REFERENCES tree (id) ON DELETE SET NULL; DELETE FROM tree WHERE id = 3",
    ] {
        source.run(changes);
        for copy in &mut copies {
            copy.follow();
            copy.assert_equal(&mut source, QUERIES);
        }
    }
}

#[test]
fn cascades_during_a_load_reach_rows_that_are_loaded_already() {
    let mut source = start_source(UNLOGGED_CASCADES);
    source.run(&format!("{TABLES}; {ROWS}"));
    let mut copies = Copy::in_both(&source);
    let pollers = copies
        .each_ref()
        .map(|copy| copy.binferry.with_all("SNAPSHOT_CHUNK_ROWS=100; SNAPSHOT_ROWS_PER_SECOND=6000").start());
    for (table, changes) in [
        ("orders", "UPDATE shop SET id = -1 WHERE id = 9; DELETE FROM shop WHERE id = 1"),
        ("items", "DELETE FROM shop WHERE id = 2; UPDATE shop SET id = 33 WHERE id = 3"),
        ("tree", "UPDATE tree SET parent = 1999 WHERE id = 5; DELETE FROM tree WHERE id = 499"),
    ] {
        copies.iter().for_each(|copy| copy.binferry.await_log(&format!("loading d.{table}")));
        source.run(&format!("DO SLEEP(0.1); {changes}"));
    }
    for copy in &mut copies {
        copy.verify();
        copy.assert_equal(&mut source, QUERIES);
        assert!(!copy.binferry.text("log").contains("drifted"));
    }
    drop(pollers);
}

#[test]
fn a_cascade_is_followed_from_a_parent_that_the_filters_leave_out() {
    let mut source = start_source(UNLOGGED_CASCADES);
    source.run(&format!("{TABLES}; {ROWS}"));
    let mut copy = Copy::new(&source, Target::database(""));
    copy.set("EXCLUDE_TABLES=shop; FILTER=exclude: d.items.number = 4");
    assert!(!copy.binferry.run(["check"]).ok().stdout.contains("cascades from"));
    copy.follow();
    source.run("DELETE FROM shop WHERE id = 1");
    copy.binferry.once().ok().never_says(&["d.orders is loaded again"]);
    copy.assert_equal(&mut source, "SELECT * FROM d.orders");
    source.run("DELETE FROM orders WHERE number = 4");
    copy.binferry.once().ok().says(&["d.notes is loaded again, as a cascade has gone through d.items"]);
    copy.assert_equal(&mut source, "SELECT * FROM d.notes");
}
