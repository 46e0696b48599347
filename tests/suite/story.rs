//! Three random tables with foreign keys, and random changes and migrations of them under random modes and zones.

use fastrand::Rng;

use crate::support::database::Database;

const TYPES: &str = "TINYINT|BOOLEAN|INT|INT UNSIGNED|INT(6) ZEROFILL|BIGINT|BIGINT UNSIGNED|INT NOT NULL|DECIMAL(10,2)|DECIMAL(14,5)|\
    DECIMAL(40,20)|FLOAT|FLOAT(7,2)|DOUBLE|BIT(9)|BIT(64)|YEAR|DATE|TIME|TIME(3)|DATETIME|DATETIME(6)|DATETIME NOT NULL|TIMESTAMP|\
    TIMESTAMP NULL|TIMESTAMP(3) NULL|CHAR(4)|CHAR(20)|VARCHAR(3)|VARCHAR(30)|VARCHAR(30) NOT NULL|VARCHAR(30) CHARSET latin1|\
    VARCHAR(30) CHARSET utf8|VARCHAR(30) CHARSET cp932|VARCHAR(30) CHARSET cp1251|VARCHAR(30) CHARSET utf16|\
    VARCHAR(30) COLLATE utf8mb4_bin|VARCHAR(900)|TEXT|TEXT NOT NULL|MEDIUMTEXT|BINARY(4)|VARBINARY(30)|BLOB|JSON|\
    ENUM('a','1')|ENUM('a','1','b')|ENUM('b','1','a')|ENUM('A','a')|ENUM('','a','é')|SET('a','1')|SET('a','1','b')|UUID";
const VALUES: &str = "NULL|0|1|2|-5|200|12.3456|1e30|18446744073709551615|''|'a'|'A'|'a '|'b'|'é'|'я😀'|'a\\0b'|'it''s'|X'FBFC'|X'EEE0'|\
    b'11'|'{\"b\":1,  \"a\":1}'|'2026-03-02 05:00:00.678'|'2026-02-30 01:02:03'|'0000-00-00'|DATE'2026-1-2'|'-100:00:01.5'|\
    '123e4567-e89b-12d3-a456-426655440000'";
const KEY_TYPES: &str =
    "INT|INT|VARCHAR(9)|VARCHAR(9) COLLATE utf8mb4_bin|VARCHAR(9) CHARSET utf8|CHAR(4) CHARSET latin1|VARBINARY(9)";
const KEY_VALUES: &str = "'1'|'2'|'3'|'4'|'1'|'2'|'3'|'a'|'A'|'a '|'b'|NULL";
const ACTIONS: &str = "CASCADE|CASCADE|CASCADE|SET NULL|RESTRICT";
const SESSIONS: &str = "sql_mode = ''|sql_mode = DEFAULT|sql_mode = 'ALLOW_INVALID_DATES'|sql_mode = 'NO_ZERO_DATE,NO_ZERO_IN_DATE'|\
    time_zone = '+09:00'|time_zone = '+00:00'|character_set_connection = latin1|character_set_connection = utf8mb4|\
    explicit_defaults_for_timestamp = 0|explicit_defaults_for_timestamp = 1|div_precision_increment = 1|foreign_key_checks = 1";

/// `T` is a table, `C` a column, `Y` a type, `V` a value, `K` a key's value, `I` an id and `N` a new name.
const WRITES: &[&str] = &[
    "INSERT IGNORE {T} (id, k, a, b) VALUES ({I}, {K}, {V}, {V}), ({I}, {K}, {V}, {V})",
    "INSERT IGNORE {T} (id, k, up) VALUES ({I}, {K}, {K}), ({I}, {K}, {K})",
    "REPLACE {T} (id, k, up) VALUES ({I}, {K}, {K})",
    "UPDATE IGNORE {T} SET {C} = {V} WHERE id >= {I}",
    "UPDATE IGNORE {T} SET {C} = {V}, {C} = {V} WHERE id = {I}",
    "UPDATE {T} SET id = id + 10 WHERE id = {I}",
    "UPDATE {T} SET k = {K} WHERE id = {I}",
    "UPDATE {T} SET up = {K} WHERE id = {I}",
    "DELETE FROM {T} WHERE id = {I}",
    "DELETE FROM {T} WHERE k = {K}",
    "BEGIN; DELETE FROM {T} WHERE id = {I}; DELETE FROM {T} WHERE id = {I}; DELETE FROM {T} WHERE id = {I}; COMMIT",
    "SET foreign_key_checks = 0; DELETE FROM {T} WHERE id = {I}; SET foreign_key_checks = 1",
];
const MIGRATIONS: &[&str] = &[
    "ALTER TABLE {T} MODIFY {C} {Y}",
    "ALTER TABLE {T} MODIFY {C} {Y} FIRST",
    "ALTER TABLE {T} MODIFY {C} {Y}, ALGORITHM=COPY",
    "ALTER TABLE {T} ADD {N} {Y}",
    "ALTER TABLE {T} ADD {N} {Y} DEFAULT {V}",
    "ALTER TABLE {T} ADD {N} {Y} DEFAULT {V} AFTER id",
    "ALTER TABLE {T} ADD {N} {Y} DEFAULT ({V})",
    "ALTER TABLE {T} ADD {N} INT DEFAULT 5, ALTER {N} SET DEFAULT 6",
    "ALTER TABLE {T} ADD {N} DATETIME DEFAULT CURRENT_TIMESTAMP",
    "ALTER TABLE {T} ADD {N} VARCHAR(60) AS (LEFT(CONCAT('n', {C}), 40)) STORED",
    "ALTER TABLE {T} ADD {N} INT AS (LENGTH({C})) VIRTUAL",
    "ALTER TABLE {T} ADD {N} DOUBLE AS (id / 3) STORED",
    "ALTER TABLE {T} DROP {C}",
    "ALTER TABLE {T} DROP {C}, ADD {C} {Y}",
    "ALTER TABLE {T} RENAME COLUMN {C} TO {N}",
    "ALTER TABLE {T} RENAME COLUMN a TO b, RENAME COLUMN b TO a",
    "ALTER TABLE {T} ADD INDEX ({C})",
    "ALTER TABLE {T} ADD UNIQUE ({C})",
    "ALTER TABLE {T} DROP PRIMARY KEY",
    "ALTER TABLE {T} ADD PRIMARY KEY (id)",
    "ALTER TABLE {T} CONVERT TO CHARACTER SET utf8mb4",
    "ALTER TABLE {T} FORCE, ALGORITHM=COPY",
    "ALTER TABLE {S}c DROP FOREIGN KEY {S}c_up",
    "ALTER TABLE {S}g ADD CONSTRAINT {S}{N} FOREIGN KEY (up) REFERENCES {S}p (k) ON DELETE {A} ON UPDATE {A}",
    "TRUNCATE {T}",
    "CREATE TABLE {S}new LIKE {T}; INSERT {S}new (id, k) SELECT id, k FROM {T}; RENAME TABLE {T} TO {S}old, {S}new TO {T}; DROP TABLE {S}old",
    "RENAME TABLE {S}g TO {S}away; DELETE FROM {S}c WHERE id = {I}; RENAME TABLE {S}away TO {S}g",
];

