//! A random history, a mistake and later migrations, beside a twin that gets all but the mistake. The undo leaves the
//! tables equal to the twin's, or as they are. SEED and SEEDS choose a longer run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::seeds;
use crate::undo::try_apply;

const TABLES: &[&str] = &["p", "c", "g", "k"];
const ACTIONS: &[&str] = &["CASCADE", "CASCADE", "CASCADE", "SET NULL", "RESTRICT"];
const TYPES: &[&str] = &[
    "INT",
    "BIGINT",
    "TINYINT",
    "INT UNSIGNED",
    "INT NOT NULL DEFAULT 3",
    "DECIMAL(10,4)",
    "DECIMAL(12,6)",
    "DECIMAL(10,1)",
    "DOUBLE",
    "FLOAT",
    "BIT(9)",
    "VARCHAR(20)",
    "VARCHAR(3)",
    "CHAR(20)",
    "VARCHAR(20) CHARSET latin1",
    "VARBINARY(20)",
    "TEXT",
    "ENUM('1', '200', 'é')",
    "ENUM('é', 'new', '200', '1')",
    "DATE",
    "DATETIME(3)",
    "DATETIME",
    "TIMESTAMP(3) NULL",
];
const VALUES: &[&str] =
    &["NULL", "1", "200", "-5", "12.3456", "'é'", "'Ж '", "0x10", "b'11'", "'2026-03-02 01:00:00.678'"];

/// `T` is a table, `C` and `D` are columns of it, `Y` is a type and `V` a value.
const WRITES: &[&str] = &[
    "DELETE FROM {T} WHERE id = {id}",
    "DELETE FROM {T} WHERE id > {id} ORDER BY id",
    "DELETE FROM p WHERE id <= {id} ORDER BY id",
    "UPDATE {T} SET {C} = {V} WHERE id >= {id}",
    "UPDATE {T} SET id = id + 10 WHERE id = {id}",
    "UPDATE p SET id = id + 20 WHERE id = {id}",
    "UPDATE p SET code = CONCAT(code, 'x') WHERE id >= {id}",
    "UPDATE {T} SET up = {id} WHERE id = {id}",
    "INSERT {T} (id, up, {C}) VALUES ({id} + 5, {id}, {V})",
    "INSERT p (id, {C}) VALUES ({id} + 5, {V})",
    "REPLACE p (id) VALUES ({id})",
];
const MIGRATIONS: &[&str] = &[
    "ALTER TABLE {T} MODIFY {C} {Y}",
    "ALTER TABLE {T} MODIFY {C} {Y} FIRST",
    "ALTER TABLE {T} ADD {new} {Y}",
    "ALTER TABLE {T} ADD {new} VARCHAR(9) NOT NULL DEFAULT 'it''s' AFTER id",
    "ALTER TABLE {T} ADD {new} INT NOT NULL",
    "ALTER TABLE {T} ADD {new} {Y} DEFAULT {V}",
    "ALTER TABLE {T} MODIFY up INT NOT NULL",
    "CREATE TRIGGER {new} AFTER INSERT ON {T} FOR EACH ROW UPDATE k SET id = id + 1",
    "ALTER TABLE {T} ADD {new} BIGINT AS (LENGTH({C})) STORED",
    "ALTER TABLE {T} ADD {new} VARCHAR(30) AS (LEFT({C}, 10)) STORED",
    "ALTER TABLE {T} ALTER {C} SET DEFAULT {V}",
    "ALTER TABLE {T} DROP {C}",
    "ALTER TABLE {T} RENAME COLUMN {C} TO {new}",
    "ALTER TABLE {T} RENAME COLUMN {C} TO {new}, ADD {C} {Y}",
    "ALTER TABLE {T} RENAME COLUMN {C} TO {D}, RENAME COLUMN {D} TO {C}",
    "ALTER TABLE {T} RENAME COLUMN up TO {new}",
    "ALTER TABLE {T} ADD INDEX ({C})",
    "ALTER TABLE {T} ADD UNIQUE ({C})",
    "ALTER TABLE {T} CONVERT TO CHARACTER SET latin1",
    "ALTER TABLE {T} FORCE",
    "ALTER TABLE c DROP FOREIGN KEY c_up",
    "ALTER TABLE k ADD FOREIGN KEY (up) REFERENCES p (id) ON DELETE CASCADE",
    "ALTER TABLE k ADD PRIMARY KEY (id)",
    "RENAME TABLE {T} TO {new}",
    "CREATE TABLE {new} (id INT, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE) SELECT {id} + 5 AS id",
    "CREATE TRIGGER {new} BEFORE INSERT ON {T} FOR EACH ROW SET NEW.{C} = {V}",
    "INSERT {T} (id, up) VALUES (99, {id} + 5)",
];
/// They leave no trace in the columns or the keys, so only a script that is made after them can know.
const TRACELESS_MIGRATIONS: &[&str] = &[
    "ALTER TABLE {T} DROP {C}, ADD {C} {Y}",
    "TRUNCATE {T}",
    "ALTER TABLE {T} ADD CHECK (id <> {id})",
    "CREATE TABLE {new} LIKE {T}; RENAME TABLE {T} TO {new}_old, {new} TO {T}",
];

