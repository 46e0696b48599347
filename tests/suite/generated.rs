//! Seeded random DDL and changes on a real server. SEED and STATEMENTS choose a longer run. With RECORDINGS, a folder,
//! each run's logs and the server's answers are kept there, and a later run checks the program against them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ddl_generator::Generator;
use crate::support::binferry::Binferry;
use crate::support::database::{Database, is_mysql};
use crate::support::oracle::{Row, Rows, add, replay, select_columns};
use crate::support::{knob, shell};

/// As information_schema shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    data_type: String,
    full_type: String,
    charset: String,
    is_generated: bool,
}

/// Accepted DDL, and what followed from it.
#[derive(Serialize, Deserialize)]
struct Step {
    sql: String,
    columns: Vec<Column>,
    primary_key: Vec<String>,
    /// Where the events of the DDL end, and where those of the changes after it do.
    ddl_end: u64,
    changes_end: u64,
    /// The difference between SELECTs before and after the changes.
    effect: Vec<(Row, i64)>,
}

fn offset(database: &mut Database) -> u64 {
    database.position().rsplit(':').next().unwrap().parse().unwrap()
}

pub fn columns_of_t(database: &mut Database) -> Vec<Column> {
    let rows = database.rows(
        "SELECT column_name, data_type, column_type, character_set_name, extra FROM information_schema.columns
         WHERE table_schema = 'd' AND table_name = 't' ORDER BY ordinal_position",
    );
    let column = |row: Vec<String>| {
        let [name, data_type, full_type, charset, extra] = row.try_into().unwrap();
        Column { name, data_type, full_type, charset, is_generated: extra.contains(" GENERATED") }
    };
    rows.into_iter().map(column).collect()
}

/// Runs the next statements under their settings, and returns those that the server took.
pub fn run_ddl(database: &mut Database, generator: &mut Generator) -> Option<String> {
    let mut settings = generator.settings().to_vec();
    settings.retain(|setting| database.try_run(setting).is_ok());
    let statements = generator.statements();
    let accepted = statements.iter().take_while(|sql| database.try_run(sql).is_ok()).count();
    database.run("SET sql_mode = '', NAMES utf8mb4");
    for name in settings.iter().filter_map(|setting| setting.split_once(" = ")).map(|(set, _)| &set[4..]) {
        if !["sql_mode", "character_set_connection"].contains(&name) {
            database.run(&format!("SET {name} = DEFAULT"));
        }
    }
    if accepted < statements.len() && statements.len() > 2 {
        database.run("DROP TEMPORARY TABLE IF EXISTS u");
    }
    (accepted > 0).then(|| [&settings[..], &statements[..accepted]].concat().join("; "))
}

pub fn change_rows(database: &mut Database, generator: &mut Generator, columns: &[Column]) {
    let mut assignments = || {
        let given = columns.iter().filter(|column| !column.is_generated);
        let pairs = given
            .map(|column| format!("`{}` = {}", column.name.replace('`', "``"), generator.value(&column.data_type)));
        pairs.collect::<Vec<_>>().join(", ")
    };
    for change in [
        format!("INSERT IGNORE t SET {}", assignments()),
        format!("UPDATE IGNORE t SET {} LIMIT 1", assignments()),
        format!("INSERT IGNORE t SET {}", assignments()),
        "DELETE FROM t LIMIT 1".into(),
    ] {
        // A random value need not suit a key or a check.
        let _ = database.try_run(&change);
    }
}

fn generate(database: &mut Database, seed: u64, count: u64) -> Vec<Step> {
    let mut generator = Generator { random: fastrand::Rng::with_seed(seed), columns: Vec::new() };
    let mut steps = Vec::new();
    if !is_mysql() {
        database.run("SET system_versioning_alter_history = KEEP");
    }
    while (steps.len() as u64) < count {
        let Some(sql) = run_ddl(database, &mut generator) else { continue };
        let columns = columns_of_t(database);
        generator.columns = columns.iter().map(|column| column.name.clone()).collect();
        if columns.is_empty() {
            continue;
        }
        let key = database.rows("SHOW INDEX FROM t WHERE Key_name = 'PRIMARY'");
        let ddl_end = offset(database);
        let typed: Vec<_> = columns.iter().map(|column| vec![column.name.clone(), column.data_type.clone()]).collect();
        let before = select_columns(database, "t", &typed);
        change_rows(database, &mut generator, &columns);
        let mut effect = select_columns(database, "t", &typed);
        for (row, count) in before {
            add(&mut effect, row, -count);
        }
        steps.push(Step {
            sql,
            columns,
            primary_key: key.into_iter().map(|mut part| part.remove(4)).collect(),
            ddl_end,
            changes_end: offset(database),
            effect: effect.into_iter().collect(),
        });
        // Rows that a later type cannot hold would have most ALTERs refused.
        database.run("DELETE FROM t");
        let _ = database.try_run("DELETE HISTORY FROM t");
    }
    steps
}

