//! Encrypted, archived and relay logs, MySQL's logs, and the events of MariaDB 11 and 12, which are built here.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::shell;

/// A fixture's events without their checksums.
pub fn events_of(case: &str) -> Vec<Vec<u8>> {
    let file = std::fs::read(fixture(case).join("mariadb-bin.000001")).unwrap();
    let mut rest = &file[4..];
    let mut events = Vec::new();
    while !rest.is_empty() {
        let (event, after) = rest.split_at(u32::from_le_bytes(rest[9..13].try_into().unwrap()) as usize);
        events.push(event[..event.len() - 4].to_vec());
        rest = after;
    }
    events
}

/// With its length and checksum, and with 0 for its end position, as MariaDB 11.4 writes it.
pub fn sealed(mut event: Vec<u8>) -> Vec<u8> {
    let length = event.len() as u64 + 4;
    event[9..17].copy_from_slice(&length.to_le_bytes());
    event.extend(crc32fast::hash(&event).to_le_bytes());
    event
}

pub fn file_of(events: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    b"\xFEbin".iter().copied().chain(events.into_iter().flat_map(sealed)).collect()
}

pub fn event(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[1, 0, 0, 0, kind, 1][..], &[0; 13], body].concat()
}

#[test]
fn newer_framing_gives_the_same_messages() {
    let newer = events_of("values-people").into_iter().flat_map(|mut original| match original[4] {
        // A Gtid event with a thread id, and padded as for a large transaction.
        162 => {
            original.truncate(19 + 13);
            vec![[&original[..], &[0x10, 77, 0, 0, 0], &[0; 3000]].concat()]
        }
        23..=25 => {
            let fragment = |(index, data): (usize, &[u8])| {
                let size = if index == 0 { (original.len() as u64).to_le_bytes().to_vec() } else { Vec::new() };
                let counts = [original.len().div_ceil(11) as u32, index as u32 + 1].map(u32::to_le_bytes).concat();
                [&original[..4], &event(172, &[&counts[..], &[u8::from(index == 0)], &size, data].concat())[4..]]
                    .concat()
            };
            original.chunks(11).enumerate().map(fragment).collect()
        }
        _ => vec![original],
    });
    let binferry = Binferry::new();
    let file = binferry.write("mariadb-bin.000001", file_of(newer));
    for settings in ["", "CHUNK_BYTES=1"] {
        assert_eq!(
            binferry.with_all(settings).read(&file).messages(),
            binferry.read(fixture("values-people")).messages()
        );
    }
    assert_eq!(
        binferry.with_all("OUTPUT_FORMAT=maxwell; OUTPUT_THREAD_ID=1").read(&file).messages()[0]["thread_id"],
        77
    );
}

#[test]
fn late_timestamps_vectors_and_full_nodup_images() {
    let original = events_of("values-people");
    let query = |sql: &str| event(2, &[&[1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], &b"d\0"[..], sql.as_bytes()].concat());
    let gtid =
        |sequence: u8, flags: u8| event(162, &[sequence, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, flags, 0, 0, 0, 0, 0, 0]);
    let vector = [1.0f32, -2.0].map(f32::to_le_bytes).concat();
    let events = [
        original[0].clone(),
        gtid(1, 1),
        query("CREATE TABLE t (at TIMESTAMP, v VECTOR(2), VECTOR INDEX (v))"),
        gtid(2, 0),
        event(19, b"\x09\0\0\0\0\0\x01\0\x01d\0\x01t\0\x02\x11\x0F\x03\0\x08\0\x03"),
        event(24, &[&b"\x09\0\0\0\0\0\x01\0\x02\x03\x01\0\x80\0\0\0\x08"[..], &vector, b"\0\xFF\xFF\xFF\xFF"].concat()),
        event(16, &[0; 8]),
    ];
    let binferry = Binferry::new();
    let message = binferry.read(binferry.write("mariadb-bin.000001", file_of(events))).messages().remove(0);
    assert_eq!(message["Old"], json!({ "at": "'2038-01-19 03:14:08'", "v": "X'0000803F000000C0'" }));
    assert_eq!(message["Data"], json!({ "at": "'2106-02-07 06:28:15'" }));
}

#[test]
fn formats_that_cannot_be_read_are_refused_by_name() {
    let binferry = Binferry::new();
    let innodb = binferry.write("logs/binlog-000000.ibb", b"\xFE\xFE\x0D\x01 and more");
    binferry.read(innodb).fails(1, &["InnoDB-based", "binlog_storage_engine"]);
    binferry.read("logs").fails(1, &["binlog-000000.ibb", "InnoDB-based"]);
    binferry
        .read(binferry.write("binlog.000001", b"\xFDbin and more"))
        .fails(1, &["encrypted by MySQL", "BINLOG_SOURCE=server"]);
}