struct Story<'a> {
    database: &'a mut Database,
    random: Rng,
    statements: Vec<String>,
}

impl Story<'_> {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.random.choice(choices).unwrap()
    }

    fn fill(&mut self, template: &str) -> String {
        let new = format!("n{}", self.statements.len());
        let added = self.statements.iter().enumerate().filter(|(_, sql)| sql.contains(" ADD n"));
        let columns: Vec<_> = added.map(|(number, _)| format!("n{number}")).chain(["a".into(), "b".into()]).collect();
        let mut sql = template.replace("{T}", self.pick(TABLES)).replace("{new}", &new);
        for mark in ["{C}", "{D}"] {
            sql = sql.replace(mark, self.random.choice(&columns).unwrap());
        }
        for (mark, choices) in [("{Y}", TYPES), ("{V}", VALUES), ("{A}", ACTIONS), ("{id}", &["1", "2", "3", "4"])] {
            while sql.contains(mark) {
                sql = sql.replacen(mark, self.pick(choices), 1);
            }
        }
        sql
    }

    fn one_of(&mut self, templates: &[&'static str]) -> String {
        let template = self.pick(templates);
        self.fill(template)
    }

    fn run(&mut self, sql: &str) -> bool {
        self.database.run(&format!("SET timestamp = {}", 1_800_000_000 + self.statements.len()));
        let is_done = self.database.try_run(sql).is_ok();
        self.statements.push(format!("{sql};{}", if is_done { "" } else { " -- refused" }));
        is_done
    }

    /// Returns `false` if the twin refuses what the other has taken.
    fn run_on_both(&mut self, sql: &str) -> bool {
        let is_done = self.run(sql);
        // The first of two statements may have been taken.
        if !is_done && !sql.contains(';') {
            return true;
        }
        self.database.run("USE twin; SET sql_log_bin = 0");
        let is_taken = self.database.try_run(sql).is_ok();
        self.database.run("USE d; SET sql_log_bin = 1");
        is_taken == is_done
    }

    fn make_tables(&mut self) {
        let clock = self.pick(&["", ", at TIMESTAMP NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP"]);
        let parent = self.pick(&["(up) REFERENCES c (id)", "(up) REFERENCES g (id)", "(code) REFERENCES p (code)"]);
        let key = self.pick(&["PRIMARY KEY (id)", "PRIMARY KEY (id)", "INDEX (id)"]);
        let actions = "ON DELETE {A} ON UPDATE {A}";
        for (table, keys) in [
            ("p", "PRIMARY KEY (id), UNIQUE (code)".to_owned()),
            ("c", format!("PRIMARY KEY (id), CONSTRAINT c_up FOREIGN KEY (up) REFERENCES p (id) {actions}")),
            ("g", format!("{key}, FOREIGN KEY {parent} {actions}")),
            ("k", "INDEX (up)".to_owned()),
        ] {
            let columns = format!("id INT NOT NULL, up INT, code VARCHAR(9), a {{Y}}, b {{Y}} {clock}");
            let sql = self.fill(&format!("CREATE TABLE {table} ({columns}, {keys})"));
            self.run_on_both(&sql);
            let codes = ["'a'", "'b'", self.pick(&["'c'", "'é'"]), "'d'"];
            let row = |id: usize| {
                let code = if table == "p" { codes[id - 1] } else { self.pick(&["'a'", "'b'", "'B'", "'e'", "NULL"]) };
                self.fill(&format!("({id}, {{id}}, {code}, {{V}}, {{V}})"))
            };
            let rows: Vec<_> = (1..=4).map(row).collect();
            self.run_on_both(&format!("INSERT IGNORE {table} (id, up, code, a, b) VALUES {}", rows.join(", ")));
        }
    }

    fn make_mistake(&mut self) {
        self.statements.push("-- The mistake:".into());
        let checks = self.pick(&["1", "1", "1", "1", "0"]);
        self.run(&format!("SET foreign_key_checks = {checks}; BEGIN"));
        for _ in 0..self.random.u8(1..4) {
            let sql = self.one_of(WRITES);
            self.run(&sql);
        }
        self.run("COMMIT; SET foreign_key_checks = 1");
    }
}

