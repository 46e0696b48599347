//! The Kinesis sink, against moto, and against a server here that fails in part as the service does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::sinks::{Mood, keeps_the_contract};
use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::Database;
use crate::support::http::{Receiver, Request};
use crate::support::make_certificates;
use crate::support::moto::{Moto, aimed_at_kinesis};
use crate::support::proxy::Proxy;

const KEYS: &str = "AWS_ACCESS_KEY_ID=test; AWS_SECRET_ACCESS_KEY=hunter2";

fn people_to(port: u16) -> Binferry {
    aimed_at_kinesis(&Binferry::on(fixture("values-people")), port).with_all("REPLAY=1; RETRY_TIMEOUT=5")
}

fn refusal(code: &str) -> String {
    format!("400 No\r\n\r\n{}", json!({ "__type": code, "message": "about hunter2" }))
}

/// Takes a request's records in any order.
struct Shards {
    server: Receiver,
    /// The messages of each partition key, as they were accepted.
    accepted: Arc<Mutex<BTreeMap<String, Vec<Value>>>>,
}

impl Shards {
    fn start(
        refuse_request: impl Fn() -> Option<String> + Send + Sync + 'static,
        refuse_record: impl Fn() -> Option<&'static str> + Send + Sync + 'static,
    ) -> Self {
        let accepted = Arc::<Mutex<BTreeMap<String, Vec<Value>>>>::default();
        let kept = accepted.clone();
        let server = Receiver::start(None, move |request| {
            let Some(records) = request.json()["Records"].as_array().cloned() else { return "200 OK\r\n\r\n{}".into() };
            if let Some(answer) = refuse_request() {
                return answer;
            }
            let mut results = vec![Value::Null; records.len()];
            for (record, result) in records.iter().zip(&mut results).rev() {
                if let Some(code) = refuse_record() {
                    *result = json!({ "ErrorCode": code, "ErrorMessage": "no" });
                    continue;
                }
                *result = json!({ "SequenceNumber": "1", "ShardId": "shardId-000000000000" });
                let messages = json_lines(str::from_utf8(&data(record)).unwrap());
                kept.lock()
                    .unwrap()
                    .entry(record["PartitionKey"].as_str().unwrap().into())
                    .or_default()
                    .extend(messages);
            }
            format!("200 OK\r\n\r\n{}", json!({ "Records": results }))
        });
        Self { server, accepted }
    }

    /// Returns how many records the fullest request had.
    fn assert_within_limits(&self) -> usize {
        let requests = self
            .server
            .requests()
            .iter()
            .filter_map(|request| request.json()["Records"].as_array().cloned())
            .collect::<Vec<_>>();
        for records in &requests {
            let keys = records.iter().map(|record| record["PartitionKey"].as_str().unwrap());
            let sizes: Vec<_> = keys.clone().zip(records).map(|(key, record)| key.len() + data(record).len()).collect();
            assert!(keys.clone().all(|key| (1..=256).contains(&key.chars().count())));
            assert!(records.len() <= 500 && sizes.iter().sum::<usize>() <= 5 << 20);
            assert!(sizes.iter().all(|&size| size <= 1 << 20));
        }
        requests.iter().map(Vec::len).max().unwrap()
    }
}

fn data(record: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(record["Data"].as_str().unwrap()).unwrap()
}

#[test]
fn kinesis_keeps_the_contract() {
    let moto = Moto::start();
    let throttler = Receiver::start(None, |_| refusal("ProvisionedThroughputExceededException"));
    let proxy = Proxy::to(moto.port);
    let set_mood = |mood| {
        proxy.set_down(mood == Mood::Away);
        proxy.divert(if mood == Mood::Refusing { throttler.port } else { 0 });
    };
    let binferry =
        aimed_at_kinesis(&Binferry::new(), proxy.port).with_all(KEYS).with("PRODUCER_PARTITION_BY", "primary_key");
    keeps_the_contract(binferry, set_mood, || moto.messages());
    assert_eq!(moto.records().iter().map(|record| record["shard"].to_string()).collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn each_key_stays_in_order_when_requests_fail_in_part() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t SELECT seq, 0 FROM seq_1_to_600");
    for _ in 0..8 {
        database.run("UPDATE t SET n = n + 1; UPDATE t SET n = n + 1 WHERE id = 1");
    }
    let logged = Binferry::new().with("OUTPUT_ID", "1").read(database.logs()).messages();
    for aggregation in ["none", "lines"] {
        let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(1)));
        let for_requests = random.clone();
        let shards = Shards::start(
            move || match for_requests.lock().unwrap().u8(..12) {
                0 => Some("500 Broken".into()),
                1 => Some(refusal("com.amazon#LimitExceededException")),
                2 => Some("200 OK\r\n\r\n{\"Records\":[]}".into()),
                _ => None,
            },
            move || {
                ["ProvisionedThroughputExceededException", "InternalFailure"]
                    .get(random.lock().unwrap().usize(..8))
                    .copied()
            },
        );
        let binferry = aimed_at_kinesis(&Binferry::on(database.logs()), shards.server.port).with_all(KEYS);
        binferry
            .with_all("OUTPUT_ID=1; PRODUCER_PARTITION_BY=primary_key")
            .with("KINESIS_AGGREGATION", aggregation)
            .once()
            .ok();
        assert_eq!(shards.assert_within_limits(), 500);
        let accepted = shards.accepted.lock().unwrap();
        assert_eq!(accepted.len(), 600);
        for (key, messages) in accepted.iter() {
            let expected = logged.iter().filter(|message| message["Data"]["id"] == **key).map(|message| &message["Id"]);
            assert!(messages.iter().map(|message| &message["Id"]).eq(expected), "{aggregation} {key}");
        }
    }
}

