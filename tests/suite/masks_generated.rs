//! Random DDL, copies, views, triggers, modes and client charsets around planted secrets, which no output may show.
//! SEED and SEEDS choose a longer run.
//!
//! It leaves out the ways that the manual says a mask cannot follow.

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::seeds;

const TABLES: &[&str] = &["people", "a", "b", "staff", "café", "v", "w"];
const COLUMNS: &[&str] = &["ssn", "note", "tax", "numéro", "x", "value"];
const MODES: &[&str] = &["", "", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "ANSI", "ORACLE", "IGNORE_SPACE"];

/// `@` stands for a column.
const EXPRESSIONS: &[&str] = &[
    "@",
    "@",
    "(@)",
    "UPPER(@)",
    "CONCAT('<', @, '>')",
    "COALESCE(NULL, @)",
    "CASE WHEN 1 THEN /* it's */ @ END",
    "CAST(@ AS CHAR)",
    "CAST(@ AS BINARY)",
    "@ COLLATE utf8mb4_bin",
    "TRIM(BOTH 'q' FROM @)",
    r"CONCAT('C:\', @)",
    r"CONCAT('it\'s', @)",
    "CONCAT('表', @)",
    "/*!50000 @ */",
    "CONCAT(@, fetched())",
    "d.fetched()",
    "JSON_OBJECT('k', @)",
    "-- a comment's end\n@",
];

