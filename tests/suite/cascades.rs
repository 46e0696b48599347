//! Messages for the rows that foreign keys change. SEED and SEEDS choose a longer run.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::{output_of, program_in, seeds};

/// From 9.6, MySQL would log those rows.
const UNLOGGED: &str = "--loose-innodb-native-foreign-keys";

fn cascades(messages: &[Value]) -> Vec<Value> {
    let told = messages.iter().filter(|message| message["Type"].as_str().unwrap().starts_with("CASCADE"));
    told.map(|message| json!([message["Table"], message["Old"], message["Data"], message["Keys"][0]["Table"]]))
        .collect()
}

#[test]
fn they_come_only_where_a_key_acts_and_obey_filters_and_masks() {
    let mut database = Database::start(UNLOGGED);
    database.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, n INT);
        CREATE TABLE items (order_id INT, line INT, PRIMARY KEY (order_id, line), FOREIGN KEY (order_id) REFERENCES orders (ID) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE notes (id INT PRIMARY KEY, o INT NOT NULL, l INT NOT NULL, FOREIGN KEY (o, l) REFERENCES items (order_id, line) ON DELETE CASCADE);
        CREATE TABLE replies (note INT, FOREIGN KEY (note) REFERENCES notes (id) ON DELETE CASCADE);
        CREATE TABLE labels (code VARCHAR(9), FOREIGN KEY (code) REFERENCES orders (code) ON DELETE SET NULL);
        INSERT orders VALUES (1, 'a', 0), (2, NULL, 0), (3, 'c', 0); UPDATE orders SET n = 1; UPDATE orders SET id = 9 WHERE id = 2;
        DELETE FROM orders WHERE id = 1; SET foreign_key_checks = 0; DELETE FROM orders WHERE id = 3; SET foreign_key_checks = 1",
    );
    let told = |settings: &str| cascades(&Binferry::on(database.logs()).with_all(settings).once().messages());
    let all = [
        json!(["items", {"order_id": "2"}, {"order_id": "9"}, null]),
        json!(["items", {"order_id": "1"}, {}, null]),
        json!(["labels", {"code": "'a'"}, {"code": "NULL"}, null]),
        json!(["notes", {"o": "1"}, {}, "replies"]),
    ];
    let some = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|&index| all[index].clone()));
    assert_eq!(told(""), some(&[0, 1, 3, 2]));
    assert_eq!(told("OUTPUT_CASCADES=false"), some(&[]));
    assert_eq!(told("INCLUDE_TABLES=notes,replies"), some(&[3]));
    assert_eq!(told("INCLUDE_OPERATIONS=update"), some(&[0, 2]));
    assert_eq!(told("MASK_COLUMNS=d.labels.code; FILTER=exclude: d.items.order_id = 1"), some(&[0, 3]));
    let hashed = told("HASH_COLUMNS=d.labels.code; HASH_KEY=k; INCLUDE_TABLES=labels");
    assert!(hashed.len() == 1 && hashed[0][1]["code"].as_str().unwrap().len() > 30, "{hashed:?}");
    let ids: Vec<_> = Binferry::new()
        .with("OUTPUT_ID", "1")
        .read(database.logs())
        .messages()
        .iter()
        .map(|message| message["Id"].to_string())
        .collect();
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");

    // The definitions are the server's alone, and the parent is filtered out.
    database.purge();
    database.run("DELETE FROM orders");
    let served = database.reach(&Binferry::on("server")).with("INCLUDE_TABLES", "items");
    assert_eq!(cascades(&served.once().messages()), [json!(["items", {"order_id": "9"}, {}, null])]);
    database.run("INSERT orders VALUES (5, 'e', 0); SET binlog_row_image = MINIMAL; DELETE FROM orders");
    served.with("INCLUDE_TABLES", "labels").once().fails(1, &["column code", "OUTPUT_CASCADES"]);
}

