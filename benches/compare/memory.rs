//! Peaks of resident memory.

use crate::log_writer::LogWriter;
use crate::measure::{ONCE, READ, best_of, command, last_line_as_mib, peak_mib, stderr_of, table};
use crate::support::binferry::Binferry;
use crate::support::rabbit::Rabbit;
use crate::workloads::Workloads;

pub fn peaks(workloads: &Workloads) {
    table("Run | Time | Peak MiB");
    for (title, name, copies) in [
        ("oltp", "oltp", 1),
        ("oltp ten times over", "oltp", 10),
        ("A MySQL transaction of 260 MB compressed", "huge-compressed", 1),
        ("One transaction of 5 million rows", "huge", 1),
    ] {
        let binferry = workloads.binferry(name, copies);
        println!("| {title} | {:.3} s | {} |", best_of(5, command(&binferry, READ)), peak_mib(&binferry, READ));
    }
    let rabbit = Rabbit::start("");
    let sending =
        |name, copies| workloads.binferry(name, copies).with("PRODUCER_HOST", rabbit.url()).with("RETRY_TIMEOUT", "5");
    println!(
        "| The same transaction to RabbitMQ, batched | | {} |",
        peak_mib(&sending("huge", 1).with("PRODUCER_BATCH_ROWS", "1000"), ONCE)
    );
    rabbit.control("set_vm_memory_high_watermark 0");
    println!("| oltp ten times over, behind a blocked broker | | {} |", peak_mib(&sending("oltp", 10), ONCE));
    let receiver = crate::support::http::Receiver::start(None, |request| {
        if request.json()["Table"] == "sbtest1" { "500 No" } else { "200 OK" }.into()
    });
    println!(
        "| The same behind failing HTTP lanes | | {} |",
        peak_mib(&sending("oltp", 10).with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", receiver.port)), ONCE)
    );
}

pub fn large_rows(_: &Workloads) {
    table("Rows | Peak MiB with 2 workers | With 8 | With 16 | The promise");
    let report = |title: &str, binferry: &Binferry, largest_event: usize| {
        let [two, eight, sixteen] =
            ["2", "8", "16"].map(|workers| peak_behind_stalled_consumer(&binferry.with("MAX_CONSUMERS", workers)));
        println!("| {title} | {two} | {eight} | {sixteen} | {} |", 128 + ((3 * largest_event) >> 20));
    };
    for (count, megabytes, rows_in_transaction) in [(100, 7, 1), (100, 7, 100), (10, 70, 1), (10, 70, 10)] {
        let binferry = blobs(count, megabytes * 1_000_000, rows_in_transaction);
        let title = format!("{count} of {megabytes} MB, {rows_in_transaction} in a transaction");
        report(&title, &binferry, megabytes * 1_000_000);
    }
    for megabytes in [200, 1000] {
        let binferry = blobs(1, megabytes * 1_000_000, 1).with("EXCLUDE_TABLES", "blobs");
        report(&format!("One of {megabytes} MB in an excluded table"), &binferry, 0);
    }
}

fn blobs(count: usize, bytes: usize, rows_in_transaction: usize) -> Binferry {
    LogWriter::log_of(|log| {
        log.ddl("CREATE TABLE blobs (body LONGBLOB)");
        for _ in 0..count / rows_in_transaction {
            log.insert_blobs("blobs", bytes, rows_in_transaction);
        }
    })
}

/// The consumer takes nothing for two seconds, and then everything.
fn peak_behind_stalled_consumer(binferry: &Binferry) -> u64 {
    let script = r#"command time -f %M "$0" "$@" | (sleep 2; cat)"#;
    last_line_as_mib(&stderr_of(binferry, &["bash", "-c", script], READ))
}
