//! EXECUTE_INTERVAL=0.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, json_lines};
use crate::support::database::Database;
use crate::support::oracle::{replay, select};
use crate::support::wait_until;
use crate::support::writer::while_writing;

#[test]
fn every_change_comes_through_rotations_a_load_and_a_restart() {
    let mut database = Database::start("");
    let clients = [Binferry::on(database.logs()), database.reach(&Binferry::on("server"))]
        .map(|binferry| binferry.with("EXECUTE_INTERVAL", "0"));
    let pollers = clients.each_ref().map(Binferry::start);
    while_writing(&mut database, 1, || clients.iter().for_each(|binferry| binferry.await_lines(600)));
    database.restart(Signal::TERM);
    database.run("DELETE FROM t WHERE id < 100; CREATE TABLE u (id INT PRIMARY KEY); INSERT u VALUES (1)");
    let count = database.changes().len();
    for binferry in &clients {
        binferry.await_lines(count);
        let messages = json_lines(&binferry.text("out"));
        assert_eq!((messages.len(), replay(&messages[..count - 1])), (count, select(&mut database, "t")));
        wait_until("the save", || binferry.delivered() == count as u64);
    }
    clients[1].run(["snapshot", "d.u"]).ok();
    clients[1].await_lines(count + 3);
    assert_eq!(pollers.map(|mut poller| poller.end(Signal::TERM)), [Some(0); 2]);
}
