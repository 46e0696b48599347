//! Loads of tables with any key, in ranges of a few rows. SEED and SEEDS choose a longer run.

use fastrand::Rng;

use crate::support::binferry::json_lines;
use crate::support::consumer::Consumer;
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::oracle::{assert_equal_to_select, replay, select};
use crate::support::seeds;

/// Expansions, contractions, accents, case, padding, and characters that some collations pass over.
const PIECES: &[&str] = &[
    "a",
    "A",
    "ä",
    "ae",
    "æ",
    "b",
    "c",
    "ch",
    "h",
    "e",
    "é",
    "e\u{301}",
    "l",
    "ll",
    "l·",
    "s",
    "ss",
    "ß",
    "z",
    "ı",
    "İ",
    " ",
    "\t",
    "\0",
    "\u{a0}",
    "\u{ad}",
    "-",
    "''",
    "%",
    "\\\\",
    "1",
    "ǆ",
    "ﬃ",
    "㎒",
    "й",
    "и\u{306}",
    "😀",
    "\u{fffd}",
];
const USUAL_COLLATIONS: &str =
    "^(utf8.*|latin1|ascii)_(bin|general_ci|swedish_ci|unicode_(520_)?ci|0900_.{3,5}|uca1400_(ai_ci|as_cs))$";
/// Each type with values at its edges.
const OTHER_TYPES: &[(&str, &str)] = &[
    ("TINYINT", "-128|-1|0|1|127"),
    ("BIGINT UNSIGNED", "0|1|9223372036854775807|9223372036854775808|18446744073709551614|18446744073709551615"),
    ("DECIMAL(40,20)", "-1|0|0.00000000000000000001|0.00000000000000000002|1.5|99999999999999999999.9"),
    ("FLOAT", "-3e38|-0.1|0|0.1|0.10000001|1e-40|16777216|16777218"),
    ("DOUBLE", "-1e308|0|5e-324|0.1|0.10000000000000002|1e22|1e23"),
    ("FLOAT(7,2)", "-0.1|0|0.1|0.29|0.3|99999.99"),
    ("BIT(64)", "0|1|255|256|9223372036854775808|18446744073709551615"),
    ("YEAR", "0|1901|1999|2000|2001|2155"),
    ("DATE", "0|'0001-01-01'|'2020-00-00'|'2020-02-00'|'2020-02-29'|'9999-12-31'"),
    ("TIME(2)", "'-838:59:59'|'-00:00:00.01'|'-00:00:01.5'|0|'00:00:00.01'|'100:00:00'"),
    ("DATETIME(6)", "0|'2020-01-00 01:00:00'|'2020-01-01 00:00:00.000001'|'2020-01-01'|'9999-12-31 23:59:59.999999'"),
    ("TIMESTAMP(3)", "0|'1970-01-01 00:00:01'|'2020-10-25 00:30:00.5'|'2020-10-25 01:30:00.5'|'2038-01-19 03:14:07'"),
    ("ENUM('z', 'a', '1', '')", "'z'|'a'|3|4|0"),
    ("SET('z', 'a', '1')", "0|1|2|3|4|7"),
    ("BINARY(2)", "X''|X'20'|X'0020'|X'2000'|X'FF'|X'FFFF'"),
    ("VARBINARY(3)", "X''|X'00'|X'0000'|X'20'|X'2020'|X'61'|X'6120'|X'FF'"),
    (
        "UUID",
        "'00000001-0000-1000-8000-000000000002'|'00000002-0000-1000-8000-000000000001'|\
         '00000003-0000-4000-8000-000000000000'|'00000000-0000-7000-8000-00000000000f'|'ffffffff-0000-0000-0000-000000000000'",
    ),
    ("INET6", "'::'|'::1'|'::ffff:1.2.3.4'|'2001:db8::'|'ffff::'"),
];

fn server(options: &str) -> Database {
    let mut database = Database::start(&format!("{WITH_GTIDS} {options}"));
    database.run("GRANT LOCK TABLES ON *.* TO cdc");
    database
}

struct Collations {
    usual: Vec<String>,
    all: Vec<String>,
}

impl Collations {
    fn of(database: &mut Database) -> Self {
        let name = if is_mysql() { "collation_name" } else { "full_collation_name" };
        let list = format!("SELECT {name} FROM information_schema.collation_character_set_applicability");
        Self {
            usual: database.rows(&format!("{list} WHERE {name} RLIKE '{USUAL_COLLATIONS}' ORDER BY 1")).concat(),
            // Text in the others is left to the tests of charsets.
            all: database.rows(&format!("{list} WHERE {name} RLIKE '^(utf|ucs|latin|ascii)' ORDER BY 1")).concat(),
        }
    }
}

struct KeyPart {
    column: String,
    in_key: String,
    /// `None` for text.
    values: Option<&'static str>,
}

impl KeyPart {
    fn new(number: usize, collations: &Collations, random: &mut Rng) -> Self {
        let direction = if random.u8(..4) == 0 { "DESC" } else { "" };
        if random.u8(..5) < 2 {
            let &(kind, values) = random.choice(OTHER_TYPES).unwrap();
            // The oracle knows floats by their names.
            let name = format!("{}_{number}", kind.split([' ', '(']).next().unwrap().to_lowercase());
            let column = format!("{name} {kind} NOT NULL");
            return Self { column, in_key: format!("{name} {direction}"), values: Some(values) };
        }
        let collation = random.choice(if random.clone().u8(..4) == 0 { &collations.all } else { &collations.usual });
        let kind = random.choice(["VARCHAR(12)", "VARCHAR(4)", "CHAR(12)", "CHAR(3)"]).unwrap();
        let prefix = if random.u8(..6) == 0 { format!("({})", random.u8(1..3)) } else { String::new() };
        Self {
            column: format!("word_{number} {kind} COLLATE {} NOT NULL", collation.unwrap()),
            in_key: format!("word_{number}{prefix} {direction}"),
            values: None,
        }
    }

