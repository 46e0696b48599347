//! Restores of random histories at random places. SEED and SEEDS choose a longer run.

use std::collections::BTreeSet;

use crate::story::Story;
use crate::support::binferry::{Binferry, Run};
use crate::support::copy::Target;
use crate::support::copy_oracle::{Selected, difference_from, select};
use crate::support::database::{Database, is_mysql};
use crate::support::restore::{dump, empty, restore, spare_server};
use crate::support::seeds;

/// What depends on a session, a program or another table. The marks are those of a story.
const STATEMENTS: &[&str] = &[
    "INSERT {S}log (what) VALUES ({V}), (NOW(6)), (DATABASE()); UPDATE IGNORE {T} SET a = LAST_INSERT_ID() WHERE id = {I}",
    "SET @v = {V}; UPDATE IGNORE d.{T} SET b = @v WHERE id = {I}; INSERT {S}log (what) VALUES (@v), (RAND())",
    "CREATE TRIGGER {S}{N} AFTER UPDATE ON {T} FOR EACH ROW INSERT d.{S}count VALUES (OLD.id, 1) ON DUPLICATE KEY UPDATE n = n + 1",
    "CREATE TRIGGER {S}{N} BEFORE INSERT ON {S}log FOR EACH ROW BEGIN SET NEW.what = CONCAT('t', NEW.what); END",
    "CREATE FUNCTION {S}f (x INT) RETURNS INT DETERMINISTIC BEGIN UPDATE {S}count SET n = n + x; RETURN x; END; DO {S}f({I})",
    "UPDATE {S}log SET what = {S}f(id) WHERE id = {I}",
    "CREATE OR REPLACE VIEW {S}v AS SELECT id, what FROM {S}log; UPDATE {S}v SET what = {V} WHERE id = {I}",
    "CREATE TEMPORARY TABLE {S}log (id INT, what INT); INSERT {S}log VALUES ({I}, 9); REPLACE {S}count VALUES ({I}, (SELECT MAX(id) FROM {S}log)); DROP TEMPORARY TABLE {S}log",
    "DROP TABLE IF EXISTS {S}made; CREATE TABLE {S}made SELECT id + 1 AS id, CONCAT(k, 'x') AS k FROM {T}; UPDATE {S}made SET k = LEFT(UUID(), 1) WHERE id = {I}",
    "BEGIN; INSERT {S}log (what) VALUES (1); SAVEPOINT s; INSERT {S}log (what) VALUES (2); UPDATE {S}count SET n = n + 1; ROLLBACK TO s; COMMIT",
    "SET auto_increment_increment = 3, lc_time_names = 'de_DE'; INSERT {S}log (what) VALUES (MONTHNAME('2026-03-01')), (2); SET auto_increment_increment = 1",
    "SET binlog_row_image = MINIMAL; UPDATE {S}log SET what = LEFT(UUID(), 3) WHERE id = {I}; DELETE FROM {T} WHERE id = {I} AND UUID() <> ''; SET binlog_row_image = FULL",
    "UPDATE {S}log, {T} SET what = k WHERE {S}log.id = {T}.id",
    "INSERT {S}log (what) VALUES (UUID()); DELETE FROM {S}log ORDER BY id DESC LIMIT 1",
];

struct Moment {
    place: String,
    /// With each table's definition.
    tables: Vec<(Selected, String)>,
}

fn begin(story: &mut Story, source: &mut Database) {
    story.make_tables(source);
    story.run(source, "CREATE TABLE {S}log (id INT AUTO_INCREMENT PRIMARY KEY, what VARCHAR(99), at TIMESTAMP(6) NULL DEFAULT NOW(6) ON UPDATE NOW(6))");
    story.run(source, "CREATE TABLE {S}count (id INT PRIMARY KEY, n INT) ENGINE=MyISAM; INSERT {S}count VALUES (1, 0)");
}

/// A counter also moves for inserts that fail, which the log does not have. MySQL shows a charset's usual collation
/// only if a statement has named it, as its own dumps and logs do.
fn definition(rows: Vec<Vec<String>>) -> String {
    let noise = if is_mysql() {
        " AUTO_INCREMENT=[0-9]+| CHARACTER SET utf8mb4| COLLATE [a-z0-9]+_(general|0900_ai|swedish|japanese)_ci"
    } else {
        " AUTO_INCREMENT=[0-9]+"
    };
    regex::Regex::new(noise).unwrap().replace_all(&rows[0][1], "").into()
}