#[test]
fn archives_read_as_their_plain_files() {
    let binferry = Binferry::on("logs");
    let plain = |number| std::fs::read(fixture("schema-drift").join(format!("mariadb-bin.00000{number}"))).unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&plain(1)).unwrap();
    let gzip = gzip.finish().unwrap();
    binferry.write("logs/mariadb-bin.000001.gz", &gzip);
    binferry.write("logs/mariadb-bin.000002.zst", zstd::encode_all(&plain(2)[..], 3).unwrap());
    assert_eq!(binferry.once().messages(), binferry.read(fixture("schema-drift")).messages());
    assert_eq!(binferry.once().messages().len(), 0);
    binferry.read(binferry.write("cut.000001.gz", &gzip[..gzip.len() - 40])).fails(1, &["archive is damaged"]);
}

#[test]
fn an_encrypted_log_needs_its_key_on_mariadb() {
    let binferry = Binferry::new();
    binferry.read(fixture("file-encrypted")).fails(2, &["key is missing", "BINLOG_KEY_FILE"]);
    binferry
        .with("BINLOG_KEY_FILE", binferry.write("wrong", format!("1;{}", "ab".repeat(32))))
        .read(fixture("file-encrypted"))
        .fails(2, &["wrong key"]);

    binferry.write("keys", format!("# ours\n2;{}\n1;{}\n", "11".repeat(32), "2a".repeat(16)));
    shell(
        &binferry.path(""),
        "openssl enc -aes-256-cbc -md sha1 -k secret -in keys -out keys.enc; openssl enc -aes-256-cbc -md sha256 -pbkdf2 -iter 50 -k secret -in keys -out keys.new",
    );
    let mut database = Database::start(&format!(
        "--plugin-load-add=file_key_management --file-key-management-filename={} --file-key-management-filekey=secret --file-key-management-encryption-algorithm=aes_ctr --encrypt-binlog",
        binferry.path("keys.enc").display()
    ));
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); FLUSH BINARY LOGS; INSERT t VALUES (2)");
    let protected = binferry.with_all("BINLOG_KEY_FILE=keys.enc; OUTPUT_ID=1");
    protected.read(database.logs()).fails(2, &["password-protected"]);
    protected.with("BINLOG_KEY_PASSWORD", "guess").read(database.logs()).fails(2, &["does not open"]);
    let keyed = protected.with("BINLOG_KEY_PASSWORD", "secret");
    let messages = keyed.read(database.logs()).messages();
    assert_eq!(column(&messages, "id"), ["1", "2"]);
    assert_eq!(
        keyed.with_all("BINLOG_KEY_FILE=keys.new; BINLOG_KEY_PBKDF2=50").read(database.logs()).messages(),
        messages
    );

    // The server decrypts for a replica, and a position saved from either source serves the other.
    let fetching = database.reach(&binferry).with_all("PRODUCER_HOST=stdout; OUTPUT_ID=1");
    assert_eq!(fetching.once().messages(), messages);
    database.run("INSERT t VALUES (3); FLUSH BINARY LOGS");
    assert_eq!(
        column(&keyed.with("BINLOG_SOURCE", database.logs()).with("PRODUCER_HOST", "stdout").once().messages(), "id"),
        ["3"]
    );
    database.run("INSERT t VALUES (4)");
    assert_eq!(column(&fetching.once().messages(), "id"), ["4"]);
}

#[test]
fn relay_logs_give_the_primarys_changes_even_across_files() {
    let mut primary = Database::start(&format!("{WITH_GTIDS} --binlog-row-event-max-size=512"));
    let binferry = Binferry::new();
    let mut replica = Database::start(&format!(
        "{WITH_GTIDS} --server-id=2 --relay-log={0}/relay --log-bin={0}/own --log-slave-updates --relay-log-purge=0 --max-relay-log-size=4096",
        binferry.path("").display()
    ));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (id INT, s TEXT); INSERT t SELECT seq, REPEAT('x', 200) FROM seq_1_to_100; SET GLOBAL binlog_checksum = NONE; DELETE FROM t");
    replica.await_replication(&mut primary);
    binferry.read(".").fails(2, &["own, relay", "BINLOG_BASENAME"]);
    // MySQL starts a new relay log only between transactions.
    assert!(binferry.path(if is_mysql() { "relay.000004" } else { "relay.000008" }).exists());
    assert_eq!(binferry.with("BINLOG_BASENAME", "relay").read(".").messages(), primary.changes());
}

#[test]
fn mysqls_log_gives_what_its_select_showed() {
    let run = Binferry::new()
        .with("OUTPUT_GTID_POSITION", "1")
        .read(fixture("mysql-8.4"))
        .says(&["without the old document"]);
    let messages = run.messages();
    let expected = json_lines(&std::fs::read_to_string(fixture("mysql-8.4").with_file_name("selected.jsonl")).unwrap());
    assert_eq!(messages.len(), expected.len() + 1);
    for (message, selected) in messages.iter().zip(&expected) {
        assert_eq!(&message["Data"], selected, "{}", message["RawQuery"]);
    }
    assert_eq!(messages.last().unwrap()["Data"].get("j"), None::<&Value>);
    assert!(messages[0]["RawQuery"].as_str().unwrap().starts_with("INSERT"));
    assert!(messages.iter().any(|message| message["Gtid"].as_str().unwrap().ends_with(":mine:1")));
}