/// The rows of each table, byte for byte.
fn contents(database: &mut Database, name: &str) -> BTreeMap<String, Vec<Vec<String>>> {
    let columns = database.rows(&format!(
        "SELECT table_name, GROUP_CONCAT('HEX(CONCAT(`', column_name, '`))' ORDER BY column_name)
         FROM information_schema.columns WHERE table_schema = '{name}' GROUP BY 1"
    ));
    let rows_of = |table: Vec<String>| {
        let mut rows = database.rows(&format!("SELECT {} FROM {name}.{}", table[1], table[0]));
        rows.sort();
        (table[0].clone(), rows)
    };
    columns.into_iter().map(rows_of).collect()
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    NothingToUndo,
    Refused,
    RolledBack,
    Undone,
}

fn try_seed(database: &mut Database, seed: u64) -> Result<Outcome, String> {
    database.run(
        "SET time_zone = DEFAULT; DROP DATABASE d; DROP DATABASE IF EXISTS twin; CREATE DATABASE twin; RESET MASTER;
         CREATE DATABASE d; USE d",
    );
    let mut story = Story { database, random: Rng::with_seed(seed), statements: Vec::new() };
    let zone = story.pick(&["+00:00", "+09:00"]);
    story.run(&format!("SET time_zone = '{zone}'"));
    story.make_tables();
    let mut binferry = Binferry::on(story.database.logs());
    if story.random.u8(..5) == 0 {
        story.run("RESET MASTER");
        binferry = story.database.reach(&binferry).with("DATABASE_NAME", "d");
    }
    for _ in 0..story.random.u8(..6) {
        let is_write = story.random.bool();
        let sql = story.one_of(if is_write { WRITES } else { MIGRATIONS });
        story.run_on_both(&sql);
    }
    let from = story.database.position();
    story.make_mistake();
    let to = story.database.position();
    if from == to {
        return Ok(Outcome::NothingToUndo);
    }
    let undo = || binferry.run(["sql", "--undo", "--from", &from, "--to", &to]);
    let early = (story.random.u8(..4) == 0).then(undo);
    story.statements.push(format!("-- The script is made {}.", if early.is_some() { "now" } else { "at the end" }));
    let mut twin_follows = true;
    for _ in 0..story.random.u8(..if early.is_some() { 2 } else { 4 }) {
        let is_traceless = early.is_none() && story.random.u8(..10) == 0;
        let sql = story.one_of(if is_traceless { TRACELESS_MIGRATIONS } else { MIGRATIONS });
        twin_follows = twin_follows && story.run_on_both(&sql);
    }
    let made = early.unwrap_or_else(undo);
    let Story { database, statements, .. } = story;
    let tell = |problem: &str| format!("seed {seed}: {problem}\n{}\n{}", statements.join("\n"), made.stderr);
    match made.code {
        Some(0) => {}
        Some(1) if made.stdout.is_empty() => return Ok(Outcome::Refused),
        _ => return Err(tell("no script and no refusal")),
    }
    let before = contents(database, "d");
    let applied = try_apply(database, &made.stdout, if seed.is_multiple_of(2) { &["--force"] } else { &[] });
    let after = contents(database, "d");
    if !applied.stdout.contains("Undone.") && !made.stdout.is_empty() {
        return if after == before { Ok(Outcome::RolledBack) } else { Err(tell("a failed script changed rows")) };
    }
    let twin = contents(database, "twin");
    match after.iter().find(|(table, rows)| twin.get(*table) != Some(rows)) {
        None if twin_follows => Ok(Outcome::Undone),
        None => Err(tell("undone, though the twin refused a migration")),
        Some((table, rows)) => Err(tell(&format!("{table} has {rows:?}, and the twin {:?}", twin.get(table)))),
    }
}

#[test]
fn an_undo_across_migrations_restores_exactly_or_changes_nothing() {
    let mut database = Database::start("--log-bin-trust-function-creators");
    database.run("SET NAMES utf8mb4");
    let (mut outcomes, mut wrong) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in seeds(60) {
        match try_seed(&mut database, seed) {
            Ok(outcome) => *outcomes.entry(outcome).or_default() += 1,
            Err(story) => wrong.push(story),
        }
    }
    println!("{outcomes:?}, {} wrong", wrong.len());
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(8)].join("\n"));
    let count = seeds(60).count();
    assert!(count < 20 || outcomes[&Outcome::Undone] > count / 3, "it refuses too much to be of use");
}