#[test]
fn they_follow_the_keys_that_the_server_had_then_and_the_childs_types() {
    let mut database = Database::start(UNLOGGED);
    database.run("CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE late (p INT)");
    database.purge();
    let key = "FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE";
    database.run(&format!(
        "CREATE TABLE isam (p INT, {key}) ENGINE=MyISAM; CREATE TABLE converted (p INT, {key}) ENGINE=MyISAM; ALTER TABLE converted ENGINE=InnoDB;
        SET default_storage_engine = MyISAM; CREATE TABLE unsaid (p INT, {key}); SET default_storage_engine = InnoDB;
        CREATE TABLE two (p INT, q INT, FOREIGN KEY (q) REFERENCES p (id), {key}); RENAME TABLE two TO one; ALTER TABLE one DROP FOREIGN KEY one_ibfk_1;
        INSERT p VALUES (1), (2); DELETE FROM p WHERE id = 1; ALTER TABLE late ADD {key}; ALTER TABLE one DROP FOREIGN KEY one_ibfk_2; DELETE FROM p;
        CREATE TABLE kinds (at DATETIME(3), e ENUM('a', 'b'), PRIMARY KEY (at, e));
        CREATE TABLE others (at DATETIME(4), e ENUM('b', 'a'), FOREIGN KEY (at, e) REFERENCES kinds (at, e) ON DELETE CASCADE);
        INSERT kinds VALUES ('2020-01-01 00:00:00.123', 'a'); DELETE FROM kinds"
    ));
    let told = |settings| cascades(&database.reach(&Binferry::on("server")).with_all(settings).once().messages());
    let all = [
        json!(["one", {"p": "1"}, {}, null]),
        json!(["late", {"p": "2"}, {}, null]),
        json!(["others", {"at": "'2020-01-01 00:00:00.1230'", "e": "'b'"}, {}, null]),
    ];
    assert_eq!(told(""), all);
    assert_eq!(told("HASH_COLUMNS=d.kinds.at; HASH_KEY=k"), all[..2]);
}

#[test]
fn a_first_start_behind_migrations_tells_of_no_key_that_was_not_there() {
    let mut database = Database::start(UNLOGGED);
    let key = "FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE";
    database.run(&format!(
        "CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE q LIKE p; CREATE TABLE gone (p INT, {key});
        CREATE TABLE added (p INT, q INT, FOREIGN KEY (q) REFERENCES q (id)); CREATE TABLE kept (p INT, CONSTRAINT f {key});
        CREATE TABLE plain (p INT, {key}); INSERT p VALUES (1), (2), (3); INSERT q VALUES (9)"
    ));
    database.purge();
    database.run(&format!(
        "ALTER TABLE gone DROP FOREIGN KEY gone_ibfk_1; ALTER TABLE gone ADD {key}; ALTER TABLE gone DROP FOREIGN KEY gone_ibfk_1;
        ALTER TABLE added ADD {key}; ALTER TABLE added DROP FOREIGN KEY added_ibfk_1"
    ));
    // MySQL has no such clause.
    let _ = database.try_run(
        "ALTER TABLE kept ADD CONSTRAINT f FOREIGN KEY IF NOT EXISTS (p) REFERENCES p (id) ON DELETE SET NULL",
    );
    database.run(
        "DELETE FROM p WHERE id = 1; DELETE FROM q; RENAME TABLE p TO t, q TO p, t TO q; DELETE FROM q WHERE id = 2",
    );
    let expected = ["1", "2"].map(|id| ["added", "kept", "plain"].map(|table| json!([table, {"p": id}, {}, null])));
    assert_eq!(cascades(&database.reach(&Binferry::on("server")).once().messages()), expected.concat());
}

