//! A Redis, or with TEST_REDIS another server that has its name. Redis's own client reads it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, free_port, output_of, wait_until};

pub struct Redis {
    pub port: u16,
    process: Process,
    home: TempDir,
    arguments: &'static [&'static str],
}

impl Redis {
    /// `configuration` has lines that are joined by `;`.
    pub fn start(configuration: &str) -> Self {
        Self::start_with(&format!("save \"\"; repl-diskless-sync-delay 0; {configuration}"), &[])
    }

    /// It knows the primary as `main`.
    pub fn sentinel_of(primary: &Self) -> Self {
        let watch = format!("sentinel monitor main 127.0.0.1 {} 1", primary.port);
        let haste = "sentinel down-after-milliseconds main 1000; sentinel failover-timeout main 5000";
        Self::start_with(&format!("{watch}; {haste}"), &["--sentinel"])
    }

    fn start_with(configuration: &str, arguments: &'static [&'static str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port();
        let text = format!("port {port}; bind 127.0.0.1; {configuration}").replace(';', "\n");
        std::fs::write(home.path().join("redis.conf"), text).unwrap();
        Self { port, process: launch(home.path(), arguments, port), home, arguments }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process.end(Signal::KILL);
    }

    pub fn resume(&mut self) {
        self.process = launch(self.home.path(), self.arguments, self.port);
    }

    pub fn client(&self) -> Command {
        client(self.port)
    }

    /// The words are joined by spaces.
    #[track_caller]
    pub fn ask(&self, words: &str) -> Value {
        let answer = output_of(self.client().args(["-2", "--json"]).args(words.split(' ')));
        serde_json::from_str(&answer).expect(&answer)
    }

    /// The messages in a stream's one field.
    pub fn stream(&self, key: &str) -> Vec<Value> {
        let entries = self.ask(&format!("XRANGE {key} - +"));
        entries.as_array().unwrap().iter().map(|entry| message(&entry[1][1])).collect()
    }

    pub fn list(&self, key: &str) -> Vec<Value> {
        self.ask(&format!("LRANGE {key} 0 -1")).as_array().unwrap().iter().map(message).collect()
    }
}

/// Without the time of processing.
fn message(text: &Value) -> Value {
    let mut message: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
    message.as_object_mut().unwrap().shift_remove("Ts");
    message
}

fn client(port: u16) -> Command {
    let mut command = Command::new("redis-cli");
    command.args(["-p", &port.to_string()]);
    command
}

fn launch(home: &Path, arguments: &[&str], port: u16) -> Process {
    let program = PathBuf::from(std::env::var_os("TEST_REDIS").unwrap_or("/usr".into())).join("bin/redis-server");
    let mut server = Command::new(program);
    let process = Process::start(server.current_dir(home).arg("./redis.conf").args(arguments).stdout(Stdio::null()));
    wait_until("Redis", || {
        let answer = client(port).arg("PING").output().unwrap().stdout;
        answer.starts_with(b"PONG") || answer.starts_with(b"NOAUTH")
    });
    process
}