    fn value(&self, alphabet: &[&str], random: &mut Rng) -> String {
        match self.values {
            Some(values) => random.choice(values.split('|').collect::<Vec<_>>()).unwrap().into(),
            None => format!("'{}'", (0..random.u8(..5)).map(|_| *random.choice(alphabet).unwrap()).collect::<String>()),
        }
    }
}

/// The statements that make and fill a table. The server may refuse them.
fn random_table(name: &str, collations: &Collations, random: &mut Rng) -> String {
    let parts: Vec<_> = (0..random.usize(1..4)).map(|number| KeyPart::new(number, collations, random)).collect();
    let list = |item: fn(&KeyPart) -> &str| parts.iter().map(item).collect::<Vec<_>>().join(", ");
    let key = random.choice(["PRIMARY KEY", "PRIMARY KEY", "UNIQUE"]).unwrap();
    let options = ["", "", "", "ENGINE=MyISAM", "ENGINE=Aria", "ENGINE=MEMORY", "PARTITION BY KEY () PARTITIONS 3"];
    let alphabet = random.choose_multiple(PIECES.iter().copied(), 9);
    let row = |number| {
        let values: Vec<_> = parts.iter().map(|part| part.value(&alphabet, random)).collect();
        format!("({number}, {})", values.join(", "))
    };
    let rows: Vec<_> = (0..40).map(row).collect();
    format!(
        "CREATE TABLE {name} (n INT, {}, {key} ({})) {}; INSERT IGNORE {name} VALUES {}",
        list(|part| &part.column),
        list(|part| &part.in_key),
        random.choice(options).unwrap(),
        rows.join(", ")
    )
}

#[test]
fn the_ranges_of_any_key_have_each_row_once() {
    let mut database = server("--sql-mode=");
    database.run("SET NAMES utf8mb4");
    let collations = Collations::of(&mut database);
    let mut wrong = Vec::new();
    for batch in seeds(80).collect::<Vec<_>>().chunks(20) {
        database.run("DROP DATABASE d; CREATE DATABASE d; USE d");
        let mut tables = Vec::new();
        for &seed in batch {
            let name = format!("seed_{seed}");
            let mut random = Rng::with_seed(seed);
            let mut attempts = std::iter::repeat_with(|| random_table(&name, &collations, &mut random));
            let made = attempts.find(|sql| database.try_run(&format!("DROP TABLE IF EXISTS {name}; {sql}")).is_ok());
            tables.push((name, made.unwrap()));
        }
        database.run("RESET MASTER");
        let range_rows = (batch[0] / 20 % 4 + 1).to_string();
        let messages = database.loader().with("SNAPSHOT_CHUNK_ROWS", range_rows).once().messages();
        for (name, sql) in tables {
            if replay(messages.iter().filter(|message| message["Table"] == name)) != select(&mut database, &name) {
                wrong.push(sql.split(';').next().unwrap().to_owned());
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_prefix_key_with_expansions_loses_no_row() {
    let mut database = server("");
    database.run(
        "CREATE TABLE t (w VARCHAR(40) COLLATE utf8mb4_unicode_ci, PRIMARY KEY (w(4)));
         INSERT t SELECT CONCAT('a', LPAD(seq, 3, '0')) FROM seq_1_to_255; INSERT t VALUES ('maßband'), ('masse')",
    );
    assert_equal_to_select(&database.loader().once().messages(), &mut database, "t");
}

#[test]
fn a_key_that_turns_round_during_a_load_loses_no_row() {
    let mut database = server("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t SELECT seq FROM seq_1_to_1000");
    let binferry = database.loader().with_all("SNAPSHOT_CHUNK_ROWS=50; SNAPSHOT_ROWS_PER_SECOND=400");
    let _poller = binferry.start();
    binferry.await_lines(100);
    database.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id DESC)");
    crate::support::wait_until("the end of the load", || binferry.text("out").contains("SNAPSHOT END"));
    assert!(Consumer::of(&json_lines(&binferry.text("out"))).rows("t", 1) == select(&mut database, "t"));
}

#[test]
fn a_table_is_incomplete_once_its_marker_is_out() {
    let mut database = server("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let binferry = database.loader();
    binferry.once().ok();
    binferry.run(["snapshot", "d.t"]).ok();
    database.run("SET sql_log_bin = 0; ALTER TABLE t DISCARD TABLESPACE");
    for _ in 0..2 {
        assert_eq!(binferry.once().code, Some(1));
    }
    database.run("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (2)");
    assert_equal_to_select(&binferry.once().messages(), &mut database, "t");
}

#[test]
fn a_merge_table_stops_no_load_and_hides_no_change() {
    let mut database = server("");
    database.run(
        "CREATE TABLE a (id INT PRIMARY KEY) ENGINE=MyISAM; INSERT a VALUES (1);
         CREATE TABLE m (id INT PRIMARY KEY) ENGINE=MERGE UNION=(a) INSERT_METHOD=LAST",
    );
    let binferry = database.loader();
    let mut messages = binferry.once().messages();
    assert_equal_to_select(&messages, &mut database, "a");
    database.run("INSERT m VALUES (2)");
    let later = binferry.once();
    if later.code == Some(0) {
        messages.extend(later.messages());
        assert_equal_to_select(&messages, &mut database, "a");
    } else {
        later.fails(1, &["d.m", "MERGE"]);
    }
}