fn live(source: &mut Database, binferry: &Binferry, stories: &mut [Story]) -> Vec<Moment> {
    source.run("DROP DATABASE d; CREATE DATABASE d; USE d; RESET MASTER");
    stories.iter_mut().step_by(2).for_each(|story| begin(story, source));
    // A dump keeps only six digits of a FLOAT, so the source goes on with what the dump has.
    let dumped = dump(source, binferry, "--databases d");
    let rows = dumped.lines().filter(|line| !line.contains("GTID_PURGED") && !line.contains("SQL_LOG_BIN"));
    source.run_encoded("utf8mb4", format!("SET sql_log_bin = 0;\n{}", rows.collect::<Vec<_>>().join("\n")).as_bytes());
    // Of two labels that differ only in case, it has the first now.
    dump(source, binferry, "--databases d");
    stories.iter_mut().skip(1).step_by(2).for_each(|story| begin(story, source));
    let mut round = || {
        for story in &mut *stories {
            story.go_on(source);
            for _ in 0..2 {
                let template = story.random.choice(STATEMENTS).unwrap();
                story.run(source, template);
            }
        }
        source.run("SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = ''");
        let names = source.rows(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = 'd' AND table_type = 'BASE TABLE'",
        );
        let take =
            |name: &String| (select(source, name), definition(source.rows(&format!("SHOW CREATE TABLE {name}"))));
        Moment { tables: names.concat().iter().map(take).collect(), place: source.position() }
    };
    vec![round(), round(), round()]
}

/// Returns what is wrong, and whether the restore has stopped for a reason that another target cures.
fn judge(run: &Run, target: &mut Target, tables: &[&(Selected, String)]) -> (Vec<String>, bool) {
    if run.code != Some(0) {
        let is_cured =
            !matches!(target, Target::Database(_)) && run.stderr.contains("Restore it into a MariaDB server");
        return (Vec::from_iter((!is_cured).then(|| run.stderr.clone())), is_cured);
    }
    let mut problems = Vec::new();
    for (selected, expected) in tables {
        problems.extend(difference_from(selected, target));
        if let Target::Database(server) = target {
            server.run("SET sql_mode = ''");
            let found = definition(server.rows(&format!("SHOW CREATE TABLE d.{}", selected.table)));
            let sorted =
                |text: &str| BTreeSet::from_iter(text.lines().map(|line| line.trim_end_matches(',').to_owned()));
            problems.extend((sorted(&found) != sorted(expected)).then(|| format!("{found}\nfor\n{expected}")));
        }
    }
    (problems, false)
}

fn restores_equal_select(format: &str) {
    let mut source = Database::start(&format!("--binlog-format={format} --log-bin-trust-function-creators"));
    let binferry = Binferry::new();
    let (mut server, mut sqlite) = (spare_server(""), Target::sqlite());
    let (mut wrong, mut emulated, mut stopped) = (0, 0, 0);
    for batch in seeds(10).collect::<Vec<_>>().chunks(10) {
        let mut stories: Vec<_> = batch.iter().map(|&seed| Story::new(seed).with_logged_settings()).collect();
        let moments = live(&mut source, &binferry, &mut stories);
        let mut check = |target: &mut Target, moment: &Moment, tables: Vec<&(Selected, String)>, stories: &[Story]| {
            empty(target);
            let named = tables
                .iter()
                .filter(|_| tables.len() == 1)
                .map(|(selected, _)| format!("--table d.{}", selected.table));
            let run = restore(
                &binferry,
                &source,
                target,
                &format!("--dump dump.sql --to {} {}", moment.place, String::from_iter(named)),
            );
            let (problems, is_cured) = judge(&run, target, &tables);
            for problem in problems {
                let story = stories.iter().find(|story| problem.contains(&story.prefix));
                println!(
                    "== {}: {problem}\n{}\n",
                    target.url(0),
                    story.map(|story| story.statements.join("\n")).unwrap_or_default()
                );
                wrong += 1;
            }
            is_cured
        };
        let last = &moments[2];
        check(&mut server, last, last.tables.iter().collect(), &stories);
        for index in 0..stories.len() {
            let story = &mut stories[index];
            let moment = story.random.choice(&moments).unwrap();
            let own: Vec<_> =
                moment.tables.iter().filter(|(selected, _)| selected.table.starts_with(&story.prefix)).collect();
            let chosen = story.random.choice(&own).unwrap();
            check(&mut server, moment, vec![chosen], &stories);
            for table in own {
                emulated += 1;
                stopped += usize::from(check(&mut sqlite, moment, vec![table], &stories));
            }
        }
    }
    println!("{stopped} of {emulated} restores into SQLite have stopped");
    assert_eq!(wrong, 0);
    assert!(format == "MIXED" || stopped * 3 < emulated * 2, "{stopped} of {emulated}");
}

#[test]
fn restores_of_row_logs_equal_the_select_at_their_place() {
    restores_equal_select("ROW");
}

#[test]
fn restores_of_mixed_logs_equal_the_select_at_their_place() {
    restores_equal_select("MIXED");
}