/// Leaves `logs` and `steps.json` in the folder.
fn record(folder: &Path, metadata: &str, seed: u64, count: u64) {
    let mut database = Database::start(&format!(
        "--binlog-row-metadata={metadata} --innodb-file-per-table=0 --sync-binlog=0 --loose-sync-frm=0"
    ));
    let steps = generate(&mut database, seed, count);
    std::fs::create_dir_all(folder).unwrap();
    shell(folder, &format!("cp -r '{}' .", database.logs().display()));
    std::fs::write(folder.join("steps.json"), serde_json::to_vec(&steps).unwrap()).unwrap();
}

fn commit_offset(message: &Value) -> u64 {
    message.get("Id").or(message.get("id")).unwrap().as_str().unwrap().split('-').nth(1).unwrap().parse().unwrap()
}

/// Whether a column of Maxwell's DDL message says that its charset or a label is not known.
fn is_uncertain(column: &Value) -> bool {
    column["charset-assumed"] == true
        || column.get("charset") == Some(&Value::Null)
        || column["enum-values"].as_array().is_some_and(|labels| labels.contains(&Value::Null))
}

fn agrees(ours: &Value, theirs: &Column) -> bool {
    if ours["name"] != theirs.name || ours["signed"] == theirs.full_type.contains("unsigned") {
        return false;
    }
    if is_uncertain(ours) {
        return true;
    }
    let has_charset = match ours["charset"].as_str() {
        None => true,
        Some("binary") => theirs.charset == "NULL",
        // MariaDB's `utf8` can mean either, and the values are the same.
        Some("utf8mb3") if !is_mysql() => theirs.charset.starts_with("utf8mb"),
        Some(charset) => theirs.charset == charset,
    };
    let has_labels = ours["enum-values"].as_array().is_none_or(|labels| {
        let quote = |label: &Value| {
            let escaped = label.as_str().unwrap().replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0");
            format!(
                "'{}'",
                escaped.replace(
                    |character: char| character.len_utf8() == 4,
                    if theirs.charset == "binary" { "????" } else { "?" }
                )
            )
        };
        let is_in_hex = ["(x'", ",x'", "(0x", ",0x"].iter().any(|mark| theirs.full_type.contains(mark));
        is_in_hex
            || theirs.full_type
                == format!("{}({})", theirs.data_type, labels.iter().map(quote).collect::<Vec<_>>().join(","))
    });
    has_charset && has_labels
}

/// The rows without some columns, and with floats spelled one way.
fn comparable(rows: impl IntoIterator<Item = (Row, i64)>, step: &Step, names: &[&str]) -> Rows {
    let mut kept = Rows::new();
    for ((table, mut columns), count) in rows {
        columns.retain(|(name, _)| !names.contains(&name.as_str()));
        for (name, literal) in &mut columns {
            let data_type =
                step.columns.iter().find(|column| column.name == *name).map(|column| column.data_type.as_str());
            match (data_type, literal.parse::<f64>()) {
                (Some("float"), Ok(number)) => *literal = (number as f32).to_string(),
                (Some("double"), Ok(number)) => *literal = number.to_string(),
                _ => {}
            }
        }
        add(&mut kept, (table, columns), count);
    }
    kept.retain(|(_, columns), _| !columns.is_empty());
    kept
}

