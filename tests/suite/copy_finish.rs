//! `binferry finish`.

use std::process::{Command, Stdio};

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
    if let Target::Database(database) = &mut same.target {
        database.run("GRANT REFERENCES ON *.* TO ferry");
    }
    for copy in [&mut same, &mut postgres] {
        copy.follow();
        let listed = copy.binferry.run(["finish"]).ok().stdout;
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
fn wagtail_moves_to_postgres_while_it_is_written() {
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
