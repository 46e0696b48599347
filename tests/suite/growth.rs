//! Shapes of log that could cost more than their size. Only bytes are checked here; the benchmark has the times.

use crate::support::binferry::{Binferry, column};
use crate::support::database::Database;

#[test]
fn a_chain_of_copies_stores_each_name_once_and_keeps_its_mask_from_run_to_run() {
    let mut database = Database::start("--default-storage-engine=MyISAM");
    let binferry = Binferry::on(database.logs()).with("MASK_COLUMNS", "d.log0.secret");
    database.run("CREATE TABLE log0 (id INT, secret TEXT); CREATE TABLE other (id INT, secret TEXT)");
    let mut sizes = Vec::new();
    for run in 0..4 {
        for day in run * 50..(run + 1) * 50 {
            database.run(&format!("CREATE TABLE log{} LIKE log{day}", day + 1));
        }
        let last = (run + 1) * 50;
        database.run(&format!(
            "INSERT log{last} VALUES (1, 'a'); INSERT log1 VALUES (2, 'b'); INSERT other VALUES (3, 'c')"
        ));
        assert_eq!(column(&binferry.once().messages(), "secret"), ["'***'", "'***'", "'c'"]);
        sizes.push(binferry.text("binferry-state/default/schema-1.jsonl").len());
    }
    assert!(sizes[3] - sizes[2] < (sizes[1] - sizes[0]) * 21 / 20, "{sizes:?}");

    // Dropping the chain's start has the journal rewritten, and the last table must still know where it came from.
    database.run(&format!("DROP TABLE {}", (0..200).map(|day| format!("log{day}")).collect::<Vec<_>>().join(",")));
    binferry.once().ok();
    assert!(sizes[0] > 0 && !binferry.path("binferry-state/default/schema-1.jsonl").exists());
    database.run("INSERT log200 VALUES (4, 'd')");
    assert_eq!(column(&binferry.once().messages(), "secret"), ["'***'"]);
}

#[test]
fn a_kept_plan_follows_a_mask_or_a_name_that_leaves_the_table_map_as_it_was() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (secret CHAR(9)); CREATE TABLE t (s CHAR(9)); INSERT people VALUES ('x'); INSERT t VALUES ('a');
         INSERT t SELECT secret FROM people; ALTER TABLE t RENAME COLUMN s TO u; INSERT t VALUES ('b')",
    );
    let binferry = Binferry::new().with_all("MASK_COLUMNS=d.people.secret; MAX_CONSUMERS=1; INCLUDE_TABLES=t");
    let messages = binferry.read(database.logs()).messages();
    assert_eq!(column(&messages, "s"), ["'a'", "'***'", "-"]);
    assert_eq!(column(&messages, "u"), ["-", "-", "'***'"]);
}

#[test]
fn large_rows_arrive_whole_and_in_order_from_many_workers_and_through_the_server() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, body LONGTEXT); CREATE TABLE skipped (body LONGTEXT)");
    let sizes = [17_000_000, 10, 9_000_000, 200_000, 5_000_000, 5_000_000];
    for (id, size) in sizes.iter().enumerate() {
        database
            .run(&format!("INSERT t VALUES ({id}, REPEAT('x', {size})); INSERT skipped VALUES (REPEAT('y', {size}))"));
    }
    for source in [Binferry::on(database.logs()), database.reach(&Binferry::on("server"))] {
        let messages =
            source.with_all("MAX_CONSUMERS=8; EXCLUDE_TABLES=skipped; MAX_MESSAGE_BYTES=20M").once().messages();
        let lengths: Vec<_> = column(&messages, "body").iter().map(|quoted| quoted.len() - 2).collect();
        assert_eq!(lengths, sizes);
    }
}