#[test]
fn large_messages_and_odd_keys_stay_within_the_limits() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT, k TEXT, s LONGTEXT); INSERT t SELECT seq, seq, REPEAT('x', 1000000) FROM seq_1_to_9;
         INSERT t VALUES (10, 'a', REPEAT('x', 1050000)), (11, REPEAT('é', 257), ''), (12, REPEAT('é', 256), '')",
    );
    let shards = Shards::start(|| None, || None);
    let binferry = aimed_at_kinesis(&Binferry::on(database.logs()), shards.server.port)
        .with_all(KEYS)
        .with_all("PRODUCER_PARTITION_BY=column; PRODUCER_PARTITION_COLUMNS=k");
    binferry.once().fails(1, &["above the limit", "DEAD_LETTER_FILE"]);
    binferry.with("DEAD_LETTER_FILE", "dead").once().ok();
    shards.assert_within_limits();
    let accepted = shards.accepted.lock().unwrap();
    assert_eq!((accepted.values().flatten().count(), binferry.text("dead").lines().count()), (11, 1));
    let digest = openssl::hash::hash(openssl::hash::MessageDigest::md5(), "é".repeat(257).as_bytes()).unwrap();
    assert_eq!(column(&accepted[&const_hex::encode(digest)], "id"), ["11"]);
    assert_eq!(column(&accepted[&"é".repeat(256)], "id"), ["12"]);
}

#[test]
fn lasting_throttling_and_a_crowded_key_are_told() {
    let throttled = Shards::start(|| None, || Some("ProvisionedThroughputExceededException"));
    let binferry = people_to(throttled.server.port).with_all(KEYS).with_all("RETRY_TIMEOUT=1; SHUTDOWN_TIMEOUT=0.1");
    binferry.once().fails(75, &["ProvisionedThroughputExceededException", "nothing lost"]);
    assert!(throttled.server.requests().len() < 12);
    let invalid = Shards::start(|| Some(refusal("ValidationException")), || None);
    people_to(invalid.server.port).with_all(KEYS).once().fails(1, &["ValidationException"]).never_says(&["hunter2"]);

    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t SELECT seq FROM seq_1_to_400");
    let shards = Shards::start(|| None, || None);
    let binferry = aimed_at_kinesis(&Binferry::on(database.logs()), shards.server.port).with_all(KEYS);
    binferry.once().ok().says(&["share a partition key", "KINESIS_AGGREGATION"]);
}

#[test]
fn maxwells_configuration_gives_its_keys_and_its_packed_records() {
    let moto = Moto::start();
    let binferry = people_to(moto.port).with_all(KEYS).with_all("PRODUCER_HOST=; AWS_REGION=; START_FROM=earliest");
    binferry.write("config.properties", "producer=kinesis\nkinesis_stream=changes\nkinesis_md5_keys=true");
    let run = || binferry.run(["--once", "--config", "config.properties"]);
    run().fails(2, &["AWS_REGION"]);
    binferry.write("kinesis-producer-library.properties", "Region = eu-west-1\nRateLimit = 150");
    run().ok().says(&["only the region"]);
    let records = moto.records();
    // That is the MD5 of `example-db`.
    assert!(records.iter().all(|record| record["key"] == "e4f6a95c5a7f39d8b215085b1c2ef8a2"));
    assert!(records.iter().map(|record| record["record"].to_string()).collect::<BTreeSet<_>>().len() < 7);
    assert_eq!(moto.messages(), binferry.with("OUTPUT_FORMAT", "maxwell").read(fixture("values-people")).messages());
}