/// `T` and `C` are the table and the column that are written, `S` and `F` those that are read, and `E` is an expression
/// of `F`. `G` is an expression of a column of `T`, and `R` one of the row of a trigger on `S`. `N` and `M` are any names.
const STATEMENTS: &[&str] = &[
    "CREATE TABLE {N} (id INT, {M} VARCHAR(90), other VARCHAR(90))",
    "CREATE TABLE {N} (id INT PRIMARY KEY, {M} VARCHAR(90), other VARCHAR(90) DEFAULT ({M}))",
    "CREATE TABLE {N} LIKE {S}",
    "CREATE TABLE {N} SELECT * FROM {S}",
    "CREATE TABLE {N} AS SELECT id, {E} {M} FROM {S}",
    "CREATE TABLE {N} (extra INT) SELECT id, {E} FROM {S}",
    "CREATE OR REPLACE TABLE {N} SELECT s.* FROM {S} s",
    "CREATE TABLE {N} AS TABLE {S}",
    "CREATE VIEW {N} AS SELECT * FROM {S}",
    "CREATE OR REPLACE VIEW {N} (id, {M}) AS SELECT id, {E} FROM {S}",
    "ALTER VIEW {T} AS SELECT id, {F} AS {M} FROM {S}",
    "INSERT IGNORE INTO {T} SELECT * FROM {S}",
    "INSERT IGNORE INTO {T} (id, {C}) SELECT id + 100, {E} FROM {S}",
    "REPLACE {T} ({C}, id) (SELECT {E}, id FROM d.{S})",
    "INSERT IGNORE {T} (id, {C}) SELECT 7, 'open' UNION ALL SELECT id + 200, {E} FROM {S}",
    "INSERT IGNORE {T} (id, {C}) WITH q (i, j) AS (SELECT id, {E} FROM {S}) SELECT i + 300, j FROM q",
    "INSERT IGNORE {T} (id, {C}) SELECT i + 400, j FROM (SELECT id i, {E} j FROM {S}) AS q",
    "INSERT IGNORE {T} (id, {C}) VALUES (8, (SELECT MAX({F}) FROM {S}))",
    "INSERT IGNORE {T} (id, {C}) SELECT id + 500, MAX({F}) OVER () FROM {S}",
    "INSERT IGNORE {T} SET id = 9, {C} = (SELECT GROUP_CONCAT({F} SEPARATOR '') FROM {S})",
    "INSERT {T} (id) SELECT s.id FROM {S} s ON DUPLICATE KEY UPDATE {C} = s.{F}",
    "UPDATE {T} SET {C} = {G}",
    "UPDATE {T} t, {S} s SET t.{C} = s.{F}",
    "UPDATE {T} AS t JOIN (SELECT {E} AS j FROM {S}) q SET t.{C} = j",
    "UPDATE {T} SET {C} = (SELECT {E} FROM {S} ORDER BY 1 DESC LIMIT 1)",
    "CREATE TRIGGER {trigger} AFTER {event} ON {S} FOR EACH ROW INSERT IGNORE {T} (id, {C}) VALUES (NEW.id + 600, {R})",
    "CREATE TRIGGER {trigger} AFTER DELETE ON {S} FOR EACH ROW UPDATE {T} SET {C} = OLD.{F}",
    "CREATE TRIGGER {trigger} BEFORE {event} ON {S} FOR EACH ROW SET NEW.{M} = {R}",
    "CREATE TRIGGER {trigger} AFTER {event} ON {S} FOR EACH ROW INSERT IGNORE {T} (id, {C}) SELECT id + 700, {E} FROM {S}",
    "CREATE TRIGGER {trigger} AFTER {event} ON {S} FOR EACH ROW INSERT IGNORE {N} VALUES (NEW.id + 800, {R}, NULL)",
    "DROP FUNCTION fetched; CREATE FUNCTION fetched() RETURNS TEXT READS SQL DATA RETURN (SELECT MAX({F}) FROM {S})",
    "ALTER TABLE {T} ADD {M} VARCHAR(90) FIRST",
    "ALTER TABLE {T} ADD {M} VARCHAR(200) AS ({G}) STORED",
    "ALTER TABLE {T} ADD {M} VARCHAR(200) AS ({G}) VIRTUAL",
    "ALTER TABLE {T} ADD {M} VARCHAR(200) DEFAULT ({G})",
    "ALTER TABLE {T} ALTER {C} SET DEFAULT ({G})",
    "ALTER TABLE {T} MODIFY {C} VARCHAR(200) AFTER id",
    "ALTER TABLE {T} RENAME COLUMN {C} TO {M}",
    "ALTER TABLE {T} CHANGE {C} {M} TEXT",
    "ALTER TABLE {T} DROP {C}",
    "ALTER TABLE {T} RENAME TO {N}",
    "RENAME TABLE {T} TO {N}",
    "RENAME TABLE {T} TO swap, {S} TO {T}, swap TO {S}",
    "DROP TABLE {T}",
    "DROP VIEW {T}",
    "INSERT IGNORE {T} (id, {C}) VALUES (10, 'open')",
    "UPDATE IGNORE {T} SET id = id + 1000",
    "DELETE FROM {T} ORDER BY id LIMIT 1",
];

/// `P` and `K` are the masked table and column under their present names.
const PLANTINGS: &[&str] = &[
    "INSERT {P} (id, {K}) VALUES ({id}, 'SECRET')",
    "REPLACE INTO d.{P} SET {K} = _utf8mb4 'SECRET', id = {id}",
    "INSERT {P} ({K}, id) SELECT CONCAT('SECRET', 1), {id}",
    "UPDATE {P} SET {K} = 'SECRET' WHERE id < {id}",
    "UPDATE IGNORE {T} SET id = id + 1 WHERE EXISTS (SELECT 1 FROM {P} p WHERE p.{K} = 'SECRET')",
    "ALTER TABLE {P} ALTER {K} SET DEFAULT 'SECRET'",
];

struct Story<'a> {
    database: &'a mut Database,
    random: Rng,
    /// The masked column, as long as it exists.
    masked: Option<(String, String)>,
    mode: &'static str,
    statements: Vec<String>,
}

