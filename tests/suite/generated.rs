//! Seeded random DDL and changes on a real server. SEED and STATEMENTS choose a longer run.

use serde_json::Value;

use crate::ddl_generator::Generator;
use crate::support::binferry::Binferry;
use crate::support::database::{Database, is_mysql};
use crate::support::knob;
use crate::support::oracle::{Rows, add, replay, select};

/// One accepted DDL statement, and what followed from it.
struct Step {
    sql: String,
    /// Name, type, full type and charset, from information_schema.
    columns: Vec<Vec<String>>,
    /// Where the statement's events end, and where those of the changes after it do.
    ends: [u64; 2],
    effect: Rows,
}

fn offset(database: &mut Database) -> u64 {
    database.position().rsplit(':').next().unwrap().parse().unwrap()
}

fn generate(database: &mut Database, seed: u64, count: u64) -> Vec<Step> {
    let (mut generator, mut steps) =
        (Generator { random: fastrand::Rng::with_seed(seed), columns: Vec::new() }, Vec::new());
    let _ = database.try_run("SET system_versioning_alter_history = KEEP");
    while (steps.len() as u64) < count {
        let sql = generator.statement();
        let is_accepted = database.try_run(&sql).is_ok();
        database.run("SET sql_mode = ''");
        let columns = database.rows("SELECT column_name, data_type, column_type, character_set_name, extra FROM information_schema.columns WHERE table_schema = 'd' AND table_name = 't' ORDER BY ordinal_position");
        generator.columns = columns.iter().map(|column| column[0].clone()).collect();
        if !is_accepted || columns.is_empty() {
            continue;
        }
        let (ddl_end, before) = (offset(database), select(database, "t"));
        let mut assignments = || {
            let given = columns.iter().filter(|column| !column[4].contains("GENERATED"));
            given
                .map(|column| format!("`{}` = {}", column[0].replace('`', "``"), generator.value(&column[1])))
                .collect::<Vec<_>>()
                .join(", ")
        };
        for change in [
            format!("INSERT IGNORE t SET {}", assignments()),
            format!("UPDATE IGNORE t SET {} LIMIT 1", assignments()),
            format!("INSERT IGNORE t SET {}", assignments()),
            "DELETE FROM t LIMIT 1".into(),
        ] {
            let _ = database.try_run(&change);
        }
        let mut effect = select(database, "t");
        before.into_iter().for_each(|(row, count)| add(&mut effect, row, -count));
        steps.push(Step { sql, columns, ends: [ddl_end, offset(database)], effect });
        // Rows that a later type cannot hold would have most ALTERs refused.
        database.run("DELETE FROM t");
        let _ = database.try_run("DELETE HISTORY FROM t");
    }
    steps
}

fn commit_offset(message: &Value) -> u64 {
    message.get("Id").or(message.get("id")).unwrap().as_str().unwrap().split('-').nth(1).unwrap().parse().unwrap()
}

/// A column of Maxwell's DDL message against information_schema's.
fn agrees(ours: &Value, theirs: &[String]) -> bool {
    let labels = ours["enum-values"].as_array().map(|labels| {
        let quoted = labels.iter().map(|label| {
            format!("'{}'", label.as_str().unwrap().replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0"))
        });
        format!("{}({})", theirs[1], quoted.collect::<Vec<_>>().join(","))
    });
    let charset = ours["charset"].as_str().map(|charset| if charset == "binary" { "NULL" } else { charset });
    ours["name"] == theirs[0]
        && ours["signed"].as_bool().is_none_or(|signed| signed != theirs[2].contains("unsigned"))
        && charset.is_none_or(|charset| charset == theirs[3])
        && labels.is_none_or(|labels| {
            labels == theirs[2] || theirs[2].starts_with(&format!("{}(x'", theirs[1])) || theirs[2].contains("(0x")
        })
}

fn check(metadata: &str, seed: u64) {
    let mut database = Database::start(&format!(
        "--binlog-row-metadata={metadata} --innodb-file-per-table=0 --sync-binlog=0 --loose-sync-frm=0"
    ));
    let steps = generate(&mut database, knob("SEED", 0) + seed, knob("STATEMENTS", 250));
    let binferry = Binferry::new().with("OUTPUT_ID", "1");
    let rows = binferry.read(database.logs()).messages();
    let mut definitions = binferry.with_all("OUTPUT_FORMAT=maxwell; OUTPUT_DDL=1").read(database.logs()).messages();
    definitions.retain(|message| {
        message["def"]["table"] == "t" || message["table"] == "t" && message.get("def") == Some(&Value::Null)
    });

    let (mut wrong, mut unknown) = (Vec::new(), 0);
    let mut was_wrong = false;
    for Step { sql, columns, ends, effect } in &steps {
        let count = wrong.len();
        let known = &definitions[definitions.partition_point(|message| commit_offset(message) <= ends[0]) - 1]["def"];
        let [first, end] = ends.map(|end| rows.partition_point(|message| commit_offset(message) <= end));
        let ours = known["columns"].as_array();
        // Giving a table up is allowed, as long as it is rare; a wrong name or value never is.
        unknown += usize::from(ours.is_none());
        if ours.is_some_and(|ours| {
            ours.len() != columns.len() || !ours.iter().zip(columns).all(|(ours, theirs)| agrees(ours, theirs))
        }) {
            wrong.push(format!("{sql}\n  ours   {}\n  theirs {columns:?}", known["columns"]));
        } else if ours.is_some() && replay(&rows[first..end]) != *effect {
            wrong.push(format!("{sql}\n  ours   {:?}\n  theirs {effect:?}\n  {columns:?}", replay(&rows[first..end])));
        }
        // Only the first of a run of disagreements shows their cause.
        if std::mem::replace(&mut was_wrong, wrong.len() > count) {
            wrong.truncate(count);
        }
    }
    println!(
        "{metadata}: {} statements, {} row messages, {} disagreements, {unknown} with the table unknown",
        steps.len(),
        rows.len(),
        wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(4)].join("\n"));
    assert!(unknown * 8 < steps.len() && rows.len() > steps.len());
}

#[test]
fn without_metadata() {
    check(if is_mysql() { "MINIMAL" } else { "NO_LOG" }, 1);
}

#[test]
fn with_minimal_metadata() {
    check("MINIMAL", 2);
}

#[test]
fn with_full_metadata() {
    check("FULL", 3);
}
