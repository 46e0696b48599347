//! Random tables, changes and migrations under random modes and zones, with kills and a user's own objects on the
//! targets. SEED and SEEDS choose a longer run, and COPIES some of `0,1,2`: the same kind of server, PostgreSQL, SQLite.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use crate::story::Story;
use crate::support::copy::{Copy, Target, start_source};
use crate::support::copy_oracle::difference;
use crate::support::database::Database;
use crate::support::seeds;

/// What a user adds to a story's first table, and a query that fails or finds nothing once that is lost.
fn additions(target: &Target, story: &Story, has_trigger: bool) -> (Vec<String>, String) {
    let prefix = &story.prefix;
    let (view, table) = (format!("d.{prefix}view"), format!("d.{prefix}p"));
    let index = format!("{prefix}mine");
    let (mut statements, trigger, look) = match target {
        Target::Database(_) => (
            vec![
                format!("CREATE VIEW {view} AS SELECT id FROM {table}"),
                format!("CREATE INDEX {index} ON {table} (id)"),
            ],
            format!("CREATE TRIGGER d.{prefix}seen AFTER DELETE ON {table} FOR EACH ROW SET @seen = 1"),
            format!(
                "FROM information_schema.statistics WHERE table_schema = 'd' AND table_name = '{prefix}p' AND index_name = '{index}'"
            ),
        ),
        Target::Postgres(_) => (
            vec![format!(
                "CREATE VIEW {view} AS SELECT id FROM {table}; CREATE INDEX {index} ON {table} (id);
                 ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON {table} USING (id = 1)"
            )],
            format!(
                "CREATE TRIGGER seen BEFORE UPDATE OF id ON {table} FOR EACH ROW WHEN (FALSE) EXECUTE FUNCTION suppress_redundant_updates_trigger()"
            ),
            format!(
                "FROM pg_indexes JOIN pg_policies USING (tablename) WHERE tablename = '{prefix}p' AND indexname = '{index}'"
            ),
        ),
        Target::Sqlite(_) => (
            vec![
                format!("CREATE VIEW {view} AS SELECT id FROM {prefix}p"),
                format!("CREATE INDEX d.{index} ON {prefix}p (id)"),
            ],
            format!("CREATE TRIGGER d.{prefix}seen AFTER DELETE ON {prefix}p BEGIN SELECT 1; END"),
            format!("FROM d.sqlite_schema WHERE tbl_name = '{prefix}p' AND name = '{index}'"),
        ),
    };
    statements.extend(has_trigger.then_some(trigger));
    (statements, format!("SELECT (SELECT COUNT(*) FROM {view}) {look}"))
}

fn run_batch(source: &mut Database, copies: &mut [Copy], batch: &[u64]) -> Vec<String> {
    let mut stories: Vec<_> = batch.iter().copied().map(Story::new).collect();
    // Half of the tables come by a load, and half by the log.
    stories.iter_mut().step_by(2).for_each(|story| story.make_tables(source));
    source.run("RESET MASTER");
    copies.iter().for_each(|copy| _ = copy.binferry.once());
    stories.iter_mut().skip(1).step_by(2).for_each(|story| story.make_tables(source));
    let mut looks = Vec::new();
    for copy in &mut *copies {
        copy.binferry.once().ok();
        let mut add = |(story, seed): (&Story, &u64)| {
            let (statements, look) = additions(&copy.target, story, seed % 6 == 0);
            (seed % 3 == 0).then(|| statements.iter().for_each(|sql| drop(copy.target.rows(sql)))).map(|()| look)
        };
        looks.push(stories.iter().zip(batch).map(&mut add).collect::<Vec<_>>());
    }
    let mut random = Rng::with_seed(batch[0]);
    let mut logs = vec![String::new(); copies.len()];
    for round in 0..3 {
        stories.iter_mut().for_each(|story| story.go_on(source));
        for (copy, log) in copies.iter().zip(&mut logs) {
            if round == 1 {
                let mut poller = copy.binferry.start();
                std::thread::sleep(Duration::from_millis(random.u64(50..400)));
                poller.end(Signal::KILL);
                *log += &copy.binferry.text("log");
            } else {
                *log += &copy.binferry.once().stderr;
            }
        }
    }
    source.run("SET NAMES utf8mb4, time_zone = '+00:00'");
    let tables = source.rows("SHOW TABLES").concat();
    let mut wrong = Vec::new();
    for ((copy, looks), log) in copies.iter_mut().zip(looks).zip(logs) {
        let last = copy.binferry.once();
        let status = copy.binferry.run(["status"]).stdout;
        let host = copy.target.url(0);
        if last.code != Some(0) && !status.contains("parked") {
            return vec![format!("{host}: the batch from {} fails: {}", batch[0], last.stderr)];
        }
        for (story, look) in stories.iter().zip(looks) {
            let is_own = |text: &&str| text.contains(&format!("d.{}", story.prefix));
            let mut problems: Vec<_> =
                log.lines().filter(is_own).filter(|line| line.contains("drifted")).map(String::from).collect();
            for table in tables.iter().filter(|table| table.starts_with(&story.prefix)) {
                match status.lines().find(|line| line.starts_with("parked") && line.contains(&format!("d.{table}:"))) {
                    // Two substitutes can be the same, which no unique index takes.
                    Some(line)
                        if copy.is_in_postgres() && (line.contains("unique index") || line.contains("substitutes")) => {
                    }
                    Some(line) => problems.push(line.into()),
                    None => problems.extend(difference(source, &mut copy.target, table)),
                }
            }
            problems.extend(
                look.filter(|look| copy.target.rows(look).is_empty()).map(|look| format!("nothing for {look}")),
            );
            if !problems.is_empty() {
                let said: Vec<_> = log.lines().filter(is_own).filter(|line| line.contains("WARN")).collect();
                wrong.push(format!(
                    "== {host}: {}\n{}\n{}",
                    problems.join("\n"),
                    story.statements.join("\n"),
                    said.join("\n")
                ));
            }
        }
    }
    wrong
}

fn start_over(source: &mut Database, copy: &mut Copy) {
    match copy.target {
        Target::Database(_) => copy.target.run("DROP DATABASE IF EXISTS d; DROP DATABASE IF EXISTS binferry"),
        Target::Postgres(_) => copy.target.run("DROP SCHEMA IF EXISTS d, binferry CASCADE"),
        Target::Sqlite(_) => copy.target = Target::sqlite(),
    }
    copy.binferry = copy.target.binferry_for(source).with("SNAPSHOT_CONNECTIONS", "1");
    if copy.is_in_postgres() {
        copy.set("UNFIT_VALUES=substitute");
    }
}

#[test]
fn every_target_ends_equal_to_the_source_and_keeps_what_users_add() {
    let mut source = start_source("");
    let chosen = std::env::var("COPIES").unwrap_or("0,1,2".into());
    let starts = [|| Target::database(""), Target::postgres, Target::sqlite];
    let mut copies: Vec<_> = (0..starts.len())
        .filter(|number| chosen.contains(&number.to_string()))
        .map(|number| Copy::new(&source, starts[number]()))
        .collect();
    let mut wrong = Vec::new();
    for batch in seeds(20).collect::<Vec<_>>().chunks(20) {
        source.run("DROP DATABASE d; CREATE DATABASE d; USE d");
        copies.iter_mut().for_each(|copy| start_over(&mut source, copy));
        wrong.extend(run_batch(&mut source, &mut copies, batch).into_iter().inspect(|story| println!("{story}\n")));
    }
    assert_eq!(wrong.len(), 0);
}
