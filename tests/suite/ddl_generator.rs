//! Random DDL and values from the documented grammar. Much of it is invalid; the server is the judge.

use fastrand::Rng;

const NAMES: &[&str] =
    &["a", "B", "c", "d", "e", "f", "`first`", "`after`", "`odd ``x`", "é", "period", "1st", "`key`", "ascii"];
const CHARSETS: &[&str] =
    &["latin1", "utf8mb4", "utf8", "cp1251", "ucs2", "utf16", "utf32", "sjis", "binary", "latin2"];
const COLLATIONS: &[&str] = &["latin1_bin", "utf8mb4_unicode_ci", "uca1400_ai_ci", "cp1251_general_ci", "utf8_bin"];
const INTEGERS: &[&str] = &[
    "TINYINT",
    "INT1",
    "SMALLINT(4)",
    "INT2",
    "MEDIUMINT",
    "MIDDLEINT",
    "INT",
    "integer(11)",
    "INT4",
    "BIGINT",
    "INT8",
];
const TEXTS: &[&str] = &[
    "CHAR",
    "CHAR(5)",
    "CHARACTER(70)",
    "VARCHAR(9)",
    "CHAR VARYING(300)",
    "CHARACTER VARYING(4)",
    "TINYTEXT",
    "TEXT",
    "TEXT(500)",
    "MEDIUMTEXT",
    "LONGTEXT",
    "LONG",
    "LONG VARCHAR",
    "VARCHAR(20) COMPRESSED",
    "TEXT COMPRESSED=zlib",
    "ENUM('x','y ','it''s')",
    "ENUM('é','a,b','\\\\',\"q\")",
    "SET('r','w','x')",
    "ENUM(0x61,'2')",
    "ENUM('Ж','😀','why?')",
    "SET('表','é')",
    "VARCHAR2(8)",
];
const OTHERS: &[&str] = &[
    "BOOL",
    "SERIAL",
    "DECIMAL",
    "DEC(30,12)",
    "NUMERIC(5,5)",
    "FIXED(9)",
    "BIT",
    "BIT(19)",
    "YEAR",
    "DATE",
    "TIME",
    "TIME(3)",
    "DATETIME",
    "DATETIME(6)",
    "TIMESTAMP NULL",
    "TIMESTAMP(1) NULL",
    "BINARY(4)",
    "VARBINARY(9)",
    "TINYBLOB",
    "BLOB",
    "BLOB(70000)",
    "LONG VARBINARY",
    "NCHAR(3)",
    "NATIONAL VARCHAR(5)",
    "NVARCHAR(2)",
    "NATIONAL CHAR VARYING(6)",
    "NCHAR VARCHAR(3)",
    "JSON",
    "UUID",
    "INET4",
    "INET6",
    "POINT",
    "GEOMETRY",
    "CHAR(3) BYTE",
    "CHAR(3) ASCII",
    "CHAR(3) UNICODE",
    "NUMBER(6,2)",
    "RAW(5)",
    "CLOB",
];
const ATTRIBUTES: &[&str] = &[
    "NULL",
    "NOT NULL",
    "DEFAULT NULL",
    "DEFAULT (1 + 1)",
    "DEFAULT '1'",
    "COMMENT 'unsigned, first )'",
    "UNIQUE",
    "UNIQUE KEY",
    "PRIMARY KEY",
    "INVISIBLE",
    "/*!50100 COMMENT 'x' */",
    "/* FIRST */",
    "/*!999999 FIRST */",
    "CHECK (1 IN (1, 2))",
    "AS (NULL) PERSISTENT",
    "GENERATED ALWAYS AS (NULL) VIRTUAL",
    "WITHOUT SYSTEM VERSIONING",
    "AS (1) STORED",
    "NULL INVISIBLE",
];
const MODES: &[&str] = &[
    "ANSI_QUOTES",
    "ANSI",
    "ORACLE",
    "MSSQL",
    "MAXDB",
    "NO_BACKSLASH_ESCAPES",
    "NO_TABLE_OPTIONS",
    "REAL_AS_FLOAT",
    "EMPTY_STRING_IS_NULL",
    "TRADITIONAL",
];
/// Each server refuses the variables of the other.
const VARIABLES: &[&str] = &[
    "NAMES latin1",
    "NAMES cp1251",
    "NAMES utf8mb3",
    "NAMES gbk",
    "NAMES sjis",
    "character_set_connection = latin1",
    "character_set_server = cp1251",
    "old_mode = ''",
    "sql_generate_invisible_primary_key = ON",
    "sql_generate_invisible_primary_key = ON",
    "default_storage_engine = MyISAM",
    "explicit_defaults_for_timestamp = OFF",
    "sql_quote_show_create = OFF",
];
/// Items that must come together.
const ITEM_GROUPS: &[&str] = &[
    "s DATE, z DATE, PERIOD FOR p (s, z)",
    "k INT, s DATE, z DATE, PERIOD FOR p (s, z), PRIMARY KEY (k, p WITHOUT OVERLAPS)",
    "k INT, s DATETIME, z DATETIME, PERIOD FOR p (s, z), UNIQUE (k, p WITHOUT OVERLAPS)",
    "rs TIMESTAMP(6) AS ROW START, re TIMESTAMP(6) AS ROW END INVISIBLE, PERIOD FOR SYSTEM_TIME (rs, re), v INT WITH SYSTEM VERSIONING",
    "k INT, twice BIGINT AS (k * 2) VIRTUAL, hidden VARCHAR(20) AS (CONCAT(k, 'x')) STORED INVISIBLE",
    "my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY, float_r REAL",
];
/// Each ends with a table `t`.
const COPIES: &[&str] = &[
    "DROP TABLE IF EXISTS u; CREATE TABLE u LIKE t; RENAME TABLE t TO v, u TO t, v TO u",
    "DROP TABLE IF EXISTS u; ALTER TABLE t RENAME AS u; CREATE TABLE t AS SELECT * FROM u",
    "DROP TABLE IF EXISTS u; RENAME TABLE d.t TO `d`.u; CREATE TABLE IF NOT EXISTS t (LIKE u)",
    "DROP TABLE IF EXISTS u; RENAME TABLE t TO u; CREATE TABLE IF NOT EXISTS t CHARSET latin1 SELECT *, 'é' AS größe FROM u",
    "DROP TABLE IF EXISTS u; RENAME TABLE t TO u; CREATE TABLE t (extra TEXT) ENGINE=MyISAM SELECT * FROM u",
    "DROP TABLE IF EXISTS u; RENAME TABLE t TO u; CREATE OR REPLACE TABLE t LIKE u",
    "DROP TABLE IF EXISTS u; CREATE TEMPORARY TABLE u LIKE t; DROP TABLE t; CREATE TABLE t LIKE u; DROP TABLE u",
    "RENAME TABLE IF EXISTS nowhere TO t",
    "CREATE DATABASE IF NOT EXISTS d CHARSET ucs2; CREATE TABLE IF NOT EXISTS t (other INT)",
];