/// Each table has `id`, `a` and `b`, and keys to itself or to earlier ones.
fn make_tables(database: &mut Database, random: &mut Rng, names: &[String]) {
    for (index, name) in names.iter().enumerate() {
        let mut parts = format!(
            "id INT PRIMARY KEY, a INT {0}, b INT {0}, c INT, UNIQUE (a, b), UNIQUE (c)",
            ["", "NOT NULL"][random.usize(..2)]
        );
        let is_nullable = !parts.contains("NOT NULL");
        let plain = parts.clone();
        let choices = [("id", "id"), ("c", "id"), ("c", "c"), ("a, b", "a, b"), ("a", "id")];
        let first = random.usize(..choices.len());
        for (own, referenced) in [choices[first], choices[(first + 2) % choices.len()]].iter().take(random.usize(1..3))
        {
            let parent = random.usize(..=index);
            let mut action = || match random.u8(..6) {
                0 => "RESTRICT",
                1 if *own == "c" || is_nullable && *own != "id" => "SET NULL",
                _ => "CASCADE",
            };
            if parent < index || own != referenced && *own == "c" {
                parts += &format!(
                    ", FOREIGN KEY ({own}) REFERENCES {} ({referenced}) ON DELETE {} ON UPDATE {}",
                    names[parent],
                    action(),
                    action()
                );
            }
        }
        // A key may not cascade a NULL into a column that refuses it.
        if database.try_run(&format!("CREATE TABLE {name} ({parts})")).is_err() {
            database.run(&format!("CREATE TABLE {name} ({plain})"));
        }
    }
}

#[test]
fn the_manuals_consumer_ends_equal_to_select() {
    let mut database = Database::start(UNLOGGED);
    let mut tables = Vec::new();
    for seed in seeds(30) {
        let mut random = Rng::with_seed(seed);
        let names: Vec<_> = (0..4).map(|index| format!("s{seed}_{index}")).collect();
        make_tables(&mut database, &mut random, &names);
        for _ in 0..250 {
            let table = &names[random.usize(..names.len())];
            let [id, a, b, c] = [6, 4, 3, 7].map(|end| {
                Some(random.u8(..end)).filter(|_| random.u8(..9) > 0).map_or("NULL".into(), |value| value.to_string())
            });
            let column = ["id", "a", "b", "c"][random.usize(..4)];
            // Most are refused.
            let key = [format!("{table}_ibfk_{}", random.u8(1..4)), format!("{table}_key")][random.usize(..2)].clone();
            let _ = database.try_run(&match random.u8(..20) {
                _ if random.u8(..60) == 0 => {
                    format!("ALTER TABLE {table} DROP {} {key}", ["FOREIGN KEY", "CONSTRAINT"][random.usize(..2)])
                }
                _ if random.u8(..60) == 0 && *table != names[0] => format!(
                    "ALTER TABLE {table} ADD {} (b) REFERENCES {} (id) ON DELETE {}",
                    ["FOREIGN KEY".into(), format!("FOREIGN KEY IF NOT EXISTS {table}_key")][random.usize(..2)],
                    names[0],
                    ["CASCADE", "RESTRICT"][random.usize(..2)]
                ),
                0 => format!("DELETE FROM {table} WHERE {column} = {a}"),
                1 => format!("REPLACE {table} VALUES ({id}, {a}, {b}, {c})"),
                2..7 => format!("UPDATE {table} SET {column} = {c} WHERE id = {id}"),
                _ => format!("INSERT {table} VALUES ({id}, {a}, {b}, {c})"),
            });
        }
        tables.extend(names);
    }
    let binferry = Binferry::new();
    let lines = binferry.read(database.logs()).ok().stdout;
    assert!(["CASCADE DELETE", "CASCADE UPDATE", "\"Keys\""].iter().all(|word| lines.contains(word)));
    let input = std::fs::File::open(binferry.write("changes", lines)).unwrap();
    let held: Value = serde_json::from_str(&output_of(
        Command::new("python3").args(["-c", &program_in("reference/messages")]).stdin(input),
    ))
    .unwrap();
    for table in tables {
        let values = |row: &Value| {
            Vec::from_iter(row.as_object().unwrap().values().map(|value| value.as_str().unwrap().to_owned()))
        };
        let mut rows: Vec<_> = held[&table].as_array().into_iter().flatten().map(values).collect();
        rows.sort();
        assert_eq!(
            rows,
            database.rows(&format!("SELECT * FROM {table} ORDER BY id")),
            "{table}: {:?}",
            database.rows(&format!("SHOW CREATE TABLE {table}"))
        );
    }
}
