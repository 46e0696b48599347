//! Messages that were put aside, and the marks of an earlier state.

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::Database;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::redis::Redis;

#[test]
fn they_are_listed_and_sent_again_once_by_their_routes() {
    let (mut database, rabbit) = (Database::start(""), Rabbit::start(""));
    database
        .run("CREATE TABLE t (id INT, s TEXT); INSERT t VALUES (1, REPEAT('é', 900)), (2, ''), (3, REPEAT('x', 9000))");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url());
    let binferry =
        binferry.with_all("DEAD_LETTER_FILE=dead; PRODUCER_QUEUE_NAME=q.%{table}; PRODUCER_HEADERS=n=%{column:id}");
    let listed = || json_lines(&binferry.run(["dead-letters", "--json"]).ok().stdout);
    assert_eq!(listed().len(), 0);
    binferry.with("MAX_MESSAGE_BYTES", "1000").once().ok();
    // As after a crash.
    binferry.write("dead", binferry.text("dead").repeat(2) + "{\"id\":");
    let waiting = listed();
    assert!(waiting.len() == 2 && waiting[0]["table"] == "d.t" && !waiting[0].to_string().contains('é'));
    binferry
        .with("MAX_MESSAGE_BYTES", "5000")
        .run(["dead-letters", "--resend"])
        .fails(1, &["1 dead letters still wait"]);
    binferry.run(["dead-letters", "--resend"]).ok();
    let received = rabbit.take("q.t");
    assert_eq!(column(&Vec::from_iter(received.iter().map(Received::json)), "id"), ["2", "1", "3"]);
    assert!(received[1].id() == waiting[0]["id"] && received[1].header("n") == "1" && listed().is_empty());
}

#[test]
fn a_first_start_stops_at_the_mark_of_an_earlier_state() {
    let (rabbit, redis) = (Rabbit::with_plugins(""), Redis::start(""));
    for url in [rabbit.stream_url(), redis.url()] {
        let machine = || Binferry::on(fixture("values-people")).with("PRODUCER_HOST", &url);
        let first = machine();
        first.once().ok();
        first.once().ok();
        let second = machine();
        assert!(second.run(["check"]).fails(2, &[]).stdout.contains("an earlier state"));
        second.once().fails(2, &["an earlier state"]);
        let token = second.once().fails(2, &["an earlier state"]).advice("ACCEPT_GAP");
        machine().with("CLIENT_ID", "other").once().ok();
        second.with("ACCEPT_GAP", &token).once().ok();
        machine().with("ACCEPT_GAP", &token).once().fails(2, &["an earlier state"]);
    }
    assert_eq!([rabbit.read_stream("dumont").len(), redis.stream("dumont").len()], [21; 2]);
}
