//! A loaded value has the same bytes as that value in the stream.

use std::collections::BTreeMap;

use crate::ddl_generator::Generator;
use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS, is_mysql};

const FORMATS: [&str; 2] = ["dumont", "maxwell"];

/// Global settings under which a plain SELECT shows other values, or not all rows.
const AWKWARD: &str = "SET GLOBAL time_zone = '+09:30', GLOBAL sql_select_limit = 1, GLOBAL max_join_size = 1, \
    GLOBAL sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE', GLOBAL autocommit = 0, \
    GLOBAL character_set_results = latin1; SET GLOBAL TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// The text of each message's row by table, so that not even a number is parsed.
fn rows(output: &str) -> BTreeMap<String, Vec<String>> {
    let pattern = regex::Regex::new(
        r#"^.*?"[Tt]able":"(.*?)".*?(?:"Data":\{(.*)\},"Old":\{(.*)\},"RawQuery"|"data":\{(.*)\}\}$)"#,
    )
    .unwrap();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for found in output.lines().filter_map(|line| pattern.captures(line)) {
        let row: String = found.iter().skip(2).flatten().map(|side| side.as_str()).collect();
        if !row.is_empty() {
            rows.entry(found[1].to_owned()).or_default().push(row);
        }
    }

    rows
}

/// Loads the tables from the server and from dumps, and then deletes their rows to see them in the stream.
/// `undumpable` names the columns whose values a dump does not keep.
#[track_caller]
fn compare_with_stream(database: &mut Database, name: &str, undumpable: &[&str]) {
    database.run("GRANT LOCK TABLES ON *.* TO cdc; SET sql_select_limit = 1000000, sql_big_selects = 1");
    let position = if is_mysql() { "--source-data=2" } else { "--master-data=2" };
    let mut outputs = Vec::new();
    for options in ["--extended-insert", "--hex-blob --skip-extended-insert --complete-insert"] {
        let home = Binferry::on(database.logs()).with("SNAPSHOT_FILE", "dump.sql");
        let file = home.path("dump.sql");
        database.dump(&format!(
            "{position} {options} --default-character-set=utf8mb4 -r {} --databases {name}",
            file.display()
        ));
        outputs.push(FORMATS.map(|format| home.with("OUTPUT_FORMAT", format).run(["--once", "--replay"]).ok().stdout));
    }
    database.run(AWKWARD);
    let followers = FORMATS
        .map(|format| database.loader().with_all("OUTPUT_ID=0; SNAPSHOT_CHUNK_ROWS=7").with("OUTPUT_FORMAT", format));
    let loaded = followers.each_ref().map(|follower| follower.once().ok().stdout);
    for table in database.rows(&format!(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = '{name}' AND table_type <> 'SEQUENCE'"
    )) {
        database.run(&format!("DELETE FROM `{name}`.`{}`", table[0]));
    }
    for (index, follower) in followers.iter().enumerate() {
        let streamed = rows(&follower.once().ok().stdout);
        assert!(!streamed.is_empty());
        assert_same(&rows(&loaded[index]), &streamed, &[]);
        for dumped in &outputs {
            assert_same(&rows(&dumped[index]), &streamed, undumpable);
        }
    }
}

