//! Logs of awkward shapes, each at some size and at ten times that. A cost that is quadratic would show as 100.

use crate::log_writer::LogWriter;
use crate::measure::{ONCE, last_line_as_mib, stderr_of, table};
use crate::support::binferry::Binferry;
use crate::workloads::Workloads;

struct Shape {
    title: &'static str,
    size: u64,
    settings: &'static str,
    write: fn(&mut LogWriter, u64),
}

const UNRELATED_MASK: &str = "MASK_COLUMNS=d.people.phone?";

const SHAPES: &[Shape] = &[
    Shape { title: "Tables in use by turns, 100 rows each", size: 3000, settings: "", write: tables_by_turns },
    Shape { title: "Tables made by LIKE, with a mask", size: 2000, settings: UNRELATED_MASK, write: tables_alike },
    Shape { title: "Tables, ten to a database", size: 50_000, settings: "", write: many_databases },
    Shape { title: "Tables, each LIKE the last", size: 3650, settings: "", write: chain },
    Shape { title: "The same with a mask", size: 3650, settings: UNRELATED_MASK, write: chain },
    Shape { title: "Table swaps", size: 5000, settings: "", write: swaps },
    Shape { title: "Prepared XA transactions, half committed", size: 10_000, settings: "", write: prepared_xa },
    Shape { title: "User variables in one statement", size: 100_000, settings: "", write: user_variables },
];

/// What a first pass with a state costs, and the start after it.
struct Cost {
    seconds: f64,
    restart_seconds: f64,
    peak_mib: u64,
    state_megabytes: f64,
}

impl Cost {
    fn of(shape: &Shape, size: u64) -> Self {
        let binferry = LogWriter::log_of(|log| (shape.write)(log, size)).with_all(shape.settings);
        let (seconds, peak_mib) = pass(&binferry);
        let (restart_seconds, _) = pass(&binferry);
        let files = std::fs::read_dir(binferry.path("binferry-state/default")).unwrap();
        let state_bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
        Self { seconds, restart_seconds, peak_mib, state_megabytes: state_bytes as f64 / 1e6 }
    }
}

fn pass(binferry: &Binferry) -> (f64, u64) {
    let started = std::time::Instant::now();
    let said = stderr_of(binferry, &["time", "-f", "%M", "timeout", "-s", "KILL", "60"], ONCE);
    assert!(!said.contains("ERROR") && !said.contains("signal 9"), "{said}");
    (started.elapsed().as_secs_f64(), last_line_as_mib(&said))
}

pub fn tenfold(_: &Workloads) {
    table("Log | Count | Seconds | Growth | Next start's seconds | Peak MiB | State MB");
    for shape in SHAPES {
        let [small, large] = [shape.size, shape.size * 10].map(|size| Cost::of(shape, size));
        let both = |figure: fn(&Cost) -> String| format!("{}, {}", figure(&small), figure(&large));
        println!(
            "| {} | {} | {} | {:.1} | {} | {} | {} |",
            shape.title,
            shape.size,
            both(|cost| format!("{:.2}", cost.seconds)),
            large.seconds / small.seconds,
            both(|cost| format!("{:.2}", cost.restart_seconds)),
            both(|cost| cost.peak_mib.to_string()),
            both(|cost| format!("{:.1}", cost.state_megabytes)),
        );
    }
}

fn create(log: &mut LogWriter, table: &str) {
    log.ddl(&format!("CREATE TABLE {table} {}", LogWriter::COLUMNS));
}

fn insert_by_turns(log: &mut LogWriter, tables: u64) {
    for row in 0..tables * 100 {
        log.insert(row % tables, &format!("t{}", row % tables));
    }
}

fn tables_by_turns(log: &mut LogWriter, count: u64) {
    for number in 0..count {
        create(log, &format!("t{number}"));
    }
    insert_by_turns(log, count);
}

fn tables_alike(log: &mut LogWriter, count: u64) {
    create(log, "template");
    for number in 0..count {
        log.ddl(&format!("CREATE TABLE t{number} LIKE template"));
    }
    insert_by_turns(log, count);
}

fn many_databases(log: &mut LogWriter, count: u64) {
    for number in 0..count {
        if number % 10 == 0 {
            log.ddl(&format!("CREATE DATABASE d{}", number / 10));
        }
        create(log, &format!("d{}.t{number}", number / 10));
    }
}

fn chain(log: &mut LogWriter, count: u64) {
    create(log, "log0");
    for number in 1..=count {
        log.ddl(&format!("CREATE TABLE log{number} LIKE log{}", number - 1));
        log.insert(number, &format!("log{number}"));
    }
}

fn swaps(log: &mut LogWriter, count: u64) {
    create(log, "t");
    for number in 0..count {
        log.ddl(&format!("CREATE TABLE new{number} LIKE t"));
        log.ddl(&format!("RENAME TABLE t TO old{number}, new{number} TO t"));
        log.ddl(&format!("DROP TABLE old{number}"));
        log.insert(number, "t");
    }
}

fn prepared_xa(log: &mut LogWriter, count: u64) {
    create(log, "t");
    for xid in 0..count as u32 {
        log.prepare_xa(xid, "t");
    }
    // The rest must be saved, however fast the pass is.
    for xid in 0..count as u32 / 2 {
        log.commit_xa(xid);
    }
}

fn user_variables(log: &mut LogWriter, count: u64) {
    create(log, "t");
    log.insert_variables("t", count);
}
