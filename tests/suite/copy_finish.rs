//! `binferry finish`.

use std::process::{Command, Stdio};

use crate::support::binferry::Run;
use crate::support::copy::{Copy, Target, start_source};
use crate::support::{Process, output_of, wait_until};

const TABLES: &str = "CREATE TABLE users (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, email VARCHAR(40) NOT NULL, ok BOOLEAN NOT NULL DEFAULT TRUE,
      note VARCHAR(9) DEFAULT 'it''s', age INT, made DATETIME DEFAULT CURRENT_TIMESTAMP, seen TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP,
      kind ENUM('a', 'b') DEFAULT 'b', doc JSON, bio TEXT, UNIQUE KEY by_email (email), FULLTEXT KEY words (bio), CONSTRAINT adult CHECK (age >= 18));
    CREATE TABLE posts (id INT AUTO_INCREMENT PRIMARY KEY, author BIGINT UNSIGNED, CONSTRAINT wrote FOREIGN KEY (author) REFERENCES users (id) ON DELETE CASCADE);
    CREATE VIEW recent AS SELECT id FROM posts;
    INSERT users (email) VALUES ('Ann'), ('Bo'), ('Cy'); DELETE FROM users WHERE id = 3; INSERT posts (author) VALUES (1), (2)";

#[test]
fn a_finished_copy_takes_an_applications_writes() {
    let mut source = start_source("");
    source.run(TABLES);
    let [mut same, mut postgres] = Copy::in_both(&source);
    postgres.target.run("CREATE EXTENSION citext");
    postgres.set("COPY_CASTS=boolean, citext");
    for copy in [&mut same, &mut postgres] {
        let listed = finish(copy).ok().stdout;
        let expected = if copy.is_in_postgres() { "`recent` `words`" } else { "`recent`" };
        assert_eq!(
            listed
                .lines()
                .filter_map(|line| line.split(' ').find(|word| word.starts_with('`')))
                .collect::<Vec<_>>()
                .join(" "),
            expected,
            "{listed}"
        );
        copy.target.run("INSERT INTO d.users (email) VALUES ('Di'); INSERT INTO d.posts (author) VALUES (4); DELETE FROM d.users WHERE email = 'ann'");
        copy.target.run("UPDATE d.users SET age = 20 WHERE id = 4");
        let filled = "SELECT id, note, kind FROM d.users WHERE ok AND made IS NOT NULL AND seen IS NOT NULL";
        assert_eq!(copy.target.value(filled), "4 it's b");
        assert_eq!(copy.target.value("SELECT id, author FROM d.posts ORDER BY 1"), "2 2 3 4");
        let rules = "SELECT constraint_name FROM information_schema.table_constraints WHERE constraint_name IN ('adult', 'by_email', 'wrote') ORDER BY 1";
        assert_eq!(copy.target.value(rules), "adult by_email wrote");
        copy.binferry.once().fails(2, &["binferry finish"]);
        assert!(copy.binferry.run(["finish"]).ok().stdout.contains("already"));
    }
}

#[test]
fn a_source_that_is_being_written_is_refused_unless_forced() {
    let mut source = start_source("--event-scheduler=ON");
    source.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); CREATE EVENT tick ON SCHEDULE EVERY 1 SECOND DO INSERT t VALUES ()");
    let copy = Copy::new(&source, Target::postgres());
    copy.binferry.once().ok();
    copy.binferry.run(["finish"]).fails(75, &["still being written", "--force"]);
    copy.binferry.run(["finish", "--force"]).ok();
}

#[test]
#[ignore = "it needs Wagtail, which scripts/test-servers installs"]
fn wagtail_moves_to_postgres_while_it_is_written_on_mariadb() {
    let mut source = start_source("");
    source.run("CREATE USER site IDENTIFIED BY 'site'; GRANT ALL ON d.* TO site");
    let site = |engine: &str, port: u16, task: &str| {
        let mut command = Command::new(format!("{}/bin/python", std::env::var("TEST_WAGTAIL").unwrap()));
        command.args(["tests/wagtail_site.py", engine, &port.to_string(), task]);
        command
    };
    output_of(&mut site("mysql", source.port, "install"));
    let mut copy = Copy::new(&source, Target::postgres());
    copy.set("COPY_RENAME=d=public; COPY_CASTS=boolean,timestamptz");
    let editor = Process::start(site("mysql", source.port, "keep-editing").stdout(Stdio::null()));
    let poller = copy.binferry.start();
    let revisions = "SELECT COUNT(*) FROM wagtailcore_revision";
    wait_until("edits", || source.rows(revisions)[0][0].parse::<u32>().unwrap() > 100);
    copy.verify();
    drop((editor, poller));
    println!("{}", copy.binferry.run(["finish"]).ok().stdout);
    assert_eq!(copy.target.value(revisions), source.rows(revisions)[0][0]);
    let said = output_of(&mut site("postgresql", copy.target.port(), "resume"));
    assert!(said.contains("No migrations to apply"), "{said}");
}