#[track_caller]
fn assert_same(loaded: &BTreeMap<String, Vec<String>>, streamed: &BTreeMap<String, Vec<String>>, but: &[&str]) {
    assert!(loaded.keys().eq(streamed.keys()), "{:?} and {:?}", loaded.keys(), streamed.keys());
    let left_out = regex::Regex::new(&format!(r#""(?:{})":[^,]*"#, but.join("|"))).unwrap();
    let compared = |rows: &Vec<String>| {
        let mut rows: Vec<_> = rows.iter().map(|row| left_out.replace_all(row, "").into_owned()).collect();
        rows.sort();
        rows
    };
    for (table, rows) in streamed {
        assert_eq!(loaded[table].len(), rows.len(), "{table}");
        for (loaded, streamed) in compared(&loaded[table]).into_iter().zip(compared(rows)) {
            assert_eq!(loaded, streamed, "{table}");
        }
    }
}

#[test]
fn every_recorded_value_loads_as_it_streams_on_mariadb() {
    for (case, undumpable) in [
        ("values-mariadb-types", &[][..]),
        ("values-numbers", &["e"]),
        ("values-numbers-full-metadata", &["e"]),
        ("values-old-temporal", &[]),
        ("values-people", &[]),
        ("values-text", &[]),
        ("values-times", &[]),
        ("schema-charsets", &[]),
    ] {
        let sql = std::fs::read_to_string(format!("testdata/{case}/case.sql")).unwrap();
        let mut database = Database::start(sql.lines().find_map(|line| line.strip_prefix("-- server: ")).unwrap_or(""));
        // The cases end by deleting some of their rows, and all are wanted here.
        let kept: Vec<_> = sql.lines().filter(|line| !line.starts_with("DELETE")).collect();
        let script = kept.join("\n").replace("CREATE DATABASE d", "CREATE OR REPLACE DATABASE d");
        database.run_encoded("utf8mb4", script.as_bytes());
        compare_with_stream(&mut database, if case == "values-people" { "example-db" } else { "d" }, undumpable);
    }
}

#[test]
fn random_and_awkward_values_load_as_they_stream() {
    let mut database = Database::start(&format!("--sql-mode= {WITH_GTIDS}"));
    let mut generator = Generator { random: fastrand::Rng::with_seed(9), columns: Vec::new() };
    let types = "double;year;date;json;bit(64);bit(3);mediumint;bigint unsigned;char(255);binary(9);point;time(0);time(5);\
        datetime(3);timestamp(6) NULL;decimal(65,30);decimal(4,4);decimal(9,0);text;blob";
    let columns: Vec<_> =
        types.split(';').enumerate().map(|(index, data_type)| format!("c{index} {data_type}")).collect();
    database.run(&format!(
        "CREATE TABLE random (id SERIAL, {}); CREATE TABLE floats (id SERIAL, f FLOAT, g FLOAT(7,2))",
        columns.join(", ")
    ));
    for _ in 0..200 {
        let values: Vec<_> =
            types.split(';').map(|data_type| generator.value(data_type.split(['(', ' ']).next().unwrap())).collect();
        database.run(&format!("INSERT IGNORE random VALUES (NULL, {})", values.join(", ")));
        database.run(&format!(
            "INSERT IGNORE floats VALUES (NULL, {}, {})",
            generator.value("float"),
            generator.value("float")
        ));
    }
    database.run(
        r#"INSERT floats VALUES (NULL, 1.2345678, 1.1), (NULL, 16777216, 0), (NULL, -0e0, 0);
         CREATE TABLE awkward (id INT(5) ZEROFILL PRIMARY KEY, m DECIMAL(6,2) ZEROFILL, d DOUBLE(10,2), b TINYINT(1), c CHAR(9),
           wide VARCHAR(9) CHARSET utf16, old VARCHAR(9) CHARSET latin1, e ENUM('a','é') CHARSET utf32, s SET('x','','ü') CHARSET ucs2,
           hidden INT INVISIBLE DEFAULT 7, j JSON, t TIMESTAMP NULL);
         INSERT awkward VALUES (42, 0.5, 1.1, 9, 'pad ', '😀', 'é€', 'é', 7, '{"b": 1.0, "a":[1e100, -0.0, "\\u00e9\\n"]}', 0),
           (0, 0, -0.001, -1, '', '', '', 'none', 0, 'null', '2024-03-31 02:30:00');
         CREATE TABLE labels (id SERIAL, blank ENUM('', 'a')); INSERT labels (blank) VALUES ('none'), (1), (2), (NULL)"#,
    );
    // A dump has six digits of a FLOAT, and the same text for an empty label as for none.
    compare_with_stream(&mut database, "d", &["f", "g", "blank"]);
}
