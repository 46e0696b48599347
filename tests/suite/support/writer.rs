//! Seeded writes to the table `t (id INT PRIMARY KEY, n INT UNSIGNED)`, beside a test.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::prelude::Queryable;

use super::database::Database;

/// Makes the table, and writes to it for as long as `work` runs.
pub fn while_writing(database: &mut Database, seed: u64, work: impl FnOnce()) {
    while_writing_every(Duration::from_millis(10), database, seed, work);
}

/// The same with this pause after each write. All that is written must be read, so long work needs a longer pause.
pub fn while_writing_every(pause: Duration, database: &mut Database, seed: u64, work: impl FnOnce()) {
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT UNSIGNED)");
    let connection = database.another_connection();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| write_until(&done, connection, seed, pause));
        let _load = EndsOnDrop(&done);
        work();
    });
}

/// Ends the load on a failure too, which would else wait for it for ever.
pub struct EndsOnDrop<'a>(pub &'a AtomicBool);

impl Drop for EndsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn write_until(done: &AtomicBool, mut connection: mysql::Conn, seed: u64, pause: Duration) {
    let mut random = fastrand::Rng::with_seed(seed);
    while !done.load(Ordering::Relaxed) {
        let id = random.u32(..500);
        let n = random.u32(..);
        connection.query_drop(match random.u8(..100) {
            0 => "FLUSH BINARY LOGS".into(),
            1 => format!("UPDATE t SET n = {n}"),
            2..=4 => format!("XA START 'x'; REPLACE t VALUES ({id}, {n}); XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.05); XA COMMIT 'x'"),
            5..=9 => format!("BEGIN; REPLACE t VALUES ({id}, 0); ROLLBACK"),
            10..=29 => format!("DELETE FROM t WHERE id = {id}"),
            _ => format!("REPLACE t VALUES ({id}, {n}), ({id} + 1, {n})"),
        }).unwrap();
        std::thread::sleep(pause);
    }
}