pub struct Story {
    pub prefix: String,
    pub random: Rng,
    session: Vec<&'static str>,
    has_unlogged_settings: bool,
    columns: Vec<String>,
    pub statements: Vec<String>,
}

impl Story {
    pub fn new(seed: u64) -> Self {
        let (random, columns) = (Rng::with_seed(seed), vec!["a".into(), "b".into()]);
        Self {
            prefix: format!("s{seed}_"),
            random,
            session: Vec::new(),
            has_unlogged_settings: true,
            columns,
            statements: Vec::new(),
        }
    }

    /// It leaves those settings alone that no binlog has.
    pub fn with_logged_settings(self) -> Self {
        Self { has_unlogged_settings: false, ..self }
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        self.random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
    }

    pub fn run(&mut self, source: &mut Database, template: &str) {
        let new = format!("n{}", self.statements.len());
        let mut sql =
            template.replace("{T}", self.pick("{S}p|{S}c|{S}g")).replace("{S}", &self.prefix).replace("{N}", &new);
        sql = sql.replace("{C}", self.random.choice(&self.columns).unwrap());
        for (mark, choices) in
            [("{Y}", TYPES), ("{V}", VALUES), ("{K}", KEY_VALUES), ("{A}", ACTIONS), ("{I}", "1|2|3|4|5|6")]
        {
            while sql.contains(mark) {
                sql = sql.replacen(mark, self.pick(choices), 1);
            }
        }
        for sql in sql.split("; ") {
            if source.try_run(sql).is_ok() {
                self.statements.push(format!("{sql};"));
                self.columns.extend(template.contains("{N}").then(|| new.clone()));
            }
        }
    }

    /// Other stories have used the connection in between.
    pub fn resume(&mut self, source: &mut Database) {
        source.run("SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00', explicit_defaults_for_timestamp = 1, div_precision_increment = 4");
        self.session.iter().for_each(|setting| source.run(&format!("SET {setting}")));
    }

    pub fn make_tables(&mut self, source: &mut Database) {
        self.resume(source);
        let key = self.pick(KEY_TYPES);
        for (table, parent) in [("p", "{S}p"), ("c", "{S}p"), ("g", self.pick("{S}c|{S}c|{S}g|{S}p"))] {
            let link = format!(
                ", CONSTRAINT {{S}}{table}_up FOREIGN KEY (up) REFERENCES {parent} (k) ON DELETE {{A}} ON UPDATE {{A}}"
            );
            let link = if table == "p" { "" } else { &link };
            let primary = self.pick("PRIMARY KEY (id)|PRIMARY KEY (id)|PRIMARY KEY (id)|UNIQUE (id)|INDEX (id)");
            let engine = if table == "g" { self.pick("||||ENGINE=MyISAM") } else { "" };
            let columns = format!("id INT NOT NULL, k {key}, up {key}, a {{Y}}, b {{Y}}");
            for _ in 0..4 {
                self.run(
                    source,
                    &format!("CREATE TABLE {{S}}{table} ({columns}, {primary}, UNIQUE (k){link}) {engine}"),
                );
            }
            for id in 1..=5 {
                let own_key = if id < 4 { format!("'{id}'") } else { "{K}".into() };
                self.run(
                    source,
                    &format!(
                        "INSERT IGNORE {{S}}{table} (id, k, up, a, b) VALUES ({id}, {own_key}, {{K}}, {{V}}, {{V}})"
                    ),
                );
            }
        }
    }

    pub fn go_on(&mut self, source: &mut Database) {
        self.resume(source);
        for _ in 0..7 {
            match self.random.u8(..10) {
                0 => {
                    let setting = self.pick(SESSIONS);
                    if setting.starts_with("div_") && !self.has_unlogged_settings {
                        continue;
                    }
                    self.session.push(setting);
                    self.run(source, &format!("SET {setting}"));
                }
                kind => {
                    let template = self.random.choice(if kind < 4 { MIGRATIONS } else { WRITES }).unwrap();
                    self.run(source, template);
                }
            }
        }
    }
}