#[test]
fn signatures_are_accepted_and_credentials_come_by_the_chain() {
    let moto = Moto::start();
    let key = moto.python(
        r#"
iam = client("iam")
iam.create_user(UserName="cdc")
rule = {"Effect": "Allow", "Action": "kinesis:*", "Resource": "*"}
iam.put_user_policy(UserName="cdc", PolicyName="p", PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
key = iam.create_access_key(UserName="cdc")["AccessKey"]
print(key["AccessKeyId"], key["SecretAccessKey"])
urllib.request.urlopen(urllib.request.Request(sys.argv[1] + "/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"}))
"#,
    );
    let (id, secret) = key.trim().split_once(' ').unwrap();
    let binferry = people_to(moto.port);
    let by_variables = binferry.with("AWS_ACCESS_KEY_ID", id).with("AWS_SECRET_ACCESS_KEY", secret);
    by_variables.once().ok();
    by_variables
        .with("AWS_SECRET_ACCESS_KEY", "hunter2")
        .once()
        .fails(2, &["AWS_SECRET_ACCESS_KEY"])
        .never_says(&["hunter2"]);
    by_variables.with("PRODUCER_HOST", "kinesis://missing").run(["check"]).fails(2, &[]);
    binferry.with("RETRY_TIMEOUT", "0.2").once().fails(75, &["no credentials", "AWS_PROFILE"]);

    let given = json!({ "Version": 1, "AccessKeyId": id, "SecretAccessKey": secret });
    let file = binferry.write("given.json", given.to_string());
    binferry.write(".aws/credentials", format!("[cdc]\naws_access_key_id = {id}\naws_secret_access_key = {secret}"));
    binferry.write(
        ".aws/config",
        format!("[profile cdc]\nregion = eu-west-1\n[profile run]\ncredential_process = cat {}", file.display()),
    );
    binferry.with_all("AWS_PROFILE=cdc; AWS_REGION=").once().ok();
    binferry.with("AWS_PROFILE", "run").once().ok();
}

#[test]
fn a_containers_credentials_are_renewed_and_an_account_may_be_write_only() {
    let issuer = Receiver::start(None, |_| {
        let expiry = (chrono::Utc::now() + chrono::Duration::seconds(30)).to_rfc3339();
        let given = json!({ "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "token", "Expiration": expiry });
        format!("200 OK\r\n\r\n{given}")
    });
    let home = Binferry::new();
    make_certificates(&home.path(""));
    let service =
        Receiver::start(Some(&home.path("")), |request: &Request| match request.json()["Records"].as_array() {
            Some(records) => {
                format!("200 OK\r\n\r\n{}", json!({ "Records": vec![json!({ "SequenceNumber": "1" }); records.len()] }))
            }
            None => refusal("AccessDeniedException"),
        });
    let binferry = people_to(0)
        .with("AWS_ENDPOINT_URL_KINESIS", format!("https://localhost:{}", service.port))
        .with("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("http://127.0.0.1:{}/role", issuer.port));
    binferry.once().fails(2, &["not trusted", "PRODUCER_CA_FILE"]);
    let before = issuer.requests().len();
    binferry.with("PRODUCER_CA_FILE", home.path("ca.pem")).once().ok();
    let requests = service.accepted();
    assert!(requests.len() == 7 && issuer.requests().len() > before + 1);
    assert!(requests.iter().all(|request| request.headers["x-amz-security-token"] == "token"));
}

#[test]
fn keys_that_expire_during_a_run_are_read_again() {
    let home = Binferry::new();
    let profile = |id: &str| format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = s");
    let file = home.write("credentials", profile("old"));
    let renewed = file.clone();
    let accepted = AtomicU32::new(0);
    let service = Receiver::start(None, move |request| {
        let is_put = request.json()["Records"].is_array();
        if is_put && accepted.fetch_add(1, SeqCst) >= 2 && request.headers["authorization"].contains("=old/") {
            std::fs::write(&renewed, profile("new")).unwrap();
            return refusal("ExpiredTokenException");
        }
        format!("200 OK\r\n\r\n{}", json!({ "Records": [{ "SequenceNumber": "1" }] }))
    });
    people_to(service.port).with("AWS_SHARED_CREDENTIALS_FILE", file).once().ok().says(&["ExpiredTokenException"]);
    assert_eq!(service.accepted().iter().filter(|request| request.json()["Records"].is_array()).count(), 7);
}
