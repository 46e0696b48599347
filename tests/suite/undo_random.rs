//! Random writes, a mistake, more writes and the undo, beside a twin that gets all but the mistake.
//! SEED and ROUNDS choose a longer run.

use crate::support::database::{Database, WITH_GTIDS};
use crate::support::knob;
use crate::undo::try_apply;
use crate::undo_conflicts::{commit, undo};

const TABLES: [&str; 3] = ["keyed", "composite", "keyless"];
const COLUMNS: &str = "id INT NOT NULL, part VARCHAR(4) NOT NULL DEFAULT 'é', a BIGINT, b VARCHAR(30), c DOUBLE";

struct Writer {
    random: fastrand::Rng,
    /// Each value is used once, so that no write is without effect by chance.
    next_value: u64,
}

impl Writer {
    fn assignment(&mut self) -> String {
        self.next_value += 1;
        let value = self.next_value;
        match self.random.u8(..5) {
            0 => format!("a = {value}"),
            1 => "a = a + 1000000".into(),
            2 => format!(r"b = 'it''s \\ {value} '"),
            3 => format!("c = {value} / 7e0"),
            _ => format!("a = {value}, b = '{value}'"),
        }
    }

    /// A write of an application, to one id.
    fn write(&mut self) -> String {
        let table = self.random.choice(TABLES).unwrap();
        let id = self.random.u8(..30);
        self.next_value += 1;
        match self.random.u8(..10) {
            0..=3 => format!("INSERT {table} (id, a) VALUES ({id}, {})", self.next_value),
            4 => format!("DELETE FROM {table} WHERE id = {id}"),
            5 => format!("UPDATE {table} SET id = {} WHERE id = {id}", self.random.u8(..30)),
            _ => format!("UPDATE {table} SET {} WHERE id = {id}", self.assignment()),
        }
    }

    fn mistake(&mut self) -> String {
        let mut sql = String::from("BEGIN;");
        for _ in 0..self.random.u8(1..4) {
            let table = self.random.choice(TABLES).unwrap();
            let first = self.random.u8(..30);
            let rows = format!("WHERE id BETWEEN {first} AND {}", first + self.random.u8(..8));
            sql += &match self.random.u8(..6) {
                0 => format!("DELETE FROM {table} {rows};"),
                1 => format!("UPDATE IGNORE {table} SET id = id + 1000 {rows};"),
                2 if table != "keyless" => format!("INSERT IGNORE {table} (id) VALUES ({first}), ({first} + 1);"),
                3 => format!("UPDATE {table} SET b = UPPER(b), c = NULL {rows};"),
                _ => format!("UPDATE {table} SET {} {rows};", self.assignment()),
            };
        }
        sql + "COMMIT"
    }
}

/// `None` if the write is refused.
fn changed_rows(database: &mut Database, sql: &str) -> Option<u64> {
    database.try_run(sql).ok()?;
    database.rows("SELECT ROW_COUNT()")[0][0].parse().ok()
}

/// No log shows the rows that a write missed because of the mistake. So one that finds fewer than in the twin, or none
/// at all, is left out of both.
fn write_to_both(database: &mut Database, sql: &str) {
    database.run("BEGIN");
    let changed = changed_rows(database, sql).unwrap_or(0);
    database.run("USE twin");
    // If the twin refuses it, the undo has to meet a conflict.
    let changed_in_twin = changed_rows(database, sql).unwrap_or(0);
    database.run(if changed == 0 || changed < changed_in_twin { "ROLLBACK; USE d" } else { "COMMIT; USE d" });
}

fn contents(database: &mut Database, name: &str) -> Vec<Vec<Vec<String>>> {
    let select = |table| format!("SELECT id, part, a, HEX(b), c FROM {name}.{table} ORDER BY 1, 2, 3, 4, 5");
    TABLES.iter().map(|table| database.rows(&select(table))).collect()
}

#[test]
fn an_undo_leaves_the_tables_as_without_the_mistake_or_changes_nothing() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE DATABASE twin");
    for name in ["d", "twin"] {
        database.run(&format!(
            "CREATE TABLE {name}.keyed ({COLUMNS}, PRIMARY KEY (id)); CREATE TABLE {name}.keyless ({COLUMNS});
             CREATE TABLE {name}.composite ({COLUMNS}, PRIMARY KEY (part, id), UNIQUE (a))"
        ));
    }
    let mut writer = Writer { random: fastrand::Rng::with_seed(knob("SEED", 1)), next_value: 0 };
    let mut undone = 0;
    let mut stopped = 0;
    for round in 0..knob("ROUNDS", 60) {
        for table in TABLES {
            database.run(&format!("DELETE FROM d.{table}; INSERT d.{table} SELECT * FROM twin.{table}"));
        }
        for _ in 0..20 {
            write_to_both(&mut database, &writer.write());
        }
        let mistake = writer.mistake().replace("UPDATE composite", "UPDATE IGNORE composite");
        let gtid = commit(&mut database, &mistake);
        if gtid.is_empty() {
            continue;
        }
        let early_script = undo(&database, &gtid, "", &[]).ok().stdout;
        let later: Vec<_> = (0..writer.random.u8(..40)).map(|_| writer.write()).collect();
        later.iter().for_each(|sql| write_to_both(&mut database, sql));
        // A script that was made before the later writes has only its own checks.
        let script = if round % 4 == 0 { early_script } else { undo(&database, &gtid, "", &[]).ok().stdout };

        let before = contents(&mut database, "d");
        let outcome = try_apply(&database, &script, if writer.random.bool() { &["--force"] } else { &[] });
        let story = format!("round {round}: {mistake}\n{later:#?}\n{script}\n{}", outcome.stderr);
        if outcome.stdout.contains("Undone.") {
            undone += 1;
            assert!(contents(&mut database, "d") == contents(&mut database, "twin"), "{story}");
        } else {
            stopped += 1;
            assert!(outcome.stderr.contains("conflict") || outcome.stderr.contains("Duplicate entry"), "{story}");
            assert!(contents(&mut database, "d") == before, "{story}");
        }
    }
    println!("{undone} undone, {stopped} stopped at a conflict");
    assert!(undone > stopped / 2 && stopped > undone / 10);
}