/// Each statement is run on the source and on the finished target, which must take or refuse it alike.
#[test]
fn a_finished_copy_treats_writes_as_its_source_does() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY, mood VARCHAR(4) NOT NULL DEFAULT '😀?', raw VARBINARY(4) DEFAULT X'FF0027',
           size ENUM('s', 'm') NOT NULL, a SMALLINT, b SMALLINT, price DECIMAL(5, 2) UNSIGNED, ok BOOLEAN, `a``b` INT, code VARCHAR(9), f FLOAT DEFAULT 1234567,
           CONSTRAINT area CHECK (a * b < 1000000), CONSTRAINT flag CHECK (ok IN (0, 1)), CONSTRAINT odd CHECK (`a``b` > 0),
           CONSTRAINT named CHECK (code <> ''), UNIQUE KEY start (code(3))) COMMENT 'it''s';
         CREATE TABLE c (id INT PRIMARY KEY, p INT, n INT, twice INT AS (n * 2) STORED, FOREIGN KEY (p) REFERENCES p (id));
         INSERT p (id, code) VALUES (1, 'abc1')",
    );
    let writes = [
        "INSERT INTO d.p (id, a, b, code) VALUES (2, 900, 900, 'xyz')",
        "INSERT INTO d.p (id, a, b) VALUES (3, 2000, 900)",
        "INSERT INTO d.p (id, price) VALUES (4, -1)",
        "INSERT INTO d.p (id, code) VALUES (5, 'abc2')",
        "INSERT INTO d.p (id, code) VALUES (6, ' ')",
        "INSERT INTO d.c (id, p) VALUES (1, 9)",
        "INSERT INTO d.c (id, p) VALUES (2, 2)",
    ];
    let mut copies = Copy::in_both(&source);
    copies[1].set("COPY_CASTS=boolean");
    copies.iter_mut().for_each(|copy| drop(finish(copy).ok()));
    for sql in writes {
        let is_taken = source.try_run(sql).is_ok();
        copies.iter_mut().for_each(|copy| assert_eq!(copy.target.takes(sql), is_taken, "{sql}"));
    }
    for copy in &mut copies {
        let raw = if copy.is_in_postgres() { r"'\xFF0027'" } else { "X'FF0027'" };
        copy.assert_equal(&mut source, "SELECT id, mood, size FROM d.p WHERE f = 1234567");
        assert_eq!(
            copy.target.value(&format!("SELECT COUNT(*) FROM d.p WHERE raw = {raw} AND f = 1234567")),
            source.rows("SELECT COUNT(*) FROM p")[0][0]
        );
    }
}

#[test]
fn long_keys_periods_and_json_keep_their_rules_on_mariadb() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE u (id INT PRIMARY KEY, url TEXT COLLATE utf8mb4_bin, site INT, doc JSON DEFAULT '{}', face TEXT DEFAULT '😀''',
           UNIQUE KEY whole (site, url));
         CREATE TABLE r (id INT NOT NULL, s DATE, e DATE, PERIOD FOR stay (s, e), UNIQUE (id, stay WITHOUT OVERLAPS));
         INSERT u (id, site, url) VALUES (1, 1, REPEAT('x', 9000)); INSERT r VALUES (1, '2020-01-01', '2020-02-01')",
    );
    let [mut same, mut postgres] = Copy::in_both(&source);
    assert!(!finish(&mut same).ok().stdout.contains("not translated"));
    assert!(finish(&mut postgres).ok().stdout.contains("what the index `id` keeps unique"));
    assert!(!same.target.takes("INSERT INTO d.r VALUES (1, '2020-01-15', '2020-03-01')"));
    assert!(!same.target.takes("INSERT INTO d.u (id, doc) VALUES (9, 'no json')"));
    for copy in [&mut same, &mut postgres] {
        assert!(!copy.target.takes("INSERT INTO d.u (id, site, url) VALUES (2, 1, REPEAT('x', 9000))"));
        copy.target.run("INSERT INTO d.u (id, site, url) VALUES (3, 2, REPEAT('x', 9000))");
        assert_eq!(copy.target.value("SELECT doc, face FROM d.u WHERE id = 3"), "{} 😀'");
    }
}

