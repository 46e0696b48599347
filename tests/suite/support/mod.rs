//! Real servers on free loopback ports, and the program under test.

pub mod archive;
pub mod binferry;
pub mod consumer;
pub mod copy;
pub mod copy_oracle;
pub mod database;
pub mod galera;
pub mod http;
mod installation;
pub mod moto;
pub mod oracle;
pub mod postgres;
pub mod proxy;
pub mod rabbit;
pub mod redis;
pub mod restore;
pub mod seaweed;
pub mod sshd;
pub mod writer;

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// Below the range that the kernel gives to outgoing connections, so that it stays free while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidates =
        std::iter::repeat_with(|| 10_000 + (std::process::id() * 331 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000);
    candidates.map(|port| port as u16).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(Instant::now() < deadline, "gave up waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A number from the environment, for the longer runs of a seeded test.
pub fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The seeds of a generator. SEED is the first, and SEEDS their number.
pub fn seeds(quick_count: u64) -> std::ops::Range<u64> {
    let first = knob("SEED", 1);
    first..first + knob("SEEDS", quick_count)
}

#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs what is missing"));
    assert!(
        output.status.success(),
        "{command:?}: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn shell(folder: &Path, script: &str) -> String {
    output_of(Command::new("bash").current_dir(folder).args(["-euc", script]))
}

/// Makes `ca.pem`, `server.pem` with `server.key` for the name localhost, and `client.pem` with `client.key` for admin.
pub fn make_certificates(folder: &Path) {
    let request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2";
    shell(
        folder,
        &format!(
            "{request} -subj /CN=authority -keyout ca.key -out ca.pem
         {request} -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
         {request} -subj /CN=admin -keyout client.key -out client.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE"
        ),
    );
}

/// A process and its children, killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .process_group(0)
                .spawn()
                .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs what is missing")),
        )
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }

    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        if self.0.try_wait().unwrap().is_none() {
            self.signal(signal);
        }
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(Signal::KILL);
    }
}

/// The first Python program on a page of the manual.
pub fn program_in(page: &str) -> String {
    let text = std::fs::read_to_string(format!("docs/{page}.md")).unwrap();
    text.split_once("```python\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}