/// How a known definition, or the messages that were read with it, differ from the server's answers.
fn disagreement(step: &Step, definition: &Value, messages: &[Value], has_full_metadata: bool) -> Option<String> {
    let ours = definition["columns"].as_array().unwrap();
    if ours.len() != step.columns.len() || !ours.iter().zip(&step.columns).all(|(ours, theirs)| agrees(ours, theirs)) {
        return Some(format!("ours   {}\n  theirs {:?}", definition["columns"], step.columns));
    }
    // The server adds the row end to a key, and shows a unique key as primary where there is none.
    let is_given = |name: &&str| step.columns.iter().any(|column| column.name == *name && !column.is_generated);
    let our_key = definition["primary-key"].as_array().unwrap().iter().filter_map(Value::as_str).filter(is_given);
    if !our_key.eq(step.primary_key.iter().map(String::as_str).filter(is_given)) {
        return Some(format!("our key {}\n  theirs  {:?}", definition["primary-key"], step.primary_key));
    }
    let is_left_out = |column: &Column| {
        column.is_generated
            && messages.iter().any(|message| message["Type"] != "INSERT" && message["Old"].get(&column.name).is_none())
    };
    // A label that the table map has in bytes that are no text is given as its number, with a warning.
    let is_numbered = |column: &Column| {
        let is_number = |value: &Value| value.as_str().is_some_and(|literal| literal.parse::<u64>().is_ok());
        ["enum", "set"].contains(&column.data_type.as_str())
            && ["ucs2", "utf16", "utf32", "utf8mb3", "utf8mb4", "binary"].contains(&column.charset.as_str())
            && has_full_metadata
            && messages.iter().any(|message| is_number(&message["Data"][&column.name]))
    };
    let columns = ours.iter().zip(&step.columns);
    let unchecked = columns.filter(|(ours, theirs)| is_uncertain(ours) || is_left_out(theirs) || is_numbered(theirs));
    let unchecked: Vec<_> = unchecked.map(|(_, column)| column.name.as_str()).collect();
    let our_effect = comparable(replay(messages), step, &unchecked);
    let their_effect = comparable(step.effect.clone(), step, &unchecked);
    (our_effect != their_effect)
        .then(|| format!("ours   {our_effect:?}\n  theirs {their_effect:?}\n  {:?}", step.columns))
}

fn check(metadata: &str, seed: u64) {
    let seed = knob("SEED", 0) + seed;
    let count = knob("STATEMENTS", 250);
    let binferry = Binferry::new().with("OUTPUT_ID", "1");
    let recordings = std::env::var_os("RECORDINGS").map_or(binferry.path(""), PathBuf::from);
    let folder = recordings.join(format!("{metadata}-{seed}-{count}"));
    if !folder.join("steps.json").exists() {
        record(&folder, metadata, seed, count);
    }
    let steps: Vec<Step> = serde_json::from_slice(&std::fs::read(folder.join("steps.json")).unwrap()).unwrap();
    let rows = binferry.read(folder.join("logs")).messages();
    let mut definitions = binferry.with_all("OUTPUT_FORMAT=maxwell; OUTPUT_DDL=1").read(folder.join("logs")).messages();
    definitions.retain(|message| {
        message["def"]["table"] == "t" || message["table"] == "t" && message.get("def") == Some(&Value::Null)
    });

    let mut wrong = Vec::new();
    let mut unknown = Vec::new();
    let mut uncertain = 0;
    let mut was_right = true;
    for step in &steps {
        let definition =
            &definitions[definitions.partition_point(|message| commit_offset(message) <= step.ddl_end) - 1]["def"];
        let [first, end] =
            [step.ddl_end, step.changes_end].map(|end| rows.partition_point(|message| commit_offset(message) <= end));
        // Giving a table up is allowed, as long as it is rare; a wrong name or value never is.
        let Some(columns) = definition["columns"].as_array() else {
            // MySQL's log cannot show whether this made its table, as docs/reference/names.md says.
            let is_unknowable = is_mysql() && step.sql.contains("= MyISAM") && step.sql.contains("TABLE IF NOT EXISTS");
            unknown.extend((!is_unknowable).then_some(step.sql.as_str()));
            continue;
        };
        uncertain += usize::from(columns.iter().any(is_uncertain));
        let found = disagreement(step, definition, &rows[first..end], metadata == "FULL");
        // Only the first of a run of disagreements shows their cause.
        if std::mem::replace(&mut was_right, found.is_none()) {
            wrong.extend(found.map(|found| format!("{} (to offset {})\n  {found}", step.sql, step.ddl_end)));
        }
    }
    println!(
        "{metadata}: {count} statements, {} row messages, {} disagreements, {} with the table unknown, {uncertain} with an uncertain column",
        rows.len(),
        wrong.len(),
        unknown.len()
    );
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(knob("SHOWN", 4) as usize)].join("\n"));
    assert!(unknown.len() * 100 < steps.len(), "{}", unknown.join("\n"));
    assert!(uncertain * 8 < steps.len() && rows.len() > steps.len());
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
