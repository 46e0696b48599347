//! The programs of a MariaDB or MySQL server.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use super::output_of;

/// The folder whose `bin/` has them; `None` for Debian's MariaDB.
pub struct Installation(Option<PathBuf>);

impl Installation {
    pub fn under_test() -> Self {
        Self(std::env::var_os("TEST_DATABASE").map(PathBuf::from))
    }

    pub fn of_target() -> Self {
        std::env::var_os("TEST_TARGET").map_or_else(Self::under_test, |home| Self(Some(home.into())))
    }

    pub fn is_mysql(&self) -> bool {
        self.0.as_ref().is_some_and(|home| !home.join("bin/mariadbd").exists())
    }

    /// Takes MariaDB's name for it.
    pub fn program(&self, name: &str) -> PathBuf {
        let name = if self.is_mysql() {
            name.replace("mariadb-", "mysql").replace("mariadb", "mysql")
        } else {
            name.to_owned()
        };
        match &self.0 {
            Some(home) => home.join("bin").join(name),
            None if name == "mariadbd" => "/usr/sbin/mariadbd".into(),
            None => name.into(),
        }
    }

    /// Copies one that was made before, which is many times as fast. `option` cannot change once the folder is made.
    pub fn make_data_folder(&self, data: &Path, option: &str) {
        static MAKING: Mutex<()> = Mutex::new(());
        let server = self.program("mariadbd");
        let identity = format!("{server:?} {:?} {option}", server.metadata().and_then(|file| file.modified()).ok());
        let template =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("data-{:08x}", crc32fast::hash(identity.as_bytes())));
        let making = MAKING.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if !template.exists() {
            let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            self.initialize(scratch.path(), option);
            // Another process may have been quicker.
            assert!(std::fs::rename(scratch.path().join("data"), &template).is_ok() || template.exists());
        }
        drop(making);
        output_of(Command::new("cp").arg("-r").arg(template).arg(data));
    }

    fn initialize(&self, folder: &Path, option: &str) {
        let mut command = Command::new(self.program(if self.is_mysql() { "mariadbd" } else { "mariadb-install-db" }));
        command
            .args(["--no-defaults", "--user=root", "--loose-innodb-log-file-size=16M"])
            .args(option.split_whitespace());
        command.arg(format!("--datadir={}/data", folder.display())).arg(format!("--tmpdir={}", folder.display()));
        if self.is_mysql() {
            output_of(command.args(["--initialize-insecure", "--innodb-flush-method=nosync"]));
            // It holds the server's UUID.
            std::fs::remove_file(folder.join("data/auto.cnf")).unwrap();
        } else {
            output_of(command.args(["--skip-test-db", "--auth-root-authentication-method=normal"]));
        }
    }
}
