//! An index spares the reading of logs, and changes no answer.

use crate::support::archive::{archive, with_archive};
use crate::support::binferry::{Binferry, Run};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::{seeds, shell};

/// The numbers of the whole logs that a command opens in `kept`.
fn opened(binferry: &Binferry, arguments: &[&str]) -> (Run, String) {
    let run = Run::of(binferry.command(&["strace", "-f", "-e", "trace=openat", "-o", "trace"]).args(arguments));
    let numbers = shell(&binferry.path(""), r"grep -oP '0\K\d(?=\.zst)' trace | sort -u | xargs");
    (run, numbers.trim().to_owned())
}

#[test]
fn a_question_opens_only_the_logs_that_matter_and_has_the_right_names() {
    let mut database = Database::start(WITH_GTIDS);
    for sql in [
        "CREATE TABLE busy (id INT, s TEXT); INSERT busy VALUES (1, 'private')",
        "CREATE TABLE quiet (id INT PRIMARY KEY, a INT); INSERT busy VALUES (2, 'private')",
        "INSERT busy VALUES (3, ''); ALTER TABLE quiet RENAME COLUMN a TO b; INSERT busy VALUES (4, '')",
        "SET timestamp = UNIX_TIMESTAMP() + 7200; INSERT quiet VALUES (5, 6)",
        "INSERT busy VALUES (5, '')",
    ] {
        database.run(&format!("{sql}; FLUSH BINARY LOGS"));
    }
    let binferry = with_archive(&database);
    archive(&binferry);
    assert!(!shell(&binferry.path("kept"), "cat *.json").contains("private"));
    let in_an_hour = database.rows("SELECT UTC_TIMESTAMP() - INTERVAL 1 HOUR").concat().concat();
    for (arguments, expected) in [
        (&["history", "d.quiet", "--key", "id=5", "--json", "kept"][..], "1 4"),
        (&["search", "6", "--table", "d.quiet", "--json", "kept"], "1 4"),
        (&["read", "--from", &in_an_hour, "kept"], "1 4 5"),
    ] {
        // The first log's magic number shows that the folder has binlogs.
        let (run, numbers) = opened(&binferry, arguments);
        assert!(run.ok().stdout.contains(r#""b":"#), "{arguments:?}");
        assert_eq!(numbers, expected, "{arguments:?}");
    }
    let indexes = || shell(&binferry.path("kept"), "cat *.json");
    let before = indexes();
    shell(&binferry.path("kept"), "rm *2.index.json; sed -i s/quiet/still/ *4.index.json; echo > *3.index.json");
    assert!(binferry.run(["history", "d.quiet", "--key", "id=5", "kept"]).ok().stdout.contains("INSERT"));
    binferry.run(["archive", "--check"]).ok().says(&["3 logs have no index"]);
    assert!(binferry.run(["archive", "--reindex"]).ok().stdout.contains("3 indexes"));
    assert_eq!(indexes(), before);
}

#[test]
fn random_questions_get_the_same_answers_with_an_index_and_without() {
    let mut database = Database::start(WITH_GTIDS);
    for seed in seeds(3).take(200) {
        let mut random = fastrand::Rng::with_seed(seed);
        database.run("SET timestamp = DEFAULT; DROP DATABASE d; CREATE DATABASE d; USE d; RESET MASTER");
        (0..3).for_each(|table| database.run(&format!("CREATE TABLE t{table} (id INT)")));
        let mut places = vec![database.position()];
        for step in 0..60 {
            let [table, other] = [(); 2].map(|()| format!("t{}", random.u8(..3)));
            let insert = format!("INSERT {table} (id) VALUES ({step})");
            database.run(&format!("SET timestamp = 2000000000 + {}", step * 10 - random.i32(0..25)));
            database.run(&match random.u8(..14) {
                0 => format!("ALTER TABLE {table} ADD c{step} INT DEFAULT {step} FIRST"),
                1 if table != other => format!("RENAME TABLE {table} TO x, {other} TO {table}, x TO {other}"),
                2 => format!("DROP TABLE {table}; CREATE TABLE {table} AS SELECT {step} AS id"),
                3 => format!("TRUNCATE {table}"),
                4 => format!("SET binlog_format = STATEMENT; {insert}; SET binlog_format = ROW"),
                5..=9 => "FLUSH BINARY LOGS".into(),
                _ => insert,
            });
            if random.u8(..20) == 0 {
                let mut other = database.another_connection();
                let mut run = |sql: &str| mysql::prelude::Queryable::query_drop(&mut other, sql).unwrap();
                run(&format!("XA START 'x'; INSERT {table} (id) VALUES (-1); XA END 'x'; XA PREPARE 'x'"));
                database.run("FLUSH BINARY LOGS");
                run("XA COMMIT 'x'");
            }
            let time = database.rows("SELECT UTC_TIMESTAMP()").concat().concat();
            places.extend([database.position(), database.gtids(), time]);
        }
        let binferry = with_archive(&database).with("OUTPUT_DDL", "true");
        archive(&binferry);
        for _ in 0..25 {
            let asking = if random.bool() {
                binferry.with("INCLUDE_TABLES", format!("t{}", random.u8(..3)))
            } else {
                binferry.clone()
            };
            let mut arguments = vec!["read"];
            for flag in ["--from", "--to"].into_iter().filter(|_| random.bool()).collect::<Vec<_>>() {
                arguments.extend([flag, &places[random.usize(..places.len())]]);
            }
            let answer = |source: &str| asking.run(arguments.iter().chain([&source])).messages();
            assert!(answer("kept") == answer(database.logs().to_str().unwrap()), "seed {seed}: {arguments:?}");
        }
    }
}