pub struct Generator {
    pub random: Rng,
    /// The columns that the table `t` has now.
    pub columns: Vec<String>,
}

impl Generator {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.random.usize(..options.len())]
    }

    fn sometimes(&mut self, one_in: u32, make: impl FnOnce(&mut Self) -> String) -> String {
        if self.random.u32(..one_in) == 0 { make(self) } else { String::new() }
    }

    fn maybe(&mut self, one_in: u32, text: &str) -> String {
        self.sometimes(one_in, |_| text.to_owned())
    }

    fn several(&mut self, most: usize, make: fn(&mut Self) -> String) -> String {
        (0..self.random.usize(1..=most)).map(|_| make(self)).collect::<Vec<_>>().join(", ")
    }

    fn old_name(&mut self) -> String {
        match self.random.choice(&self.columns).filter(|_| self.random.u8(..8) > 0) {
            Some(name) => {
                format!("`{}`", if self.random.bool() { name.to_uppercase() } else { name.clone() }.replace('`', "``"))
            }
            None => self.pick(NAMES).to_owned(),
        }
    }

    fn charset(&mut self) -> String {
        match self.random.u8(..4) {
            0 => format!("COLLATE {}", self.pick(COLLATIONS)),
            _ => format!("{} {}", self.pick(&["CHARSET", "CHARACTER SET", "CHAR SET"]), self.pick(CHARSETS)),
        }
    }

    fn definition(&mut self) -> String {
        let data_type = match self.random.u8(..3) {
            0 => format!(
                "{} {}",
                self.pick(INTEGERS),
                self.pick(&["", "UNSIGNED", "SIGNED", "ZEROFILL", "UNSIGNED ZEROFILL"])
            ),
            1 => format!("{} {}", self.pick(TEXTS), self.sometimes(2, Self::charset)),
            _ => self.pick(OTHERS).to_owned(),
        };
        format!("{data_type} {}", self.sometimes(3, |this| this.pick(ATTRIBUTES).to_owned()))
    }

    fn column(&mut self) -> String {
        format!("{} {}", self.pick(NAMES), self.definition())
    }

    fn place(&mut self) -> String {
        self.sometimes(2, |this| if this.random.bool() { "FIRST".into() } else { format!("AFTER {}", this.old_name()) })
    }

    fn index(&mut self) -> String {
        let kind = self.pick(&[
            "UNIQUE",
            "UNIQUE KEY u",
            "CONSTRAINT c UNIQUE",
            "INDEX",
            "KEY k",
            "PRIMARY KEY",
            "UNIQUE INDEX IF NOT EXISTS u",
        ]);
        format!("{kind} ({}) {}", self.several(2, Self::old_name), self.maybe(4, "USING HASH"))
    }

    fn option(&mut self) -> String {
        match self.random.u8(..3) {
            0 => self
                .pick(&[
                    "ENGINE=InnoDB",
                    "ENGINE MyISAM",
                    "COMMENT='charset latin1'",
                    "ROW_FORMAT=DYNAMIC",
                    "DEFAULT CHARSET=DEFAULT",
                ])
                .into(),
            _ => format!("{} {}", self.maybe(2, "DEFAULT"), self.charset()),
        }
    }

    fn alteration(&mut self) -> String {
        let word = self.maybe(2, "COLUMN");
        let if_exists = self.maybe(4, "IF EXISTS");
        let if_not_exists = self.maybe(4, "IF NOT EXISTS");
        match self.random.u8(..17) {
            0..=2 => format!("ADD {word} {if_not_exists} {} {}", self.column(), self.place()),
            3 => format!("ADD {word} {if_not_exists} ({})", self.several(3, Self::column)),
            4 | 5 => format!("DROP {word} {if_exists} {} {}", self.old_name(), self.maybe(6, "CASCADE")),
            6 | 7 => format!("MODIFY {word} {if_exists} {} {} {}", self.old_name(), self.definition(), self.place()),
            8 | 9 => format!("CHANGE {word} {if_exists} {} {} {}", self.old_name(), self.column(), self.place()),
            10 => format!("RENAME COLUMN {if_exists} {} TO {}", self.old_name(), self.pick(NAMES)),
            11 => format!("ADD {}", self.index()),
            12 => format!("CONVERT TO CHARACTER SET {}", self.pick(CHARSETS)),
            13 => self.option(),
            14 => format!("ALTER {word} {} {}", self.old_name(), self.pick(&["SET DEFAULT NULL", "DROP DEFAULT"])),
            _ => self
                .pick(&[
                    "DROP PRIMARY KEY",
                    "DROP INDEX IF EXISTS u",
                    "DROP KEY a",
                    "DROP CONSTRAINT c",
                    "RENAME INDEX u TO k",
                    "FORCE",
                    "ALGORITHM=COPY",
                    "ADD SYSTEM VERSIONING",
                    "DROP SYSTEM VERSIONING",
                    "ADD CONSTRAINT CHECK (1 > 0)",
                    "DISABLE KEYS",
                    "LOCK=DEFAULT",
                    "ADD PERIOD FOR p (s, z)",
                    "DROP PERIOD FOR p",
                    "ADD PRIMARY KEY (k, p WITHOUT OVERLAPS)",
                    "ALTER a SET INVISIBLE",
                    "ALTER my_row_id SET VISIBLE",
                ])
                .into(),
        }
    }

    /// Assignments for the session that runs the next statements.
    pub fn settings(&mut self) -> [String; 2] {
        let mode = self.sometimes(2, |this| this.pick(MODES).to_owned());
        let variable = if self.random.bool() { self.pick(VARIABLES) } else { "NAMES utf8mb4" };
        [format!("SET sql_mode = '{mode}'"), format!("SET {variable}")]
    }

    fn create(&mut self) -> String {
        let items = [
            self.sometimes(5, |this| this.pick(ITEM_GROUPS).to_owned() + ","),
            self.several(5, Self::column),
            self.sometimes(4, |this| format!(", {}", this.index())),
        ];
        let option = self.sometimes(2, Self::option);
        let ending =
            self.sometimes(5, |this| this.pick(&["WITH SYSTEM VERSIONING", "PARTITION BY KEY () PARTITIONS 2"]).into());
        format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE {} t ({}) {option} {ending}",
            self.maybe(3, "IF NOT EXISTS"),
            items.concat()
        )
    }

    /// Statements that leave a table `t` if they are accepted.
    pub fn statements(&mut self) -> Vec<String> {
        let text = match self.random.u8(..24) {
            _ if self.columns.is_empty() => self.create(),
            0..=3 => self.create(),
            4 | 5 => self.pick(COPIES).into(),
            6 => format!("ALTER DATABASE {} CHARACTER SET {}", self.maybe(2, "d"), self.pick(CHARSETS)),
            7 => format!("CREATE {} UNIQUE INDEX u ON t ({})", self.maybe(2, "OR REPLACE"), self.old_name()),
            _ => {
                let ignore = self.maybe(9, "IGNORE");
                let name = self.pick(&["t", "`t`", "d.t", "t", "d.`t`", "t NOWAIT", "IF EXISTS t"]);
                format!("ALTER {ignore} TABLE {name} {}", self.several(3, Self::alteration))
            }
        };
        let mut statements: Vec<_> = text.split("; ").map(String::from).collect();
        // A migration that is run twice.
        if self.random.u8(..6) == 0 {
            statements.extend(statements.last().cloned());
        }
        statements
    }

    /// Something that a column of this type, as information_schema names it, takes outside strict mode.
    pub fn value(&mut self, data_type: &str) -> String {
        let random = &mut self.random;
        let clock = format!("{:02}:{:02}.{:06}", random.u8(..60), random.u8(..60), random.u32(..400_000));
        match data_type {
            "point" | "geometry" => format!("POINT({}, 0.5)", random.i8(..)),
            _ if random.u8(..12) == 0 => "NULL".into(),
            "enum" | "set" => random.u8(1..=3).to_string(),
            "uuid" => format!(
                "'{:08x}-0000-4000-8000-{:012x}'",
                random.u32(..),
                random.u64(..) >> 16 << random.u8(..48) & 0xFFFF_FFFF_FFFF
            ),
            "inet4" => format!("'{}.0.{}.0'", random.u8(..), random.u8(..2)),
            "inet6" => format!(
                "'{}'",
                (0..8).map(|_| random.choice(["0", "0", "0", "ffff", "1a"]).unwrap()).collect::<Vec<_>>().join(":")
            ),
            "year" => random.u16(1901..=2155).to_string(),
            "time" => format!("'{}:{clock}'", random.i16(-837..838)),
            "date" | "datetime" | "timestamp" => format!(
                "'{}-{}-{} {}:{clock}'",
                random.u16(1971..2038),
                random.u8(1..=12),
                random.u8(1..=28),
                random.u8(..24)
            ),
            "decimal" => format!("{}.{}", random.i64(..) >> random.u8(..64), random.u64(..)),
            "float" | "double" => format!("{}e{}", random.i32(..), random.i8(-30..25)),
            "json" | "longtext" => {
                format!(r#"'{{"b": [1, -2.5, {}, null, true], "aa": "é\\n😀"}}'"#, random.i64(..) >> random.u8(..64))
            }
            kind if kind.ends_with("int") || kind == "bit" => {
                random.choice(["18446744073709551615", "-9223372036854775808", "200", "40000", "0"]).unwrap().into()
            }
            _ => format!(
                "'{}'",
                (0..random.u8(..6))
                    .map(|_| random
                        .choice(["é", "Ж", "表", "a", "\\'", "\\\\", "\\0", "\"", " ", "\\n", "😀"])
                        .unwrap())
                    .collect::<String>()
            ),
        }
    }
}
