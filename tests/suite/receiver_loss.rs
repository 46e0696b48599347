//! Changes go to the receiver that was named, and the position moves only for those that it keeps.

use crate::support::binferry::{Binferry, column, fixture};
use crate::support::database::Database;
use crate::support::http::Receiver;
use crate::support::redis::Redis;

#[test]
fn an_at_sign_in_a_query_names_no_other_host() {
    let [named, other] = [0; 2].map(|_| Receiver::start(None, |_| "200 OK".into()));
    let query = format!("/in?x=y@127.0.0.1:{}", other.port);
    let url = format!("http://u:p@127.0.0.1:{}{query}", named.port);
    Binferry::on(fixture("values-people")).with("PRODUCER_HOST", url).once().ok();
    assert!(other.requests().is_empty());
    assert_eq!(named.requests()[0].target, query);
}

#[test]
fn printing_does_not_move_a_state_that_feeds_a_receiver() {
    let mut database = Database::start("");
    let redis = Redis::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", redis.url());
    binferry.once().ok();
    database.run("INSERT t VALUES (2)");
    for producer in ["stdout", "profiler"] {
        let printing = binferry.with("PRODUCER_HOST", producer);
        printing.once().fails(2, &["--replay", "CLIENT_ID"]);
        assert_eq!(printing.run(["check"]).code, Some(2));
        printing.run(["--once", "--replay"]).ok();
        printing.with("CLIENT_ID", producer).once().ok();
    }
    database.run("INSERT t VALUES (3)");
    binferry.once().ok();
    assert_eq!(column(&redis.stream("dumont"), "id"), ["1", "2", "3"]);
}

#[test]
fn a_redis_that_has_lost_changes_gets_no_more_until_they_are_sent_again_or_given_up() {
    let mut database = Database::start("");
    let mut redis = Redis::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", redis.url());
    binferry.once().ok();
    let mut lose_and_insert = |redis: &mut Redis, id: u8| {
        redis.kill();
        redis.resume();
        database.run(&format!("INSERT t VALUES ({id})"));
        assert_eq!(binferry.run(["check"]).code, Some(1));
        let stop = binferry.once().fails(1, &["binferry rewind"]);
        assert!(redis.stream("dumont").is_empty());
        stop.advice("ACCEPT_GAP")
    };
    lose_and_insert(&mut redis, 2);
    binferry.run(["rewind", "earliest"]).ok();
    binferry.once().ok();
    assert_eq!(column(&redis.stream("dumont"), "id"), ["1", "2"]);
    let token = lose_and_insert(&mut redis, 3);
    binferry.with("ACCEPT_GAP", token).once().ok();
    binferry.once().ok();
    assert_eq!(column(&redis.stream("dumont"), "id"), ["3"]);
}

#[test]
fn a_redis_that_may_evict_the_key_is_refused() {
    let redis = Redis::start("maxmemory 4mb\nmaxmemory-policy allkeys-lru");
    let binferry = Binferry::on(fixture("values-people")).with("PRODUCER_HOST", redis.url());
    assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains("allkeys-lru"));
    binferry.once().fails(2, &["allkeys-lru", "noeviction"]);
    redis.ask("CONFIG SET maxmemory-policy noeviction");
    binferry.once().ok();
    assert_eq!(redis.stream("dumont").len(), 7);
}

#[test]
fn check_finds_a_message_that_is_too_large_and_tells_of_statement_events() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t VALUES (1, REPEAT('x', 5000))");
    let binferry = Binferry::on(database.logs());
    let limited = binferry.with("MAX_MESSAGE_BYTES", "4K");
    limited.once().fails(1, &["MAX_MESSAGE_BYTES"]);
    assert!(limited.run(["check"]).fails(1, &[]).stdout.contains("MAX_MESSAGE_BYTES"));
    database.run("SET binlog_format = STATEMENT; UPDATE t SET s = ''");
    let report = binferry.run(["check"]).ok().stdout;
    assert!(report.contains("SQL text"), "{report}");
}
