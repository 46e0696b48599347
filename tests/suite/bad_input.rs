//! Wrong settings, damaged files and damaged state: one clear error, the right exit code, and nothing lost.

use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;

use crate::file_kinds::{event, events_of, file_of, sealed};
use crate::support::binferry::{Binferry, fixture, json_lines};
use crate::support::{Process, output_of};

const LOG: &str = "logs/mariadb-bin.000001";

fn people() -> Vec<u8> {
    std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap()
}

/// Where the fixture's first event of this type starts.
fn offset_of(kind: u8) -> usize {
    4 + events_of("values-people")
        .iter()
        .take_while(|event| event[4] != kind)
        .map(|event| event.len() + 4)
        .sum::<usize>()
}

#[test]
fn a_wrong_setting_is_refused_by_name() {
    let binferry = Binferry::on(fixture("values-people"));
    for (settings, phrases) in [
        ("PRODUCER_HOST=", ["PRODUCER_HOST", "stdout"]),
        ("PRODUCER_HOST=ampq://u:hunter2@h/", ["PRODUCER_HOST", "amqp://"]),
        ("PRODUCER_HOST=amqp://u:hunter2@h:port/", ["PRODUCER_HOST", "port"]),
        ("BINLOG_SOURCE=nowhere", ["nowhere", "does not exist"]),
        ("BINLOG_SOURCE=server", ["BINLOG_SOURCE", "DATABASE_HOST"]),
        ("EXECUTE_INTERVAL=soon", ["EXECUTE_INTERVAL", "200ms"]),
        ("MAX_CONSUMERS=0", ["MAX_CONSUMERS", "from 1"]),
        ("OUTPUT_FORMAT=xml", ["OUTPUT_FORMAT", "dumont, maxwell"]),
        ("START_FROM=mariadb-bin.000007:4", ["mariadb-bin.000007", "START_FROM"]),
        ("FILTER=exclude: shop", ["FILTER", "db.table"]),
        ("HASH_COLUMNS=a.b.c", ["HASH_KEY", "HASH_COLUMNS"]),
        ("CLIENT_ID=../up", ["CLIENT_ID", "letters"]),
    ] {
        let run = binferry.with_all(settings).once().fails(2, &phrases);
        assert!(
            !run.stderr.contains("hunter2") && run.stdout.is_empty() && binferry.checkpoint().is_empty(),
            "{settings}"
        );
    }
}

#[test]
fn settings_come_from_a_dot_env_file_unless_the_environment_has_them() {
    let binferry = Binferry::new().with_all("INCLUDE_OPERATIONS=\"delete\"; EXECUTE_INTERVAL=");
    binferry.write("host", "stdout\n");
    let source = fixture("values-people");
    binferry.write(".env", format!("\u{FEFF}export BINLOG_SOURCE = \"{}\"\r\nPRODUCER_HOST_FILE=host\r\nOUTPUT_ID=TRUE # ids\r\nEXECUTE_INTERVAL=3s\r\nINCLUDE_OPERATIONS=insert\r\n", source.display()));
    let messages = binferry.once().messages();
    assert!(messages.len() == 1 && messages[0]["Type"] == "DELETE" && messages[0]["Id"].is_string());
    binferry.write(".env", include_str!("../../.env.example"));
    assert_eq!(binferry.with("BINLOG_SOURCE", source).with("PRODUCER_HOST", "stdout").once().messages().len(), 0);
}

#[test]
fn binlogs_are_found_among_other_files_and_an_impostor_is_named() {
    let binferry = Binferry::on("logs");
    for other in ["mariadb-bin.index", "mariadb-bin.000001.idx", "aria_log.00000001", "error.log.1", "shop/t.ibd"] {
        binferry.write(&format!("logs/{other}"), "other");
    }
    binferry.write(LOG, people());
    assert!(binferry.once().says(&["rows=7"]).messages().len() == 7 && binferry.once().ok().stderr.is_empty());
    let saved = binferry.checkpoint();
    binferry.write("logs/mariadb-bin.000002", "some text that is no binlog");
    binferry.once().fails(1, &["mariadb-bin.000002", "not a binlog"]);
    assert_eq!(binferry.checkpoint(), saved);
}

#[test]
fn an_unreadable_file_names_the_uid_and_the_group_to_join() {
    let binferry = Binferry::on("logs");
    std::fs::set_permissions(binferry.write(LOG, people()), std::fs::Permissions::from_mode(0o060)).unwrap();
    let without_root_powers: &[&str] =
        if rustix::process::geteuid().is_root() { &["setpriv", "--bounding-set=-all"] } else { &[] };
    let output = binferry.command(without_root_powers).arg("--once").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("runs as uid") && said.contains("group_add"), "{said}");
}

