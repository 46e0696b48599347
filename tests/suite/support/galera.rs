//! A Galera cluster with its default settings, but for `log_slave_updates`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::Signal;

use super::database::Database;
use super::{free_port, shell, wait_until};

/// Each node has an InnoDB table `t`, and a MyISAM table `local` whose writes stay on it.
pub fn cluster<const N: usize>() -> [Database; N] {
    let ports = [(); N].map(|()| free_port());
    let members = ports.map(|port| format!("127.0.0.1:{port}")).join(",");
    std::array::from_fn(|index| {
        let mut node =
            Database::start(&format!("--server-id={} --log-slave-updates --innodb-buffer-pool-size=16M", index + 1));
        node.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE local (id INT) ENGINE=MyISAM");
        let (port, peers) = (ports[index], if index == 0 { "" } else { &members });
        node.add_options(&format!(
            "--wsrep-on --wsrep-provider=/usr/lib/galera/libgalera_smm.so --wsrep-cluster-address=gcomm://{peers}
             --wsrep-node-address=127.0.0.1:{port} --wsrep-sst-method=rsync --wsrep-sst-receive-address=127.0.0.1:{} --innodb-autoinc-lock-mode=2
             --wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{port};ist.recv_addr=127.0.0.1:{};gcache.size=32M", free_port(), free_port()
        ));
        rejoin(&mut node, Signal::TERM);
        node.add_options(&format!("--wsrep-cluster-address=gcomm://{members}"));
        node
    })
}

/// After a kill, it gets another node's data, and loses its logs.
pub fn rejoin(node: &mut Database, signal: Signal) {
    node.end(signal);
    let mut has_joined = || {
        // Root's rsync works as nobody.
        shell(node.logs().parent().unwrap(), "chmod -R a+rwX .; chown -R nobody: . 2> /dev/null || true");
        catch_unwind(AssertUnwindSafe(|| node.start_again())).is_ok()
    };
    // A node ends itself if the transfer fails.
    assert!((0..4).any(|_| has_joined()));
    await_sync(node);
}

pub fn await_sync(node: &mut Database) {
    wait_until("the node", || node.try_run("SELECT * FROM t LIMIT 1").is_ok());
    wait_until("its sync", || node.rows("SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced");
}
