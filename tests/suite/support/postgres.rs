//! A throwaway PostgreSQL with a database `copy`, which belongs to the user `ferry`.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Process, free_port, output_of, wait_until};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    process: Option<Process>,
    pub port: u16,
    options: Vec<String>,
    home: TempDir,
}

/// It is Debian's, or the one in TEST_POSTGRES.
fn program(name: &str) -> PathBuf {
    let debian = || Some(std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten().last()?.path());
    let home = std::env::var_os("TEST_POSTGRES").map(PathBuf::from).or_else(debian);
    home.expect("PostgreSQL is missing; scripts/test installs it").join("bin").join(name)
}

fn server_command(name: &str, home: &Path) -> Command {
    let mut command = Command::new(program(name));
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(home).args(["-D", "data"]);
    command
}

impl Postgres {
    /// `options` are `name=value` pairs with spaces between them.
    pub fn start(options: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        std::fs::set_permissions(home.path(), PermissionsExt::from_mode(0o777)).unwrap();
        let initial =
            "--no-sync --username=postgres --encoding=UTF8 --locale=C --auth-local=trust --auth-host=scram-sha-256";
        output_of(server_command("initdb", home.path()).args(initial.split(' ')));
        let port = free_port();
        let folder = home.path().display();
        let options =
            format!("port={port} listen_addresses=127.0.0.1 unix_socket_directories={folder} fsync=off {options}");
        let options = options.split_whitespace().map(|option| format!("--{option}")).collect();
        let mut postgres = Self { process: None, port, options, home };
        postgres.restart(Signal::KILL);
        output_of(postgres.psql("postgres", "postgres").args([
            "-c",
            "CREATE USER ferry PASSWORD 'p@ss $word'",
            "-c",
            "CREATE DATABASE copy OWNER ferry",
        ]));
        postgres
    }

    pub fn restart(&mut self, signal: Signal) {
        self.stop(signal);
        let log = || File::options().create(true).append(true).open(self.home.path().join("log")).unwrap();
        let launch = || Process::start(server_command("postgres", self.home.path()).args(&self.options).stderr(log()));
        let mut process = launch();
        wait_until("PostgreSQL", || {
            // It does not start while a session of the killed server is left.
            if process.0.try_wait().unwrap().is_some() {
                process = launch();
            }
            self.psql("postgres", "postgres").args(["-c", "SELECT 1"]).output().unwrap().status.success()
        });
        self.process = Some(process);
    }

    /// Its sessions are process groups of their own.
    fn stop(&mut self, signal: Signal) {
        let Some(mut process) = self.process.take() else { return };
        let id = process.0.id();
        let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        process.end(signal);
        for child in children.split_whitespace().filter_map(|id| rustix::process::Pid::from_raw(id.parse().ok()?)) {
            let _ = rustix::process::kill_process(child, signal);
        }
    }

    /// Turns TLS on, with the files of `make_certificates`.
    pub fn use_certificates(&mut self, folder: &Path) {
        for (from, to) in [("server.pem", "server.crt"), ("server.key", "server.key")] {
            let to = self.home.path().join("data").join(to);
            std::fs::copy(folder.join(from), &to).unwrap();
            if rustix::process::geteuid().is_root() {
                std::os::unix::fs::chown(&to, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        self.options.push("--ssl=on".into());
        self.restart(Signal::INT);
    }

    pub fn psql(&self, user: &str, database: &str) -> Command {
        let mut command = Command::new(program("psql"));
        command.env("PGCLIENTENCODING", "UTF8").env("PGTZ", "UTC").arg("--host").arg(self.home.path());
        command.args(["--port", &self.port.to_string(), "--username", user, "--dbname", database]);
        command.args(["-XAtq0", "--field-separator=\x01", "--pset=null=NULL", "--set=ON_ERROR_STOP=1"]);
        command
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        let output = output_of(self.psql("ferry", "copy").args(["-c", sql]));
        output.split_terminator('\0').map(|row| row.split('\x01').map(String::from).collect()).collect()
    }
}

impl Drop for Postgres {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        self.stop(Signal::QUIT);
    }
}