#[test]
fn all_before_the_damage_is_delivered_and_nothing_after_it() {
    let at = offset_of(25);
    for damaged_byte in [at + 25, at + 4, at + 11] {
        let binferry = Binferry::on("logs");
        let mut file = people();
        file[damaged_byte] ^= 0x40;
        binferry.write(LOG, file);
        let run = binferry.once().fails(1, &["mariadb-bin.000001", &format!("offset {at}")]);
        assert_eq!(json_lines(&run.stdout).len(), 5);
        assert_eq!(binferry.once().fails(1, &[]).stdout, "");
        assert_eq!(
            binferry.with("ACCEPT_GAP", run.advice("ACCEPT_GAP")).with("REPLAY", "1").once().messages().len(),
            5
        );
        binferry.write(LOG, people());
        assert_eq!(binferry.once().messages().len(), 2);
    }
}

#[test]
fn a_cut_tail_is_awaited_dropped_or_refused() {
    let binferry = Binferry::on("logs");
    let whole = people();
    let cut = offset_of(25) + 30;
    let mut open = whole.clone();
    open[4 + 17] |= 1;
    binferry.write(LOG, &open[..cut]);
    assert_eq!(binferry.once().messages().len(), 5);
    binferry.write(LOG, &whole);
    assert_eq!(binferry.once().messages().len(), 2);

    binferry.write("logs/mariadb-bin.000002", file_of(events_of("values-people").into_iter().take(1)));
    binferry.write(LOG, &open[..cut]);
    assert_eq!(binferry.read("logs").says(&["crash"]).messages().len(), 5);
    binferry.write(LOG, &whole[..cut]);
    binferry.read("logs").fails(1, &["had closed it", &format!("offset {}", offset_of(25))]);
}

#[test]
fn unknown_events_incidents_and_absurd_sizes_stop_the_run() {
    let binferry = Binferry::new();
    let with = |extra: Vec<u8>| binferry.write(LOG, file_of(events_of("values-people").into_iter().chain([extra])));
    binferry.read(with(event(200, b"data"))).fails(1, &["type 200"]);
    let mut ignorable = event(200, b"padding");
    ignorable[17] = 0x80;
    assert_eq!(binferry.read(with(ignorable)).messages().len(), 7);
    let token = binferry.read(with(event(26, b"\x01\0\0"))).fails(1, &["Incident"]).advice("ACCEPT_GAP");
    assert_eq!(binferry.with("ACCEPT_GAP", token).read(LOG).messages().len(), 7);
    binferry.read(with(event(165, &[&[0; 14][..], b"\x84\x7F\xFF\xFF\xFFx"].concat()))).fails(1, &["limit of 1 GiB"]);
    binferry.read(binferry.write(LOG, [people(), vec![0xFF; 19]].concat())).fails(1, &["3 GiB"]);
}

#[test]
fn damaged_or_newer_state_is_never_a_fresh_start() {
    let binferry = Binferry::on(fixture("values-people"));
    binferry.once().ok();
    let path = "binferry-state/default/checkpoint.json";
    let good = binferry.checkpoint();
    for entry in ["binferry-state", "binferry-state/default/spool", path, "binferry-state/default/schema-1.jsonl"] {
        assert_eq!(std::fs::metadata(binferry.path(entry)).unwrap().permissions().mode() & 0o077, 0, "{entry}");
    }
    for (text, phrase) in [
        (String::new(), "damaged"),
        (good.replace("2101", "1101"), "checksum"),
        (good.replace("\"version\": 3", "\"version\": 4"), "newer"),
    ] {
        binferry.write(path, text);
        assert_eq!(binferry.once().fails(1, &["checkpoint.json", phrase]).stdout, "");
    }
    std::fs::remove_file(binferry.path(path)).unwrap();
    binferry.once().fails(1, &["missing"]);
    binferry.write(path, good);
    binferry.write("binferry-state/default/schema-1.jsonl", "");
    binferry.once().fails(1, &["schema-1.jsonl", "damaged"]);
}

