//! Events that an application writes to a table.

use serde_json::json;

use crate::support::binferry::{Binferry, json_lines};
use crate::support::database::Database;
use crate::support::http::Receiver;
use crate::support::rabbit::Rabbit;
use crate::support::redis::Redis;

const PAYLOAD: &str = "{\"n\":  1.50,\n \"é\": null}";

fn shop() -> (Database, Binferry) {
    let mut database = Database::start("");
    database.run(&format!(
        "CREATE TABLE orders (id INT); CREATE TABLE outbox (id VARCHAR(36), aggregatetype TEXT, aggregateid INT, type TEXT, payload TEXT, raw BLOB);
        BEGIN; INSERT orders VALUES (7); INSERT outbox VALUES ('e1', 'order.eu', 7, 'Placed', '{PAYLOAD}', 0xFF0A); DELETE FROM outbox; COMMIT;
        INSERT outbox VALUES ('e2', 'order.eu', NULL, NULL, NULL, NULL); TRUNCATE outbox"
    ));
    let binferry = Binferry::on(database.logs())
        .with_all("OUTBOX_TABLE=d.outbox; REPLAY=1; PRODUCER_HEADERS=order=%{column:aggregateid}");
    (database, binferry)
}

#[test]
fn each_sink_gets_the_payload_as_it_was_written() {
    let ((_database, binferry), rabbit, redis) = (shop(), Rabbit::with_plugins(""), Redis::start(""));
    binferry.with("PRODUCER_HOST", rabbit.url()).with("PRODUCER_QUEUE_NAME", "%{topic}").once().ok();
    binferry.with("PRODUCER_HOST", rabbit.stream_url()).once().ok();
    for events in [rabbit.take("outbox.event.order.eu"), rabbit.read_stream("dumont")] {
        assert_eq!(
            Vec::from_iter(events.iter().map(|event| (event.id(), event.body.as_str()))),
            [("e1".into(), PAYLOAD), ("e2".into(), "")]
        );
        let properties = &events[0].properties;
        assert_eq!(
            [properties.kind(), properties.content_type()].map(|text| text.as_ref().unwrap().as_str()),
            ["Placed", "application/json"]
        );
        assert_eq!(["order", "key", "id"].map(|name| events[0].header(name)), ["7", "7", "e1"]);
    }
    binferry.with("PRODUCER_HOST", redis.url()).once().ok();
    let fields = &redis.ask("XRANGE outbox.event.order.eu - +")[0][1];
    assert_eq!([&fields[1], &fields[5]], [PAYLOAD, "e1"]);

    let receiver = Receiver::start(None, |_| "200 OK".into());
    let binary = binferry.with("OUTBOX_COLUMNS", "payload=raw");
    binary.with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", receiver.port)).with("HTTP_LANES", "1").once().ok();
    let request = &receiver.requests()[0];
    assert_eq!((&request.body[..], &request.headers["content-type"][..]), (&b"\xFF\n"[..], "application/octet-stream"));

    let line = json!({"id": "e1", "type": "Placed", "topic": "outbox.event.order.eu", "key": "7", "headers": {"order": "7"}, "payload": PAYLOAD});
    assert_eq!(json_lines(&binferry.with("OUTPUT_FORMAT", "debezium").once().ok().stdout)[0], line);
    assert_eq!(json_lines(&binary.once().ok().stdout)[0]["payload_base64"], "/wo=");
}

#[test]
fn what_could_lose_an_event_is_a_stop() {
    let (mut database, binferry) = shop();
    binferry.with("OUTBOX_TABLE", "d.outbx").once().fails(2, &["OUTBOX_TABLE"]);
    binferry.with("OUTBOX_TABLE", "d.*").once().fails(2, &["one table"]);
    binferry.with("OUTBOX_COLUMNS", "payload=body").once().fails(2, &["body"]);
    binferry.with("EXCLUDE_COLUMNS", "d.outbox.payload").once().fails(1, &["no column payload"]);
    binferry.with("MASK_COLUMNS", "d.outbox.id").once().fails(1, &["a mask blanks"]);
    database.run("INSERT outbox (id) VALUES ('e3'); UPDATE outbox SET type = 'x'");
    assert_eq!(binferry.once().fails(1, &["an update"]).stdout.lines().count(), 3);
    let inserts = binferry.with("INCLUDE_OPERATIONS", "insert");
    database.run("SET binlog_format = STATEMENT; DELETE FROM outbox; INSERT orders VALUES (8)");
    inserts.once().ok();
    database.run("INSERT outbox (id) VALUES ('e4'); SET GLOBAL binlog_format = MIXED");
    inserts.once().fails(1, &["logged as SQL text"]);
    database.reach(&inserts).once().fails(2, &["binlog_format=ROW"]);
}