impl Story<'_> {
    fn pick(&mut self, names: &[&'static str]) -> &'static str {
        self.random.choice(names).unwrap()
    }

    fn spell(&mut self, name: &str) -> String {
        match self.random.u8(..4) {
            0 if self.mode.starts_with("ANSI") => format!("\"{name}\""),
            1 => format!("`{name}`"),
            _ => name.to_owned(),
        }
    }

    fn column_of(&mut self, table: &str) -> String {
        let list = format!(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = 'd' AND table_name = '{table}'"
        );
        let columns =
            self.database.rows(&format!("{list} AND column_name <> 'id' AND column_name NOT LIKE '%`%' ORDER BY 1"));
        self.random.choice(columns.concat()).unwrap_or("id".into())
    }

    fn run(&mut self, sql: &str) -> bool {
        let session = format!("SET sql_mode = '{}'", self.mode);
        let is_done = match self.random.u8(..12) {
            0 if sql.contains('é') && !sql.contains('表') => {
                let bytes: Vec<_> = format!("{session};\n{sql}").chars().map(|letter| letter as u8).collect();
                self.database.try_run_encoded("latin1", &bytes)
            }
            0..4 if sql.contains('表') && !sql.contains('é') => {
                let script = format!("{session};\n{sql}");
                let parts: Vec<_> = script.split('表').map(str::as_bytes).collect();
                self.database.try_run_encoded("sjis", &parts.join(&b"\x95\x5c"[..]))
            }
            _ => self.database.try_run(sql).is_ok(),
        };
        // Some writes to a view that has lost a column crash MariaDB.
        if !is_done && self.database.try_run("DO 0").is_err() {
            self.database.restart(Signal::KILL);
            self.database.run(&format!("SET NAMES utf8mb4; {session}"));
        }
        self.statements.push(format!("{sql};{}", if is_done { "" } else { " -- refused" }));
        is_done
    }

    fn change_session(&mut self) {
        self.mode = self.pick(MODES);
        let format = self.pick(&["ROW", "ROW", "MIXED", "STATEMENT"]);
        let sql = format!("SET sql_mode = '{}', binlog_format = {format}", self.mode);
        if self.database.try_run(&sql).is_ok() {
            self.statements.push(sql + ";");
        } else {
            self.change_session();
        }
    }

    fn step(&mut self) {
        let tables = self.database.rows("SHOW TABLES").concat();
        let Some(target) = self.random.choice(tables.clone()) else { return };
        let (source, from) = match self.masked.clone().filter(|_| self.random.bool()) {
            Some(masked) => masked,
            None => self.random.choice(tables).map(|table| (table.clone(), self.column_of(&table))).unwrap(),
        };
        let (column, sibling) = (self.column_of(&target), self.column_of(&target));
        let (new_table, new_column) = (self.pick(TABLES), self.pick(COLUMNS));
        let (table_now, column_now) = self.masked.clone().unwrap_or_default();
        let is_planting = self.masked.is_some() && self.random.u8(..6) == 0;
        let template = self.pick(if is_planting { PLANTINGS } else { STATEMENTS });
        let mut sql = template.to_owned();
        for (mark, of) in [("{E}", from.clone()), ("{G}", sibling), ("{R}", from.clone())] {
            let name = format!("{}{}", if mark == "{R}" { "NEW." } else { "" }, self.spell(&of));
            sql = sql.replace(mark, &self.pick(EXPRESSIONS).replace('@', &name));
        }
        let names = [&target, &column, &source, &from, new_table, new_column, &table_now, &column_now];
        for (mark, name) in "TCSFNMPK".chars().zip(names) {
            sql = sql.replace(&format!("{{{mark}}}"), &self.spell(name));
        }
        let number = self.statements.len();
        sql = sql.replace("{id}", &number.to_string()).replace("{trigger}", &format!("g{number}"));
        sql = sql.replace("{event}", self.pick(&["INSERT", "UPDATE"]));
        if !self.run(&sql) {
            return;
        }
        let is_table = target == table_now;
        let is_column = is_table && column == column_now;
        let has = |words| template.contains(words);
        if is_table && has("DROP TABLE")
            || is_column && has("DROP {C}")
            || new_table == table_now && has("REPLACE TABLE")
        {
            self.masked = None;
        } else if is_column && (has("RENAME COLUMN") || has("CHANGE")) {
            self.masked = Some((table_now, new_column.into()));
        } else if is_table && has("TO {N}") {
            self.masked = Some((new_table.into(), column_now));
        } else if has("swap") && (is_table || source == table_now) {
            self.masked = Some((if is_table { source } else { target }, column_now));
        }
    }
}

/// Ends with every row deleted, so that the log has whatever has become of the secrets.
fn tell_story(database: &mut Database, seed: u64) -> String {
    database.run(
        "SET NAMES utf8mb4, sql_mode = '', binlog_format = ROW; DROP DATABASE d; RESET MASTER; CREATE DATABASE d; USE d;
         CREATE TABLE people (id INT PRIMARY KEY, ssn VARCHAR(90), note VARCHAR(90)); INSERT people VALUES (0, 'SECRET', 'open');
         CREATE TABLE a (id INT PRIMARY KEY, x VARCHAR(90), note VARCHAR(90)); INSERT a VALUES (0, 'open', 'open');
         CREATE FUNCTION fetched() RETURNS TEXT READS SQL DATA RETURN (SELECT MAX(ssn) FROM people)",
    );
    let masked = Some(("people".into(), "ssn".into()));
    let mut story = Story { database, random: Rng::with_seed(seed), masked, mode: "", statements: Vec::new() };
    for _ in 0..story.random.u8(4..30) {
        if story.random.u8(..6) == 0 {
            story.change_session();
        }
        story.step();
    }
    story.database.run("SET binlog_format = ROW");
    for table in story.database.rows("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'") {
        story.run(&format!("DELETE FROM `{}`", table[0]));
    }
    story.statements.join("\n")
}

#[test]
fn no_output_shows_a_planted_secret() {
    let mut database = Database::start("--log-bin-trust-function-creators");
    let masking = Binferry::new().with_all("MASK_COLUMNS=d.people.ssn; OUTPUT_DDL=1");
    let (mut leaks, mut stops, mut open) = (Vec::new(), Vec::new(), 0);
    for seed in seeds(60) {
        let story = tell_story(&mut database, seed);
        let others = [("sql", ""), ("read", "OUTPUT_FORMAT=maxwell; OUTPUT_ROW_QUERY=1"), ("read", "CHUNK_BYTES=1")];
        for (command, settings) in [("read", ""), others[seed as usize % others.len()]] {
            let run = masking.with_all(settings).run([command, database.logs().to_str().unwrap()]);
            assert!(matches!(run.code, Some(0..=2)), "seed {seed}: {}\n{story}", run.stderr);
            if (command, settings) == ("read", "") {
                stops.extend(
                    run.stderr.lines().filter(|line| line.contains("ERROR")).map(|line| format!("seed {seed}: {line}")),
                );
                open += u64::from(run.stdout.matches("'open'").count() > 3);
            }
            let shown = run.stdout + &run.stderr;
            // As text, in hex, and in base64 at each offset.
            let forms = ["SECRET", "534543524554", "U0VDUkVU", "NFQ1JFV", "TRUNSRV"];
            if let Some(line) = shown.lines().find(|line| forms.iter().any(|form| line.contains(form))) {
                leaks.push(format!("seed {seed}, {command} {settings}: {line}\n{story}\n"));
                break;
            }
        }
    }
    let count = seeds(60).count() as u64;
    println!("{count} seeds: {} leaks, {} stops, {open} with open values to the end", leaks.len(), stops.len());
    leaks.sort_by_key(String::len);
    assert!(leaks.is_empty(), "{}", leaks[..leaks.len().min(6)].join("\n"));
    assert!(count < 20 || stops.len() as u64 <= count / 5 && open > count / 2, "it hides too much to be of use");
    // A CREATE … SELECT that is logged as text leaves its table unknown, and there is no server to ask.
    stops.retain(|stop| !stop.contains("the column names of"));
    assert!(stops.is_empty(), "{stops:#?}");
}