#[test]
fn a_full_disk_leaves_the_old_state() {
    let binferry = Binferry::on("logs");
    binferry.write(LOG, &people()[..offset_of(25)]);
    binferry.write("whole", people());
    let script = format!(
        "mkdir binferry-state; mount -t tmpfs -o size=64k none binferry-state; $0 --once > first
         cp -r binferry-state/default before; cp whole {LOG}; cat /dev/zero > binferry-state/filler || true
         $0 --once 2> said || echo exit $? >> said
         diff -r before binferry-state/default; rm binferry-state/filler; $0 --once > last"
    );
    output_of(&mut binferry.command(&["unshare", "--map-root-user", "--mount", "bash", "-ec", &script]));
    assert!(binferry.text("said").contains("No space left") && binferry.text("said").ends_with("exit 1\n"));
    assert_eq!(["first", "last"].map(|name| binferry.text(name).lines().count()), [5, 2]);
}

#[test]
fn a_second_run_on_the_same_state_exits_75_and_another_client_does_not() {
    let binferry = Binferry::on(fixture("values-people"));
    let mut first = binferry.start();
    binferry.await_lines(7);
    binferry.once().fails(75, &["another binferry"]);
    assert_eq!(binferry.with("CLIENT_ID", "other").once().messages().len(), 7);
    assert_eq!(first.end(Signal::INT), Some(0));
    assert_eq!(binferry.once().messages().len(), 0);
}

/// A read of a long log, held up by its pipe after the first byte.
fn held_up(binferry: &Binferry) -> Process {
    let events = events_of("values-people");
    let first = events.iter().position(|event| event[4] == 160).unwrap() - 1;
    binferry.write(
        LOG,
        [file_of(events[..first].to_vec()), file_of(events[first..events.len() - 1].to_vec())[4..].repeat(20_000)]
            .concat(),
    );
    let mut process =
        Process::start(binferry.command(&[]).args(["read", LOG]).stdout(Stdio::piped()).stderr(Stdio::piped()));
    process.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    process
}

fn ending(mut process: Process) -> (Option<i32>, String) {
    process.0.stdout.take().map(|mut rest| std::io::copy(&mut rest, &mut std::io::sink()));
    let said = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
    (process.0.wait().unwrap().code(), said)
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_shrinking_file_with_an_error() {
    let binferry = Binferry::new();
    let mut process = held_up(&binferry);
    process.0.stdout = None;
    assert_eq!(ending(process), (Some(0), String::new()));

    let process = held_up(&binferry);
    std::fs::File::options().write(true).open(binferry.path(LOG)).unwrap().set_len(5000).unwrap();
    let (code, said) = ending(process);
    assert!(code == Some(1) && said.contains("shrank"), "{code:?} {said}");
}

#[test]
fn offsets_past_4_gib_work() {
    // Without checksums, padding events can be holes in a sparse file.
    let mut events = events_of("values-people").into_iter();
    let mut description = events.next().unwrap();
    *description.last_mut().unwrap() = 0;
    let binferry = Binferry::on("logs").with("OUTPUT_BINLOG_POSITION", "1");
    let mut file = std::fs::File::create(binferry.write(LOG, "")).unwrap();
    file.write_all(&[&b"\xFEbin"[..], &sealed(description)].concat()).unwrap();
    let mut append = |mut event: Vec<u8>, length: u32| {
        event[9..17].copy_from_slice(&u64::from(length).to_le_bytes());
        file.write_all(&event)
            .and_then(|()| file.seek(SeekFrom::Current(i64::from(length) - event.len() as i64)))
            .unwrap();
    };
    (0..3).for_each(|_| append(event(28, b""), 3 << 29));
    let mut counts = Vec::new();
    for event in events {
        let length = event.len() as u32;
        let commits = event[4] == 16;
        append(event, length);
        let messages = if commits { binferry.once().messages() } else { continue };
        assert!(messages[0]["Position"].as_str().unwrap()[19..].parse::<u64>().unwrap() > 1 << 32);
        counts.push(messages.len());
    }
    assert_eq!(counts, [1, 3, 1, 1, 1]);
}

#[test]
fn an_idle_pass_opens_no_finished_file_and_writes_nothing() {
    let binferry = Binferry::on("logs");
    let empty = file_of(events_of("values-people").into_iter().take(1));
    (1..=10_000).for_each(|number| _ = binferry.write(&format!("logs/mariadb-bin.{number:06}"), &empty));
    binferry.once().ok();
    output_of(
        binferry.command(&["strace", "-f", "-o", "trace", "-e", "trace=%file,write,pwrite64,fsync"]).arg("--once"),
    );
    let trace = binferry.text("trace");
    assert!(trace.contains("mariadb-bin.010000") && !trace.contains("mariadb-bin.00"));
    assert!(!["rename", "fsync", ".tmp"].iter().any(|call| trace.contains(call)), "{trace}");
}
