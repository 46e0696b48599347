//! What `sql` and `history` make of DDL.

use crate::support::binferry::{Binferry, Run};
use crate::support::database::Database;
use crate::undo::apply;

fn run(database: &Database, settings: &str, arguments: &str) -> Run {
    Binferry::on(database.logs()).with_all(settings).run(arguments.split(' '))
}

#[test]
fn a_script_touches_nothing_that_the_filters_leave_out() {
    let mut source = Database::start("");
    source.run(
        "CREATE TABLE inv (id INT); CREATE TABLE k (id INT); CREATE DATABASE o; DROP DATABASE o; DROP TABLE inv, k;
         CREATE TABLE inv (id INT); INSERT inv VALUES (1); DROP DATABASE d; CREATE DATABASE d;
         CREATE TABLE d.inv (id INT); INSERT d.inv VALUES (2)",
    );
    let mut target = Database::start("");
    target.run("CREATE TABLE k (id INT); CREATE DATABASE o; CREATE TABLE o.inv (id INT)");
    apply(&target, &run(&source, "INCLUDE_TABLES=d.inv; OUTPUT_DDL=true", "sql").ok().stdout);
    let counts = "SELECT COUNT(*) FROM k UNION ALL SELECT COUNT(*) FROM o.inv UNION ALL SELECT id FROM inv";
    assert_eq!(target.rows(counts).concat(), ["0", "0", "2"]);
}

#[test]
fn rows_never_follow_ddl_that_the_script_leaves_out() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3))");
    let from = database.position();
    database.run("ALTER TABLE t ADD INDEX (v); INSERT t VALUES (1, 'a')");
    run(&database, "", &format!("sql --from {from}")).ok();
    database.run("ALTER TABLE t MODIFY v VARCHAR(9); INSERT t VALUES (2, 'abcdefgh')");
    let stopped = run(&database, "", &format!("sql --from {from}")).fails(2, &["ALTER TABLE", "OUTPUT_DDL"]);
    assert!(!stopped.stdout.contains("abcdefgh"));
    let script = run(&database, "OUTPUT_DDL=true", &format!("sql --from {from}")).ok().stdout;
    database.run("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3))");
    apply(&database, &script);
    assert_eq!(database.rows("SELECT v FROM t ORDER BY id").concat(), ["a", "abcdefgh"]);
}

#[test]
fn history_lists_each_statement_that_takes_the_row_away_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1);
         CREATE OR REPLACE TABLE t (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT t VALUES (1);
         ALTER TABLE t TRUNCATE PARTITION p1; INSERT t VALUES (1); DROP DATABASE d",
    );
    let listed = run(&database, "", "history d.t --key id=1").ok().stdout;
    for statement in ["CREATE OR REPLACE TABLE", "TRUNCATE PARTITION p1", "DROP DATABASE"] {
        assert!(listed.contains(statement), "{statement} in {listed}");
    }
}