#[test]
fn a_refused_statement_is_tried_again_unless_the_source_has_gone_on() {
    let mut source = start_source("");
    source.run("CREATE TABLE t (id INT PRIMARY KEY, doc JSON); INSERT t VALUES (1, '{}')");
    let mut copies = [Target::postgres(), Target::postgres()].map(|target| Copy::new(&source, target));
    for copy in &mut copies {
        copy.follow();
        copy.target.run("CREATE VIEW d.v AS SELECT doc FROM d.t");
        let run = copy.binferry.run(["finish"]).fails(1, &["again"]);
        assert!(run.stdout.contains("refused: d.t: jsonb"), "{}", run.stdout);
        copy.binferry.once().fails(2, &["run it again"]);
        copy.target.run("DROP VIEW d.v");
    }
    copies[0].binferry.run(["finish"]).ok();
    assert_eq!(copies[0].target.value("SELECT pg_typeof(doc) FROM d.t"), "jsonb");
    source.run("INSERT t VALUES (2, '{}')");
    copies[1].binferry.run(["finish"]).fails(1, &["has been written", "--force"]);
    copies[1].binferry.run(["finish", "--force"]).ok();
}

#[test]
fn tables_that_a_user_made_verify_by_value_and_get_their_next_ids() {
    let mut source = start_source("");
    source.run(
        r#"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, price DECIMAL(5, 2), doc JSON);
           INSERT t VALUES (7, 1.5, '{"b":1,"a":[2]}')"#,
    );
    let mut copy = Copy::new(&source, Target::postgres());
    copy.set("COPY_TABLES=existing");
    copy.target.run("CREATE SCHEMA d; CREATE SEQUENCE d.s; CREATE TABLE d.t (id int DEFAULT nextval('d.s') PRIMARY KEY, price numeric(9, 4), doc jsonb)");
    finish(&mut copy).ok();
    assert_eq!(copy.target.value("INSERT INTO d.t DEFAULT VALUES RETURNING id"), "8");
}

/// With TEST_TARGET, this is the way from MariaDB to MySQL.
#[test]
fn types_and_names_that_mysql_lacks_get_their_nearest_on_mariadb() {
    let mut source = start_source("");
    source.run(
        r#"CREATE TABLE a (id INT PRIMARY KEY, doc JSON, name VARCHAR(9) COLLATE utf8mb4_uca1400_ai_ci UNIQUE, born DATE DEFAULT CURDATE(),
             u UUID DEFAULT UUID(), CHECK (id > 0));
           CREATE TABLE b (id INT PRIMARY KEY, CHECK (id > 0));
           INSERT a (id, doc, name) VALUES (1, '{"n": 12345678901234567890123}', 'Ann')"#,
    );
    let mut copy = Copy::new(&source, Target::database(""));
    finish(&mut copy).ok();
    copy.assert_equal(&mut source, "SELECT doc, born, u FROM d.a WHERE name = 'ANN'");
    assert!(
        !copy.target.takes("INSERT INTO d.b VALUES (0)")
            && !copy.target.takes("INSERT INTO d.a (id, name) VALUES (2, 'ann')")
    );
    copy.target.run("INSERT INTO d.a (id) VALUES (3)");
    assert_eq!(copy.target.value("SELECT COUNT(born), COUNT(u) FROM d.a"), "2 2");
}

fn finish(copy: &mut Copy) -> Run {
    if let Target::Database(database) = &mut copy.target {
        database.run("GRANT REFERENCES ON *.* TO ferry");
    }
    copy.follow();
    let run = copy.binferry.run(["finish"]);
    print!("{}", run.stdout);
    run
}
